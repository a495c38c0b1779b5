//! The noise of identical arms, method by method.

use super::Report;
use pgduel_model::event::{Conditions, Warning};
use pgduel_model::plan::Method;
use pgduel_model::{Params, stats};
use serde::Serialize;

/// With 12 pairs, a change of this many SDs is called 4 times in 5. It is (2.201 + 0.876) / sqrt(12)
/// from the t distribution, over the root of the signed-rank test's efficiency, 0.955.
const RESOLVED_SDS: f64 = 0.91;

#[derive(Serialize)]
pub struct Calibration {
    format: u32,
    jobs: Vec<String>,
    pub(super) methods: Vec<Noise>,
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

impl Calibration {
    pub fn of(reports: &[Report]) -> Self {
        let mut calibration = Self {
            format: super::FORMAT,
            jobs: Vec::new(),
            methods: Vec::new(),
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
}
