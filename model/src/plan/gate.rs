//! `--fail-if-worse`.

use super::Plan;
use crate::stats;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Gate {
    /// As a fraction: 0.05 is 5%.
    pub threshold: f64,
    /// How many comparisons share the 5% of false alarms.
    pub rows: usize,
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
            let fewest = stats::fewest_to_trip(sampling, rows);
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
