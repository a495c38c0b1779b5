//! One server, and the sessions that steps have opened on it by name.

use crate::cancel::CHECK_EVERY;
use crate::postgres::{IdleSessions, Server, Session, check_deadline};
use anyhow::Result;
use nix::{sys::signal::Signal, unistd::Pid};
use pgduel_model::Template;
use std::time::{Duration, Instant};
use std::{ops::Range, sync::mpsc::RecvTimeoutError};

/// A start is timed to this, or to one part in so many.
const SHORTEST_POLL: Duration = Duration::from_micros(200);
const POLLS_IN_A_START: u32 = 1000;

pub(super) struct Cluster<'a> {
    // Declared before the sessions, so that backends are ended before they can start to roll back.
    pub server: Server<'a>,
    /// `None` names the session of the steps that name none.
    sessions: Vec<(Option<String>, Session)>,
    idle: Option<IdleSessions>,
    /// When whatever a session waits for has timed out.
    pub deadline: Option<Instant>,
    /// No step has stopped it.
    pub is_running: bool,
}

impl<'a> Cluster<'a> {
    /// Returns once the server answers.
    pub(super) fn of(mut server: Server<'a>) -> Result<Self> {
        let sessions = vec![(None, server.open_client_session()?)];
        Ok(Self { server, sessions, idle: None, deadline: None, is_running: true })
    }

    /// Opens it on first use.
    pub(super) fn session(&mut self, name: Option<&str>) -> Result<&mut Session> {
        let place = self.sessions.iter().take_while(|(own, _)| own.as_deref() != name).count();
        if place == self.sessions.len() {
            self.sessions.push((name.map(str::to_owned), self.server.open_client_session()?));
        }
        let session = &mut self.sessions[place].1;
        session.deadline = self.deadline;
        Ok(session)
    }

    /// One that no step uses.
    pub(super) fn open_session(&mut self) -> Result<Session> {
        let mut session = self.server.open_session()?;
        session.deadline = self.deadline;
        Ok(session)
    }

    /// Those that are open.
    pub(super) fn sessions(&mut self) -> impl Iterator<Item = &mut Session> {
        self.sessions.iter_mut().map(|(_, session)| {
            session.deadline = self.deadline;
            session
        })
    }

    pub(super) fn open_idle_sessions(&mut self, count: u64, sql: &[Template]) -> Result<()> {
        let idle = self.idle.take().map_or_else(IdleSessions::new, Ok)?;
        self.idle.insert(idle).open(
            &self.server,
            count,
            sql,
            self.deadline.unwrap_or_else(Instant::now),
        )
    }

    pub(super) fn idle_backends(&self) -> impl Iterator<Item = Pid> {
        self.idle.iter().flat_map(|idle| idle.backends.iter().copied())
    }

    /// The postmaster's, without the idle sessions' backends.
    pub(super) fn working_children(&self) -> Vec<Pid> {
        let mut all = crate::host::children(self.server.pid());
        all.retain(|pid| self.idle.as_ref().is_none_or(|idle| !idle.backends.contains(pid)));
        all
    }

    /// How many connections pgduel holds open.
    pub(super) fn connections(&self) -> usize {
        self.sessions.len() + self.idle_backends().count() + usize::from(self.server.has_watcher())
    }

    /// The postmaster, and the sessions' backends.
    pub(super) fn processes(&self) -> impl Iterator<Item = Pid> {
        let backends = self.sessions.iter().map(|(_, session)| session.pid());
        backends.chain(self.is_running.then(|| self.server.pid()))
    }

    /// Fails after a timeout or a cancel, and once an idle session has died.
    pub(super) fn check(&self) -> Result<()> {
        self.idle.iter().try_for_each(IdleSessions::check)?;
        check_deadline(self.deadline).and_then(|()| self.server.workspace.cancel.check())
    }

    /// Fails if any backend has died, or the postmaster.
    pub(super) fn check_alive(&mut self) -> Result<()> {
        let answered = self.sessions().try_for_each(|session| session.execute("").map(drop));
        answered
            .and_then(|()| self.idle.iter().try_for_each(IdleSessions::check))
            .map_err(|error| self.server.explain(error))?;
        if self.is_running { self.server.check_serving() } else { Ok(()) }
    }

    /// From the signal to the postmaster's end.
    pub(super) fn stop(&mut self, signal: Signal) -> Result<Range<Instant>> {
        self.check_alive()?;
        // Its stop ends them.
        let _idle = self.idle.take();
        let (ending, start) = (self.server.ending(), Instant::now());
        self.server.signal(signal)?;
        let end = loop {
            match ending.recv_timeout(CHECK_EVERY) {
                Err(RecvTimeoutError::Timeout) => self.check()?,
                end => break end?,
            }
        };
        (self.is_running, self.sessions) = (false, Vec::new());
        self.server.await_clean_end().map(|()| start..end)
    }

    /// From the postmaster's start to its first connection.
    pub(super) fn start(&mut self) -> Result<Range<Instant>> {
        let start = Instant::now();
        self.server.start_again()?;
        self.is_running = true;
        // Each connection that it turns away would cost it a process.
        while self.server.is_starting()? {
            self.check()?;
            std::thread::sleep(
                (start.elapsed() / POLLS_IN_A_START).clamp(SHORTEST_POLL, CHECK_EVERY),
            );
        }
        self.session(None)?;
        Ok(start..Instant::now())
    }
}
