//! Takes a point's pairs: a trial chooses each measure's method, then rounds run until the verdicts are settled.

mod action;
mod answers;
mod buffers;
mod choice;
mod clock;
pub(crate) mod cold;
pub(crate) mod counters;
mod expect;
mod extras;
mod footprint;
mod forecast;
mod glimpse;
mod in_force;
mod kept;
mod legs;
mod luck;
mod meter;
mod method;
mod modules;
mod observation;
mod pass;
mod placement;
mod probe;
mod profile;
mod rehearsal;
mod sample;
mod sampler;
mod solo;
mod spare_wal;
mod summary;
mod survey;
mod suspension;
mod trial;

pub(crate) use forecast::Forecast;

use crate::machine::{MachineLock, Use};
use crate::{context::PointContext, fixture::Fixtures, host};
use anyhow::{Result, ensure};
use pgduel_model::event::{Choice, Event, Round};
use pgduel_model::order;
use pgduel_model::plan::Pace;
use pgduel_model::stats::{self, Next};
use sampler::Sampler;

pub(crate) fn take_pairs(
    context: &PointContext,
    fixtures: &Fixtures,
    mut forecast: Forecast,
) -> Result<()> {
    let PointContext { journal, point, index, .. } = *context;
    let mut sampler = Sampler::new(context, fixtures);
    let cautions = point
        .measures()
        .filter_map(|it| probe::caution(&it.metric, host::COUNTS_SHARED_AS_PRIVATE));
    cautions.for_each(|warning| journal.warn(warning));
    let mut layout = None;
    let choose = |sampler: &mut Sampler| {
        layout = context.lay_out(0, layout)?;
        survey::take(sampler)?;
        answers::compare(sampler)?;
        luck::rule_out(sampler)?;
        trial::choose(sampler)
    };
    let mut choices =
        context.lock_machine(Use::Timing).and_then(|_lock| sampler.persisting(choose))?;
    extras::add_choices(point, &mut choices);
    mark_failures(&sampler, &mut choices);
    let mut kept = kept::rounds(context, fixtures, &mut choices).into_iter();
    mark_doubts(context, &mut choices);
    let record = |choices: &[Choice], plans| {
        journal.record(Event::Chosen { point: index, choices: choices.to_vec(), plans })
    };
    record(&choices, survey::plans(&sampler));

    let mut watch = NoiseWatch { journal, open: None };
    let mut rounds: Vec<Round> = Vec::new();
    let mut has_values = vec![None; choices.len()];
    while let next = stats::next_round(point, &choices, &rounds)
        && let Some((number, mut round)) = next.round(point, context.task.seed, index)
    {
        if let Some(earlier) = kept.next() {
            round = earlier;
        } else {
            if next == Next::Main(number) {
                journal.show(forecast.progress(&context.label, number, &choices, &rounds));
            }
            // What another pgduel does between rounds is no load on them.
            let _lock = MachineLock::take_noting_a_wait(
                Use::Timing,
                journal,
                &context.task.cancel,
                || watch.end(),
            )?;
            let due = order::layout(&rounds, &round);
            layout = sampler.persisting(|_| context.lay_out(due, layout))?;
            round.layout = layout;
            watch.open.get_or_insert_with(host::Watch::start);
            let paces = paces(&sampler, &choices, &rounds, next);
            round.readings = sampler.take_undisturbed(&round, number, &paces)?;
            if mark_failures(&sampler, &mut choices) | mark_doubts(context, &mut choices) {
                record(&choices, Vec::new());
            }
            for measure in (0..choices.len())
                .filter(|it| paces[*it].is_some() && choices[*it].failure.is_none())
            {
                let has_one = round.readings.iter().any(|reading| reading.measure == measure);
                ensure!(
                    *has_values[measure].get_or_insert(has_one) == has_one,
                    "an optional measure has a value in some samples only"
                );
            }
            if rounds.is_empty() {
                round.in_force = sampler.in_force.borrow().iter().flatten().cloned().collect();
            }
        }
        journal.record(Event::Round { point: index, round: round.clone() });
        rounds.push(round);
        if let Some(cautious) = stats::escalated(point, &choices, &rounds) {
            choices = cautious;
            record(&choices, Vec::new());
        }
    }
    watch.end();
    if let Some(seconds) = stats::median(&sampler.resets.borrow()) {
        journal.log(format!("{}: a reset took {seconds:.3} s at the median", context.label));
    }
    journal.announce(summary::of(context, &choices, &rounds));
    if context.task.plan.profiles { profile::take(&sampler) } else { Ok(()) }
}

/// Records the host's conditions, also for a point that is cancelled or fails.
struct NoiseWatch<'a> {
    journal: &'a crate::journal::Journal,
    open: Option<host::Watch>,
}

impl NoiseWatch<'_> {
    fn end(&mut self) {
        self.open
            .take()
            .into_iter()
            .for_each(|watch| self.journal.record(Event::Conditions(watch.finish())));
    }
}

impl Drop for NoiseWatch<'_> {
    fn drop(&mut self) {
        self.end();
    }
}

/// True if there are new ones.
fn mark_failures(sampler: &Sampler, choices: &mut [Choice]) -> bool {
    let mut are_new = false;
    for ((step, _), choice) in sampler.context.point.measures_by_step().zip(choices) {
        if let (Some((message, failed_in)), None) =
            (sampler.failures.borrow().get(&step), &choice.failure)
        {
            (choice.failure, choice.failed_in) = (Some(message.clone()), Some(failed_in.clone()));
            (choice.cross_check, are_new) = (None, true);
        }
    }
    are_new
}

/// True if there are new ones.
fn mark_doubts(context: &PointContext, choices: &mut [Choice]) -> bool {
    let mut are_new = false;
    for (names, doubt) in context.journal.take_doubts() {
        for (measure, choice) in context.point.measures().zip(&mut *choices) {
            let is_known = choice.doubts.iter().any(|known| known.arms == doubt.arms);
            if !is_known && (names.is_empty() || names.contains(&measure.name)) {
                choice.doubts.push(doubt.clone());
                are_new = true;
            }
        }
    }
    are_new
}

/// For each measure that the next round takes. A query that must run anyway is taken too.
fn paces(sampler: &Sampler, choices: &[Choice], rounds: &[Round], next: Next) -> Vec<Option<Pace>> {
    let point = sampler.context.point;
    let pace = |choice: &Choice| match next {
        Next::CrossCheck(_) => choice.cross_check,
        Next::Companion(_) => choice.cross_check.and(Some(choice.pace)),
        Next::Main(_) | Next::Stop => Some(choice.pace),
    };
    let all =
        point.measures_by_step().zip(choices).zip(stats::needed(point, choices, rounds, next));
    all.map(|(((step, _), choice), is_needed)| {
        pace(choice).filter(|_| is_needed || !sampler.is_inert(step))
    })
    .collect()
}
