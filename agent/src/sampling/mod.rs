//! Takes a point's pairs: a trial chooses each measure's method, then rounds run until the verdicts are settled.

mod allowance;
mod elbow_room;
mod forecast;
mod kept;
mod profile;
mod summary;

pub(crate) use forecast::Forecast;

use crate::machine::{MachineLock, Use};
use crate::pass::{Bench, Habits, Order, Retake};
use crate::{context::PointContext, fixture::Fixtures, host, journal::Journal, trial};
use allowance::Allowance;
use anyhow::{Result, ensure};
use pgduel_model::event::{Choice, Event, Round, Warning};
use pgduel_model::plan::{Metric, Pace};
use pgduel_model::stats::{self, Due};
use pgduel_model::{Concern, order};

struct Sampling<'a> {
    bench: Bench<'a>,
    habits: Habits,
    choices: Vec<Choice>,
    rounds: Vec<Round>,
    layout: Option<usize>,
    watch: NoiseWatch<'a>,
    /// By measure: whether its first sample had a value.
    has_values: Vec<Option<bool>>,
}

pub(crate) fn take_pairs(
    context: &PointContext,
    fixtures: &Fixtures,
    forecast: &mut Forecast,
) -> Result<()> {
    let PointContext { journal, point, index, task, .. } = *context;
    let mut allowance = Allowance::new(forecast.begin_trial());
    let cautions =
        point.measures().filter_map(|it| caution(&it.metric, host::COUNTS_SHARED_AS_PRIVATE));
    cautions.for_each(|warning| journal.warn(warning));
    let early = forecast.clone();
    let guess = |sample, left| early.guess(sample, left);
    let (mut bench, lock) =
        (Bench::new(context, fixtures, &guess), context.lock_machine(Use::Timing)?);
    let layout = bench.persisting(&Habits::unknown(point), |_| context.lay_out(0, None))?;
    let trial::Trial { choices, plans, habits } = trial::take(&mut bench)?;
    drop(lock);
    let (watch, has_values) = (NoiseWatch { journal, open: None }, vec![None; choices.len()]);
    let mut sampling =
        Sampling { bench, habits, choices, rounds: Vec::new(), layout, watch, has_values };
    sampling.mark_failures();
    let mut kept = kept::rounds(context, fixtures, &mut sampling.choices).into_iter();
    for ((step, _), choice) in point.measures_by_step().zip(&sampling.choices) {
        if std::mem::replace(&mut sampling.habits.steps[step].auto, choice.repeat) != choice.repeat
        {
            sampling.bench.forget_rows();
        }
    }
    sampling.mark_doubts();
    let record = |choices: &[Choice], plans| {
        journal.record(Event::Chosen { point: index, choices: choices.to_vec(), plans })
    };
    record(&sampling.choices, plans);

    loop {
        let (recorded, rounds) = (sampling.choices.clone(), &sampling.rounds);
        let round = if let Some(earlier) = kept.next() {
            earlier
        } else if let Some(due) = allowance.next_round(point, &recorded, rounds, forecast.pace()) {
            journal.show(forecast.progress(
                &context.label,
                &recorded,
                rounds,
                allowance,
                sampling.bench.sample_seconds,
            ));
            forecast.timing(|| sampling.take(&due, due.round(point, task.seed, index)))?
        } else {
            break;
        };
        // A round must never be on record without its doubts, nor a ruling without its round.
        if sampling.choices != recorded {
            record(&sampling.choices, Vec::new());
        }
        journal.record(Event::Round { point: index, round: round.clone() });
        sampling.rounds.push(round);
        if stats::rule(point, &mut sampling.choices, &sampling.rounds) {
            record(&sampling.choices, Vec::new());
        }
    }
    let Sampling { mut bench, habits, choices, rounds, watch, .. } = sampling;
    drop(watch);
    if let Some(seconds) = stats::median(&bench.resets) {
        journal.log(format!("{}: a reset took {seconds:.3} s at the median", context.label));
    }
    journal.announce(summary::of(context, &choices, &rounds));
    if task.plan.profiles { profile::take(&mut bench, &habits) } else { Ok(()) }
}

