//! Takes a point's pairs: a trial chooses each measure's method, then rounds run until the verdicts are settled.

mod action;
mod choice;
mod clock;
mod expect;
mod footprint;
mod forecast;
mod glimpse;
mod in_force;
mod kept;
mod meter;
mod method;
mod observation;
mod placement;
mod probe;
mod profile;
mod rehearsal;
mod sample;
mod sampler;
mod solo;
mod spare_wal;
mod summary;
mod suspension;
mod trial;

pub(crate) use forecast::Forecast;

use crate::machine::{MachineLock, Use};
use crate::{context::PointContext, fixture::Fixtures, host};
use anyhow::{Result, ensure};
use pgduel_model::Concern;
use pgduel_model::event::{Choice, Event, Round};
use pgduel_model::plan::{Metric, Pace};
use pgduel_model::stats::{self, Next};
use sampler::Sampler;

pub(crate) fn take_pairs(
    context: &PointContext,
    fixtures: &Fixtures,
    mut forecast: Forecast,
) -> Result<()> {
    let PointContext { journal, point, index, .. } = *context;
    let mut sampler = Sampler::new(context, fixtures);
    if host::COUNTS_SHARED_AS_PRIVATE && point.measures().any(|it| it.metric == Metric::PeakMemory)
    {
        let message =
            "On macOS a backend's peak memory includes the shared buffers that it has touched.";
        journal.warn(Concern::MemoryIncludesBuffers.warning(message));
    }
    let mut choices =
        context.lock_machine(Use::Timing).and_then(|_lock| sampler.unsuspended(trial::choose))?;
    let mut kept = kept::rounds(context, fixtures, &mut choices).into_iter();
    journal.record(Event::Chosen { point: index, choices: choices.clone() });

    let mut watch: Option<host::Watch> = None;
    let end_watch = |watch: &mut Option<host::Watch>| {
        watch.take().into_iter().for_each(|watch| journal.record(Event::Conditions(watch.finish())))
    };
    let mut rounds: Vec<Round> = Vec::new();
    while let next = stats::next_round(point, &choices, &rounds)
        && let Some((number, mut round)) = next.round(point, context.task.seed, index)
    {
        if let Some(earlier) = kept.next() {
            round = earlier;
        } else {
            if next == Next::Main(number) {
                journal.show(forecast.progress(&context.label, number));
            }
            // What another pgduel does between rounds is no load on them.
            let _lock = MachineLock::take_noting_a_wait(
                Use::Timing,
                journal,
                &context.task.cancel,
                || end_watch(&mut watch),
            )?;
            watch.get_or_insert_with(host::Watch::start);
            round.readings = sampler.take_undisturbed(&round, number, &paces(&choices, &round))?;
            if rounds.is_empty() {
                round.in_force = sampler.in_force.borrow().iter().flatten().cloned().collect();
            }
        }
        let measures = |round: &Round| {
            round.readings.iter().map(|reading| reading.measure).collect::<Vec<_>>()
        };
        let kind = |round: &Round| (round.cross_check, round.is_companion);
        let first = rounds.iter().find(|first| kind(first) == kind(&round));
        ensure!(
            first.is_none_or(|first| measures(first) == measures(&round)),
            "an optional measure has a value in some samples only"
        );
        journal.record(Event::Round { point: index, round: round.clone() });
        rounds.push(round);
        if let Some(cautious) = stats::escalated(point, &choices, &rounds) {
            choices = cautious;

            journal.record(Event::Chosen { point: index, choices: choices.clone() });
        }
    }
    end_watch(&mut watch);
    if let Some(seconds) = stats::median(&sampler.resets.borrow()) {
        journal.log(format!("{}: a reset took {seconds:.3} s at the median", context.label));
    }
    journal.announce(summary::of(context, &choices, &rounds));
    if context.task.plan.profiles { profile::take(&sampler) } else { Ok(()) }
}

/// For each measure that a round takes.
fn paces(choices: &[Choice], round: &Round) -> Vec<Option<Pace>> {
    let pace = |choice: &Choice| match (round.cross_check, round.is_companion) {
        (true, _) => choice.cross_check,
        (_, true) => choice.cross_check.and(Some(choice.pace)),
        (false, false) => Some(choice.pace),
    };
    choices.iter().map(pace).collect()
}
