//! Samples that are not counted, taken to see which method each measure allows.

use super::choice::{self, Observation, Situation};
use super::footprint::{Fit, Footprint};
use super::method::{self, alternate};
use super::{meter::Meter, probe::Outcome, sample::Sample, sampler::Sampler};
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
/// Work that ends by the clock takes at most half as long in the rehearsal. Noise rarely gets below this, let alone three times.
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
        Trial::empty(steps.len())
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
    let decide = |trial: &Trial, fits_in_memory| -> (Vec<_>, Vec<_>) {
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

/// Tries lockstep, which also teaches it the arms' lengths, and tries a tight fit in memory. Returns
/// the measures that lockstep shortens.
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
    if suspects.is_empty() && sampler.is_tight {
        let paces: Vec<_> =
            choices.iter().map(|it| Some(it.pace).filter(method::needs_all_servers)).collect();
        sampler.take(&round, 0, &paces)?;
    }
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
    footprint: Footprint,
}

impl Trial {
    fn empty(measures: usize) -> Self {
        Self { seen: vec![Vec::new(); measures], footprint: Footprint::default() }
    }

    fn take(sampler: &Sampler) -> Result<Self> {
        let context = sampler.context;
        let mut trial = Self::empty(context.point.measures().count());
        let layout = order::layout(&context.point.sampling, 0, false);
        for arm in 0..context.arms.len() {
            let watch = |samples: &mut [Sample]| trial.watch(sampler, &mut samples[0]);
            let server_bytes = sampler.with_samples(&[arm], layout, None, watch)?;
            trial.footprint.add(server_bytes, sampler.fixtures.traffic(context.workspace, arm)?);
        }
        Ok(trial)
    }

    /// Runs one arm's steps, and returns the memory that its server has taken.
    fn watch(&mut self, sampler: &Sampler, sample: &mut Sample) -> Result<u64> {
        let all_shared: u64 = sample.fact(SHARED_BYTES_SQL)?.parse()?;
        for (step, measure) in sampler.steps().into_iter().enumerate() {
            match measure.filter(|_| choice::must_alternate(&sample.steps[step]).is_none()) {
                Some(measure) => self.seen[measure].push(observe(sample, step)?),
                None => drop(sample.run(step)?),
            }
        }
        if sampler.fixtures.is_memory_scarce {
            // A dirty buffer reaches its file only in some samples.
            sample.fact("CHECKPOINT")?;
        }
        let usage = sample.usage();
        let touched = usage.iter().map(|it| it.shared_bytes).sum::<u64>().min(all_shared);
        // A program's backends have gone, and may have touched it all.
        let has_programs = sample.steps.iter().any(|step| step.client.is_some());
        let private: u64 = usage.iter().map(|it| it.peak_bytes).sum();
        Ok(private + if has_programs { all_shared } else { touched })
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
