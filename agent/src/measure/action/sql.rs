//! A step of SQL, one statement at a time.

use super::Action;
use crate::measure::{clock::Clock, meter::Meter, probe::Outcome};
use crate::postgres::{Cluster, Reply, Session};
use anyhow::{Context, Result};
use pgduel_model::limits::clip;

use std::{ops::Range, time::Instant};

/// For an error's message.
pub(in crate::measure) fn quoted(statement: &str) -> String {
    format!("`{}`", clip(statement.trim(), 300))
}

/// Those of one repeat.
pub(in crate::measure) struct Statements {
    unsent: std::vec::IntoIter<String>,
    /// Sent, and not yet answered.
    current: Option<String>,
    pub reply: Reply,
}

impl Statements {
    pub(in crate::measure) fn new(meter: &Meter, repeat: u64) -> Result<Self> {
        let unsent = meter.statements(repeat)?.into_iter();
        Ok(Self { unsent, current: None, reply: Reply::default() })
    }

    /// True once all have ended.
    pub(in crate::measure) fn run(
        &mut self,
        session: &mut Session,
        until: Instant,
    ) -> Result<bool> {
        loop {
            if self.current.is_none() {
                let Some(statement) = self.unsent.next() else { return Ok(true) };
                session.send(&statement)?;
                self.current = Some(statement);
            }
            let named = || quoted(self.current.as_deref().unwrap_or_default());
            let Some(reply) = session.poll(until).with_context(named)? else {
                return session.check().with_context(named).map(|()| false);
            };
            self.reply.extend(reply);
            self.current = None;
        }
    }
}

struct Timed<'a> {
    connection: Option<&'a str>,
    statements: Statements,
    time: Range<Instant>,
}

pub(super) fn start<'a>(
    cluster: &mut Cluster,
    connection: Option<&'a str>,
    repeat: u64,
    meter: &mut Meter,
) -> Result<Box<dyn Action + 'a>> {
    let statements = Statements::new(meter, repeat)?;
    meter.begin(cluster.session(connection)?.pid());
    let now = Instant::now();
    Ok(Box::new(Timed { connection, statements, time: now..now }))
}

impl Action for Timed<'_> {
    fn wait(&mut self, cluster: &mut Cluster, until: Instant) -> Result<bool> {
        let session = cluster.session(self.connection)?;
        if self.statements.current.is_none() {
            self.time.start = Instant::now();
        }
        let has_ended = self.statements.run(session, until)?;
        self.time.end = Instant::now();
        Ok(has_ended)
    }

    fn finish(self: Box<Self>, clock: &Clock) -> Result<Outcome> {
        Ok(Outcome {
            seconds: clock.seconds(self.time),
            reply: self.statements.reply,
            ..Outcome::default()
        })
    }
}
