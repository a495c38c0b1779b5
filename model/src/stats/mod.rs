//! The statistics. `docs/method.md` gives the reasons.

mod change_points;
mod compare;
mod cross_check;
mod gate;
mod outlook;
mod rank_sum;
mod rounding;
mod schedule;
mod series;
mod signed_rank;
mod significance;
mod stored_ruling;
mod suite;
#[cfg(test)]
mod tests;

pub(crate) use change_points::{change_points, scatter};
#[cfg(test)]
pub(crate) use compare::of_ratios;
pub use compare::{Comparison, Verdict, pair_deviation};
pub use cross_check::rule;
pub use gate::{GateOutcome, GateTest, gate_outcomes};
pub use outlook::rounds_left;
pub use rank_sum::{HOST_DRIFT, exponent, with_drift};
pub use rounding::quantum;
pub use schedule::{Due, next_round};
pub use series::{Judgement, Samples, Series};
pub use significance::{discovery_limit, holm_limit};
pub(crate) use stored_ruling::rule_as_stored;
pub use suite::{Summary, summaries};

/// The guarantee over all looks at one comparison.
pub const CONFIDENCE: f64 = 0.95;

/// A little more than the 2.3% by which layout alone has moved a timing.
pub const LAYOUT_SHIFT: f64 = 0.03;

/// A value, with its interval where there are samples enough for one.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Estimate {
    pub value: f64,
    pub interval: Option<(f64, f64)>,
}

impl Estimate {
    /// The median of sorted values, and the interval that leaves out `trim` of them at each end.
    fn trimmed(sorted: &[f64], trim: Option<usize>) -> Option<Self> {
        let interval = trim.map(|trim| (sorted[trim], sorted[sorted.len() - 1 - trim]));
        Some(Self { value: median(sorted)?, interval })
    }

    fn map(self, increasing: impl Fn(f64) -> f64) -> Self {
        let interval = self.interval.map(|(low, high)| (increasing(low), increasing(high)));
        Self { value: increasing(self.value), interval }
    }

    fn widened(self, by: f64) -> Self {
        Self { interval: self.interval.map(|(low, high)| (low - by, high + by)), ..self }
    }

    /// Whether both have intervals, and these share no value.
    pub fn is_apart_from(&self, other: &Self) -> bool {
        let both = self.interval.zip(other.interval);
        both.is_some_and(|((low, high), (other_low, other_high))| {
            high < other_low || other_high < low
        })
    }
}

/// As a change in percent: `-6.6% (-6.9..-6.4)`.
impl std::fmt::Display for Estimate {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{}%", percent(self.value))?;
        self.interval
            .map_or(Ok(()), |(low, high)| write!(f, " ({}..{})", percent(low), percent(high)))
    }
}

/// A fraction in percent, without the sign for it.
pub fn percent(fraction: f64) -> String {
    match fraction * 100.0 {
        percent if percent >= 1e6 => format!("+{percent:.1e}"),
        percent if percent >= 99.95 => format!("{percent:+.0}"),
        percent => format!("{percent:+.1}"),
    }
}

pub fn median(values: &[f64]) -> Option<f64> {
    let sorted = sorted(values.to_vec());
    let upper = sorted.get(sorted.len() / 2)?;
    Some(upper.midpoint(sorted[(sorted.len() - 1) / 2]))
}

fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}

fn deviation(values: &[f64]) -> Option<f64> {
    let centre = mean(values);
    let squares: f64 = values.iter().map(|value| (value - centre).powi(2)).sum();
    (values.len() > 1).then(|| (squares / (values.len() - 1) as f64).sqrt())
}

fn sorted(mut values: Vec<f64>) -> Vec<f64> {
    values.sort_by(f64::total_cmp);
    values
}

/// `None` if any value has no logarithm.
fn logarithms(values: &[f64]) -> Option<Vec<f64>> {
    values.iter().map(|value| Some(value.ln()).filter(|log| log.is_finite())).collect()
}

fn log_ratios(baseline: &[f64], arm: &[f64]) -> Option<Vec<f64>> {
    let (baseline, arm) = (logarithms(baseline)?, logarithms(arm)?);
    Some(arm.iter().zip(baseline).map(|(arm, baseline)| arm - baseline).collect())
}

/// The largest `k` with P(statistic <= k) <= alpha / 2, from the probabilities of 0, 1, 2, ...
fn critical_value(probabilities: impl Iterator<Item = f64>, alpha: f64) -> Option<usize> {
    let mut tail = 0.0;
    let within = probabilities.take_while(|probability| {
        tail += probability;
        tail <= alpha / 2.0
    });
    within.count().checked_sub(1)
}
