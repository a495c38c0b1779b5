//! How pgbench's rate has changed within one run.

use anyhow::{Result, ensure};
use pgduel_model::limits;
use std::collections::HashMap;

/// The worst interval may begin at any of so many places within one, so that a stall is never split in two.
const PARTS: usize = 20;

/// Times are microseconds since 1970.
pub(super) struct Tally {
    part: u64,
    start: u64,
    /// The transactions that have ended in each part.
    counts: HashMap<u64, u64>,
}

/// In transactions a second.
#[derive(Debug, PartialEq)]
pub(super) struct Timeline {
    pub intervals: Vec<f64>,
    pub worst: f64,
}

impl Tally {
    pub(super) fn new(interval_seconds: f64) -> Self {
        let part = ((interval_seconds * 1e6 / PARTS as f64).round() as u64).max(1);
        Self { part, start: u64::MAX, counts: HashMap::new() }
    }

    pub(super) fn add(&mut self, end: u64, latency: u64) {
        self.start = self.start.min(end.saturating_sub(latency));
        *self.counts.entry(end / self.part).or_default() += 1;
    }

    pub(super) fn finish(self) -> Result<Timeline> {
        // The run fills only some of its first part and of its last.
        let parts = self.start / self.part + 1..self.counts.keys().copied().max().unwrap_or(0);
        let length = parts.end.saturating_sub(parts.start) as usize;
        ensure!(length >= PARTS / 2, "pgbench ran for under half an interval; shorten `timeline`");
        let most = limits::INTERVALS;
        ensure!(
            length / PARTS <= most,
            "its timeline has over {most} intervals; lengthen `timeline`"
        );
        let counts: Vec<_> =
            parts.map(|part| self.counts.get(&part).copied().unwrap_or(0)).collect();
        let rate = |some: &[u64]| {
            some.iter().sum::<u64>() as f64 * 1e6 / (some.len() as u64 * self.part) as f64
        };
        Ok(Timeline {
            intervals: counts.chunks(PARTS).filter(|it| it.len() >= PARTS / 2).map(rate).collect(),
            worst: counts.windows(PARTS.min(length)).map(rate).fold(f64::MAX, f64::min),
        })
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn stall_is_the_worst_interval_wherever_it_falls() {
        let timeline = |stall: std::ops::Range<u64>| {
            let mut tally = super::Tally::new(1.0);
            (1..=5000).filter(|it| !stall.contains(it)).for_each(|it| tally.add(it * 1000, 1000));
            tally.finish().unwrap()
        };
        assert_eq!(timeline(0..0), super::Timeline { intervals: vec![1000.0; 5], worst: 1000.0 });
        let halved = vec![1000.0, 500.0, 500.0, 1000.0, 1000.0];
        assert_eq!(timeline(1550..2550), super::Timeline { intervals: halved, worst: 0.0 });
        assert_eq!(timeline(4000..5000).worst, 0.0);
    }
}
