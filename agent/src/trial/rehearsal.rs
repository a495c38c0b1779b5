//! The chosen turns, with pauses that expose work which depends on the clock. That also teaches them the arms' lengths.

use super::findings::{Brief, Findings};
use super::{look, observation::Seen};
use crate::pass::{Bench, Order, Retake};
use crate::{postgres::SqlError, turns};
use anyhow::Result;
use pgduel_model::event::{Choice, Reading};
use pgduel_model::plan::{Method, Metric, Step};

/// Work that ends by the clock takes at most half as long in the rehearsal. Noise rarely gets below this, let alone three times.
const SUSPECT_BELOW: f64 = 0.65;
/// Under timeshare it takes a quarter as long, and the glimpses have slowed the time to compare with.
const WHOLE_SUSPECT_BELOW: f64 = 0.5;
const TRIES: usize = 3;
const MOST_CROWDING: f64 = 8.0;

pub(super) enum Rehearsed {
    /// The measures that stopping changes.
    Clocked(Vec<usize>),
    /// The arms do not fit in memory together after all.
    TooTight,
}

/// Tries the methods that stop an arm, and a tight fit in memory. `measured` has each choice's step.
pub(super) fn take(
    bench: &mut Bench,
    findings: &mut Findings,
    measured: &[usize],
    choices: &[Choice],
) -> Result<Rehearsed> {
    let context = bench.context;
    let (step_of, arms) = (
        |measure: usize| &context.point.workloads[0].steps[measured[measure]],
        Vec::from_iter(0..context.arms.len()),
    );
    let is_shared = |measure: &usize| choices[*measure].pace.method == Method::Timeshare;
    let mut suspects: Vec<_> =
        (0..choices.len()).filter(|it| turns::stops_arms(&choices[*it].pace)).collect();
    for attempt in 0..TRIES {
        let tries_fit = attempt == 0 && findings.habits.is_tight;
        if suspects.is_empty() && !tries_fit {
            break;
        } else if attempt > 0 {
            // A hiccup may have slowed the time to compare with.
            let watched = suspects.iter().map(|it| measured[*it]).collect();
            let glimpsed =
                suspects.iter().filter(|it| is_shared(it)).map(|it| measured[*it]).collect();
            let brief = Brief { watched, glimpsed, ..Brief::default() }.completed();
            arms.iter().try_for_each(|arm| look::take(bench, findings, *arm, &brief))?;
        }
        let is_tried = |measure: usize| {
            suspects.contains(&measure)
                || tries_fit && turns::needs_all_arms(&choices[measure].pace)
        };
        let paces: &Vec<_> =
            &(0..choices.len()).map(|it| is_tried(it).then_some(choices[it].pace)).collect();
        bench.announce("turns", 2 * arms.len());
        let pauses = Vec::from_iter((0..choices.len()).map(|it| match is_shared(&it) {
            true => 1.0,
            false => crowding(&findings.seen(measured[it])),
        }));
        let order = Order {
            arms: &arms,
            rotation: attempt,
            habits: &findings.habits,
            choices,
            paces,
            pauses: Some(&pauses),
        };
        let has_client = suspects.iter().any(|it| step_of(*it).has_client());
        // Without readings, the suspects stand.
        let rehearse = |bench: &mut Bench| match bench.take(order) {
            Ok((readings, disturbance)) => {
                Ok((Some(readings), disturbance != Some(Retake::DiskReads)))
            }
            Err(error) if error.downcast_ref() == Some(&Retake::DiskReads) => Ok((None, false)),
            Err(error) if SqlError::code_of(&error) == Some(SqlError::TIMEOUT) => Ok((None, true)),
            // A program's timeout has no code. Any other failure comes again in the first pair.
            Err(error) if has_client && !error.is::<Retake>() => {
                context.task.cancel.check()?;
                context.journal.log(format!("{}: the rehearsal failed: {error:#}", context.label));
                Ok((None, true))
            }
            Err(error) => Err(error),
        };
        let readings = match bench.persisting(order.habits, rehearse)? {
            (_, false) => return Ok(Rehearsed::TooTight),
            (None, true) => break,
            (Some(readings), true) => readings,
        };
        let is_suspect = |Reading { measure, values, plain, .. }: &&Reading| {
            let mut arms = if plain.is_empty() { values } else { plain }
                .iter()
                .zip(findings.seen(measured[*measure]));
            suspects.contains(measure)
                && arms.any(|(value, seen)| {
                    is_shortened(step_of(*measure), *value, &seen, is_shared(measure))
                })
        };
        suspects = readings.iter().filter(is_suspect).map(|reading| reading.measure).collect();
    }
    Ok(Rehearsed::Clocked(suspects))
}

/// Other load has cut the CPU time to compare with by this factor, so the pauses must cut deeper still.
fn crowding(arms: &[Seen]) -> f64 {
    let backends = arms.iter().filter_map(|arm| arm.backend);
    backends.map(|it| it.wall / it.cpu).fold(1.0, f64::max).min(MOST_CROWDING)
}

fn is_shortened(step: &Step, value: f64, seen: &Seen, is_shared: bool) -> bool {
    match seen.whole.filter(|_| is_shared) {
        Some(alone) if step.metric() == Some(&Metric::Tps) => {
            alone.value < WHOLE_SUSPECT_BELOW * value
        }
        Some(alone) => value < WHOLE_SUSPECT_BELOW * alone.value,
        None => seen.backend.is_some_and(|it| value * (it.repeats as f64) < SUSPECT_BELOW * it.cpu),
    }
}
