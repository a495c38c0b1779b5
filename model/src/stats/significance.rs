//! Claims about a whole report. Each row's 95% holds for it alone, so among many, some are wrong.

use super::{CONFIDENCE, deviation, log_ratios, mean, signed_rank, sorted};
use statrs::distribution::{ContinuousCDF, StudentsT};

const FALSE_ALARMS: f64 = 1.0 - CONFIDENCE;
/// From here on, a 95% interval covers under 90%.
const NOTABLE_CORRELATION: f64 = 0.2;
const HIGHEST_CORRELATION: f64 = 0.95;
const STANDARD_ERRORS: f64 = 2.5;

/// Two-sided, against a centre within `slack` of zero, and scaled by its look's share of the 5%.
///
/// Ranks give no value below 2^-n, however large the change. That would hide a doubling among many
/// rows, so where all values lie on one side, Student's t says how far beyond that floor they are.
pub(super) fn p_value(values: &[f64], slack: f64, alpha: f64) -> f64 {
    let one_sided = |sign: f64| {
        let excess: Vec<_> = values.iter().map(|value| sign * value - slack).collect();
        let by_ranks = signed_rank::exceeds(&excess, 0.0);
        let is_at_floor = excess.iter().all(|value| *value > 0.0);
        let by_size = is_at_floor.then(|| by_student(&excess)).flatten();
        by_size.map_or(by_ranks, |by_size| by_size.min(by_ranks))
    };
    (2.0 * one_sided(1.0).min(one_sided(-1.0)) * FALSE_ALARMS / alpha).min(1.0)
}

/// The one-sided p-value of Student's t, against a mean of at most zero.
pub(super) fn by_student(values: &[f64]) -> Option<f64> {
    let count = values.len() as f64;
    let t = Some(mean(values) * count.sqrt() / deviation(values)?).filter(|t| !t.is_nan())?;
    Some(StudentsT::new(0.0, 1.0, count - 1.0).ok()?.sf(t))
}

/// Holm: the largest p-value that stands if no false alarm at all is to be likely among so many `rows`.
pub fn holm_limit(p_values: Vec<f64>, rows: usize) -> Option<f64> {
    let rejected = sorted(p_values).into_iter().zip((1..=rows).rev());
    rejected.take_while(|(p, left)| p * *left as f64 <= FALSE_ALARMS).last().map(|(p, _)| p)
}

/// Benjamini-Hochberg: the largest p-value that stands if 5% of the claims may be false.
pub fn discovery_limit(p_values: Vec<f64>) -> Option<f64> {
    let rows = p_values.len() as f64;
    let ranked = sorted(p_values).into_iter().zip(1..);
    ranked.filter(|(p, rank)| p * rows <= FALSE_ALARMS * f64::from(*rank)).last().map(|(p, _)| p)
}

/// Spreads values about their centre, until they tell no more than so many independent ones would.
pub(super) fn as_independent(mut values: Vec<f64>, correlation: f64) -> Vec<f64> {
    if let Some(centre) = super::median(&values).filter(|_| correlation > 0.0) {
        let correlation = correlation.min(HIGHEST_CORRELATION);
        let factor = ((1.0 + correlation) / (1.0 - correlation)).sqrt();
        values.iter_mut().for_each(|value| *value = centre + (*value - centre) * factor);
    }
    values
}

/// The correlation of each pair's log ratio with the next, over all rows, if it is large enough to spoil intervals.
pub(super) fn notable_correlation<'a>(rows: impl Iterator<Item = [&'a [f64]; 2]>) -> Option<f64> {
    let (mut sum, mut count) = (0.0, 0.0);
    for ratios in rows.filter_map(|[baseline, arm]| log_ratios(baseline, arm)) {
        let (centre, pairs) = (mean(&ratios), ratios.len() as f64);
        let squares: f64 = ratios.iter().map(|ratio| (ratio - centre).powi(2)).sum();
        let products: f64 = ratios.array_windows().map(|[a, b]| (a - centre) * (b - centre)).sum();
        // Equal ratios differ only in their last bits.
        if squares > 1e-18 {
            // Independent values give -1/n.
            sum += pairs * products / squares + 1.0;
            count += pairs;
        }
    }
    Some(sum / count).filter(|it| *it > NOTABLE_CORRELATION.max(STANDARD_ERRORS / f64::sqrt(count)))
}