impl Sampling<'_> {
    /// Fills in a round, which is taken again for as long as something disturbs it.
    fn take(&mut self, due: &Due, mut round: Round) -> Result<Round> {
        let Self { bench, habits, choices, rounds, layout, watch, .. } = self;
        let (context, wanted) = (bench.context, order::layout(rounds, &round));
        // What another pgduel does between rounds is no load on them.
        let _lock = MachineLock::take_noting_a_wait(
            Use::Timing,
            context.journal,
            &context.task.cancel,
            || watch.end(),
        )?;
        // A query that must run anyway is taken too.
        let is_left_out = |step: usize| due.settled.contains(&step) && habits.steps[step].is_inert;
        let all = context.point.measures_by_step().zip(&due.paces);
        let paces: &Vec<Option<Pace>> =
            &all.map(|((step, _), pace)| pace.filter(|_| !is_left_out(step))).collect();
        let take = |bench: &mut Bench, choices: &[Choice]| {
            *layout = context.lay_out(wanted, *layout)?;
            watch.open.get_or_insert_with(host::Watch::start);
            bench.take(Order {
                arms: &round.order,
                rotation: due.number,
                habits,
                choices,
                paces,
                pauses: None,
            })
        };
        let remedy = |reason: &Retake, choices: &mut [Choice]| {
            !matches!(reason, Retake::OtherLoad(_))
                || elbow_room::find(context, choices, rounds.is_empty())
        };
        round.readings = bench.until_undisturbed(habits, choices, take, remedy)?;
        (round.layout, bench.may_stretch) = (*layout, false);
        if rounds.is_empty() {
            round.in_force = bench.in_force.iter().flatten().cloned().collect();
        }
        self.mark_failures();
        self.mark_doubts();
        for measure in (0..paces.len())
            .filter(|it| paces[*it].is_some() && self.choices[*it].failure.is_none())
        {
            let has_one = round.readings.iter().any(|reading| reading.measure == measure);
            ensure!(
                *self.has_values[measure].get_or_insert(has_one) == has_one,
                "an optional measure has a value in some samples only"
            );
        }
        Ok(round)
    }

    fn mark_failures(&mut self) {
        for ((step, _), choice) in
            self.bench.context.point.measures_by_step().zip(&mut self.choices)
        {
            if let Some((message, failed_in)) =
                self.bench.failures.get(&step).filter(|_| choice.failure.is_none())
            {
                (choice.failure, choice.failed_in) =
                    (Some(message.clone()), Some(failed_in.clone()));
            }
        }
    }

    fn mark_doubts(&mut self) {
        for (names, doubt) in self.bench.context.journal.take_doubts() {
            for (measure, choice) in self.bench.context.point.measures().zip(&mut self.choices) {
                let is_known = choice.doubts.iter().any(|known| known.arms == doubt.arms);
                if !is_known && (names.is_empty() || names.contains(&measure.name)) {
                    choice.doubts.push(doubt.clone());
                }
            }
        }
    }
}

/// Records the host's conditions, also for a point that is cancelled or fails.
struct NoiseWatch<'a> {
    journal: &'a Journal,
    open: Option<host::Watch>,
}

impl NoiseWatch<'_> {
    fn end(&mut self) {
        if let Some(watch) = self.open.take() {
            self.journal.record(Event::Conditions(watch.finish()));
        }
    }
}

impl Drop for NoiseWatch<'_> {
    fn drop(&mut self) {
        self.end();
    }
}

/// What a metric means on a host that counts shared pages as a process's own.
fn caution(metric: &Metric, counts_shared_as_private: bool) -> Option<Warning> {
    let finding =
        "On macOS a backend's peak memory includes the shared buffers that it has touched.";
    (counts_shared_as_private && *metric == Metric::PeakMemory)
        .then(|| Concern::MemoryIncludesBuffers.warning(finding))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_macs_peak_memory_includes_buffers() {
        let code = |(metric, is_mac)| caution(&metric, is_mac).map(|it| it.code);
        let all = [(Metric::PeakMemory, true), (Metric::PeakMemory, false), (Metric::Time, true)]
            .map(code);
        assert_eq!(all, [Some("memory-includes-buffers".into()), None, None]);
    }
}
