//! From what a step's repeats gave to its numbers.

use super::expect::{self, Answer};
use super::probe::{self, Outcome, Probe};
use anyhow::{Result, bail, ensure};
use nix::unistd::Pid;
use pgduel_model::plan::{Expect, Measure, Step};
use pgduel_model::sql;

/// Collects the values of each repeat of one arm's step.
pub(crate) struct Meter<'a> {
    step: &'a Step,
    /// For its measure, and then for each extra.
    gauges: Vec<Gauge<'a>>,
    repeats: u64,
    transactions: u64,
    pub answer: Answer,
}

struct Gauge<'a> {
    measure: &'a Measure,
    probe: Option<Box<dyn Probe + 'a>>,
    values: Vec<f64>,
}

/// What a whole step gave.
#[derive(Default)]
pub(super) struct Means {
    /// Of one repeat: for its measure, and then for each extra. `None` where there is no value.
    pub values: Vec<Option<f64>>,
    /// pgbench's, in all.
    pub transactions: u64,
}

impl<'a> Meter<'a> {
    pub(super) fn new(step: &'a Step) -> Result<Self> {
        let gauge = |measure: &'a Measure| {
            Ok(Gauge { measure, probe: probe::of(&measure.metric)?, values: Vec::new() })
        };
        let gauges = step.measure.iter().chain(&step.extras).map(gauge).collect::<Result<_>>()?;
        Ok(Self { step, gauges, repeats: 0, transactions: 0, answer: Answer::default() })
    }

    pub(super) fn statements(&self, repeat: u64) -> Result<Vec<String>> {
        let mut statements = sql::statements(&self.step.sql, repeat)?;
        self.gauges
            .iter()
            .flat_map(|gauge| &gauge.probe)
            .for_each(|probe| probe.prepare(&mut statements));
        Ok(statements)
    }

    pub(super) fn begin(&mut self, backend: Pid) {
        self.gauges
            .iter_mut()
            .flat_map(|gauge| &mut gauge.probe)
            .for_each(|probe| probe.begin(backend));
    }

    pub(super) fn add(&mut self, outcome: &Outcome) -> Result<()> {
        let reply = &outcome.reply;
        self.repeats += 1;
        self.transactions += outcome.transactions;
        match &self.step.expect {
            Some(Expect::Value(value)) => expect::check_value(&value.render(self.repeats)?, reply)?,
            Some(Expect::Same) => self.answer.add(reply),
            Some(Expect::Different) | None => {}
        }
        for Gauge { measure, probe, values } in &mut self.gauges {
            match probe.as_mut().map(|probe| probe.end(outcome)).transpose()? {
                Some(Ok(value)) => values.push(value),
                Some(Err(missing)) if !measure.optional => bail!(missing),
                _ => {}
            }
        }
        Ok(())
    }

    pub(super) fn means(&self) -> Result<Means> {
        let values = self.gauges.iter().map(|gauge| mean(&gauge.values, self.step.repeat));
        Ok(Means { values: values.collect::<Result<_>>()?, transactions: self.transactions })
    }
}

fn mean(values: &[f64], repeats: u64) -> Result<Option<f64>> {
    let count = values.len();
    ensure!(
        count == 0 || count as u64 == repeats,
        "only {count} of {repeats} repeats gave a value"
    );
    // Measured from the first, so that equal values give exactly that value.
    let mean = values
        .first()
        .map(|first| first + values.iter().map(|value| value - first).sum::<f64>() / count as f64);
    ensure!(mean.is_none_or(f64::is_finite), "the values are too large to average");
    Ok(mean)
}
