//! A step's counters and percentiles, from the very run that gives its measure.

use super::retake::Retake;
use crate::arm::{Arm, Counting};
use crate::{host, step::Means, turns::Taken};
use anyhow::Result;
use pgduel_model::Concern;
use pgduel_model::plan::{Counter, Metric, Step};

/// With fewer transactions beyond it, a percentile is only the slowest of them. More are noisy, which the interval shows.
const FEWEST_BEYOND: f64 = 3.0;
/// In the first round, lest a slower sample fall short later.
const SAFELY_BEYOND: f64 = 5.0;
/// pgbench is given no more than this for their sake.
const LONGEST_STRETCHED_SECONDS: f64 = 60.0;
/// With less CPU time in a sample, two clock ticks are over 2% of it.
const FEWEST_SECONDS_IN_TICKS: f64 = 1.0;

pub(super) struct Extras<'a> {
    step: usize,
    /// By arm.
    countings: Vec<Option<Counting<'a>>>,
}

impl<'a> Extras<'a> {
    pub(super) fn begin(arms: &mut [Arm<'a>], step: usize) -> Result<Self> {
        let countings = arms.iter_mut().map(|arm| arm.at(step, |arm| Counting::begin(arm, step)));
        Ok(Self { step, countings: countings.collect::<Result<_>>()? })
    }

    /// Puts the counts among each arm's values. Raises `stretch`, if that is still open, where pgbench must run for longer.
    pub(super) fn end(
        self,
        arms: &mut [Arm],
        taken: &mut [Taken],
        mut stretch: Option<&mut u64>,
    ) -> Result<Option<Retake>> {
        let used = stretch.as_deref().copied();
        for ((arm, taken), counting) in arms.iter_mut().zip(taken).zip(self.countings) {
            let (context, step) = (arm.context, &arm.steps[self.step]);
            let Means { values, repeats, transactions, .. } = &mut taken.means;
            let counts = arm.at(self.step, |arm| counting.map(|it| it.end(arm)).transpose())?;
            let has_ticks =
                host::EXITED_CPU_IS_IN_TICKS && counts.as_ref().is_some_and(|it| it.has_exited_cpu);
            let mut counts = counts.into_iter().flat_map(|it| it.growth);
            let units = if step.runs_for_a_time() { *transactions } else { *repeats } as f64;
            for (extra, value) in step.extras.iter().zip(&mut values[1..]) {
                let withhold = |concern: Concern, finding: String| {
                    context.journal.withhold([extra], &[], concern.warning(finding))
                };
                if let Metric::Counter(counter) = &extra.metric {
                    let count = counts.next();
                    *value = count.map(|count| count / units);
                    if *counter == Counter::Cpu
                        && has_ticks
                        && count < Some(FEWEST_SECONDS_IN_TICKS)
                    {
                        let finding = "may be off by 20 ms in a sample, since the CPU time of a backend that has exited is known only in clock ticks";
                        withhold(Concern::CpuInTicks, format!("{} {finding}.", extra.name));
                    }
                } else if let Metric::Latency(percent) = extra.metric
                    && let beyond = *transactions as f64 * (1.0 - percent / 100.0)
                    && beyond < SAFELY_BEYOND
                {
                    let wanted = (used.unwrap_or(1) as f64 * 1.5 * SAFELY_BEYOND / beyond).ceil();
                    if let Some(stretch) = &mut stretch
                        && can_stretch(step, wanted, context.point.sampling.timeout_seconds)
                    {
                        **stretch = (**stretch).max(wanted as u64);
                    } else if beyond < FEWEST_BEYOND {
                        let finding = format!(
                            "Under {FEWEST_BEYOND} transactions of a sample lie beyond {}.",
                            extra.name
                        );
                        withhold(Concern::FewTransactions, finding);
                    }
                }
            }
        }
        Ok((stretch.copied() > used).then_some(Retake::FewTransactions))
    }
}

/// A count of transactions is the user's own experiment, but a rate does not depend on the length.
fn can_stretch(step: &Step, times: f64, timeout_seconds: f64) -> bool {
    let seconds = step
        .pgbench()
        .filter(|_| step.runs_for_a_time())
        .map(|it| (it.seconds * step.repeat) as f64);
    seconds.is_some_and(|it| it * times <= LONGEST_STRETCHED_SECONDS.min(timeout_seconds / 2.0))
}
