//! One job, on two commits.

use crate::cli::{BisectOptions, JobOptions};
use crate::commands::{Context, Signals, run::run_adjusted};
use crate::output::{Exit, bad_input, say};
use anyhow::Result;
use pgduel_agent::Commit;
use pgduel_model::job::{JobId, State};
use pgduel_model::plan::{Better, Plan};
use pgduel_model::results::TaskResults;
use pgduel_model::stats::{Comparison, Series};
use pgduel_model::{Params, did_you_mean};

pub(super) struct Duels<'a> {
    pub context: &'a Context,
    pub options: &'a BisectOptions,
    pub signals: Signals,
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
            plan.points.retain(|point| like.is_none_or(|row| row.params == point.params));
            if let Some(name) = like.map(|row| &row.measure).or(measure.as_ref()) {
                keep_measure(plan, name)?;
            }
            let Some(threshold) = threshold else { return Ok(()) };
            // Then being like the first commit is a verdict too.
            plan.points[0].sampling.margin = threshold;
            plan.set_gate(threshold, 1).map_err(bad_input)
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
        results.warnings.iter().for_each(|warning| say(&format!("warning: {}", warning.message)));
        let rows =
            dossier.plan.points.iter().zip(results.points.values()).flat_map(|(point, taken)| {
                Series::all(point, &taken.choices, &taken.rounds).into_iter().map(|series| Row {
                    job,
                    params: point.params.clone(),
                    measure: series.measure.name.clone(),
                    better: series.measure.better,
                    comparison: series.judge([0, 1]).standing().clone(),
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
