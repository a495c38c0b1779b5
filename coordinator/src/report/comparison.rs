//! The rows that come from one measure's samples.

use super::{Place, Report};
use pgduel_model::plan::{Better, Pace, Plan, Point, Sampling};
use pgduel_model::stats::{self, GateOutcome, GateTest, Samples, Series, Verdict};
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
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gate: Option<GateOutcome>,
    #[serde(skip)]
    pub gate_test: Option<GateTest>,
    #[serde(skip)]
    pub is_control: bool,
}

/// What one patch of a series adds to those before it.
#[derive(Serialize)]
pub(super) struct Increment {
    pub patch: String,
    #[serde(flatten)]
    pub comparison: Comparison,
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
    fn new(samples: &Samples, arms: [usize; 2], comparison: &stats::Comparison) -> Self {
        let (low, high) = comparison.change.and_then(|change| change.interval).unzip();
        let [baseline_samples, arm_samples] =
            arms.map(|arm| samples.by_arm[arm][..comparison.pairs].to_vec());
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
        point: &Point,
    ) {
        let rows = Rows { plan, place, series, sampling: &point.sampling };
        let comparisons: Vec<_> = (1..plan.arms.len()).map(|arm| rows.compare([0, arm])).collect();
        let is_overruled = comparisons.iter().any(Comparison::is_overruled);
        let trusted = series.cross_check.as_ref().filter(|_| is_overruled).unwrap_or(&series.main);
        self.comparisons.extend(comparisons);
        self.increments.extend(point.increments.iter().map(|arms| {
            let arm = &plan.arms[arms[1]];
            let patch = arm.patches[..arm.own_patches].last().map(|patch| patch.name.clone());
            Increment { patch: patch.unwrap_or_default(), comparison: rows.compare(*arms) }
        }));
        for (arm, samples) in trusted.by_arm.iter().enumerate() {
            let median = stats::median(samples).expect("a series has samples");
            self.measurements.push(Measurement {
                subject: rows.subject(arm, trusted.pace),
                samples: samples.clone(),
                median,
            });
        }
    }
}

impl Comparison {
    pub(super) fn is_overruled(&self) -> bool {
        self.cross_check.as_ref().is_some_and(|check| check.overruled.is_some())
    }
}

struct Rows<'a> {
    plan: &'a Plan,
    place: &'a Place,
    series: &'a Series<'a>,
    sampling: &'a Sampling,
}

impl Rows<'_> {
    fn subject(&self, arm: usize, pace: Pace) -> Subject {
        let measure = self.series.measure;
        Subject {
            place: self.place.clone(),
            measure: measure.name.clone(),
            unit: measure.unit.clone(),
            better: measure.better,
            method_reason: match pace == self.series.main.pace {
                true => self.series.reason.to_owned(),
                false => "the cross-check overruled short turns".into(),
            },
            arm: self.plan.arms[arm].name.clone(),
            pace,
        }
    }

    fn compare(&self, arms: [usize; 2]) -> Comparison {
        let judgement = self.series.judge(arms);
        let main = || Paced::new(&self.series.main, arms, &judgement.main);
        let checked = self.series.cross_check.as_ref().zip(judgement.cross_check.as_ref());
        let standing = match checked.filter(|_| judgement.is_overruled) {
            Some((samples, comparison)) => Paced::new(samples, arms, comparison),
            None => main(),
        };
        Comparison {
            subject: self.subject(arms[1], standing.pace),
            baseline: self.plan.arms[arms[0]].name.clone(),
            change: standing.change,
            confidence: stats::CONFIDENCE,
            margin: self.sampling.margin,
            verdict: judgement.standing().verdict,
            layouts: self.sampling.layouts,
            cross_check: checked.map(|(samples, comparison)| CrossCheck {
                cautious: Paced::new(samples, arms, comparison),
                agrees: (judgement.is_overruled
                    || comparison.change.is_some_and(|change| change.interval.is_some()))
                .then_some(!judgement.is_overruled),
                overruled: judgement.is_overruled.then(main),
            }),
            gate: None,
            gate_test: judgement.standing().gate,
            is_control: self.plan.arms[arms[1]].is_control,
        }
    }
}
