//! The noise of identical arms and the results of known answers, method by method.

use super::Report;
use super::comparison::{Change, Comparison};
use pgduel_model::event::{Conditions, Warning};
use pgduel_model::plan::Method;
use pgduel_model::{Concern, Params, stats};
use serde::Serialize;

/// With 12 pairs, a change of this many SDs is called 4 times in 5. It is (2.201 + 0.876) / sqrt(12)
/// from the t distribution, over the root of the signed-rank test's efficiency, 0.955.
const RESOLVED_SDS: f64 = 0.91;
/// Each step has costs that do not double, such as its round trips.
const TOLERANCE: f64 = 1.15;

#[derive(Serialize)]
pub struct Calibration {
    format: u32,
    jobs: Vec<String>,
    pub(super) methods: Vec<Noise>,
    pub(super) known_answers: Vec<KnownAnswer>,
    pub(super) conditions: Conditions,
    pub(super) warnings: Vec<Warning>,
    pub(super) notes: Vec<Warning>,
}

#[derive(Serialize)]
pub(super) struct Noise {
    pub params: Params,
    pub measure: String,
    pub method: Method,
    pub pairs: usize,
    /// Of one pair's log ratio.
    pub sd: f64,
    /// The smallest change that 12 pairs resolve.
    pub resolves: f64,
}

#[derive(Serialize)]
pub(super) struct KnownAnswer {
    pub measure: String,
    pub asked: String,
    pub method: Method,
    /// These four are changes.
    pub expected: f64,
    pub change: Option<f64>,
    pub low: Option<f64>,
    pub high: Option<f64>,
    /// Also where pgduel has seen that the method is invalid for this work, and so gives no verdict.
    pub right: bool,
    pub withheld: Option<Warning>,
}

impl KnownAnswer {
    fn of(asked: &str, row: &Comparison) -> Option<Self> {
        let (measure, ratio) = row.subject.measure.rsplit_once(": ")?;
        let (ratio, Change { change, low, high, .. }) = (ratio.parse::<f64>().ok()?, &row.change);
        Some(Self {
            measure: measure.to_owned(),
            asked: asked.to_owned(),
            method: row.subject.pace.method,
            expected: ratio - 1.0,
            change: *change,
            low: *low,
            high: *high,
            right: match &row.withheld {
                Some(reason) => reason.code == Concern::MethodDoubtful.code(),
                None => low.zip(*high).is_some_and(|it| allows(it, ratio)),
            },
            withheld: row.withheld.clone(),
        })
    }
}

fn allows((low, high): (f64, f64), ratio: f64) -> bool {
    1.0 + low <= ratio * TOLERANCE && ratio / TOLERANCE <= 1.0 + high
}

impl Calibration {
    /// `known` has each method that was asked for, with the report of its known answers.
    pub fn of<'a>(
        reports: &[Report],
        known: impl Iterator<Item = (&'a String, &'a Report)>,
    ) -> Self {
        let answers = known.flat_map(|(asked, report)| {
            report.comparisons.iter().filter_map(|row| KnownAnswer::of(asked, row))
        });
        let mut calibration = Self {
            format: super::FORMAT,
            jobs: Vec::new(),
            methods: Vec::new(),
            known_answers: answers.collect(),
            conditions: Conditions::default(),
            warnings: Vec::new(),
            notes: Vec::new(),
        };
        for report in reports {
            calibration.jobs.push(report.job.clone());
            calibration.conditions = calibration.conditions.worst(&report.hosts[0].conditions);
            for (own, all) in [
                (&report.warnings, &mut calibration.warnings),
                (&report.notes, &mut calibration.notes),
            ] {
                for warning in own {
                    if all.iter().all(|known| known.code != warning.code) {
                        all.push(warning.clone());
                    }
                }
            }
            for row in &report.comparisons {
                // Here the method asked for is of interest, even if its cross-check overruled it.
                let overruled = row.cross_check.as_ref().and_then(|check| check.overruled.as_ref());
                let (method, change) = overruled
                    .map_or((row.subject.pace.method, &row.change), |short| {
                        (short.pace.method, &short.change)
                    });
                let Some(sd) = stats::pair_deviation(&change.baseline_samples, &change.arm_samples)
                else {
                    continue;
                };
                let (params, measure) =
                    (row.subject.place.params.clone(), row.subject.measure.clone());
                // A method that was refused has fallen back on one that is listed already.
                if calibration.methods.iter().all(|known| {
                    (&known.params, &known.measure, known.method) != (&params, &measure, method)
                }) {
                    calibration.methods.push(Noise {
                        params,
                        measure,
                        method,
                        pairs: change.arm_samples.len(),
                        sd,
                        resolves: (RESOLVED_SDS * sd).exp_m1(),
                    });
                }
            }
        }
        calibration
    }

    pub fn is_right(&self) -> bool {
        self.known_answers.iter().all(|it| it.right)
    }
}
