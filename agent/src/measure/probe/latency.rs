//! A percentile of one run of pgbench. Its transactions are not independent, so the run is the sample.

use super::outcome::{Found, Outcome, Probe};
use anyhow::Result;

pub(super) struct Latency {
    pub percent: f64,
}

impl Probe for Latency {
    fn end(&mut self, outcome: &Outcome) -> Result<Found> {
        let microseconds =
            outcome.latencies.as_ref().map(|all| all.value_at_percentile(self.percent));
        Ok(microseconds
            .map(|it| it as f64 / 1e6)
            .ok_or_else(|| "only pgbench gives latencies".into()))
    }
}
