//! The first part of a trial: every arm runs alone, and is watched.

use super::observation::{Seen, observe};
use super::{choice, footprint::Footprint, glimpse::Glimpses, sample::Sample, sampler::Sampler};
use super::{legs::Leg, survey};
use crate::{fixture::Traffic, host};
use anyhow::Result;
use std::time::Duration;

/// A server's start and pgduel's own questions take less.
const NOTABLE_EXITED_CPU: Duration = Duration::from_millis(100);

/// With the lock table, where the server tells the whole.
const SHARED_BYTES_SQL: &str = "SELECT pg_catalog.pg_size_bytes(coalesce(\
     pg_catalog.current_setting('shared_memory_size', true), pg_catalog.current_setting('shared_buffers')))";

pub(super) struct Solos {
    /// By measure, then by arm.
    pub seen: Vec<Vec<Seen>>,
    pub footprint: Footprint,
    pub may_pin: bool,
}

impl Solos {
    pub(super) fn empty(measures: usize) -> Self {
        Self { seen: vec![Vec::new(); measures], footprint: Footprint::default(), may_pin: false }
    }

    /// `wholly` says for each measure whether to glimpse the whole arm, in place of watching the backend.
    pub(super) fn take(sampler: &Sampler, wholly: &[bool]) -> Result<Self> {
        let context = sampler.context;
        let mut trial = Self::empty(wholly.len());
        for arm in 0..context.arms.len() {
            let mut largest: Option<(u64, Traffic)> = None;
            for leg in sampler.legs() {
                let watch =
                    |samples: &mut [Sample]| trial.watch(sampler, &mut samples[0], &leg, wholly);
                let server_bytes = sampler.with_samples(&[arm], None, watch)?;
                let mut traffic = sampler.fixtures.traffic(context.workspace, arm)?;
                let (bytes, other) = largest.take().unwrap_or((0, traffic.clone()));
                traffic.written_bytes = traffic.written_bytes.max(other.written_bytes);
                traffic.only_read_bytes = traffic.only_read_bytes.max(other.only_read_bytes);
                traffic.linkable.retain(|file, _| other.linkable.contains_key(file));
                largest = Some((bytes.max(server_bytes), traffic));
            }
            largest.into_iter().for_each(|(bytes, traffic)| trial.footprint.add(bytes, traffic));
        }
        Ok(trial)
    }

    /// Runs one arm's steps, and returns the memory that its server has taken.
    fn watch(
        &mut self,
        sampler: &Sampler,
        sample: &mut Sample,
        leg: &Leg,
        wholly: &[bool],
    ) -> Result<u64> {
        self.may_pin = host::may_pin(sample.postmaster());
        let all_shared: u64 = sample.fact(SHARED_BYTES_SQL)?.parse()?;
        let situation = choice::Situation::of(sampler.context.point, true);
        for &(step, measure) in leg {
            survey::warm(sampler, sample, step)?;
            match measure
                .filter(|_| choice::must_alternate(&sample.steps[step], &situation).is_none())
            {
                Some(measure) if wholly[measure] => {
                    let whole = Glimpses::take(sample, step, sampler.context.arms.len())?;
                    self.seen[measure].push(Seen { whole: Some(whole), backend: None })
                }
                Some(measure) => self.seen[measure]
                    .push(Seen { backend: Some(observe(sample, step)?), whole: None }),
                None => drop(sample.run(step)?),
            }
        }
        if !sample.is_running() {
            return Ok(all_shared);
        } else if sampler.fixtures.is_memory_scarce {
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

    /// A hiccup can only make a step look slower, or as if it waited.
    pub(super) fn keep_the_quicker(&mut self, other: Self) {
        for (own, other) in self.seen.iter_mut().flatten().zip(other.seen.into_iter().flatten()) {
            let both = own.backend.into_iter().chain(other.backend);
            own.backend =
                both.min_by_key(|it| (it.escape().is_some(), Duration::from_secs_f64(it.cpu)));
            let (was_parallel, both) = (
                own.whole.is_some_and(|it| it.is_parallel),
                own.whole.into_iter().chain(other.whole),
            );
            own.whole = both
                .min_by_key(|it| (it.objection().is_some(), Duration::from_secs_f64(it.seconds)))
                .map(|it| Glimpses { is_parallel: it.is_parallel || was_parallel, ..it });
        }
    }
}
