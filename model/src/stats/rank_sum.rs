//! For samples that are not paired, such as those of two sizes: the two-sample Hodges-Lehmann
//! shift with its rank-sum interval. It assumes no drift between the two.

use super::{CONFIDENCE, Estimate, critical_value, logarithms, sorted};

/// Up to here the number of orderings fits an `i128`.
const MAX_SAMPLES_FOR_EXACT: usize = 120;
const NORMAL_QUANTILE: f64 = 1.959_963_984_540_054;

/// The slope of ln(value) on ln(size), from a smaller size and its samples to a larger one.
pub fn exponent(smaller: (i64, &[f64]), larger: (i64, &[f64])) -> Option<Estimate> {
    let run = (larger.0 as f64).ln() - (smaller.0 as f64).ln();
    if !run.is_finite() || run <= 0.0 {
        return None;
    }
    Some(shift(smaller.1, larger.1)?.map(|rise| rise / run))
}

/// How much a shared host's speed can change between two sizes, which run minutes apart.
pub const HOST_DRIFT: f64 = 0.25;

/// An exponent between two sizes, with its interval widened by what that drift would do.
pub fn with_drift(exponent: Estimate, [smaller, larger]: [i64; 2]) -> Estimate {
    exponent.widened(HOST_DRIFT.ln_1p() / (larger as f64 / smaller as f64).ln())
}

/// ln(to / from).
pub(super) fn shift(from: &[f64], to: &[f64]) -> Option<Estimate> {
    let (from, to) = (logarithms(from)?, logarithms(to)?);
    let rises = sorted(to.iter().flat_map(|to| from.iter().map(move |from| to - from)).collect());
    Estimate::trimmed(&rises, trim(from.len(), to.len()))
}

fn trim(m: usize, n: usize) -> Option<usize> {
    if m + n > MAX_SAMPLES_FOR_EXACT {
        let deviation = ((m * n * (m + n + 1)) as f64 / 12.0).sqrt();
        let trim = (m * n) as f64 / 2.0 - NORMAL_QUANTILE * deviation - 0.5;
        return (trim >= 0.0).then_some(trim as usize);
    }
    // The counts are the coefficients of the product of (1 - q^(n+i)) / (1 - q^i) for i in 1..=m.
    let mut counts = vec![0_i128; m * n + 1];
    counts[0] = 1;
    for i in 1..=m {
        for power in (n + i..counts.len()).rev() {
            counts[power] -= counts[power - n - i];
        }
        for power in i..counts.len() {
            counts[power] += counts[power - i];
        }
    }
    let total = counts.iter().sum::<i128>() as f64;
    critical_value(counts.iter().map(|count| *count as f64 / total), 1.0 - CONFIDENCE)
}
