//! Counts owe nothing to the host's speed, so they are judged by their differences, without a margin.

use super::compare::{Comparison, Rules};
use super::{Estimate, Verdict, median};
use crate::plan::Better;

/// A count that each arm has given so many times is taken to be its only one.
const PAIRS_FOR_EXACT: usize = 4;

/// Completes a comparison by differences of these samples.
pub(super) fn complete(comparison: &mut Comparison, samples: [&[f64]; 2], rules: &Rules) {
    let is_constant = |values: &&[f64]| {
        values.len() >= PAIRS_FOR_EXACT && values.iter().all(|it| *it == values[0])
    };
    if samples.iter().all(is_constant) {
        let value = samples[1][0] - samples[0][0];
        comparison.is_exact = true;
        comparison.difference = Some(Estimate { value, interval: Some((value, value)) });
        comparison.p_value = Some(if value == 0.0 { 1.0 } else { 0.0 });
    }
    let level = median(&samples[0][..comparison.pairs]).filter(|level| *level > 0.0);
    comparison.change =
        comparison.difference.zip(level).map(|(it, level)| it.map(|value| value / level));
    comparison.verdict = match comparison.difference.and_then(|it| it.interval) {
        Some((0.0, 0.0)) => Verdict::Same,
        Some((low, high)) if low > 0.0 || high < 0.0 => {
            match (high < 0.0) == (rules.better == Better::Lower) {
                true => Verdict::Better,
                false => Verdict::Worse,
            }
        }
        _ => Verdict::Unclear,
    };
    // Without a margin, totals that go the same way contradict nothing.
    let typical = comparison.difference.map_or(0.0, |it| it.value);
    comparison
        .tail
        .take_if(|totals| comparison.verdict == Verdict::Unclear || *totals * typical > 0.0);
}
