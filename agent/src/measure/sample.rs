//! One arm's pass through the steps, on a cluster of its own.

use super::action::{self, Action};
use super::meter::{Means, Meter};
use super::{buffers, clock::Clock, expect::Answers, in_force, modules};
use crate::postgres::{Cluster, Login, Queries, Server, ServerSpec, Session};
use crate::{context::PointContext, host, host::Pinned};
use anyhow::{Context, Result};
use nix::unistd::Pid;
use pgduel_model::bytes;
use pgduel_model::event::InForce;
use pgduel_model::plan::{Expect, ServerVerb, Step};
use std::collections::BTreeSet;
use std::ops::RangeInclusive;
use std::time::{Duration, Instant};

/// How soon a timeout or a cancel is noticed.
const CHECK_EVERY: Duration = Duration::from_millis(200);

/// Where an error arose.
#[derive(Debug, thiserror::Error)]
#[error("{place}")]
pub(super) struct AtStep {
    pub index: usize,
    pub arm: usize,
    pub ran_for: Duration,
    place: String,
}

/// Some repeats of a step, under way.
pub(super) struct Progress<'a> {
    step: usize,
    repeats: RangeInclusive<u64>,
    stretch: u64,
    action: Option<Box<dyn Action + 'a>>,
    pub clock: Clock,
}

impl Progress<'_> {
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
    allowance: Duration,
    current_step: usize,
    step_began: Instant,
    /// Of the last step that has ended.
    pub means: Means,
    /// As it was before the server last stopped.
    in_force: InForce,
    /// From a cold start on: the bytes that measured steps have read from the disk, and their seconds.
    cold_reads: Option<(u64, f64)>,
}

impl<'a> Sample<'a> {
    pub(super) fn start(
        context: &'a PointContext<'a>,
        answers: &'a Answers,
        arm: usize,
        server: &ServerSpec,
        login: &Login,
    ) -> Result<Self> {
        let (name, steps) = (&context.arms[arm].name, &context.point.workloads[arm].steps);
        let cluster = Server::start(context.workspace, server).and_then(|mut server| {
            server.login = login.clone();
            Cluster::of(server)
        });
        let mut cluster = cluster.with_context(|| format!("arm {name}"))?;
        if context.task.plan.is_quick {
            buffers::load(&mut cluster.server)
                .with_context(|| format!("arm {name}: cannot load the buffers"))?;
        }
        Ok(Self {
            context,
            answers,
            arm,
            name,
            steps,
            cluster,
            allowance: Duration::ZERO,
            current_step: 0,
            step_began: Instant::now(),
            means: Means::default(),
            in_force: InForce::default(),
            cold_reads: None,
        })
    }

    /// Starts the clock of the sample's timeout.
    pub(super) fn allow(&mut self, time: Duration) {
        (self.allowance, self.cluster.deadline) = (time, Some(Instant::now() + time));
    }

