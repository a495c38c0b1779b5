//! From what a step's repeats gave to its number.

use super::expect::{self, Answer};
use super::probe::{self, Outcome, Probe};
use anyhow::{Result, bail, ensure};
use nix::unistd::Pid;
use pgduel_model::plan::{Expect, Step};
use pgduel_model::sql;

/// Collects the value of each repeat of one arm's step.
pub(crate) struct Meter<'a> {
    step: &'a Step,
    probe: Option<Box<dyn Probe + 'a>>,
    values: Vec<f64>,
    repeats: u64,
    pub answer: Answer,
}

impl<'a> Meter<'a> {
    pub(super) fn new(step: &'a Step) -> Result<Self> {
        let probe = step.measure.as_ref().map(|measure| probe::of(&measure.metric)).transpose()?;
        Ok(Self { step, probe, values: Vec::new(), repeats: 0, answer: Answer::default() })
    }

    pub(super) fn statements(&self, repeat: u64) -> Result<Vec<String>> {
        let mut statements = sql::statements(&self.step.sql, repeat)?;
        self.probe.iter().for_each(|probe| probe.prepare(&mut statements));
        Ok(statements)
    }

    pub(super) fn begin(&mut self, backend: Pid) {
        self.probe.iter_mut().for_each(|probe| probe.begin(backend));
    }

    pub(super) fn add(&mut self, outcome: &Outcome) -> Result<()> {
        let reply = &outcome.reply;
        self.repeats += 1;
        match &self.step.expect {
            Some(Expect::Value(value)) => expect::check_value(&value.render(self.repeats)?, reply)?,
            Some(Expect::Same) => self.answer.add(reply),
            None => {}
        }
        let (Some(measure), Some(probe)) = (&self.step.measure, &mut self.probe) else {
            return Ok(());
        };
        match probe.end(outcome)? {
            Ok(value) => self.values.push(value),
            Err(_) if measure.optional => {}
            Err(missing) => bail!(missing),
        }
        Ok(())
    }

    /// The mean of one repeat; `None` for a step that yields nothing.
    pub(super) fn mean(&self) -> Result<Option<f64>> {
        let count = self.values.len();
        ensure!(
            count == 0 || count as u64 == self.step.repeat,
            "only {count} of {} repeats gave a value",
            self.step.repeat
        );
        // Measured from the first, so that equal values give exactly that value.
        let mean = self.values.first().map(|first| {
            first + self.values.iter().map(|value| value - first).sum::<f64>() / count as f64
        });
        ensure!(mean.is_none_or(f64::is_finite), "the values are too large to average");
        Ok(mean)
    }
}
