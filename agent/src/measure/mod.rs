//! Takes a point's pairs: a trial chooses each measure's method, then rounds run until the verdicts are settled.

mod choice;
mod forecast;
mod interleave;
mod lockstep;
mod metric;
mod pass;
mod sample;
mod trial;

pub(crate) use forecast::Forecast;

use crate::{fixture::Fixtures, host, runner::Bench};
use anyhow::{Result, ensure};
use pass::Passes;
use pgduel_model::event::{Event, Round};
use pgduel_model::order;
use pgduel_model::stats::{self, Next};

/// Gives the cross-check an order of its own.
const CROSS_CHECK_SALT: u64 = 1 << 63;

pub(crate) fn take_pairs(bench: &Bench, fixtures: &Fixtures, mut forecast: Forecast) -> Result<()> {
    let Bench { journal, point, index, .. } = *bench;
    let mut passes = Passes::new(bench, fixtures);
    let choices = trial::choose(&mut passes)?;
    journal.record(Event::Chosen { point: index, choices: choices.clone() });

    let watch = host::Watch::start();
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
        let mut round = Round { order, layout, cross_check, readings: Vec::new() };
        let paces: Vec<_> = choices
            .iter()
            .map(|choice| if cross_check { choice.cross_check } else { Some(choice.pace) })
            .collect();
        round.readings = passes.take(&round, number, &paces)?;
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
    }
    journal.record(Event::Conditions(watch.finish()));
    Ok(())
}
