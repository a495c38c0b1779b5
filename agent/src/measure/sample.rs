//! One arm's pass through the steps, on a cluster of its own.

use super::{action, expect::Answers, in_force, meter::Meter};
use crate::context::PointContext;
use crate::postgres::{Cluster, Queries, Server, ServerSpec, Session};
use anyhow::{Context, Result};
use nix::unistd::Pid;
use pgduel_model::event::InForce;
use pgduel_model::plan::{Expect, Step};
use std::collections::BTreeSet;
use std::ops::RangeInclusive;
use std::time::{Duration, Instant};

pub(crate) struct Sample<'a> {
    context: &'a PointContext<'a>,
    answers: &'a Answers,
    pub arm: usize,
    name: &'a str,
    pub steps: &'a [Step],
    cluster: Cluster<'a>,
}

impl<'a> Sample<'a> {
    pub(super) fn start(
        context: &'a PointContext<'a>,
        answers: &'a Answers,
        arm: usize,
        server: &ServerSpec,
    ) -> Result<Self> {
        let (name, steps) = (&context.arms[arm].name, &context.point.workloads[arm].steps);
        let cluster = Server::start(context.workspace, server).and_then(Cluster::of);
        let cluster = cluster.with_context(|| format!("arm {name}"))?;
        Ok(Self { context, answers, arm, name, steps, cluster })
    }

    /// Starts the clock of the sample's timeout.
    pub(super) fn allow(&mut self, seconds: f64) {
        self.cluster.deadline = Some(Instant::now() + Duration::from_secs_f64(seconds));
    }

    pub(super) fn postmaster(&self) -> Pid {
        self.cluster.server.pid()
    }

    /// The postmaster, and the backends of the steps so far.
    pub(super) fn processes(&self) -> impl Iterator<Item = Pid> {
        self.cluster.processes()
    }

    /// Asks on a connection of its own, which has gone again before any step is watched.
    pub(super) fn fact(&mut self, sql: &str) -> Result<String> {
        let mut ask = || {
            let mut connection = self.cluster.server.connect()?;
            connection.execute("SET lock_timeout = '10s'")?;
            let value = connection.value(sql)?;
            connection.close().map(|()| value)
        };
        ask().with_context(|| format!("arm {}", self.name))
    }

    /// Does something on a step's session, and blames that step and this arm for what goes wrong.
    pub(super) fn on<T>(
        &mut self,
        step: usize,
        work: impl FnOnce(&mut Session) -> Result<T>,
    ) -> Result<T> {
        let Step { connection, expect, .. } = &self.steps[step];
        let outcome = self.cluster.session(connection.as_deref()).and_then(|session| {
            session.hashes_rows = *expect == Some(Expect::Same);
            work(session)
        });
        outcome.map_err(|error| self.blame(step, error))
    }

    fn blame(&mut self, step: usize, error: anyhow::Error) -> anyhow::Error {
        let Step { measure, number, .. } = &self.steps[step];
        let measure = measure.as_ref().map(|it| format!(" ({})", it.name)).unwrap_or_default();
        self.cluster
            .server
            .explain(error)
            .context(format!("arm {}, step {number}{measure}", self.name))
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
        let checked = self.answers.check(step, self.name, &meter.answer);
        checked.and_then(|()| meter.mean()).map_err(|error| self.blame(step, error))
    }

    pub(super) fn run_repeats(
        &mut self,
        step: usize,
        mut repeats: RangeInclusive<u64>,
        meter: &mut Meter,
    ) -> Result<()> {
        // Readies the step's session.
        self.on(step, |_| Ok(()))?;
        let Self { context, arm, steps, cluster, .. } = self;
        let ran = repeats.try_for_each(|repeat| {
            let outcome = action::run(context, *arm, cluster, &steps[step], repeat, meter)?;
            meter.add(&outcome)
        });
        ran.map_err(|error| self.blame(step, error))
    }

    /// What the sessions of the measured steps have ended up with.
    pub(super) fn in_force(&mut self) -> Result<InForce> {
        let mut all = InForce::default();
        let measured = self.steps.iter().filter(|step| step.measure.is_some());
        let (of_clients, of_sql): (Vec<_>, Vec<_>) = measured.partition(|it| it.client.is_some());
        let mut read = |session: &mut Session| {
            in_force::read(self.context, self.arm, session, &mut all)
                .with_context(|| format!("arm {}: cannot read its settings back", self.name))
        };
        for name in BTreeSet::from_iter(of_sql.iter().map(|step| step.connection.as_deref())) {
            read(self.cluster.session(name)?)?;
        }
        // A program connects anew, and so gets what earlier steps have given its role.
        if !of_clients.is_empty() {
            read(&mut self.cluster.server.open_session()?)?;
        }
        Ok(all)
    }

    /// A crash after the last reply also spoils the sample.
    pub(super) fn check_alive(&mut self) -> Result<()> {
        self.cluster
            .check_alive()
            .with_context(|| format!("arm {}, after the last step", self.name))
    }
}
