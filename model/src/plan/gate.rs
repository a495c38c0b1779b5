//! `--fail-if-worse`.

use super::looks::{Look, PAIRS_FOR_INTERVAL};
use super::{Plan, Sampling};
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Gate {
    /// As a fraction: 0.05 is 5%.
    pub threshold: f64,
    /// How many comparisons share the 5% of false alarms.
    pub rows: usize,
}

impl Gate {
    pub(crate) const FALSE_ALARMS: f64 = 0.05;

    /// A look's share of those. Holm's correction goes far into the tail, where looks hardly overlap,
    /// so the shares must not add up to more.
    pub(crate) fn level(looks: &[Look], alpha: f64) -> f64 {
        let sum: f64 = looks.iter().map(|look| look.alpha).sum();
        alpha * (Self::FALSE_ALARMS / sum).min(1.0)
    }
}

/// With n pairs, no p-value is below 2^-n.
fn fewest_to_trip(sampling: &Sampling, rows: usize) -> usize {
    let looks = sampling.all_looks();
    let alpha = looks.last().map_or(Gate::FALSE_ALARMS, |last| Gate::level(&looks, last.alpha));
    ((rows as f64 / alpha).log2().ceil() as usize).max(PAIRS_FOR_INTERVAL)
}

impl Plan {
    /// Refuses a gate that could never trip.
    pub fn set_gate(&mut self, threshold: f64, hosts: usize) -> Result<(), String> {
        let arms = self.arms[1..].iter().filter(|arm| !arm.is_control).count();
        let measures: usize = self.points.iter().map(|point| point.measures().count()).sum();
        let rows = arms * measures * hosts;
        if arms == 0 {
            return Err("--fail-if-worse needs an arm to compare: add --patch or --arm".into());
        }
        for sampling in self.points.iter_mut().map(|point| &mut point.sampling) {
            let fewest = fewest_to_trip(sampling, rows);
            let count = sampling.pairs.most();
            if count < fewest {
                return Err(format!(
                    "--fail-if-worse could never trip with {count} pairs: its {rows} comparisons need at least {fewest}"
                ));
            }
            sampling.gate = Some(Gate { threshold, rows });
        }
        Ok(())
    }

    pub fn gate(&self) -> Option<Gate> {
        self.points[0].sampling.gate
    }
}
