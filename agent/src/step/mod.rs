//! What a step does, and the values that it yields.

mod clock;
mod expect;
mod explain;
mod load;
mod memory;
mod meter;
mod outcome;
mod pgbench;
mod pgbench_output;
mod printed;
mod sql;
mod timeline;

pub(crate) use expect::Rows;
pub(crate) use load::{means as means_of_load, stop as stop_load};
pub(crate) use meter::Means;

use crate::{arm::Arm, cancel::CHECK_EVERY, postgres::Program, postgres::Waiting};
use anyhow::Result;
use clock::Clock;
use meter::Meter;
use outcome::Outcome;
use pgduel_model::plan::{Action, Step};
use sql::Statements;
use std::ops::RangeInclusive;
use std::time::Instant;

/// Why `Run::poll` has returned.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Reached {
    Time,
    Statement,
    Repeat,
    End,
}

/// Some repeats of a step, under way in one arm.
pub(crate) struct Run<'a> {
    index: usize,
    step: &'a Step,
    /// From the one at hand on.
    repeats: RangeInclusive<u64>,
    /// A client that runs for a time gets so many times as long.
    pub stretch: u64,
    pub clock: Clock,
    meter: Meter<'a>,
    statements: Option<Statements>,
    /// Once the repeat's own work is done.
    waiting: Option<(Waiting<'a>, Outcome)>,
    cold_since: Option<(u64, Instant)>,
}

impl<'a> Run<'a> {
    pub(crate) fn begin(
        arm: &mut Arm<'a>,
        index: usize,
        repeats: RangeInclusive<u64>,
    ) -> Result<Self> {
        let step = &arm.steps[index];
        let (mut meter, cold_since) = (Meter::new(step, *repeats.start())?, arm.prepare(index)?);
        // Its values come when it is stopped.
        if step.load_name().is_some() {
            meter.drop_gauges();
        }
        Ok(Self {
            index,
            step,
            repeats,
            stretch: 1,
            clock: Clock::default(),
            meter,
            statements: None,
            waiting: None,
            cold_since,
        })
    }

    /// Its statements then go as they are written, and it gives no value.
    pub(crate) fn unmetered(mut self) -> Self {
        self.meter.drop_gauges();
        self
    }

    /// The number of the repeat, and the statement that the next `poll` sends, if it sends one.
    pub(crate) fn upcoming(&mut self) -> Result<Option<(u64, &str)>> {
        let repeat = *self.repeats.start();
        Ok(self.statements()?.upcoming().map(|statement| (repeat, statement)))
    }

    fn statements(&mut self) -> Result<&mut Statements> {
        let statements = match self.statements.take() {
            Some(statements) => statements,
            None => Statements::new(self.meter.statements(*self.repeats.start())?),
        };
        Ok(self.statements.insert(statements))
    }

    /// Goes on until that time, or until a statement or a repeat has ended. Do not call it after the end.
    pub(crate) fn poll(&mut self, arm: &mut Arm<'a>, until: Instant) -> Result<Reached> {
        arm.at(self.index, |arm| {
            let outcome = self.go_on(arm, until)?;
            arm.check().map_err(|error| match &self.waiting {
                Some((waiting, _)) => waiting.explain(&arm.all_servers(), error),
                None => error,
            })?;
            let Some(outcome) = outcome else {
                let is_between = self.statements.as_ref().is_some_and(|it| it.upcoming().is_some());
                return Ok(if is_between { Reached::Statement } else { Reached::Time });
            };
            self.meter.add(*self.repeats.start(), &outcome)?;
            self.repeats.next();
            self.statements = None;
            Ok(if self.repeats.is_empty() { Reached::End } else { Reached::Repeat })
        })
    }

