//! What steps run against: a server, and the sessions that they have opened on it by name.

use super::{server::Server, session::Session};
use anyhow::Result;
use nix::unistd::Pid;
use std::collections::hash_map::{Entry, HashMap};
use std::time::Instant;

pub(crate) struct Cluster<'a> {
    // Declared before the sessions, so that backends are ended before they can start to roll back.
    pub server: Server<'a>,
    /// `None` names the session of the steps that name none.
    sessions: HashMap<Option<&'a str>, Session>,
    /// When whatever a session waits for has timed out.
    pub deadline: Option<Instant>,
}

impl<'a> Cluster<'a> {
    /// Returns once the server answers.
    pub(crate) fn of(mut server: Server<'a>) -> Result<Self> {
        let sessions = HashMap::from([(None, server.open_session()?)]);
        Ok(Self { server, sessions, deadline: None })
    }

    /// Opens it on first use.
    pub(crate) fn session(&mut self, name: Option<&'a str>) -> Result<&mut Session> {
        let session = match self.sessions.entry(name) {
            Entry::Occupied(open) => open.into_mut(),
            Entry::Vacant(place) => place.insert(self.server.open_session()?),
        };
        session.deadline = self.deadline;
        Ok(session)
    }

    /// The postmaster, and the sessions' backends.
    pub(crate) fn processes(&self) -> impl Iterator<Item = Pid> {
        self.sessions.values().map(Session::pid).chain([self.server.pid()])
    }

    /// Fails if any backend has died, or the postmaster.
    pub(crate) fn check_alive(&mut self) -> Result<()> {
        self.sessions
            .values_mut()
            .try_for_each(|session| session.execute("").map(drop))
            .map_err(|error| self.server.explain(error))
            .and_then(|()| self.server.check_serving())
    }
}
