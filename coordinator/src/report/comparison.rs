//! The rows that come from one measure's samples.

use super::{Place, Report};
use pgduel_model::plan::{Better, Pace, Plan, Sampling};
use pgduel_model::stats::{self, Samples, Series, Verdict};
use serde::Serialize;

/// What a row measures, and how.
#[derive(Clone, Serialize)]
pub(super) struct Subject {
    #[serde(flatten)]
    pub place: Place,
    pub measure: String,
    pub unit: String,
    pub better: Better,
    #[serde(flatten)]
    pub pace: Pace,
    pub method_reason: String,
    pub arm: String,
}

#[derive(Serialize)]
pub(super) struct Measurement {
    #[serde(flatten)]
    pub subject: Subject,
    pub samples: Vec<f64>,
    pub median: f64,
}

#[derive(Serialize)]
pub(super) struct Comparison {
    #[serde(flatten)]
    pub subject: Subject,
    pub baseline: String,
    #[serde(flatten)]
    pub change: Change,
    pub confidence: f64,
    pub margin: f64,
    pub verdict: Verdict,
    /// With these, the interval is over the layouts' mean ratios, not over the pairs'.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub layouts: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cross_check: Option<CrossCheck>,
}

#[derive(Serialize)]
pub(super) struct CrossCheck {
    #[serde(flatten)]
    pub cautious: Paced,
    /// `None` while it has too few pairs to tell.
    pub agrees: Option<bool>,
    /// What short turns gave, where the cross-check's result stands in its place.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub overruled: Option<Paced>,
}

#[derive(Serialize)]
pub(super) struct Paced {
    #[serde(flatten)]
    pub pace: Pace,
    #[serde(flatten)]
    pub change: Change,
}

/// An estimate, with the pairs that it rests on.
#[derive(Serialize)]
pub(super) struct Change {
    pub baseline_samples: Vec<f64>,
    pub arm_samples: Vec<f64>,
    pub change: Option<f64>,
    pub low: Option<f64>,
    pub high: Option<f64>,
    pub alpha: f64,
}

impl Paced {
    fn new(samples: &Samples, arm: usize, comparison: &stats::Comparison) -> Self {
        let (low, high) = comparison.change.and_then(|change| change.interval).unzip();
        let [baseline_samples, arm_samples] =
            [0, arm].map(|arm| samples.by_arm[arm][..comparison.pairs].to_vec());
        let change = comparison.change.map(|change| change.value);
        Self {
            pace: samples.pace,
            change: Change {
                baseline_samples,
                arm_samples,
                change,
                low,
                high,
                alpha: comparison.alpha,
            },
        }
    }
}

impl Report {
    pub(super) fn add_series(
        &mut self,
        plan: &Plan,
        place: &Place,
        series: &Series,
        sampling: &Sampling,
    ) {
        let subject = |arm: usize, pace| Subject {
            place: place.clone(),
            measure: series.measure.name.clone(),
            unit: series.measure.unit.clone(),
            better: series.measure.better,
            method_reason: series.reason.to_owned(),
            arm: plan.arms[arm].name.clone(),
            pace,
        };
        let mut trusted = &series.main;
        for arm in 1..plan.arms.len() {
            let judgement = series.judge(arm);
            let main = || Paced::new(&series.main, arm, &judgement.main);
            let checked = series.cross_check.as_ref().zip(judgement.cross_check.as_ref());
            let standing = match checked.filter(|_| judgement.is_overruled) {
                Some((samples, comparison)) => {
                    trusted = samples;
                    Paced::new(samples, arm, comparison)
                }
                None => main(),
            };
            self.comparisons.push(Comparison {
                subject: subject(arm, standing.pace),
                baseline: plan.arms[0].name.clone(),
                change: standing.change,
                confidence: stats::CONFIDENCE,
                margin: sampling.margin,
                verdict: judgement.standing().verdict,
                layouts: sampling.layouts,
                cross_check: checked.map(|(samples, comparison)| CrossCheck {
                    cautious: Paced::new(samples, arm, comparison),
                    agrees: (judgement.is_overruled
                        || comparison.change.is_some_and(|change| change.interval.is_some()))
                    .then_some(!judgement.is_overruled),
                    overruled: judgement.is_overruled.then(main),
                }),
            });
        }
        for (arm, samples) in trusted.by_arm.iter().enumerate() {
            let median = stats::median(samples).expect("a series has samples");
            self.measurements.push(Measurement {
                subject: subject(arm, trusted.pace),
                samples: samples.clone(),
                median,
            });
        }
    }
}
