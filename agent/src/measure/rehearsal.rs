//! The second part of a trial: the chosen turns, with pauses that expose work which depends on the clock.

use super::{method, observation::Seen, sampler::Sampler, solo::Solos};
use crate::postgres::SqlError;
use anyhow::Result;
use pgduel_model::event::{Choice, Reading, Round};
use pgduel_model::plan::{Method, Metric, Step};

/// Work that ends by the clock takes at most half as long in the rehearsal. Noise rarely gets below this, let alone three times.
const SUSPECT_BELOW: f64 = 0.65;
/// Under timeshare it takes a quarter as long, and the glimpses have slowed the time to compare with.
const WHOLE_SUSPECT_BELOW: f64 = 0.5;
const TRIES: usize = 3;

/// Tries the methods that stop an arm, and a tight fit in memory. That also teaches them the arms'
/// lengths. Returns the measures that stopping changes.
pub(super) fn rehearse(
    sampler: &mut Sampler,
    choices: &[Choice],
    steps: &[&Step],
    trial: &mut Solos,
) -> Result<Vec<usize>> {
    let mut suspects: Vec<_> =
        (0..choices.len()).filter(|measure| method::stops_arms(&choices[*measure].pace)).collect();
    let is_shared = |measure: usize| choices[measure].pace.method == Method::Timeshare;
    let wholly: Vec<_> =
        (0..steps.len()).map(|it| is_shared(it) || steps[it].client.is_some()).collect();
    let round = Round { order: (0..sampler.context.arms.len()).collect(), ..Round::default() };
    for attempt in 0..TRIES {
        let tries_fit = attempt == 0 && sampler.is_tight;
        if suspects.is_empty() && !tries_fit {
            break;
        } else if attempt > 0 {
            trial.keep_the_quicker(Solos::take(sampler, &wholly)?);
        }
        let is_tried = |measure: usize| {
            suspects.contains(&measure)
                || tries_fit && method::needs_all_servers(&choices[measure].pace)
        };
        let paces: Vec<_> =
            (0..choices.len()).map(|it| is_tried(it).then_some(choices[it].pace)).collect();
        sampler.is_rehearsal = true;
        let taken = sampler.take(&round, attempt, &paces);
        sampler.is_rehearsal = false;
        let readings = match taken {
            // Waiting for the disk, it may have timed out.
            Err(_) if sampler.has_read_from_disk.get() => return Ok(Vec::new()),
            Err(error) if SqlError::code_of(&error) == Some(SqlError::TIMEOUT) => break,
            // A program's timeout has no code. Any other failure comes again in the first pair.
            Err(error) if suspects.iter().any(|it| steps[*it].client.is_some()) => {
                sampler.context.task.cancel.check()?;
                sampler
                    .context
                    .journal
                    .log(format!("{}: the rehearsal failed: {error:#}", sampler.context.label));
                break;
            }
            taken => taken?,
        };
        let is_suspect = |reading: &&Reading| {
            let measure = reading.measure;
            let values = if reading.plain.is_empty() { &reading.values } else { &reading.plain };
            let mut arms = values.iter().zip(&trial.seen[measure]);
            suspects.contains(&measure)
                && arms.any(|(value, seen)| {
                    is_shortened(steps[measure], *value, seen, is_shared(measure))
                })
        };
        suspects = readings.iter().filter(is_suspect).map(|reading| reading.measure).collect();
    }
    Ok(suspects)
}

fn is_shortened(step: &Step, value: f64, seen: &Seen, is_shared: bool) -> bool {
    let is_rate = step.measure.as_ref().is_some_and(|measure| measure.metric == Metric::Tps);
    match seen.whole.filter(|_| is_shared) {
        Some(alone) if is_rate => alone.value < WHOLE_SUSPECT_BELOW * value,
        Some(alone) => value < WHOLE_SUSPECT_BELOW * alone.value,
        None => {
            seen.backend.is_some_and(|it| value * (step.repeat as f64) < SUSPECT_BELOW * it.cpu)
        }
    }
}
