//! The history of a branch. It is derived from the jobs of `track`, each of which leaves a mark for each host.

mod curve;
mod narrowing;
mod search;
mod steps;
#[cfg(test)]
mod tests;

pub use crate::plan::{Purpose, Revision, Tracking};
pub use curve::{Curve, Reading, curves};
pub use narrowing::{Bracket, Narrowed};
pub use search::{Wanted, next_duel, next_scan};
pub use steps::Step;

use crate::event::Fault;
use crate::job::{JobId, State};
use crate::plan::Better;
use crate::results::JobRecord;
use crate::stats::{Comparison, Series};
use crate::{Digest, Params, limits};
use serde::{Deserialize, Serialize};

/// The names of a job's two arms.
pub const ARMS: [&str; 2] = ["before", "commit"];

/// One host's result of one job.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Mark {
    pub job: JobId,
    pub series: String,
    pub host: String,

    pub spec_key: Digest,
    pub purpose: Purpose,
    pub commits: [Revision; 2],
    /// `None` if the commit does not build.
    pub built: Option<Built>,
    /// Why the commit has no result.
    pub error: Option<String>,
    /// Some of its rows are missing, because their verdicts are withheld.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_withheld: bool,
    /// None for a build that was known.
    pub rows: Vec<Row>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Built {
    /// Of the machine, the compiler and the least number of layouts.
    pub conditions: Digest,
    pub fingerprints: [Digest; 2],
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Row {
    pub params: Params,
    pub measure: String,
    pub better: Better,
    pub change: f64,
    pub interval: Option<(f64, f64)>,
    pub p_value: Option<f64>,
    pub is_on_layouts: bool,
}

impl Row {
    fn new(
        params: &Params,
        measure: &str,
        better: Better,
        comparison: &Comparison,
        is_on_layouts: bool,
    ) -> Option<Self> {
        let change = comparison.change?;
        Some(Self {
            params: params.clone(),
            measure: measure.to_owned(),
            better,
            change: change.value,
            interval: change.interval,
            p_value: comparison.p_value,
            is_on_layouts,
        })
    }
}

impl Mark {
    /// A task that was stopped leaves none, nor does one that failed by any fault but the commit's.
    pub fn all(record: &JobRecord) -> Vec<Self> {
        let record @ JobRecord { job, plan, .. } = &record.without_secrets();
        let Some(Tracking { spec_key, purpose, commits, .. }) =
            plan.tracking.clone().filter(|_| plan.arms.len() == 2)
        else {
            return Vec::new();
        };
        let mark = |(index, task): (usize, &crate::job::Task)| {
            let results = record.results(index);
            let is_commits = results.fault == Some(Fault::Job)
                && results.failed_arms.iter().flatten().any(|arm| *arm == 1);
            let error = match task.state {
                State::Done => None,
                State::Failed if is_commits => Some(limits::clip(results.error.as_ref()?, 300)),
                _ => return None,
            };
            let host = results.host.as_ref()?;
            let built = results.binaries.first_chunk().map(|[anchor, own]| Built {
                conditions: Digest::of_value(&(
                    &host.cpu,
                    host.cores,
                    &host.os_version,
                    &own.compiler,
                    &own.configure,
                    plan.build.layouts,
                )),
                fingerprints: [anchor.fingerprint, own.fingerprint],
            });
            let (mut rows, mut doubt) = (Vec::new(), None);
            for (index, taken) in results.points.iter().filter(|_| error.is_none()) {
                let Some(point) = plan.points.get(*index) else { continue };
                for series in Series::all(point, &taken.choices, &taken.rounds) {
                    let (measure, judgement) = (series.measure, series.judge([0, 1]));
                    let comparison = judgement.standing();
                    // A scan gives no verdict, so one far sample only makes its reading rough.
                    let is_rough = purpose == Purpose::Scan && comparison.tail.is_some();
                    if let Some(reason) = comparison.withheld.as_ref().filter(|_| !is_rough) {
                        doubt = Some(limits::clip(&reason.message, 300));
                        continue;
                    }
                    rows.extend(Row::new(
                        &point.params,
                        &measure.name,
                        measure.better,
                        comparison,
                        results.is_on_layouts(&series),
                    ));
                }
            }
            let is_withheld = doubt.is_some();
            let error = error.or(doubt.filter(|_| rows.is_empty()));
            Some(Self {
                job: job.id,
                series: job.name.clone(),
                host: task.host_name(),
                spec_key,
                purpose,
                commits: commits.clone(),
                built,
                error,
                is_withheld,
                rows,
            })
        };
        job.tasks.iter().enumerate().filter_map(mark).collect()
    }

    fn row(&self, params: &Params, measure: &str) -> Option<&Row> {
        self.rows.iter().find(|row| row.measure == measure && row.params == *params)
    }
}
