//! One arm's pass through the steps, on a cluster of its own.

use super::action::{self, Action};
use super::{clock::Clock, expect::Answers, in_force, meter::Meter};
use crate::postgres::{Cluster, Queries, Server, ServerSpec, Session};
use crate::{context::PointContext, host, host::Pinned};
use anyhow::{Context, Result};
use nix::unistd::Pid;
use pgduel_model::event::InForce;
use pgduel_model::plan::{Expect, Step};
use std::collections::BTreeSet;
use std::ops::RangeInclusive;
use std::time::{Duration, Instant};

/// How soon a timeout or a cancel is noticed.
const CHECK_EVERY: Duration = Duration::from_millis(200);

/// Some repeats of a step, under way.
pub(super) struct Progress {
    step: usize,
    repeats: RangeInclusive<u64>,
    stretch: u64,
    action: Option<Box<dyn Action>>,
    pub clock: Clock,
}

impl Progress {
    pub(super) fn program(&self) -> Option<Pid> {
        self.action.as_ref()?.program()
    }

    pub(super) fn is_between_repeats(&self) -> bool {
        self.action.is_none()
    }
}

/// Pins a step's backends to one core, and `another` too.
pub(super) fn share_one_core(
    samples: &mut [Sample],
    step: usize,
    another: Option<Pid>,
) -> Result<Option<Pinned>> {
    let backends = samples.iter_mut().map(|sample| sample.backend(step)).chain(another.map(Ok));
    Pinned::to_one_core(backends.collect::<Result<_>>()?, samples[0].context.task.cores.as_ref())
}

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

    /// By all of the server's processes so far. On Linux the postmaster's count includes its dead children.
    pub(super) fn bytes_read_from_disk(&self) -> Result<u64> {
        let all = host::children(self.postmaster()).into_iter().chain([self.postmaster()]);
        self.context
            .workspace
            .account
            .acting(|| Ok(all.filter_map(host::bytes_read_from_disk).sum()))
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

    /// One that no step uses.
    pub(super) fn open_session(&mut self) -> Result<Session> {
        let mut session = self.cluster.server.open_session()?;
        session.deadline = self.cluster.deadline;
        Ok(session)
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
        repeats: RangeInclusive<u64>,
        meter: &mut Meter,
    ) -> Result<()> {
        let mut progress = self.begin(step, repeats, 1)?;
        while self.advance(&mut progress, meter, Instant::now() + CHECK_EVERY)? {}
        Ok(())
    }

    /// `stretch` says how much longer than its own time the step will take by the wall clock.
    pub(super) fn begin(
        &mut self,
        step: usize,
        repeats: RangeInclusive<u64>,
        stretch: u64,
    ) -> Result<Progress> {
        // Readies the step's session.
        self.on(step, |_| Ok(()))?;
        Ok(Progress { step, repeats, stretch, action: None, clock: Clock::default() })
    }

    /// Goes on until the given time. True if there is more to do.
    pub(super) fn advance(
        &mut self,
        progress: &mut Progress,
        meter: &mut Meter,
        until: Instant,
    ) -> Result<bool> {
        let Self { context, arm, steps, cluster, .. } = self;
        let Progress { step: index, repeats, stretch, action, clock } = progress;
        let step = &steps[*index];
        let mut go_on = || loop {
            let running = match action {
                Some(running) => running,
                None if Instant::now() >= until => return Ok(!RangeInclusive::is_empty(repeats)),
                None => {
                    let Some(repeat) = repeats.next() else { return Ok(false) };
                    action.insert(action::start(
                        context, *arm, cluster, step, repeat, *stretch, meter,
                    )?)
                }
            };
            let session = cluster.session(step.connection.as_deref())?;
            let has_ended = running.wait(session, until)?;
            session.check()?;
            let Some(ended) = action.take_if(|_| has_ended) else { return Ok(true) };
            meter.add(&ended.finish(clock)?)?;
        };
        go_on().map_err(|error| self.blame(*index, error))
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
