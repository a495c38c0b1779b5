//! Samples that are not counted, taken to see which method each measure allows.

use super::choice::{self, Observation, Situation};
use super::{meter::Meter, method::alternate, probe::Outcome, sample::Sample, sampler::Sampler};
use crate::{
    host,
    postgres::{Reply, SqlError},
};
use anyhow::{Context, Result};
use pgduel_model::Concern;
use pgduel_model::event::{Choice, Round};
use pgduel_model::order;
use pgduel_model::plan::Method;
use std::time::Instant;

/// After this many statements of a step, the rest run without being watched.
const MAX_WATCHED_STATEMENTS: u64 = 1000;
/// A step that only just fails gets another trial, since one hiccup can do that. A real wait fails again.
const NEAR_MISS: f64 = 0.15;
/// Work that ends by the clock takes a quarter as long in the rehearsal. Noise rarely gets below this, let alone three times.
const SUSPECT_BELOW: f64 = 0.65;
const TRIES: usize = 3;

/// With the lock table, where the server tells the whole.
const SHARED_BYTES_SQL: &str = "SELECT pg_catalog.pg_size_bytes(coalesce(\
     pg_catalog.current_setting('shared_memory_size', true), pg_catalog.current_setting('shared_buffers')))";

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
        Trial { seen: vec![Vec::new(); steps.len()], memory_bytes: 0 }
    } else {
        context.journal.stage(format!("{}: trial", context.label));
        Trial::take(sampler)?
    };
    if trial
        .seen
        .iter()
        .flatten()
        .any(|seen| seen.escape().is_some() && seen.idle_share() < NEAR_MISS)
    {
        trial.keep_the_quicker(Trial::take(sampler)?);
    }
    let situation = Situation {
        sampling,
        can_stop_backends: host::can_stop_backends(),
        fits_in_memory: host::memory().is_some_and(|memory| trial.memory_bytes < memory.available),
    };
    let (mut choices, mut objections): (Vec<_>, Vec<_>) = steps
        .iter()
        .zip(&trial.seen)
        .map(|(step, seen)| choice::choose(step, seen, &situation))
        .unzip();

    let repeats: Vec<_> = steps.iter().map(|step| step.repeat as f64).collect();
    for measure in rehearse(sampler, &choices, &repeats, &mut trial)? {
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

/// Tries lockstep, which also teaches it the arms' lengths. Returns the measures that it shortens.
fn rehearse(
    sampler: &mut Sampler,
    choices: &[Choice],
    repeats: &[f64],
    trial: &mut Trial,
) -> Result<Vec<usize>> {
    let mut suspects: Vec<_> = (0..choices.len())
        .filter(|measure| choices[*measure].pace.method == Method::Lockstep)
        .collect();
    let layout = order::layout(&sampler.context.point.sampling, 0, false);
    let round =
        Round { order: (0..sampler.context.arms.len()).collect(), layout, ..Round::default() };
    for attempt in 0..TRIES {
        if suspects.is_empty() {
            break;
        } else if attempt > 0 {
            trial.keep_the_quicker(Trial::take(sampler)?);
        }
        let paces: Vec<_> = (0..choices.len())
            .map(|measure| suspects.contains(&measure).then_some(choices[measure].pace))
            .collect();
        sampler.is_rehearsal = true;
        let taken = sampler.take(&round, attempt, &paces);
        sampler.is_rehearsal = false;
        let mut readings = match taken {
            Err(error) if SqlError::code_of(&error) == Some(SqlError::TIMEOUT) => break,
            taken => taken?,
        };
        readings.retain(|reading| {
            let mut arms = reading.values.iter().zip(&trial.seen[reading.measure]);
            arms.any(|(value, seen)| value * repeats[reading.measure] < SUSPECT_BELOW * seen.cpu)
        });
        suspects = readings.iter().map(|reading| reading.measure).collect();
    }
    Ok(suspects)
}

/// Every arm run alone.
struct Trial {
    /// By measure, then by arm.
    seen: Vec<Vec<Observation>>,
    /// What all the servers would take together.
    memory_bytes: u64,
}

impl Trial {
    fn take(sampler: &Sampler) -> Result<Self> {
        let context = sampler.context;
        let mut trial =
            Self { seen: vec![Vec::new(); context.point.measures().count()], memory_bytes: 0 };
        for arm in 0..context.arms.len() {
            sampler.with_samples(
                &[arm],
                order::layout(&context.point.sampling, 0, false),
                None,
                |samples| {
                    let sample = &mut samples[0];
                    let shared = sample.fact(SHARED_BYTES_SQL)?;
                    let mut private = 0;
                    for (step, measure) in sampler.steps().into_iter().enumerate() {
                        match measure
                            .filter(|_| choice::must_alternate(&sample.steps[step]).is_none())
                        {
                            Some(measure) => trial.seen[measure].push(observe(sample, step)?),
                            None => drop(sample.run(step)?),
                        }
                        private = host::usage(sample.backend(step)?)
                            .map_or(0, |usage| usage.peak_bytes)
                            .max(private);
                    }
                    // Each has its own data folder, which must stay in the OS's cache.
                    let data =
                        sample.fact("SELECT pg_catalog.pg_database_size(current_database())");
                    trial.memory_bytes += shared.parse::<u64>()?
                        + private
                        + data.ok().and_then(|bytes| bytes.parse().ok()).unwrap_or(0);
                    Ok(())
                },
            )?;
        }
        Ok(trial)
    }

    fn keep_the_quicker(&mut self, other: Self) {
        for (own, other) in self.seen.iter_mut().flatten().zip(other.seen.into_iter().flatten()) {
            if (other.escape().is_some(), other.cpu) < (own.escape().is_some(), own.cpu) {
                *own = other;
            }
        }
    }
}

fn observe(sample: &mut Sample, step: usize) -> Result<Observation> {
    let (postmaster, repeat) = (sample.postmaster(), sample.steps[step].repeat);
    let mut meter = Meter::new(&sample.steps[step])?;
    let (seen, watched) = sample.on(step, |session| {
        let backend = session.pid();
        // Once it is asleep, it has slept exactly once for each statement, unless it also waited within one.
        let at_rest = || {
            host::wait_until_off_cpu(backend);
            host::usage(backend).context("the backend has gone")
        };
        let (before, helpers_before) = (at_rest()?, host::helpers_cpu(postmaster, backend));
        let (mut seen, mut watched) = (Observation::default(), 0);
        while watched < repeat && seen.statements < MAX_WATCHED_STATEMENTS {
            watched += 1;
            let mut reply = Reply::default();
            for statement in meter.statements(watched)? {
                let start = Instant::now();
                reply.extend(session.execute(&statement)?);
                seen.wall += start.elapsed().as_secs_f64();
                seen.statements += 1;
                host::wait_until_off_cpu(backend);
            }
            meter.add(&Outcome { seconds: seen.wall, reply, tps: None })?;
        }
        let after = at_rest()?;
        // As if the repeats that are not watched were like those that are.
        let whole = repeat as f64 / watched as f64;
        let seen = Observation {
            wall: whole * seen.wall,
            cpu: whole * (after.cpu - before.cpu).as_secs_f64(),
            queued: whole * (after.queued - before.queued).as_secs_f64(),
            helpers: whole
                * host::helpers_cpu(postmaster, backend)
                    .saturating_sub(helpers_before)
                    .as_secs_f64(),
            sleeps: after
                .sleeps
                .zip(before.sleeps)
                .map(|(after, before)| (after - before).saturating_sub(seen.statements)),
            statements: (whole * seen.statements as f64) as u64,
        };
        Ok((seen, watched))
    })?;
    sample.run_repeats(step, watched + 1..=repeat, &mut meter).map(|()| seen)
}
