//! One arm's pass through the steps, on a server of its own.

use super::{in_force, memory, metric::Meter, pgbench};
use crate::postgres::{Program, Reply, Server, ServerSpec, Session};
use crate::runner::Bench;
use anyhow::{Context, Result};
use nix::unistd::Pid;
use pgduel_model::event::InForce;
use pgduel_model::plan::{Client, Expect, Metric, Step};
use std::collections::hash_map::{Entry, HashMap};
use std::ops::RangeInclusive;
use std::path::Path;
use std::time::{Duration, Instant};

pub(super) struct Sample<'a> {
    bench: &'a Bench<'a>,
    arm: usize,
    name: &'a str,
    pub steps: &'a [Step],
    // Declared before the sessions, so that backends are ended before they can start to roll back.
    server: Server<'a>,
    sessions: HashMap<Option<&'a str>, Session>,
}

impl<'a> Sample<'a> {
    pub(super) fn start(
        bench: &'a Bench<'a>,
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
            bench,
            arm,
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
            (session.deadline, session.hashes_rows) = (deadline, step.expect == Some(Expect::Same));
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
        self.conclude(step, &meter)
    }

    /// The step's value, once all its repeats have run.
    pub(super) fn conclude(&mut self, step: usize, meter: &Meter) -> Result<Option<f64>> {
        let (answers, name) = (&self.bench.answers, self.name);
        self.on(step, |_| answers.check(step, name, &meter.answer).and_then(|()| meter.mean()))
    }

    /// Its seconds, or pgbench's TPS.
    fn run_client(&mut self, client: &Client, repeat: u64) -> Result<f64> {
        let program = match client {
            Client::Program(words) => {
                Program::of(&self.bench.arms[self.arm].installation, words, repeat)?
            }
            Client::Pgbench(options) => {
                pgbench::prepare(self.bench, self.arm, &mut self.server, options, repeat)?
            }
        };
        let ran = self.server.run_program(&program, || self.sessions[&None].check())?;
        if matches!(client, Client::Pgbench(_)) {
            pgbench::tps(&ran.messages)
        } else {
            Ok(ran.seconds)
        }
    }

    pub(super) fn run_repeats(
        &mut self,
        step: usize,
        repeats: RangeInclusive<u64>,
        meter: &mut Meter,
    ) -> Result<()> {
        let Step { client, measure, .. } = &self.steps[step];
        if let Some(client) = client {
            return repeats.into_iter().try_for_each(|repeat| {
                let outcome = self.run_client(client, repeat);
                // A crash of the server says more than its client's complaint.
                self.on(step, |session| {
                    session.execute("").and_then(|_| meter.add(outcome?, &Reply::default()))
                })
            });
        }
        let is_memory =
            measure.as_ref().is_some_and(|measure| measure.metric == Metric::PeakMemory);
        self.on(step, |session| {
            let backend = session.pid();
            for repeat in repeats {
                let (statements, mut reply) = (meter.statements(repeat)?, Reply::default());
                let mut run = || {
                    statements
                        .iter()
                        .try_for_each(|sql| session.execute(sql).map(|next| reply.extend(next)))
                };
                let start = Instant::now();
                let observed = if is_memory {
                    memory::peak_during(backend, run)?
                } else {
                    run().map(|()| start.elapsed().as_secs_f64())?
                };
                meter.add(observed, &reply)?;
                session.check()?;
            }
            Ok(())
        })
    }

    /// What the sessions of the measured steps have ended up with.
    pub(super) fn in_force(&mut self) -> Result<InForce> {
        let mut all = InForce::default();
        let measured = || self.steps.iter().filter(|step| step.measure.is_some());
        let mut read = |session: &mut Session| {
            in_force::read(self.bench, self.arm, session, &mut all)
                .with_context(|| format!("arm {}: cannot read its settings back", self.name))
        };
        for (connection, session) in &mut self.sessions {
            if measured()
                .any(|step| step.client.is_none() && step.connection.as_deref() == *connection)
            {
                read(session)?;
            }
        }
        // A program connects anew, and so gets what earlier steps have given its role.
        if measured().any(|step| step.client.is_some()) {
            read(&mut self.server.connect()?)?;
        }
        Ok(all)
    }

    /// A crash after the last reply also spoils the sample.
    pub(super) fn check_alive(&mut self) -> Result<()> {
        let alive =
            self.sessions.values_mut().try_for_each(|session| session.execute("").map(drop));
        alive
            .map_err(|error| self.server.explain(error))
            .and_then(|()| self.server.check_serving())
            .with_context(|| format!("arm {}, after the last step", self.name))
    }
}
