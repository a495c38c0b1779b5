//! One job, on two commits.

use crate::cli::{BisectOptions, JobOptions};
use crate::commands::{Context, Signals, run::run_adjusted};
use crate::output::{Exit, bad_input};
use anyhow::{Result, ensure};
use pgduel_model::event::Warning;
use pgduel_model::job::{JobId, State};
use pgduel_model::plan::{Better, Pairs, Plan, Point};
use pgduel_model::results::{PointResults, TaskResults};
use pgduel_model::stats::{Comparison, Series};
use pgduel_model::{Params, did_you_mean};
use pgduel_report::Report;
use pgduel_source::Commit;

/// Code layout then averages out to about a quarter of a percent.
const LAYOUTS: usize = 12;

/// What one job of a bisection is to find out.
#[derive(Clone, Copy, Default)]
pub(super) struct Terms<'a> {
    /// Only this row is taken.
    pub like: Option<&'a Row>,
    /// Until it is clear on which side of this the second commit lies.
    pub threshold: Option<f64>,
    pub on_layouts: bool,
}

pub(super) trait Duel {
    fn say(&self, line: &str);
    fn can_link_layouts(&self) -> bool;
    async fn run(&mut self, commits: [&Commit; 2], terms: Terms<'_>) -> Result<Vec<Row>>;
}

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
    pub is_on_layouts: bool,
    /// Those of its job.
    pub warnings: Vec<Warning>,
}

pub(super) fn short(commit: &Commit) -> &str {
    &commit.hash[..10]
}

impl Row {
    pub(super) fn all(
        job: JobId,
        point: &Point,
        taken: &PointResults,
        warnings: &[Warning],
    ) -> Vec<Self> {
        let row = |series: Series| Self {
            job,
            params: point.params.clone(),
            measure: series.measure.name.clone(),
            better: series.measure.better,
            comparison: series.judge([0, 1]).standing().clone(),
            is_on_layouts: point.sampling.layouts.is_some(),
            warnings: warnings.to_vec(),
        };
        Series::all(point, &taken.choices, &taken.rounds).into_iter().map(row).collect()
    }

    /// Whether two single builds leave room for a change under this. Exact values owe nothing to layout.
    pub(super) fn may_be_under(&self, fraction: f64) -> bool {
        let interval = self.comparison.change.and_then(|change| change.interval);
        !self.is_on_layouts
            && interval.is_some_and(|(low, high)| low < high && low < fraction && high > -fraction)
    }
}

impl Terms<'_> {
    pub(super) fn apply(&self, plan: &mut Plan) -> Result<()> {
        let Some(row) = self.like else { return Ok(()) };
        plan.points.retain(|point| row.params == point.params);
        keep_measure(plan, &row.measure)?;
        let sampling = &mut plan.points[0].sampling;
        // A step ends once its commit is like the first; the confirmation calls any change.
        sampling.margin = self.threshold.unwrap_or(0.0);
        if self.on_layouts {
            (plan.build.layouts, sampling.layouts) = (Some(LAYOUTS), Some(LAYOUTS));
            sampling.pairs = Pairs::Exactly(match sampling.pairs {
                // Rounding down keeps it within the limit on pairs.
                Pairs::Exactly(pairs) => (pairs / LAYOUTS).max(1) * LAYOUTS,
                Pairs::AtMost(_) => 2 * LAYOUTS,
            });
        }
        self.threshold.map_or(Ok(()), |threshold| plan.set_gate(threshold, 1).map_err(bad_input))
    }
}

impl Duel for Duels<'_> {
    fn say(&self, line: &str) {
        crate::output::say(line);
    }
    fn can_link_layouts(&self) -> bool {
        pgduel_agent::can_link_layouts()
    }

    async fn run(&mut self, commits: [&Commit; 2], terms: Terms<'_>) -> Result<Vec<Row>> {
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
            measure.iter().try_for_each(|name| keep_measure(plan, name))?;
            terms.apply(plan)
        };
        let record =
            match run_adjusted(self.context, options, host, &mut self.signals, adjust).await? {
                (Some(record), None) if record.job.state() != State::Cancelled => record,
                (_, exit) => return Err(Stopped(exit.unwrap_or(Exit::Failed)).into()),
            };
        let (job, results) = (record.job.id, TaskResults::of(&record.job, 0, &record.entries));
        if let Some(short) = record.job.error() {
            return Err(Failed(job, results.error.unwrap_or_else(|| short.to_owned())).into());
        }
        let report = Report::of(&record);
        let points = record.plan.points.iter().zip(results.points.values());
        let rows = points.flat_map(|(point, taken)| Row::all(job, point, taken, report.warnings()));
        let followed = terms.like.map(|row| &row.measure).or(measure.as_ref());
        Ok(rows.filter(|row| followed.is_none_or(|name| *name == row.measure)).collect())
    }
}

/// The other steps still run, since the measure may depend on them.
fn keep_measure(plan: &mut Plan, name: &str) -> Result<()> {
    let names: Vec<_> = plan.points[0].measures().map(|measure| measure.name.clone()).collect();
    let workloads = plan.points.iter_mut().flat_map(|point| &mut point.workloads);
    for step in workloads.flat_map(|workload| &mut workload.steps) {
        step.extras.retain(|extra| extra.name == name);
        // An extra is read beside its step's own measure.
        step.measure.take_if(|measure| measure.name != name && step.extras.is_empty());
        step.measure.iter_mut().chain(&mut step.extras).for_each(|measure| measure.member = None);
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
