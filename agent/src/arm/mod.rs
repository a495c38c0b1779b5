//! An arm at run time: its servers by name, their sessions, and its clients. Whatever is above this
//! module names a step, and never a postmaster, a data folder or a socket.

mod buffers;
mod cluster;
mod cold;
mod counters;
mod folders;
mod freezer;
mod in_force;
mod modules;
mod pacer;
mod processes;

pub(crate) use cold::check_cold_start;
pub(crate) use counters::{Counting, check_cpu_events};
pub(crate) use folders::{Folders, SpareWal};
pub(crate) use freezer::Freezer;
pub(crate) use pacer::Pacer;
pub(crate) use processes::pin;

use crate::postgres::{Program, Queries, Ran, RunningProgram, Server, ServerSpec, Session};
use crate::{build::Built, context::PointContext, fault::Place, fixture::Fixtures};
use anyhow::{Context, Result, anyhow};
use cluster::Cluster;
use indexmap::IndexMap;
use nix::sys::signal::Signal;
use pgduel_model::bytes;
use pgduel_model::event::InForce;
use pgduel_model::plan::{Expect, ServerVerb, Step};
use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};
use std::{ops::Range, path::PathBuf};

/// The server that every arm has, and on which its steps run.
const PRIMARY: &str = "primary";

/// Dropping it ends all its processes.
pub(crate) struct Arm<'a> {
    pub context: &'a PointContext<'a>,
    pub index: usize,
    pub steps: &'a [Step],
    /// By step. Declared before the servers, so that they end first.
    clients: BTreeMap<usize, RunningProgram>,
    servers: IndexMap<&'a str, Cluster<'a>>,
    allowance: Duration,
    current_step: (usize, Instant),
    /// As it was before a server last stopped.
    in_force: InForce,
    /// From a cold start on: the bytes that measured steps have read from the disk, and their seconds.
    cold_reads: Option<(u64, f64)>,
}

impl<'a> Arm<'a> {
    /// Those that have these folders, in order.
    pub(crate) fn start_all(
        context: &'a PointContext<'a>,
        fixtures: &Fixtures,
        folders: &Folders,
    ) -> Result<Vec<Self>> {
        let start = |(slot, (index, data)): (usize, &(usize, PathBuf))| {
            let (program, settings) = (&context.server_program(*index), &fixtures.settings[*index]);
            let mut server =
                Server::start(context.workspace, &ServerSpec { program, data, settings, slot })?;
            server.login = fixtures.logins[*index].clone();
            let mut primary = Cluster::of(server)?;
            if context.task.plan.is_quick {
                buffers::load(&mut primary.server).context("cannot load the buffers")?;
            }
            anyhow::Ok(Self {
                context,
                index: *index,
                steps: &context.point.workloads[*index].steps,
                clients: BTreeMap::new(),
                servers: [(PRIMARY, primary)].into(),
                allowance: Duration::ZERO,
                current_step: (0, Instant::now()),
                in_force: InForce::default(),
                cold_reads: None,
            })
        };
        let named = |it: (usize, &(usize, PathBuf))| {
            start(it).with_context(|| Place::of(it.1.0, &context.arms[it.1.0].name))
        };
        folders.by_arm.iter().enumerate().map(named).collect()
    }

    pub(crate) fn built(&self) -> &'a Built {
        &self.context.arms[self.index]
    }

    fn server_of(&mut self, _step: usize) -> &mut Cluster<'a> {
        &mut self.servers[PRIMARY]
    }

    /// Starts the clock of the sample's timeout.
    pub(crate) fn allow(&mut self, time: Duration) {
        self.allowance = time;
        self.servers.values_mut().for_each(|it| it.deadline = Some(Instant::now() + time));
    }

    pub(crate) fn allow_again(&mut self) {
        self.allow(self.allowance);
    }

    /// Fails after a timeout or a cancel.
    pub(crate) fn check(&self) -> Result<()> {
        self.servers.values().try_for_each(Cluster::check)
    }

    pub(crate) fn is_running(&self) -> bool {
        self.servers.values().any(|it| it.is_running)
    }

    /// Does something for a step, and blames that step and this arm for what goes wrong.
    pub(crate) fn at<T>(
        &mut self,
        step: usize,
        work: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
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
        let cluster = self.server_of(step);
        let mut session = cluster.server.open_session()?;
        session.deadline = cluster.deadline;
        Ok(session)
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
    pub(crate) fn client_folder(&mut self, step: usize) -> Result<PathBuf> {
        self.server_of(step).server.program_folder()
    }

    pub(crate) fn has_client(&self, step: usize) -> bool {
        self.clients.contains_key(&step)
    }

    pub(crate) fn start_client(&mut self, step: usize, program: &Program) -> Result<()> {
        let client = self.server_of(step).server.start_program(program)?;
        self.clients.insert(step, client);
        Ok(())
    }

    /// `None` if it is still running at that time.
    pub(crate) fn await_client(&mut self, step: usize, until: Instant) -> Result<Option<Ran>> {
        if !self.clients.get_mut(&step).is_some_and(|client| client.wait(until)) {
            let so_far = |error| anyhow!("{error}. So far, {}", self.clients[&step].last_words());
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
        match self.steps[step].server_verb() {
            None if self.is_running() => self.on(step, |_| Ok(()))?,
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
        if !self.is_running() {
            return Ok(self.in_force.clone());
        }
        let (mut all, mut listed) = (InForce::default(), BTreeSet::new());
        if let Some((read, seconds)) = self.cold_reads.filter(|(_, seconds)| *seconds > 0.0) {
            let [read, rate] = [read, (read as f64 / seconds) as u64].map(bytes::show);
            all.cluster.insert("cold_reads".into(), format!("{read} at {rate}/s"));
        }
        let measured = steps.iter().filter(|step| step.measure.is_some());
        let (of_clients, of_sql): (Vec<_>, Vec<_>) = measured.partition(|it| it.has_client());
        let read_all = |cluster: &mut Cluster| {
            let login = cluster.server.login.clone();
            let mut read = |session: &mut Session| {
                in_force::read(context, index, &login, session, &mut all)
                    .map(|names| listed.extend(names))
            };
            for name in BTreeSet::from_iter(of_sql.iter().map(|step| step.connection.as_deref())) {
                read(cluster.session(name)?)?;
            }
            // A program connects anew, and so gets what earlier steps have given its role.
            if !of_clients.is_empty() {
                read(&mut cluster.server.open_session()?)?;
            }
            modules::check(context, index, &mut cluster.server, listed)
        };
        read_all(&mut self.servers[PRIMARY])
            .with_context(|| Place::of(index, &self.built().name))?;
        Ok(all)
    }

    /// A crash after the last reply also spoils the sample.
    pub(crate) fn check_alive(&mut self) -> Result<()> {
        let alive = self.servers.values_mut().try_for_each(Cluster::check_alive);
        alive.with_context(|| {
            Place::saying(self.index, format!("arm {}, after the last step", self.built().name))
        })
    }
}