    pub(super) fn is_running(&self) -> bool {
        self.cluster.is_running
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
            let mut connection = self.cluster.server.connect_plainly(None)?;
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

    /// Does something for a step, and blames that step and this arm for what goes wrong.
    pub(super) fn at<T>(
        &mut self,
        step: usize,
        work: impl FnOnce(&mut Cluster) -> Result<T>,
    ) -> Result<T> {
        // Each query of a suite has the timeout to itself.
        let previous = std::mem::replace(&mut self.current_step, step);
        if previous != step {
            self.step_began = Instant::now();
        }
        if previous != step && [previous, step].iter().any(|it| self.steps[*it].is_member()) {
            self.allow(self.allowance);
        }
        work(&mut self.cluster).map_err(|error| self.blame(step, error))
    }

    /// The same, on that step's session.
    pub(super) fn on<T>(
        &mut self,
        step: usize,
        work: impl FnOnce(&mut Session) -> Result<T>,
    ) -> Result<T> {
        let Step { connection, expect, .. } = &self.steps[step];
        self.at(step, |cluster| {
            let session = cluster.session(connection.as_deref())?;
            session.hashes_rows = *expect == Some(Expect::Same);
            work(session)
        })
    }

    fn blame(&mut self, step: usize, error: anyhow::Error) -> anyhow::Error {
        let Step { measure, number, .. } = &self.steps[step];
        let measure = measure.as_ref().map(|it| format!(" ({})", it.name)).unwrap_or_default();
        let place = format!("arm {}, step {number}{measure}", self.name);
        self.cluster.server.explain(error).context(AtStep {
            index: step,
            arm: self.arm,
            ran_for: self.step_began.elapsed(),
            place,
        })
    }

    pub(super) fn backend(&mut self, step: usize) -> Result<Pid> {
        self.on(step, |session| Ok(session.pid()))
    }

    /// A whole step, undisturbed.
    pub(super) fn run(&mut self, step: usize) -> Result<Option<f64>> {
        let mut meter = Meter::new(&self.steps[step])?;
        let is_cold = self.cold_reads.is_some()
            && self.steps[step].measure.is_some()
            && self.steps[step].server_verb().is_none();
        let (before, start) =
            (is_cold.then(|| self.bytes_read_from_disk()).transpose()?, Instant::now());
        self.run_repeats(step, 1..=self.steps[step].repeat, &mut meter)?;
        if let Some(((bytes, seconds), before)) = self.cold_reads.zip(before) {
            let seconds = seconds + start.elapsed().as_secs_f64();
            self.cold_reads =
                Some((bytes + self.bytes_read_from_disk()?.saturating_sub(before), seconds));
        }
        self.conclude(step, &meter)
    }

    /// The step's value, once all its repeats have run.
    pub(super) fn conclude(&mut self, step: usize, meter: &Meter) -> Result<Option<f64>> {
        let checked = self.answers.check(step, self.name, &meter.answer);
        self.means =
            checked.and_then(|()| meter.means()).map_err(|error| self.blame(step, error))?;
        Ok(self.means.values.first().copied().flatten())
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
    ) -> Result<Progress<'a>> {
        match self.steps[step].server_verb() {
            // Readies the step's session.
            None if self.is_running() => self.on(step, |_| Ok(()))?,
            Some(ServerVerb::Stop | ServerVerb::Crash) => self.in_force = self.in_force()?,
            Some(ServerVerb::ColdStart) => drop(self.cold_reads.get_or_insert_default()),
            None | Some(ServerVerb::Start) => {}
        }
        Ok(Progress { step, repeats, stretch, action: None, clock: Clock::default() })
    }

    /// Goes on until the given time. True if there is more to do.
    pub(super) fn advance(
        &mut self,
        progress: &mut Progress<'a>,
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
            let has_ended = running.wait(cluster, until)?;
            cluster.check()?;
            let Some(ended) = action.take_if(|_| has_ended) else { return Ok(true) };
            meter.add(&ended.finish(clock)?)?;
        };
        go_on().map_err(|error| self.blame(*index, error))
    }

    /// What the sessions of the measured steps have ended up with.
    pub(super) fn in_force(&mut self) -> Result<InForce> {
        if !self.is_running() {
            return Ok(self.in_force.clone());
        }
        let mut all = InForce::default();
        if let Some((read, seconds)) = self.cold_reads.filter(|(_, seconds)| *seconds > 0.0) {
            let [read, rate] = [read, (read as f64 / seconds) as u64].map(bytes::show);
            all.cluster.insert("cold_reads".into(), format!("{read} at {rate}/s"));
        }
        let measured = self.steps.iter().filter(|step| step.measure.is_some());
        let (of_clients, of_sql): (Vec<_>, Vec<_>) = measured.partition(|it| it.client.is_some());
        let (login, mut listed) = (self.cluster.server.login.clone(), BTreeSet::new());
        let mut read = |session: &mut Session| {
            let names = in_force::read(self.context, self.arm, &login, session, &mut all);
            names.map(|names| listed.extend(names)).with_context(|| format!("arm {}", self.name))
        };
        for name in BTreeSet::from_iter(of_sql.iter().map(|step| step.connection.as_deref())) {
            read(self.cluster.session(name)?)?;
        }
        // A program connects anew, and so gets what earlier steps have given its role.
        if !of_clients.is_empty() {
            read(&mut self.cluster.server.open_session()?)?;
        }
        modules::check(self.context, self.arm, &mut self.cluster.server, listed)
            .with_context(|| format!("arm {}", self.name))?;
        Ok(all)
    }

    /// A crash after the last reply also spoils the sample.
    pub(super) fn check_alive(&mut self) -> Result<()> {
        self.cluster
            .check_alive()
            .with_context(|| format!("arm {}, after the last step", self.name))
    }
}
