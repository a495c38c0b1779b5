//! Takes a point's pairs, round by round, until its verdicts are settled.

mod forecast;
mod metric;
mod sample;

pub(crate) use forecast::Forecast;

use crate::fixture::Fixtures;
use crate::{host, journal::Phase, runner::Bench};
use anyhow::{Result, bail, ensure};
use pgduel_model::event::{Event, Reading, Round, Warning};
use pgduel_model::plan::Method;
use pgduel_model::{order, stats};
use sample::Sample;

pub(crate) fn take_pairs(bench: &Bench, fixtures: &Fixtures, mut forecast: Forecast) -> Result<()> {
    let mut rounds: Vec<Round> = Vec::new();
    while !stats::is_settled(bench.point, &rounds) {
        bench.journal.show(forecast.progress(&bench.label, rounds.len()));
        let order = order::of_round(bench.task.seed, bench.index, rounds.len(), bench.arms.len());
        let round = Round { readings: alternate(bench, fixtures, &order)?, order };
        let measures = |round: &Round| {
            round.readings.iter().map(|reading| reading.measure).collect::<Vec<_>>()
        };
        ensure!(
            rounds.first().is_none_or(|first| measures(first) == measures(&round)),
            "an optional measure has a value in some samples only"
        );
        bench.journal.record(Event::Round { point: bench.index, round: round.clone() });
        rounds.push(round);
    }
    Ok(())
}

/// One server at a time.
fn alternate(bench: &Bench, fixtures: &Fixtures, order: &[usize]) -> Result<Vec<Reading>> {
    let mut by_arm = vec![Vec::new(); order.len()];
    for &arm in order {
        let data = bench.journal.timed(Phase::Reset, || {
            let data = fixtures.reset(bench.workspace, arm, None)?;
            host::flush(&bench.task.dir).map(|()| data)
        })?;
        by_arm[arm] = bench.journal.timed(Phase::Measure, || {
            let mut sample = Sample::start(bench, arm, &data, &fixtures.settings[arm], 0)?;
            bench.journal.settle();
            let values = sample.run_all()?;
            sample.finish().map(|()| values)
        })?;
    }
    let mut readings = Vec::new();
    for (index, measure) in bench.point.measures().enumerate() {
        let values: Vec<_> = by_arm.iter().filter_map(|values| values[index]).collect();
        if values.is_empty() {
            bench.journal.warn(Warning::new(
                "measure-absent",
                format!(
                    "No arm gave a value for the optional measure {}, so it is left out.",
                    measure.name
                ),
            ));
        } else if let Some(arm) = by_arm.iter().position(|values| values[index].is_none()) {
            bail!(
                "arm {} gave no value for {}, though another arm did",
                bench.arms[arm].name,
                measure.name
            );
        } else {
            readings.push(Reading { measure: index, method: Method::Alternate, values });
        }
    }
    Ok(readings)
}
