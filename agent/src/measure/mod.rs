//! Takes a point's pairs: a trial chooses each measure's method, then rounds run until the verdicts are settled.

mod choice;
mod expect;
mod forecast;
mod in_force;
mod interleave;
mod lockstep;
mod memory;
mod metric;
mod pass;
mod pgbench;
mod profile;
mod sample;
mod summary;
mod suspension;
mod trial;

pub(crate) use expect::Answers;
pub(crate) use forecast::Forecast;

use crate::machine::{Turn, Use};
use crate::{fixture::Fixtures, host, runner::Bench};
use anyhow::{Result, ensure};
use pass::Passes;
use pgduel_model::event::{Event, Round, Warning};
use pgduel_model::stats::{self, Next};
use pgduel_model::{order, plan::Metric};

/// Gives the cross-check an order of its own.
const CROSS_CHECK_SALT: u64 = 1 << 63;

pub(crate) fn take_pairs(bench: &Bench, fixtures: &Fixtures, mut forecast: Forecast) -> Result<()> {
    let Bench { journal, point, index, .. } = *bench;
    let mut passes = Passes::new(bench, fixtures);
    if host::COUNTS_SHARED_AS_PRIVATE && point.measures().any(|it| it.metric == Metric::PeakMemory)
    {
        let message = "On macOS a backend's peak memory includes the shared buffers that it has touched. \
                       Keep shared_buffers small, or measure on Linux.";
        journal.warn(Warning::new("memory-includes-buffers", message));
    }
    let mut choices =
        bench.turn(Use::Timing).and_then(|_turn| passes.unsuspended(trial::choose))?;
    journal.record(Event::Chosen { point: index, choices: choices.clone() });

    let mut watch: Option<host::Watch> = None;
    let end_watch = |watch: &mut Option<host::Watch>| {
        watch.take().into_iter().for_each(|watch| journal.record(Event::Conditions(watch.finish())))
    };
    let mut rounds: Vec<Round> = Vec::new();
    loop {
        let (number, cross_check) = match stats::next_round(point, &choices, &rounds) {
            Next::Main(number) => (number, false),
            Next::CrossCheck(number) => (number, true),
            Next::Stop => break,
        };
        if !cross_check {
            journal.show(forecast.progress(&bench.label, number));
        }
        let seed = bench.task.seed ^ if cross_check { CROSS_CHECK_SALT } else { 0 };
        let order = order::of_round(seed, index, number, bench.arms.len());
        let layout = order::layout(&point.sampling, number, cross_check);
        let mut round = Round { order, layout, cross_check, ..Round::default() };
        let paces: Vec<_> = choices
            .iter()
            .map(|choice| if cross_check { choice.cross_check } else { Some(choice.pace) })
            .collect();
        // What another pgduel does between rounds is no load on them.
        let _turn = Turn::take_noting_a_wait(Use::Timing, journal, &bench.task.cancel, || {
            end_watch(&mut watch)
        })?;
        watch.get_or_insert_with(host::Watch::start);
        round.readings = passes.take_undisturbed(&round, number, &paces)?;
        if rounds.is_empty() {
            round.in_force = passes.in_force.borrow().iter().flatten().cloned().collect();
        }
        let measures = |round: &Round| {
            round.readings.iter().map(|reading| reading.measure).collect::<Vec<_>>()
        };
        let first = rounds.iter().find(|first| first.cross_check == cross_check);
        ensure!(
            first.is_none_or(|first| measures(first) == measures(&round)),
            "an optional measure has a value in some samples only"
        );
        journal.record(Event::Round { point: index, round: round.clone() });
        rounds.push(round);
        if let Some(cautious) = stats::escalated(point, &choices, &rounds) {
            choices = cautious;
            rounds.retain(|round| !round.cross_check);
            journal.record(Event::Chosen { point: index, choices: choices.clone() });
        }
    }
    end_watch(&mut watch);
    if let Some(seconds) = stats::median(&passes.resets.borrow()) {
        journal.log(format!("{}: a reset took {seconds:.3} s at the median", bench.label));
    }
    journal.announce(summary::of(bench, &choices, &rounds));
    if bench.task.plan.profiles { profile::take(&passes) } else { Ok(()) }
}
