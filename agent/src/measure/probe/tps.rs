//! pgbench's transactions a second.

use super::outcome::{Found, Outcome, Probe};
use anyhow::Result;

pub(super) struct Tps;

impl Probe for Tps {
    fn end(&mut self, outcome: &Outcome) -> Result<Found> {
        Ok(outcome.tps.ok_or_else(|| "only pgbench gives a TPS".into()))
    }
}
