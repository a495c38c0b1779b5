//! `catch_up` and `until`, for the setup and for the steps. Each call gets all of an arm's servers.

mod probe;
mod replication;

use super::{cited, error::TimedOut, server::Server};
use crate::cancel::CHECK_EVERY;
use anyhow::{Context, Result, anyhow, ensure};
use pgduel_model::plan::{Servers, Wait};
use probe::Probe;
use replication::{Follower, HAS_COPIED_SQL, Replication};
use std::collections::VecDeque;
use std::time::Instant;

enum Goal {
    /// These followers, or else all that there are.
    CatchUp(Option<Vec<usize>>),
    /// All at once, or their lags would add up.
    Mark(Vec<Follower>),
    /// On a follower.
    Condition(usize, String),
    Until(usize, String),
}

pub(crate) struct Waiting<'a> {
    replication: Replication<'a>,
    goals: VecDeque<Goal>,
    /// With whether it asks the user's own query.
    probe: Option<(Probe, bool)>,
    end: Option<f64>,
}

impl<'a> Waiting<'a> {
    fn of(servers: &'a Servers, version: u32, goals: impl IntoIterator<Item = Goal>) -> Self {
        let replication = Replication { servers, version };
        Self { replication, goals: goals.into_iter().collect(), probe: None, end: None }
    }

    /// The waits of a stage or a step on this server, in this repeat.
    pub(crate) fn new(
        servers: &'a Servers,
        version: u32,
        on: usize,
        waits: &[Wait],
        repeat: u64,
    ) -> Result<Self> {
        let (mut followers, mut queries) = (Vec::new(), Vec::new());
        for wait in waits {
            match wait {
                Wait::CatchUp(follower) => followers.push(*follower),
                Wait::Until(query) => queries.push(Goal::Until(on, query.render(repeat)?)),
            }
        }
        let first = (!followers.is_empty()).then_some(Goal::CatchUp(Some(followers)));
        Ok(Self::of(servers, version, first.into_iter().chain(queries)))
    }

    pub(crate) fn until(servers: &'a Servers, on: usize, query: String) -> Self {
        Self::of(servers, 0, [Goal::Until(on, query)])
    }

    pub(crate) fn for_all_followers(servers: &'a Servers, version: u32) -> Self {
        Self::of(servers, version, servers.are_several().then_some(Goal::CatchUp(None)))
    }

    /// For a standby whose sender has stopped.
    pub(crate) fn for_the_rest(servers: &'a Servers, version: u32, standby: usize) -> Self {
        let sql = Replication { servers, version }.has_replayed_all_sql();
        Self::of(servers, version, [Goal::Condition(standby, sql)])
    }

    /// Goes on until that time. At its end, gives the moment at which all was reached, by the clock `now`.
    pub(crate) fn poll(
        &mut self,
        all: &mut [&mut Server],
        until: Instant,
        now: &dyn Fn() -> f64,
    ) -> Result<Option<f64>> {
        loop {
            if let Some((probe, is_users)) = &mut self.probe {
                let (server, name) =
                    (&mut *all[probe.server], &self.replication.servers[probe.server].name);
                let polled = server.watcher().and_then(|session| probe.poll(session, until, now));
                let named = || match is_users {
                    true => cited(&probe.sql),
                    false => format!("waiting for {name}"),
                };
                let Some(end) = polled.with_context(named).map_err(|it| server.explain(it))? else {
                    return Ok(None);
                };
                (self.end, self.probe) = (Some(end), None);
            }
            self.probe = match self.goals.pop_front() {
                None => return Ok(Some(self.end.unwrap_or_else(now))),
                Some(Goal::CatchUp(follower)) => self.spell_out(all, follower).map(|()| None)?,
                Some(Goal::Mark(followers)) => {
                    for follower in followers {
                        let sql = self.replication.mark(all, &follower)?;
                        self.goals.push_front(Goal::Condition(follower.server(), sql));
                    }
                    None
                }
                Some(Goal::Condition(server, sql)) => Some((Probe::new(server, sql), false)),
                Some(Goal::Until(server, sql)) => Some((Probe::new(server, sql), true)),
            };
        }
    }

    fn spell_out(&mut self, all: &mut [&mut Server], named: Option<Vec<usize>>) -> Result<()> {
        let (servers, mut seen, mut left) = (self.replication.servers, Vec::new(), Vec::new());
        for server in named.clone().unwrap_or_else(|| (0..all.len()).collect()) {
            self.replication.add_followers(all, server, &mut seen, &mut left)?;
            ensure!(
                named.is_none() || left.iter().any(|it| it.server() == server),
                "{} is no standby and has no enabled subscription, so it cannot catch up",
                servers[server].name
            );
        }
        let mut waves: Vec<Vec<Follower>> = Vec::new();
        for follower in left {
            let feeds =
                |wave: &Vec<Follower>| wave.iter().any(|it| follower.is_fed_by(it, servers));
            let after = waves.iter().rposition(feeds).map_or(0, |last| last + 1);
            waves.resize_with(waves.len().max(after + 1), Vec::new);
            waves[after].push(follower);
        }
        for wave in waves.into_iter().rev() {
            let subscribers = wave.iter().filter(|it| matches!(it, Follower::Subscriber(..)));
            let copies = Vec::from_iter(
                subscribers.map(|it| Goal::Condition(it.server(), HAS_COPIED_SQL.into())),
            );
            [Goal::Mark(wave)]
                .into_iter()
                .chain(copies)
                .for_each(|goal| self.goals.push_front(goal));
        }
        Ok(())
    }

    /// Adds to a timeout what it was waiting for, and the logs that may say why.
    pub(crate) fn explain(&self, all: &[&mut Server], error: anyhow::Error) -> anyhow::Error {
        let Some((probe, is_users)) = &self.probe else { return error };
        let servers = self.replication.servers;
        let log = |server: usize| {
            format!("\nThe log of {} ends:\n{}", servers[server].name, all[server].end_of_log())
        };
        if *is_users {
            let logs: String = (0..all.len()).map(log).collect();
            anyhow!("{} is not yet true: {error:#}.{logs}", cited(&probe.sql))
        } else {
            anyhow!(
                "{} has not caught up: {error:#}.{}",
                servers[probe.server].name,
                log(probe.server)
            )
        }
    }

    /// For a wait that is not timed. It ends when `check` fails.
    pub(crate) fn finish(
        mut self,
        all: &mut [&mut Server],
        check: impl Fn() -> Result<()>,
    ) -> Result<()> {
        let start = Instant::now();
        while self
            .poll(all, Instant::now() + CHECK_EVERY, &|| start.elapsed().as_secs_f64())?
            .is_none()
        {
            check().map_err(|error| self.explain(all, error))?;
        }
        Ok(())
    }

    /// The same, with the timeout of a sample.
    pub(crate) fn finish_within(self, all: &mut [&mut Server], seconds: f64) -> Result<()> {
        let (start, cancel) = (Instant::now(), &all[0].workspace.cancel);
        self.finish(all, || {
            ensure!(start.elapsed().as_secs_f64() < seconds, TimedOut);
            cancel.check()
        })
    }
}
