//! A step's counters and percentiles, from the very run that gives its measure.

use super::{counters::Counting, sample::Sample};
use crate::{context::PointContext, host};
use anyhow::Result;
use pgduel_model::plan::{Counter, Metric, Point};
use pgduel_model::{Concern, event::Choice};

/// With fewer transactions beyond it, a percentile is only the slowest of them. More are noisy, which the interval shows.
const FEWEST_BEYOND: f64 = 3.0;
/// With less CPU time in a sample, two clock ticks are over 2% of it.
const FEWEST_SECONDS_IN_TICKS: f64 = 1.0;

/// From the choices for the steps' own measures to those for all.
pub(super) fn add_choices(point: &Point, choices: &mut Vec<Choice>) {
    let measured = point.workloads[0].steps.iter().filter(|step| step.measure.is_some());
    for (step, own) in measured.zip(choices.clone()) {
        let cross_check = |metric: &Metric| own.cross_check.filter(|_| !metric.is_count());
        choices.extend(
            step.extras
                .iter()
                .map(|it| Choice { cross_check: cross_check(&it.metric), ..own.clone() }),
        );
    }
}

/// Reads them around `run`. They are by sample, and then by extra.
pub(super) fn around<T>(
    context: &PointContext,
    samples: &mut [Sample],
    index: usize,
    run: impl FnOnce(&mut [Sample]) -> Result<T>,
) -> Result<(T, Vec<Vec<Option<f64>>>)> {
    let mut countings = Vec::new();
    for sample in samples.iter_mut() {
        let (step, version) =
            (&sample.steps[index], context.arms[sample.arm].installation.major_version());
        countings.push(sample.at(index, |cluster| Counting::begin(cluster, step, version))?);
    }
    let outcome = run(samples)?;
    let mut all = Vec::new();
    for (sample, counting) in samples.iter_mut().zip(countings) {
        let (step, transactions) = (&sample.steps[index], sample.means.transactions);
        let counts = sample.at(index, |cluster| counting.map(|it| it.end(cluster)).transpose())?;
        let has_exited_cpu =
            counts.as_ref().is_some_and(|it| it.has_exited_cpu) && host::EXITED_CPU_IS_IN_TICKS;
        let mut counts = counts.into_iter().flat_map(|it| it.growth);
        let units = if step.runs_for_a_time() { transactions } else { step.repeat };
        let mut values = Vec::new();
        for (extra, mean) in step.extras.iter().zip(&sample.means.values[1..]) {
            values.push(if let Metric::Counter(_) = extra.metric {
                counts.next().map(|it| it / units as f64)
            } else {
                *mean
            });
            let is_short = |mean: f64| mean * (units as f64) < FEWEST_SECONDS_IN_TICKS;
            if extra.metric == Metric::Counter(Counter::Cpu)
                && has_exited_cpu
                && values.last().copied().flatten().is_some_and(is_short)
            {
                let message = format!(
                    "{} may be off by 20 ms in a sample, since the CPU time of a backend that has exited is known only in clock ticks.",
                    extra.name
                );
                context.journal.withhold([extra], &[], Concern::CpuInTicks.warning(message));
            }
            if let Metric::Latency(percent) = extra.metric
                && transactions as f64 * (1.0 - percent / 100.0) < FEWEST_BEYOND
            {
                let message = format!(
                    "Under {FEWEST_BEYOND} transactions of a sample lie beyond {}.",
                    extra.name
                );
                context.journal.withhold([extra], &[], Concern::FewTransactions.warning(message));
            }
        }
        all.push(values);
    }
    Ok((outcome, all))
}
