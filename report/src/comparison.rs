//! The rows that come from one measure's samples.

use super::{Place, Report};
use pgduel_model::plan::{Better, Counter, Member, Metric, Pace, Plan, Point, Sampling};
use pgduel_model::stats::{self, GateOutcome, GateTest, Samples, Series, Verdict};
use pgduel_model::{Cores, event::Warning};
use serde::Serialize;

/// What a row measures, and how.
#[derive(Clone, Serialize)]
pub(super) struct Subject {
    #[serde(flatten)]
    pub place: Place,
    pub measure: String,
    #[serde(flatten)]
    pub member: Option<Member>,
    #[serde(skip)]
    pub is_count: bool,
    pub unit: String,
    /// `None` for what is not a time or a rate.
    pub clock: Option<Clock>,
    pub better: Better,
    #[serde(flatten)]
    pub pace: Pace,
    pub method_reason: String,
    /// The value is the mean for one of so many.
    pub repeat: u64,
    #[serde(skip)]
    pub is_warmed: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cores: Option<Cores>,
    pub arm: String,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Clock {
    Wall,
    Cpu,
    /// EXPLAIN or a NOTICE gave the value.
    Server,
}

#[derive(Serialize)]
pub(super) struct Measurement {
    #[serde(flatten)]
    pub subject: Subject,
    pub samples: Vec<f64>,
    pub median: f64,
    /// Its cross-check's samples, where those are wall times and its own are CPU times.
    #[serde(skip)]
    pub wall_samples: Option<Vec<f64>>,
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
    #[serde(skip_serializing_if = "Option::is_none")]
    pub withheld: Option<Warning>,
    /// For a count: whether it is the same in all samples of each arm.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exact: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub plan_differs: Option<bool>,
    /// How many each arm has had. With fewer than pairs, the interval is over the layouts' mean ratios.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub layouts: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cross_check: Option<CrossCheck>,
    /// Under the pacer: what the same pairs give without it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub plain: Option<Change>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gate: Option<GateOutcome>,
    /// For a row that is better or worse: whether that also holds among all the rows of the report.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub holds_among_rows: Option<bool>,
    /// The change, or the difference, of the totals, where a few samples make it contradict the typical pair.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tail: Option<f64>,
    /// The step in which the values are rounded, by which the interval has been widened.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rounding: Option<f64>,
    #[serde(skip)]
    pub p_value: Option<f64>,
    #[serde(skip)]
    pub gate_test: Option<GateTest>,
    #[serde(skip)]
    pub is_control: bool,
    /// Its arms have the very same server, settings and steps, though their sources differ.
    #[serde(skip)]
    pub is_unchanged: bool,
}

/// What one patch of a series adds to those before it.
#[derive(Serialize)]
pub(super) struct Increment {
    pub patch: String,
    /// With profiles: the one whose own share this patch changed most.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub function: Option<super::profile::Function>,
    #[serde(flatten)]
    pub comparison: Comparison,
}

#[derive(Serialize)]
pub(super) struct CrossCheck {
    #[serde(flatten)]
    pub cautious: Paced,
    /// `None` where it cannot tell.
    pub agrees: Option<bool>,
    /// The largest bias of short turns that its interval allows.
    pub bias_bound: Option<f64>,
    /// How much worse an arm's own values are in short turns.
    pub slowdown: Option<f64>,
    /// The factor by which the samples in turns have been brought to the level of these.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scaled_by: Option<f64>,
    /// The earlier cross-check that overruled short turns. These samples are then the fresh ones.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub evidence: Option<Paced>,
    /// The fresh pairs did not bear that out.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub withdrawn: bool,
    #[serde(skip)]
    pub is_apart: bool,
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
    /// In the measure's unit, for a count or where there is no ratio.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub difference: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub difference_low: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub difference_high: Option<f64>,
    pub alpha: f64,
    #[serde(skip)]
    pub unit: String,
}

impl Paced {
    fn new(
        samples: &Samples,
        arms: [usize; 2],
        comparison: &stats::Comparison,
        unit: &str,
    ) -> Self {
        let (difference_low, difference_high) =
            comparison.difference.and_then(|it| it.interval).unzip();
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
                difference: comparison.difference.map(|difference| difference.value),
                difference_low,
                difference_high,
                alpha: comparison.alpha,
                unit: unit.to_owned(),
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
        self.between.extend(point.between.iter().map(|arms| rows.compare(*arms)));
        self.increments.extend(point.increments.iter().map(|arms| {
            let arm = &plan.arms[arms[1]];
            let patch = arm.patches[..arm.own_patches].last().map(|patch| patch.name.clone());
            Increment {
                patch: patch.unwrap_or_default(),
                function: None,
                comparison: rows.compare(*arms),
            }
        }));
        for (arm, samples) in trusted.by_arm.iter().enumerate() {
            let median = stats::median(samples).expect("a series has samples");
            self.measurements.push(Measurement {
                subject: rows.subject(arm, trusted.pace),
                samples: samples.clone(),
                median,
                wall_samples: (series.cross_check.as_ref())
                    .filter(|check| !check.pace.method.gives_cpu_time())
                    .map(|check| check.by_arm[arm].clone()),
            });
        }
    }
}

impl Report {
    /// Corrects for the number of rows: strictly for the control, whose one alarm condemns the run.
    pub(super) fn weigh_rows_together(&mut self) {
        let (controls, mut others): (_, Vec<_>) =
            self.comparisons.iter_mut().partition(|row| row.is_control);
        others.extend(&mut self.between);
        let increments: Vec<_> = self.increments.iter_mut().map(|it| &mut it.comparison).collect();
        for (mut rows, is_control) in [(others, false), (increments, false), (controls, true)] {
            let p_values: Vec<_> = rows.iter().filter_map(|row| row.p_value).collect();
            let count = p_values.len();
            let limit = if is_control {
                stats::holm_limit(p_values, count)
            } else {
                stats::discovery_limit(p_values)
            };
            for row in &mut rows {
                row.holds_among_rows = row.is_called().then_some(row.p_value <= limit);
            }
        }
    }
}

impl Report {
    /// Of one repeat or one transaction, in the baseline and in that arm.
    pub(super) fn seconds(&self, place: &Place, measure: &str, arm: &str) -> Option<[f64; 2]> {
        let is_own = |it: &Subject| (&it.place, &*it.measure, &*it.arm) == (place, measure, arm);
        match self.comparisons.iter().find(|row| is_own(&row.subject)) {
            Some(row) => row.seconds(),
            None => {
                let alone = self.measurements.iter().find(|row| is_own(&row.subject))?;
                Some([alone.subject.in_seconds(alone.median)?; 2])
            }
        }
    }
}

impl Subject {
    fn in_seconds(&self, value: f64) -> Option<f64> {
        match &*self.unit {
            "s" => Some(value),
            "tps" if value > 0.0 => Some(value.recip()),
            _ => None,
        }
    }
}

impl Comparison {
    pub(super) fn seconds(&self) -> Option<[f64; 2]> {
        let baseline = stats::median(&self.change.baseline_samples)?;
        let arm = baseline * (1.0 + self.change.change?);
        Some([self.subject.in_seconds(baseline)?, self.subject.in_seconds(arm)?])
    }

