//! The Hodges-Lehmann estimate with its exact signed-rank interval.
//! It assumes independent values that are symmetric about their centre.

use super::{Estimate, critical_value, sorted};
use std::{collections::BTreeMap, sync::Mutex};

pub(super) fn estimate(values: &[f64], alpha: f64) -> Option<Estimate> {
    let with_later = |(index, a): (usize, &f64)| {
        values[index..].iter().map(|b| a.midpoint(*b)).collect::<Vec<_>>()
    };
    let walsh_averages = sorted(values.iter().enumerate().flat_map(with_later).collect());
    Estimate::trimmed(&walsh_averages, trim(values.len(), alpha))
}

fn trim(count: usize, alpha: f64) -> Option<usize> {
    // The distribution costs count^3, and a report asks for the same few again and again.
    static KNOWN: Mutex<BTreeMap<(usize, u64), Option<usize>>> = Mutex::new(BTreeMap::new());
    let mut known = KNOWN.lock().expect("nothing panics under this lock");
    let compute = || critical_value(lower_half(count).into_iter(), alpha);
    *known.entry((count, alpha.to_bits())).or_insert_with(compute)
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
