//! One job, on two commits.

use crate::commands::duel::{Arena, keep_measure};
use anyhow::{Result, ensure};
use pgduel_model::Params;
use pgduel_model::event::Warning;
use pgduel_model::job::{JobId, Selector};
use pgduel_model::plan::{Plan, Point};
use pgduel_model::results::PointResults;
use pgduel_model::stats::{Comparison, Series};
use pgduel_report::Report;
use pgduel_source::Commit;

/// What one job of a bisection is to find out.
#[derive(Clone, Copy, Default)]
pub(super) struct Terms<'a> {
    /// Only this row is taken.
    pub like: Option<&'a Row>,
    /// A step ends once its commits are so alike; the confirmation calls any change.
    pub margin: f64,
}

pub(super) trait Duel {
    fn say(&self, line: &str);
    async fn run(&mut self, commits: [&Commit; 2], terms: Terms<'_>) -> Result<Vec<Row>>;
}

pub(super) struct Duels<'a> {
    pub arena: Arena<'a>,
    pub measure: Option<&'a String>,
    /// On a fleet. After the first job it is that job's host, since another would give other ratios.
    pub on: Selector,
    /// The spec is read for each job, and must stay as it was for the first.
    pub first_points: Option<Vec<Point>>,
}

/// The job ran, and failed.
#[derive(Debug, thiserror::Error)]
#[error("job {0} failed: {1}")]
pub(super) struct Failed(JobId, String);

pub(super) struct Row {
    pub job: JobId,
    pub params: Params,
    pub measure: String,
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
        is_on_layouts: impl Fn(&Series) -> bool,
    ) -> Vec<Self> {
        let row = |series: Series| Self {
            job,
            params: point.params.clone(),
            measure: series.measure.name.clone(),
            comparison: series.judge([0, 1]).standing().clone(),
            is_on_layouts: is_on_layouts(&series),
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
        keep_measure(plan, &row.measure, Some(&row.params))?;
        plan.points[0].sampling.margin = self.margin;
        Ok(())
    }
}

impl Duel for Duels<'_> {
    fn say(&self, line: &str) {
        crate::output::say(line);
    }

    async fn run(&mut self, commits: [&Commit; 2], terms: Terms<'_>) -> Result<Vec<Row>> {
        let (spec, measure) = (self.arena.spec, self.measure);
        let adjust = |plan: &mut Plan| {
            let first = self.first_points.get_or_insert_with(|| plan.points.clone());
            ensure!(*first == plan.points, "{spec} has changed since the bisection began");
            measure.iter().try_for_each(|name| keep_measure(plan, name, None))?;
            terms.apply(plan)
        };
        let arms = commits.map(|commit| (short(commit), &*commit.hash));
        let record = self.arena.run(arms, std::slice::from_ref(&self.on), adjust).await?;
        let (job, results) = (record.job.id, record.results(0));
        if self.arena.is_remote() {
            self.on = Selector::named(&record.job.tasks[0].host_name());
        }
        if let Some(short) = record.job.error() {
            return Err(Failed(job, results.error.unwrap_or_else(|| short.to_owned())).into());
        }
        let (report, public) = (Report::of(&record), record.without_secrets().plan);
        let points = public.points.iter().zip(results.points.values());
        let remarks = [report.warnings(), report.notes()].concat();
        let rows = points.flat_map(|(point, taken)| {
            Row::all(job, point, taken, &remarks, |series| results.is_on_layouts(series))
        });
        let followed = terms.like.map(|row| &row.measure).or(measure);
        Ok(rows.filter(|row| followed.is_none_or(|name| *name == row.measure)).collect())
    }
}
