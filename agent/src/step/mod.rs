//! What a step does, and the values that it yields. `Run::poll` is the only code that runs one.

mod clock;
mod expect;
mod explain;
mod memory;
mod meter;
mod outcome;
mod pgbench;
mod pgbench_output;
mod sql;

pub(crate) use expect::Rows;
pub(crate) use meter::Means;

use crate::{arm::Arm, postgres::Program};
use anyhow::Result;
use clock::Clock;
use meter::Meter;
use outcome::Outcome;
use pgduel_model::plan::{Action, Step};
use sql::Statements;
use std::ops::RangeInclusive;
use std::time::{Duration, Instant};

/// How soon a timeout or a cancel is noticed.
pub(crate) const CHECK_EVERY: Duration = Duration::from_millis(200);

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
    cold_since: Option<(u64, Instant)>,
}

impl<'a> Run<'a> {
    pub(crate) fn begin(
        arm: &mut Arm<'a>,
        index: usize,
        repeats: RangeInclusive<u64>,
    ) -> Result<Self> {
        let step = &arm.steps[index];
        let (meter, cold_since) = (Meter::new(step, *repeats.start())?, arm.prepare(index)?);
        Ok(Self {
            index,
            step,
            repeats,
            stretch: 1,
            clock: Clock::default(),
            meter,
            statements: None,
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
    pub(crate) fn poll(&mut self, arm: &mut Arm, until: Instant) -> Result<Reached> {
        arm.at(self.index, |arm| {
            let outcome = self.go_on(arm, until)?;
            arm.check()?;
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
    fn go_on(&mut self, arm: &mut Arm, until: Instant) -> Result<Option<Outcome>> {
        let (index, repeat, installation) =
            (self.index, *self.repeats.start(), arm.built().laid_out());
        let program = match &self.step.action {
            Action::Sql(_) => {
                let session = arm.session(index)?;
                self.meter.watch(session.pid());
                let ended = self.statements()?.poll(session, until)?;
                return Ok(ended.map(|(reply, time)| Outcome {
                    reply,
                    ..Outcome::of(self.clock.seconds(time))
                }));
            }
            // It takes no turns, and so runs to its end at once.
            Action::Server(verb) => {
                return Ok(Some(Outcome::of(self.clock.seconds(arm.stop_or_start(index, *verb)?))));
            }
            _ if arm.has_client(index) => None,
            Action::Program(words) => Some(Program::of(installation, words, repeat)?),
            Action::Shell(shell) => Some(Program::in_shell(installation, shell, repeat)?),
            Action::Pgbench(it) => Some(pgbench::program(arm, index, it, repeat, self.stretch)?),
        };
        program.iter().try_for_each(|program| arm.start_client(index, program))?;
        let Some(ran) = arm.await_client(index, until)? else { return Ok(None) };
        if let Some(reason) = ran.caution() {
            arm.context.journal.withhold(self.step.measures(), &[arm.index], reason);
        }
        let outcome = Outcome::of(self.clock.seconds(ran.time.clone()));
        match self.step.pgbench() {
            Some(it) => pgbench::read(arm, index, it, &ran, &self.clock, outcome).map(Some),
            None => Ok(Some(outcome)),
        }
    }

    /// Call once it has ended.
    pub(crate) fn finish(self, arm: &mut Arm) -> Result<Means> {
        self.cold_since.into_iter().try_for_each(|since| arm.count_cold_reads(since))?;
        arm.at(self.index, |_| self.meter.means())
    }

    /// All the rest, undisturbed.
    pub(crate) fn complete(mut self, arm: &mut Arm) -> Result<Means> {
        while self.poll(arm, Instant::now() + CHECK_EVERY)? != Reached::End {}
        self.finish(arm)
    }
}
