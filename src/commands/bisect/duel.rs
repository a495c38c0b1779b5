//! One job, on two commits.

use crate::cli::{BisectOptions, JobOptions};
use crate::commands::{Context, Signals, run::run_adjusted};
use crate::output::{Exit, bad_input};
use anyhow::{Result, ensure};
use pgduel_agent::Commit;
use pgduel_coordinator::report::Report;
use pgduel_model::event::Warning;
use pgduel_model::job::{JobId, State};
use pgduel_model::plan::{Better, Plan, Point};
use pgduel_model::results::TaskResults;
use pgduel_model::stats::{Comparison, Series};
use pgduel_model::{Params, did_you_mean};

pub(super) struct Duels<'a> {
    pub context: &'a Context,
    pub options: &'a BisectOptions,
    pub signals: Signals,
    /// The spec is read for each job, and must stay as it was for the first.
    pub first_points: Option<Vec<Point>>,
}

/// A signal, or a cancel.
#[derive(Debug, thiserror::Error)]
#[error("stopped")]
pub(super) struct Stopped(pub Exit);

/// The job ran, and failed.
#[derive(Debug, thiserror::Error)]
#[error("job {0} failed: {1}")]
pub(super) struct Failed(JobId, String);

pub(super) struct Row {
    pub job: JobId,
    pub params: Params,
    pub measure: String,
    pub better: Better,
    pub comparison: Comparison,
    /// Those of its job.
    pub warnings: Vec<Warning>,
}

pub(super) fn short(commit: &Commit) -> &str {
    &commit.hash[..10]
}

impl Duels<'_> {
    /// With `like`, only that row is taken. With `threshold`, until it is clear on which side of it the second commit lies.
    pub(super) async fn run(
        &mut self,
        commits: [&Commit; 2],
        like: Option<&Row>,
        threshold: Option<f64>,
    ) -> Result<Vec<Row>> {
        let BisectOptions { spec, repo, measure, changes, host, .. } = self.options;
        let mut options = JobOptions {
            spec: Some(spec.clone()),
            changes: changes.clone(),
            ..JobOptions::default()
        };
        let arm = |commit: &Commit| {
            (short(commit).to_owned(), format!("{}#{}", repo.display(), commit.hash))
        };
        options.changes.arm = commits.map(arm).into();
        let adjust = |plan: &mut Plan| {
            let first = self.first_points.get_or_insert_with(|| plan.points.clone());
            ensure!(*first == plan.points, "{spec} has changed since the bisection began");
            plan.points.retain(|point| like.is_none_or(|row| row.params == point.params));
            if let Some(name) = like.map(|row| &row.measure).or(measure.as_ref()) {
                keep_measure(plan, name)?;
            }
            if like.is_some() {
                // A step ends once its commit is like the first; the confirmation calls any change.
                plan.points[0].sampling.margin = threshold.unwrap_or(0.0);
            }
            threshold.map_or(Ok(()), |threshold| plan.set_gate(threshold, 1).map_err(bad_input))
        };
        let dossier =
            match run_adjusted(self.context, options, host, &mut self.signals, adjust).await? {
                (Some(dossier), None) if dossier.job.state() != State::Cancelled => dossier,
                (_, exit) => return Err(Stopped(exit.unwrap_or(Exit::Failed)).into()),
            };
        let (job, results) = (dossier.job.id, TaskResults::of(&dossier.job, 0, &dossier.entries));
        if let Some(short) = dossier.job.error() {
            return Err(Failed(job, results.error.unwrap_or_else(|| short.to_owned())).into());
        }
        let report = Report::of(&dossier);
        let rows =
            dossier.plan.points.iter().zip(results.points.values()).flat_map(|(point, taken)| {
                Series::all(point, &taken.choices, &taken.rounds).into_iter().map(|series| Row {
                    job,
                    params: point.params.clone(),
                    measure: series.measure.name.clone(),
                    better: series.measure.better,
                    comparison: series.judge([0, 1]).standing().clone(),
                    warnings: report.warnings().to_vec(),
                })
            });
        Ok(rows.collect())
    }
}

/// The other steps still run, since the measure may depend on them.
fn keep_measure(plan: &mut Plan, name: &str) -> Result<()> {
    let names: Vec<_> = plan.points[0].measures().map(|measure| measure.name.clone()).collect();
    let workloads = plan.points.iter_mut().flat_map(|point| &mut point.workloads);
    for step in workloads.flat_map(|workload| &mut workload.steps) {
        step.measure.take_if(|measure| measure.name != name);
    }
    plan.points.retain(|point| point.measures().next().is_some());
    if plan.points.is_empty() {
        return Err(bad_input(format!(
            "the spec has no measure `{name}`{}",
            did_you_mean(name, names)
        )));
    }
    Ok(())
}
