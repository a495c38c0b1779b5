//! One arm's pass through the steps, on a server of its own.

use super::metric::Meter;
use crate::postgres::{Reply, Server, ServerSpec, Session};
use crate::runner::Bench;
use anyhow::{Context, Result};
use nix::unistd::Pid;
use pgduel_model::plan::Step;
use std::collections::hash_map::{Entry, HashMap};
use std::ops::RangeInclusive;
use std::path::Path;
use std::time::{Duration, Instant};

pub(super) struct Sample<'a> {
    name: &'a str,
    pub steps: &'a [Step],
    // Declared before the sessions, so that backends are ended before they can start to roll back.
    server: Server<'a>,
    sessions: HashMap<Option<&'a str>, Session>,
}

impl<'a> Sample<'a> {
    pub(super) fn start(
        bench: &Bench<'a>,
        arm: usize,
        layout: Option<usize>,
        data: &Path,
        settings: &[(String, String)],
        slot: usize,
    ) -> Result<Self> {
        let name = &bench.arms[arm].name;
        let start = || {
            let mut server = Server::start(
                bench.workspace,
                &ServerSpec { program: &bench.server_program(arm, layout), data, settings, slot },
            )?;
            anyhow::Ok((server.connect()?, server))
        };
        let (session, server) = start().with_context(|| format!("arm {name}"))?;
        Ok(Self {
            name,
            steps: &bench.point.workloads[arm].steps,
            server,
            sessions: HashMap::from([(None, session)]),
        })
    }

    /// Starts the clock of the sample's timeout.
    pub(super) fn allow(&mut self, seconds: f64) {
        let deadline = Instant::now() + Duration::from_secs_f64(seconds);
        self.sessions.values_mut().for_each(|session| session.deadline = Some(deadline));
    }

    pub(super) fn postmaster(&self) -> Pid {
        self.server.pid()
    }

    /// Does something on a step's connection, and blames that step and this arm for what goes wrong.
    pub(super) fn on<T>(
        &mut self,
        step: usize,
        work: impl FnOnce(&mut Session) -> Result<T>,
    ) -> Result<T> {
        let step = &self.steps[step];
        let deadline = self.sessions[&None].deadline;
        let session = match self.sessions.entry(step.connection.as_deref()) {
            Entry::Occupied(open) => Ok(open.into_mut()),
            Entry::Vacant(place) => self.server.connect().map(|session| place.insert(session)),
        };
        let outcome = session.and_then(|session| {
            session.deadline = deadline;
            work(session)
        });
        outcome.map_err(|error| {
            let measure = step
                .measure
                .as_ref()
                .map(|measure| format!(" ({})", measure.name))
                .unwrap_or_default();
            self.server
                .explain(error)
                .context(format!("arm {}, step {}{measure}", self.name, step.number))
        })
    }

    pub(super) fn backend(&mut self, step: usize) -> Result<Pid> {
        self.on(step, |session| Ok(session.pid()))
    }

    /// A whole step, undisturbed.
    pub(super) fn run(&mut self, step: usize) -> Result<Option<f64>> {
        let mut meter = Meter::new(&self.steps[step])?;
        self.run_repeats(step, 1..=self.steps[step].repeat, &mut meter)?;
        self.on(step, |_| meter.mean())
    }

    pub(super) fn run_repeats(
        &mut self,
        step: usize,
        repeats: RangeInclusive<u64>,
        meter: &mut Meter,
    ) -> Result<()> {
        self.on(step, |session| {
            for repeat in repeats {
                let (statements, mut reply) = (meter.statements(repeat)?, Reply::default());
                let start = Instant::now();
                for statement in &statements {
                    reply.extend(session.execute(statement)?);
                }
                meter.add(start.elapsed().as_secs_f64(), &reply)?;
                session.check()?;
            }
            Ok(())
        })
    }

    /// A crash after the last reply also spoils the sample.
    pub(super) fn check_alive(&mut self) -> Result<()> {
        let alive =
            self.sessions.values_mut().try_for_each(|session| session.execute("").map(drop));
        alive
            .map_err(|error| self.server.explain(error))
            .with_context(|| format!("arm {}, after the last step", self.name))
    }
}
