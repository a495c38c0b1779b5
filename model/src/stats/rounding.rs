//! A timer that prints whole milliseconds reads 9.7 and 10.3 alike, and no number of pairs helps.

use crate::plan::{Measure, Metric};

/// Units of what cannot be counted, and so is always rounded.
const CONTINUOUS_UNITS: [&str; 30] = [
    "nano",
    "micro",
    "milli",
    "kb",
    "mb",
    "gb",
    "kib",
    "mib",
    "gib",
    "%",
    "tps",
    "ns",
    "nsec",
    "nanosecond",
    "us",
    "µs",
    "μs",
    "usec",
    "microsecond",
    "ms",
    "msec",
    "millisecond",
    "s",
    "sec",
    "second",
    "min",
    "minute",
    "h",
    "hour",
    "tick",
];
/// With more digits than this, rounding cannot matter.
const LARGEST_IN_STEPS: f64 = 1e9;

/// Whether a measure is a reading that came as text, as of a clock. Other numbers are taken for exact counts.
pub(super) fn is_reading(measure: &Measure) -> bool {
    let unit = measure.unit.to_lowercase();
    let is_known = |word: &str| {
        CONTINUOUS_UNITS.iter().any(|known| word == *known || word.strip_suffix('s') == Some(known))
    };
    // A rate, such as ms/call, is no count either.
    let is_continuous = unit.contains('/') || unit.split([' ', '-', '_']).any(is_known);
    match measure.metric {
        Metric::Explain(_) => !measure.metric.is_count(),
        Metric::Latency(_) | Metric::Worst => true,
        Metric::Notice(_) | Metric::Output(_) => is_continuous || unit.is_empty(),
        Metric::Result => is_continuous,
        Metric::Time | Metric::PeakMemory | Metric::Tps | Metric::Counter(_) => false,
    }
}

/// The step in which these arms' values come, each the mean of so many repeats; 0 if they show none.
pub fn quantum(arms: [&[f64]; 2], repeats: u64) -> f64 {
    let varies = arms.iter().any(|values| values.iter().any(|value| *value != values[0]));
    // A sum is a whole number of steps, where a mean may not be.
    let factor = if varies { repeats as f64 } else { 1.0 };
    let in_steps = |step: f64| {
        let whole = |value: &f64| {
            let steps = (value * factor / step).abs();
            (steps < LARGEST_IN_STEPS && (steps - steps.round()).abs() < 1e-5)
                .then_some(steps.round() as u64)
        };
        let steps: Vec<_> = arms.concat().iter().map(whole).collect::<Option<_>>()?;
        // A coarse clock moves by several digits at once.
        Some(if varies { step * steps.into_iter().fold(0, common_divisor) as f64 } else { step })
    };
    (0..=12).find_map(|decimals| in_steps(1.0 / 10_f64.powi(decimals))).unwrap_or(0.0)
}

fn common_divisor(a: u64, b: u64) -> u64 {
    if b == 0 { a } else { common_divisor(b, a % b) }
}
