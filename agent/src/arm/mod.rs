//! An arm at run time: its servers, their sessions, its clients and its load. Whatever is above this
//! module names a step, and never a data folder or a socket.

mod buffers;
mod cluster;
mod cold;
mod counters;
mod folders;
mod freezer;
mod in_force;
mod load;
mod modules;
mod pacer;
mod processes;
mod start;

pub(crate) use cold::check_cold_start;
pub(crate) use counters::{Counting, check_cpu_events};
pub(crate) use folders::{Folders, SpareWal};
pub(crate) use freezer::Freezer;
pub(crate) use load::{Ending, Load, Orders, Remains, Repeater, Yield};
pub(crate) use pacer::Pacer;
pub(crate) use processes::pin;

use crate::postgres::{Launcher, Program, Queries, Ran, RunningProgram, Server, Session, Waiting};
use crate::{build::Built, context::PointContext, fault::Place};
use anyhow::{Context, Result, anyhow};
use cluster::Cluster;
use nix::sys::signal::Signal;
use pgduel_model::event::InForce;
use pgduel_model::plan::{Expect, ServerVerb, Step};
use pgduel_model::{Template, bytes};
use std::collections::BTreeMap;
use std::time::{Duration, Instant};
use std::{ops::Range, path::PathBuf};

/// Dropping it ends all its processes.
pub(crate) struct Arm<'a> {
    pub context: &'a PointContext<'a>,
    pub index: usize,
    pub steps: &'a [Step],
    /// While it stands still between its steps. Declared first, since a stopped process cannot end.
    parked: Option<Freezer>,
    /// These two are by step. Declared before the servers, so that they end first.
    pub loads: BTreeMap<usize, Load>,
    clients: BTreeMap<usize, RunningProgram>,
    servers: Vec<Cluster<'a>>,
    /// By step, from the loads that have ended.
    pub remains: BTreeMap<usize, Remains>,
    allowance: Duration,
    current_step: (usize, Instant),
    /// As it was before a server last stopped.
    in_force: InForce,
    /// From a cold start on: the bytes that measured steps have read from the disk, and their seconds.
    cold_reads: Option<(u64, f64)>,
}

