//! The Hodges-Lehmann estimate with its exact signed-rank interval.
//! It assumes independent values that are symmetric about their centre.

use super::{Estimate, critical_value, sorted};
use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

pub(super) fn estimate(values: &[f64], alpha: f64) -> Option<Estimate> {
    let trim = critical_value(known_lower_half(values.len()).iter().copied(), alpha);
    Estimate::trimmed(&sorted(walsh_averages(values).collect()), trim)
}

/// The one-sided p-value against a centre of at most `bound`; 1 for any over a half.
pub(super) fn exceeds(values: &[f64], bound: f64) -> f64 {
    let below = walsh_averages(values).filter(|average| *average <= bound).count();
    known_lower_half(values.len()).get(..=below).map_or(1.0, |tail| tail.iter().sum())
}

fn walsh_averages(values: &[f64]) -> impl Iterator<Item = f64> {
    (0..values.len())
        .flat_map(move |first| values[first..].iter().map(move |b| values[first].midpoint(*b)))
}

/// The distribution costs count^3, and a report asks for the same few again and again.
fn known_lower_half(count: usize) -> Arc<[f64]> {
    const MAX_CACHED_DISTRIBUTIONS: usize = 32;
    static KNOWN: Mutex<BTreeMap<usize, Arc<[f64]>>> = Mutex::new(BTreeMap::new());
    let mut known = KNOWN.lock().expect("nothing panics under this lock");
    if known.len() > MAX_CACHED_DISTRIBUTIONS {
        known.clear();
    }
    known.entry(count).or_insert_with(|| lower_half(count).into()).clone()
}

/// The null probabilities of rank sums from 0 to the middle: each rank counts or not, by a coin.
fn lower_half(count: usize) -> Vec<f64> {
    let mut probabilities = vec![0.0; count * (count + 1) / 4 + 1];
    probabilities[0] = 1.0;
    for rank in 1..=count {
        for sum in (0..probabilities.len()).rev() {
            let with_rank = sum.checked_sub(rank).map_or(0.0, |rest| probabilities[rest]);
            probabilities[sum] = (probabilities[sum] + with_rank) / 2.0;
        }
    }
    probabilities
}