    /// Gives the outcome once the repeat has ended.
    fn go_on(&mut self, arm: &mut Arm<'a>, until: Instant) -> Result<Option<Outcome>> {
        let (mut waiting, outcome) = match self.waiting.take() {
            Some(both) => both,
            None => match self.work(arm, until)? {
                Some(outcome) if !self.step.waits.is_empty() => {
                    let (servers, version) =
                        (arm.context.point.servers(), arm.built().installation.major_version());
                    let Step { on, waits, .. } = self.step;
                    (Waiting::new(servers, version, *on, waits, *self.repeats.start())?, outcome)
                }
                outcome => return Ok(outcome),
            },
        };
        let now = || self.clock.seconds(outcome.start..Instant::now());
        let Some(seconds) = waiting.poll(&mut arm.all_servers(), until, &now)? else {
            self.waiting = Some((waiting, outcome));
            return Ok(None);
        };
        Ok(Some(Outcome { seconds, ..outcome }))
    }

    /// The same, without the waits.
    fn work(&mut self, arm: &mut Arm, until: Instant) -> Result<Option<Outcome>> {
        let (index, repeat, installation) =
            (self.index, *self.repeats.start(), arm.context.installation(arm.index));
        // These take no turns, and so run to their end at once.
        let at_once = |work: &mut dyn FnMut() -> Result<()>| {
            let start = Instant::now();
            work().map(|()| Some(Outcome::of(&Clock::default(), start..Instant::now())))
        };
        let program = match &self.step.action {
            Action::Sql(_) => {
                let session = arm.session(index)?;
                self.meter.watch(session.pid());
                let ended = self.statements()?.poll(session, until)?;
                return Ok(
                    ended.map(|(reply, time)| Outcome { reply, ..Outcome::of(&self.clock, time) })
                );
            }
            Action::Server(verb) => {
                return Ok(Some(Outcome::of(&self.clock, arm.stop_or_start(index, *verb)?)));
            }
            Action::Nothing => return at_once(&mut || Ok(())),
            Action::Sessions { count, sql } => {
                return at_once(&mut || arm.open_idle_sessions(index, *count, sql));
            }
            Action::Background { action, .. } => {
                return at_once(&mut || load::start(arm, index, action));
            }
            Action::Stop(name) => {
                let mut loads = self.step.loads_beside(arm.steps);
                loads.retain(|(_, load)| load.load_name() == Some(name));
                return at_once(&mut || {
                    loads.iter().try_for_each(|(at, it)| load::stop(arm, *at, it.measure.is_some()))
                });
            }
            _ if arm.has_client(index) => None,
            Action::Program(words) => {
                Some(Program::of(installation, words, repeat)?.printing(self.step.reads_output()))
            }
            Action::Shell(shell) => Some(Program::in_shell(installation, shell, repeat)?),
            Action::Pgbench(it) => {
                Some(pgbench::program(arm, index, it, repeat, Some(self.stretch))?)
            }
        };
        program.iter().try_for_each(|program| arm.start_client(index, program))?;
        let Some(ran) = arm.await_client(index, until)? else { return Ok(None) };
        if let Some(reason) = ran.caution() {
            arm.context.journal.withhold(self.step.measures(), &[arm.index], reason);
        }
        Ok(Some(match self.step.pgbench() {
            Some(it) => pgbench::read(arm, index, it, &ran, &self.clock)?,
            None => Outcome {
                printed: printed::read(self.step, &ran)?,
                ..Outcome::of(&self.clock, ran.time.clone())
            },
        }))
    }

    /// Call once it has ended.
    pub(crate) fn finish(self, arm: &mut Arm) -> Result<Means> {
        self.cold_since.into_iter().try_for_each(|since| arm.count_cold_reads(since))?;
        arm.at(self.index, |_| self.meter.means())
    }

    /// All the rest, undisturbed.
    pub(crate) fn complete(mut self, arm: &mut Arm<'a>) -> Result<Means> {
        while self.poll(arm, Instant::now() + CHECK_EVERY)? != Reached::End {}
        self.finish(arm)
    }
}
