//! The statements of one repeat, one at a time.

use crate::postgres::{Reply, Session, cited};
use anyhow::{Context, Result};
use std::{collections::VecDeque, ops::Range, time::Instant};

pub(super) struct Statements {
    /// Those that are not yet answered.
    left: VecDeque<String>,
    is_sent: bool,
    start: Option<Instant>,
    reply: Reply,
}

impl Statements {
    pub(super) fn new(statements: Vec<String>) -> Self {
        Self { left: statements.into(), is_sent: false, start: None, reply: Reply::default() }
    }

    pub(super) fn upcoming(&self) -> Option<&str> {
        self.left.front().filter(|_| !self.is_sent).map(String::as_str)
    }

    /// Goes on with one statement. After the last, gives the reply and the time of all.
    pub(super) fn poll(
        &mut self,
        session: &mut Session,
        until: Instant,
    ) -> Result<Option<(Reply, Range<Instant>)>> {
        let start = *self.start.get_or_insert_with(Instant::now);
        if let Some(statement) = self.left.front() {
            if !std::mem::replace(&mut self.is_sent, true) {
                session.send(statement)?;
            }
            let named = || cited(statement);
            let Some(reply) = session.poll(until).with_context(named)? else {
                return session.check().with_context(named).map(|()| None);
            };
            self.reply.extend(reply);
        }
        let end = Instant::now();
        self.is_sent = false;
        self.left.pop_front();
        Ok(self.left.is_empty().then(|| (std::mem::take(&mut self.reply), start..end)))
    }
}
