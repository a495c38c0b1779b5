//! How long a repeat took.

use super::outcome::{Found, Outcome, Probe};
use anyhow::Result;

pub(super) struct Time;

impl Probe for Time {
    fn end(&mut self, outcome: &Outcome) -> Result<Found> {
        Ok(Ok(outcome.seconds))
    }
}
