//! The first part of a trial: every arm runs alone, and is watched.

use super::choice::{self, Observation};
use super::{footprint::Footprint, meter::Meter, probe::Outcome, sample::Sample, sampler::Sampler};
use crate::{host, postgres::Reply};
use anyhow::{Context, Result};
use pgduel_model::order;
use std::time::{Duration, Instant};

/// After this many statements of a step, the rest run without being watched.
const MAX_WATCHED_STATEMENTS: u64 = 1000;
/// A server's start and pgduel's own questions take less.
const NOTABLE_EXITED_CPU: Duration = Duration::from_millis(100);

/// With the lock table, where the server tells the whole.
const SHARED_BYTES_SQL: &str = "SELECT pg_catalog.pg_size_bytes(coalesce(\
     pg_catalog.current_setting('shared_memory_size', true), pg_catalog.current_setting('shared_buffers')))";

pub(super) struct Solos {
    /// By measure, then by arm.
    pub seen: Vec<Vec<Observation>>,
    pub footprint: Footprint,
}

impl Solos {
    pub(super) fn empty(measures: usize) -> Self {
        Self { seen: vec![Vec::new(); measures], footprint: Footprint::default() }
    }

    pub(super) fn take(sampler: &Sampler) -> Result<Self> {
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
        let usage: Vec<_> = sample.processes().filter_map(host::usage).collect();
        let touched = usage.iter().map(|it| it.shared_bytes).sum::<u64>().min(all_shared);
        // Parallel workers and the backends of programs have gone, and may have touched it all.
        let has_others = host::exited_children_cpu(sample.postmaster()) > NOTABLE_EXITED_CPU;
        let private: u64 = usage.iter().map(|it| it.peak_bytes).sum();
        Ok(private + if has_others { all_shared } else { touched })
    }

    pub(super) fn keep_the_quicker(&mut self, other: Self) {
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