impl<'a> Arm<'a> {
    pub(crate) fn built(&self) -> &'a Built {
        &self.context.arms[self.index]
    }

    fn server_of(&mut self, step: usize) -> &mut Cluster<'a> {
        &mut self.servers[self.steps[step].on]
    }

    pub(crate) fn all_servers(&mut self) -> Vec<&mut Server<'a>> {
        self.servers.iter_mut().map(|it| &mut it.server).collect()
    }

    /// Whether anything in it may go on by itself between its steps.
    pub(crate) fn is_busy(&self) -> bool {
        self.servers.len() > 1 || !self.loads.is_empty()
    }

    /// Has it stand still until it is next asked for anything, lest it get ahead while other arms run, or slow those.
    pub(crate) fn park(&mut self) -> Result<()> {
        if self.is_busy() && self.parked.is_none() {
            let mut freezer = Freezer::new(self)?;
            freezer.freeze(self)?;
            self.parked = Some(freezer);
        }
        Ok(())
    }

    fn wake(&mut self) {
        self.parked = None;
    }

    /// Starts the clock of the sample's timeout.
    pub(crate) fn allow(&mut self, time: Duration) {
        self.allowance = time;
        self.servers.iter_mut().for_each(|it| it.deadline = Some(Instant::now() + time));
    }

    pub(crate) fn allow_again(&mut self) {
        self.allow(self.allowance);
    }

    /// Fails after a timeout or a cancel, and once a load or an idle session has died.
    pub(crate) fn check(&self) -> Result<()> {
        self.check_loads().and_then(|()| self.servers.iter().try_for_each(Cluster::check))
    }

    /// Whether a step's server is.
    pub(crate) fn is_running(&self, step: usize) -> bool {
        self.servers[self.steps[step].on].is_running
    }

    /// Does something for a step, and blames that step and this arm for what goes wrong.
    pub(crate) fn at<T>(
        &mut self,
        step: usize,
        work: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        self.wake();
        let (previous, _) = self.current_step;
        if previous != step {
            self.current_step = (step, Instant::now());
            // Each query of a suite has the timeout to itself.
            if [previous, step].iter().any(|it| self.steps[*it].is_member()) {
                self.allow_again();
            }
        }
        work(self).map_err(|error| {
            let Step { measure, number, .. } = &self.steps[step];
            let measure = measure.as_ref().map(|it| format!(" ({})", it.name)).unwrap_or_default();
            let place = Place {
                arm: self.index,
                step: Some((step, self.current_step.1.elapsed())),
                text: format!("arm {}, step {number}{measure}", self.built().name),
            };
            self.server_of(step).server.explain(error).context(place)
        })
    }

    /// The same, on that step's session.
    pub(crate) fn on<T>(
        &mut self,
        step: usize,
        work: impl FnOnce(&mut Session) -> Result<T>,
    ) -> Result<T> {
        self.at(step, |arm| work(arm.session(step)?))
    }

    pub(crate) fn session(&mut self, step: usize) -> Result<&mut Session> {
        let Step { connection, expect, .. } = &self.steps[step];
        let session = self.server_of(step).session(connection.as_deref())?;
        session.hashes_rows = *expect == Some(Expect::Same);
        Ok(session)
    }

    /// One that no step uses, on that step's server.
    pub(crate) fn open_session(&mut self, step: usize) -> Result<Session> {
        self.server_of(step).open_session()
    }

    /// One on each of the other servers that has room for it.
    pub(crate) fn open_sessions_elsewhere(&mut self, step: usize) -> Vec<Session> {
        let (own, all) = (self.steps[step].on, self.servers.iter_mut().enumerate());
        let others = all.filter(|(index, cluster)| *index != own && cluster.is_running);
        others.filter_map(|(_, cluster)| cluster.open_session().ok()).collect()
    }

    /// For a step in the background.
    pub(crate) fn open_client_session(&mut self, step: usize) -> Result<Session> {
        self.server_of(step).server.open_client_session()
    }

    pub(crate) fn open_idle_sessions(
        &mut self,
        step: usize,
        count: u64,
        sql: &[Template],
    ) -> Result<()> {
        self.server_of(step).open_idle_sessions(count, sql)
    }

    /// Until a query gives true on a step's server, without timing that.
    pub(crate) fn await_true(&mut self, step: usize, query: String) -> Result<()> {
        let mut waiting = Waiting::until(self.context.point.servers(), self.steps[step].on, query);
        let soon = || Instant::now() + Duration::from_millis(20);
        while waiting.poll(&mut self.all_servers(), soon(), &|| 0.0)?.is_none() {
            self.check()?;
        }
        Ok(())
    }

    /// Asks a step's server, as its client would, on a connection that has gone again when this returns.
    pub(crate) fn ask(&mut self, step: usize, sql: &str) -> Result<String> {
        let mut connection = self.server_of(step).server.connect()?;
        // A step may hold a lock.
        connection.execute("SET lock_timeout = '10s'; SET statement_timeout = 0")?;
        let value = connection.value(sql)?;
        connection.close().map(|()| value)
    }

    /// Where a step's client runs.
    pub(crate) fn client_folder(&mut self, step: usize) -> PathBuf {
        self.server_of(step).server.plug.program_folder()
    }

    pub(crate) fn has_client(&self, step: usize) -> bool {
        self.clients.contains_key(&step)
    }

    pub(crate) fn launcher(&mut self, step: usize, program: &Program) -> Result<Launcher> {
        self.server_of(step).server.launcher(program, step)
    }

    pub(crate) fn start_client(&mut self, step: usize, program: &Program) -> Result<()> {
        let client = self.launcher(step, program)?.start()?;
        self.clients.insert(step, client);
        Ok(())
    }

    /// `None` if it is still running at that time.
    pub(crate) fn await_client(&mut self, step: usize, until: Instant) -> Result<Option<Ran>> {
        if !self.clients.get(&step).is_some_and(|client| client.wait(until)) {
            let so_far = |error| anyhow!("{error:#}. So far, {}", self.clients[&step].last_words());
            return self.check().map(|()| None).map_err(so_far);
        } else if self.server_of(step).is_running {
            // A crash of the server says more than its client's complaint.
            self.server_of(step).session(None)?.execute("")?;
        }
        self.clients.remove(&step).map(RunningProgram::finish).transpose()
    }

    /// Returns the part of that which is timed.
    pub(crate) fn stop_or_start(
        &mut self,
        step: usize,
        verb: ServerVerb,
    ) -> Result<Range<Instant>> {
        if verb == ServerVerb::ColdStart {
            self.cold_reads.get_or_insert_default();
        }
        let (context, cluster) = (self.context, self.server_of(step));
        match verb {
            ServerVerb::Stop => cluster.stop(Signal::SIGINT),
            ServerVerb::Crash => cluster.stop(Signal::SIGQUIT),
            ServerVerb::Start => cluster.start(),
            ServerVerb::ColdStart => {
                if cluster.is_running {
                    cluster.stop(Signal::SIGINT)?;
                }
                cold::evict(context, &cluster.server.data)?;
                cluster.start()
            }
        }
    }

    /// Call right before a step. For a measured one after a cold start, gives what `count_cold_reads` needs.
    pub(crate) fn prepare(&mut self, step: usize) -> Result<Option<(u64, Instant)>> {
        self.wake();
        if !self.steps[step].waits.is_empty() {
            self.at(step, |arm| {
                let mut running = arm.servers.iter_mut().filter(|it| it.is_running);
                running.try_for_each(|it| it.server.watcher().map(drop))
            })?;
        }
        match self.steps[step].server_verb() {
            None if self.is_running(step) => self.on(step, |_| Ok(()))?,
            Some(ServerVerb::Stop | ServerVerb::Crash) => self.in_force = self.in_force()?,
            _ => {}
        }
        let is_cold = self.cold_reads.is_some()
            && self.steps[step].measure.is_some()
            && self.steps[step].server_verb().is_none();
        is_cold.then(|| Ok((self.bytes_read_from_disk()?, Instant::now()))).transpose()
    }

    pub(crate) fn count_cold_reads(&mut self, (before, since): (u64, Instant)) -> Result<()> {
        let (time, read) = (since.elapsed().as_secs_f64(), self.bytes_read_from_disk()?);
        self.cold_reads = self
            .cold_reads
            .map(|(bytes, seconds)| (bytes + read.saturating_sub(before), seconds + time));
        Ok(())
    }

    /// What the sessions of the measured steps have ended up with.
    pub(crate) fn in_force(&mut self) -> Result<InForce> {
        let (context, index, steps) = (self.context, self.index, self.steps);
        self.wake();
        let are_all_running = self.servers.iter().all(|it| it.is_running);
        let mut all = if are_all_running { InForce::default() } else { self.in_force.clone() };
        if let Some((read, seconds)) = self.cold_reads.filter(|(_, seconds)| *seconds > 0.0) {
            let [read, rate] = [read, (read as f64 / seconds) as u64].map(bytes::show);
            all.cluster.insert("cold_reads".into(), format!("{read} at {rate}/s"));
        }
        for (server, cluster) in self.servers.iter_mut().enumerate().filter(|(_, it)| it.is_running)
        {
            let measured =
                Vec::from_iter(steps.iter().filter(|it| it.measure.is_some() && it.on == server));
            if !measured.is_empty() {
                in_force::read_server(context, index, cluster, &measured, &mut all)
                    .with_context(|| Place::of(index, &context.arms[index].name))?;
            }
        }
        Ok(all)
    }

    /// A crash after the last reply also spoils the sample.
    pub(crate) fn check_alive(&mut self) -> Result<()> {
        self.wake();
        let alive = self
            .servers
            .iter_mut()
            .try_for_each(Cluster::check_alive)
            .and_then(|()| self.check_loads());
        alive.with_context(|| {
            Place::saying(self.index, format!("arm {}, after the last step", self.built().name))
        })
    }
}
