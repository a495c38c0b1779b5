//! One of the server's own timers, from EXPLAIN ANALYZE of the last statement.

use super::outcome::{Found, Outcome, Probe, quoted};
use anyhow::Result;

pub(super) struct Explain<'a> {
    pub timer: &'a str,
}

impl Probe for Explain<'_> {
    fn prepare(&self, statements: &mut [String]) {
        if let Some(last) = statements.last_mut() {
            last.insert_str(0, "EXPLAIN (ANALYZE, TIMING OFF, FORMAT JSON) ");
        }
    }

    fn end(&mut self, outcome: &Outcome) -> Result<Found> {
        let text = outcome.reply.first_value.clone().flatten().unwrap_or_default();
        let plans: serde_json::Value = serde_json::from_str(&text).unwrap_or_default();
        let seconds = plans[0][self.timer].as_f64().map(|milliseconds| milliseconds / 1e3);
        Ok(seconds.ok_or_else(|| format!("EXPLAIN gave no {}, but {}", self.timer, quoted(&text))))
    }
}