    pub(super) fn is_called(&self) -> bool {
        matches!(self.verdict, Verdict::Better | Verdict::Worse)
    }

    /// A verdict that chance could give among so many rows is no headline.
    pub(super) fn claim(&self) -> Verdict {
        if self.holds_among_rows == Some(false) { Verdict::Unclear } else { self.verdict }
    }

    /// Positive for a change to the worse.
    pub(super) fn loss(&self) -> f64 {
        self.subject.better.loss(self.change.change.or(self.change.difference).unwrap_or_default())
    }

    /// The largest that its interval allows.
    pub(super) fn worst_loss(&self) -> Option<f64> {
        if self.subject.better == Better::Lower {
            self.change.high
        } else {
            self.change.low.map(|it| -it)
        }
    }

    /// Then by the change alone, so that no later row is worse.
    pub(super) fn withheld_first(&self, other: &Self) -> std::cmp::Ordering {
        let by_verdict = self.withheld.is_none().cmp(&other.withheld.is_none());
        by_verdict.then(other.loss().total_cmp(&self.loss()))
    }

    /// A row without a verdict comes first, and a loss that is shown before a larger one that may be noise.
    pub(super) fn worst_first(&self, other: &Self) -> std::cmp::Ordering {
        let rank = |row: &Self| match row.claim() {
            Verdict::Withheld => 0,
            Verdict::Worse => 1,
            Verdict::Same | Verdict::Unclear => 2,
            Verdict::Better => 3,
        };
        rank(self).cmp(&rank(other)).then(other.loss().total_cmp(&self.loss()))
    }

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
            member: measure.member.clone(),
            is_count: measure.metric.is_count(),
            unit: measure.unit.clone(),
            clock: match &measure.metric {
                Metric::Time if pace.method.gives_cpu_time() => Some(Clock::Cpu),
                Metric::Counter(Counter::Cpu) => Some(Clock::Cpu),
                Metric::Time | Metric::Tps | Metric::Latency(_) | Metric::Worst => {
                    Some(Clock::Wall)
                }
                Metric::Explain(_) if !measure.metric.is_count() => Some(Clock::Server),
                Metric::Notice(_) if ["s", "ms", "us", "ns"].contains(&&*measure.unit) => {
                    Some(Clock::Server)
                }
                _ => None,
            },
            better: measure.better,
            repeat: self.series.repeats,
            is_warmed: self.series.choice.repeat.is_some(),
            method_reason: match pace == self.series.main.pace {
                true => self.series.choice.reason.clone(),
                false => "the cross-check overruled short turns".into(),
            },
            cores: self.series.choice.cores.clone(),
            arm: self.plan.arms[arm].name.clone(),
            pace,
        }
    }

    fn compare(&self, arms: [usize; 2]) -> Comparison {
        let judgement = self.series.judge(arms);
        let paced = |(samples, comparison)| {
            Paced::new(samples, arms, comparison, &self.series.measure.unit)
        };
        let main = (&self.series.main, &judgement.main);
        let checked = self.series.cross_check.as_ref().zip(judgement.cross_check.as_ref());
        let standing = paced(checked.filter(|_| judgement.is_overruled).unwrap_or(main));
        // It agrees only if it could have disagreed: a bias of the size of the result must be ruled out.
        let size = judgement
            .main
            .change
            .map_or(0.0, |change| change.value.abs())
            .max(self.sampling.margin);
        let has_power = |check: &stats::Comparison| {
            judgement.bias_bound.map_or(check.p_value.is_some(), |bound| bound <= size)
        };
        let is_count = self.series.measure.metric.is_count();
        Comparison {
            subject: self.subject(arms[1], standing.pace),
            exact: is_count.then_some(judgement.standing().is_exact),
            plan_differs: None,
            baseline: self.plan.arms[arms[0]].name.clone(),
            change: standing.change,
            confidence: stats::CONFIDENCE,
            margin: if is_count { 0.0 } else { self.sampling.margin },
            verdict: judgement.standing().verdict,
            withheld: judgement.standing().withheld.clone(),
            is_unchanged: false,
            layouts: self.series.standing(&judgement).count_layouts(),
            cross_check: checked.map(|(samples, comparison)| CrossCheck {
                cautious: paced((samples, comparison)),
                agrees: (judgement.is_overruled || has_power(comparison) && !judgement.are_apart)
                    .then_some(!judgement.is_overruled),
                bias_bound: judgement.bias_bound,
                slowdown: judgement.slowdown,
                scaled_by: self.series.scaled_by(),
                evidence: self.series.evidence.as_ref().zip(judgement.evidence.as_ref()).map(paced),
                withdrawn: self.series.is_withdrawn(),
                is_apart: judgement.are_apart,
                overruled: judgement.is_overruled.then(|| paced(main)),
            }),
            plain: self
                .series
                .plain
                .as_ref()
                .zip(judgement.plain.as_ref())
                .map(|it| paced(it).change),
            holds_among_rows: None,
            tail: judgement.standing().tail,
            rounding: judgement.standing().rounding,
            p_value: judgement.standing().p_value,
            gate: None,
            gate_test: judgement.standing().gate,
            is_control: self.plan.arms[arms[1]].is_control,
        }
    }
}
