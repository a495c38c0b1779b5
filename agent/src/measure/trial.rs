//! Samples that are not counted, taken to see which method each measure allows.

use super::choice::{self, Situation};
use super::method::{self, alternate};
use super::{footprint::Fit, sampler::Sampler, solo::Solos};
use crate::{host, postgres::SqlError};
use anyhow::Result;
use pgduel_model::event::{Choice, Round};
use pgduel_model::{Concern, order, plan::Method};

/// A step that only just fails gets another trial, since one hiccup can do that. A real wait fails again.
const NEAR_MISS: f64 = 0.15;
/// Work that ends by the clock takes at most half as long in the rehearsal. Noise rarely gets below this, let alone three times.
const SUSPECT_BELOW: f64 = 0.65;
const TRIES: usize = 3;

/// One choice for each measure.
pub(super) fn choose(sampler: &mut Sampler) -> Result<Vec<Choice>> {
    let context = sampler.context;
    let sampling = &context.point.sampling;
    if context.arms.len() == 1 || sampling.method == Some(Method::Alternate) {
        let reason = if context.arms.len() == 1 { "there is one arm" } else { "as asked" };
        return Ok(context.point.measures().map(|_| alternate::choice(reason)).collect());
    }
    let steps: Vec<_> =
        context.point.workloads[0].steps.iter().filter(|step| step.measure.is_some()).collect();
    let mut trial = if steps.iter().all(|step| choice::must_alternate(step).is_some()) {
        Solos::empty(steps.len())
    } else {
        context.journal.stage(format!("{}: trial", context.label));
        Solos::take(sampler)?
    };
    if trial
        .seen
        .iter()
        .flatten()
        .any(|seen| seen.escape().is_some() && seen.idle_share() < NEAR_MISS)
    {
        trial.keep_the_quicker(Solos::take(sampler)?);
    }
    let decide = |trial: &Solos, fits_in_memory| -> (Vec<_>, Vec<_>) {
        let situation =
            Situation { sampling, can_stop_backends: host::can_stop_backends(), fits_in_memory };
        steps
            .iter()
            .zip(&trial.seen)
            .map(|(step, seen)| choice::choose(step, seen, &situation))
            .unzip()
    };
    let free = context.task.free_memory();
    let fit = trial.footprint.fit(free);
    let (mut choices, mut objections) = decide(&trial, fit != Fit::Not);
    if fit != Fit::Easily {
        context.journal.log(format!("{}: {}", context.label, trial.footprint.describe(free)));
    }
    sampler.is_tight =
        fit == Fit::Tightly && choices.iter().any(|it| method::needs_all_servers(&it.pace));
    if sampler.is_tight {
        let files: Vec<_> = trial.footprint.linkable.keys().cloned().collect();
        context.journal.log(format!(
            "{}: the arms have {} files in common",
            context.label,
            files.len()
        ));
        sampler.fixtures.link(context.workspace, files);
    }

    let repeats: Vec<_> = steps.iter().map(|step| step.repeat as f64).collect();
    let clocked = rehearse(sampler, &choices, &repeats, &mut trial)?;
    if sampler.has_read_from_disk.take() {
        context.journal.log(format!("{}: together, the arms read from the disk", context.label));
        (choices, objections) = decide(&trial, false);
    }
    for measure in clocked {
        let reason = "it ends by the clock, which goes on while it is stopped";
        (choices[measure], objections[measure]) =
            (alternate::choice(reason), sampling.method.map(|_| reason));
    }
    for ((measure, choice), objection) in context.point.measures().zip(&choices).zip(objections) {
        let (Some(asked), Some(objection), name) = (sampling.method, objection, &measure.name)
        else {
            continue;
        };
        context.journal.warn(match choice.pace.method {
            used if used == asked => Concern::MethodDoubtful.warning(format!("{name} was taken by {asked} as asked, but may be wrong: {objection}.")),
            used => Concern::MethodRefused.warning(format!("{name} was taken by {used}, because {asked} would give a wrong number: {objection}.")),
        });
    }
    Ok(choices)
}

/// Tries the methods that stop a backend, and a tight fit in memory. That also teaches lockstep the
/// arms' lengths. Returns the measures that stopping shortens.
fn rehearse(
    sampler: &mut Sampler,
    choices: &[Choice],
    repeats: &[f64],
    trial: &mut Solos,
) -> Result<Vec<usize>> {
    let mut suspects: Vec<_> = (0..choices.len())
        .filter(|measure| choices[*measure].pace.method.gives_cpu_time())
        .collect();
    let layout = order::layout(&sampler.context.point.sampling, 0, false);
    let round =
        Round { order: (0..sampler.context.arms.len()).collect(), layout, ..Round::default() };
    for attempt in 0..TRIES {
        let tries_fit = attempt == 0 && sampler.is_tight;
        if suspects.is_empty() && !tries_fit {
            break;
        } else if attempt > 0 {
            trial.keep_the_quicker(Solos::take(sampler)?);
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
        let mut readings = match taken {
            // Waiting for the disk, it may have timed out.
            Err(_) if sampler.has_read_from_disk.get() => return Ok(Vec::new()),
            Err(error) if SqlError::code_of(&error) == Some(SqlError::TIMEOUT) => break,
            taken => taken?,
        };
        readings.retain(|reading| {
            let seconds = if reading.plain.is_empty() { &reading.values } else { &reading.plain };
            let mut arms = seconds.iter().zip(&trial.seen[reading.measure]);
            suspects.contains(&reading.measure)
                && arms.any(|(value, seen)| {
                    value * repeats[reading.measure] < SUSPECT_BELOW * seen.cpu
                })
        });
        suspects = readings.iter().map(|reading| reading.measure).collect();
    }
    Ok(suspects)
}
