//! Asks a server one question until it says yes, and works out when that became so.

use crate::postgres::{error::SqlError, queries::quoted, session::Reply, session::Session};
use anyhow::{Result, bail};
use std::time::{Duration, Instant};

/// The end is then known to a millisecond or 1%, since it is taken as halfway between two questions.
const SHORTEST_GAP_SECONDS: f64 = 0.001;
const GAP_OVER_ELAPSED: f64 = 0.01;
/// A slow question must not keep the server busy.
const GAP_OVER_COST: f64 = 5.0;

/// A standby cancels a question that holds up its replay.
const CONFLICT: &str = "40001";

/// Times are seconds by the caller's clock.
pub(super) struct Probe {
    pub server: usize,
    pub sql: String,
    due: Instant,
    sent_at: Option<f64>,
    last_no_at: Option<f64>,
    /// Of the quickest no.
    cost: f64,
}

impl Probe {
    pub(super) fn new(server: usize, sql: String) -> Self {
        Self { server, sql, due: Instant::now(), sent_at: None, last_no_at: None, cost: f64::MAX }
    }

    /// `None` if the answer is still no at `until`.
    pub(super) fn poll(
        &mut self,
        session: &mut Session,
        until: Instant,
        now: &dyn Fn() -> f64,
    ) -> Result<Option<f64>> {
        loop {
            if self.sent_at.is_none() {
                std::thread::sleep(self.due.min(until).saturating_duration_since(Instant::now()));
                if self.due > until {
                    return Ok(None);
                }
                self.sent_at = Some(now());
                session.send(&self.sql)?;
            }
            let reply = match session.poll(until) {
                Err(error)
                    if SqlError::is_refusal(&error)
                        && SqlError::code_of(&error) == Some(CONFLICT) =>
                {
                    Reply::default()
                }
                reply => match reply? {
                    Some(reply) => reply,
                    None => return Ok(None),
                },
            };
            let (sent, answered) = (self.sent_at.take().unwrap_or_default(), now());
            self.cost = self.cost.min(answered - sent);
            match reply.first_value.flatten().as_deref() {
                // One that took far longer than a no has itself waited.
                Some("t") => {
                    let early = self.last_no_at.map_or(0.0, |last| self.cost + (sent - last) / 2.0);
                    return Ok(Some(answered - early));
                }
                Some("f") | None => self.last_no_at = Some(sent),
                Some(other) => bail!("it must give true or false, but gives {}", quoted(other)),
            }
            // With even gaps, the same time would read wrongly in the same way in every sample.
            let least = (GAP_OVER_ELAPSED * answered)
                .max(SHORTEST_GAP_SECONDS)
                .max(GAP_OVER_COST * self.cost);
            let gap = least * (1.0 + 0.8 * fastrand::f64()) - (answered - sent);
            self.due = Instant::now() + Duration::from_secs_f64(gap.max(0.0));
        }
    }
}
