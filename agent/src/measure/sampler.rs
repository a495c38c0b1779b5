//! Takes a round: one pass through the steps with the servers up one at a time, one with all of them
//! up together, or both, as the measures' methods demand.

use super::lockstep::Shares;
use super::{interleave, lockstep, sample::Sample, suspension};
use crate::fixture::{Fixtures, wal};
use crate::{host, journal::Phase, runner::Bench};
use anyhow::{Result, bail};
use pgduel_model::event::{InForce, Reading, Round, Warning};
use pgduel_model::plan::{Method, Pace};
use std::cell::{Cell, RefCell};
use std::{path::PathBuf, time::Instant};

/// How often a round is tried before what disturbs it counts as lasting.
const TRIES: usize = 5;
/// Creating a WAL segment takes about 20 ms, which is 1% of this.
const SECONDS_THAT_HIDE_A_SEGMENT: f64 = 2.0;

/// By measure, then by arm. `None` where an optional measure gave nothing.
type Values = Vec<Vec<Option<f64>>>;

pub(super) struct Sampler<'a> {
    pub bench: &'a Bench<'a>,
    fixtures: &'a Fixtures,
    /// Lockstep adds pauses, which expose work that depends on the clock.
    pub is_rehearsal: bool,
    /// For each measure.
    shares: Vec<Shares>,
    /// The seconds that each reset took, for one arm.
    pub resets: RefCell<Vec<f64>>,
    /// By arm, from its first sample.
    pub in_force: RefCell<Vec<Option<InForce>>>,
    /// How many WAL segments each data folder gets ahead, as earlier samples have needed.
    spare_segments: Cell<usize>,
    /// A server has spent a notable part of a sample on creating more.
    lacked_segments: Cell<bool>,
}

impl<'a> Sampler<'a> {
    pub(super) fn new(bench: &'a Bench<'a>, fixtures: &'a Fixtures) -> Self {
        Self {
            bench,
            fixtures,
            is_rehearsal: false,
            resets: RefCell::default(),
            in_force: vec![None; bench.arms.len()].into(),
            spare_segments: Cell::new(0),
            lacked_segments: Cell::new(false),
            shares: bench.point.measures().map(|_| Shares::new(bench.arms.len())).collect(),
        }
    }

    /// Does `work` again if pgduel was suspended during it, which spoils its times and its timeouts.
    pub(super) fn unsuspended<T>(
        &mut self,
        mut work: impl FnMut(&mut Self) -> Result<T>,
    ) -> Result<T> {
        for _ in 0..TRIES {
            let (outcome, was_suspended) = suspension::watching(|| work(self))?;
            if !was_suspended {
                return outcome;
            }
            self.bench.task.cancel.check()?;
            let message =
                "pgduel was suspended during a round, so that round was dropped and taken again.";
            self.bench.journal.warn(Warning::new("suspended", message));
        }
        bail!(
            "pgduel was suspended in each of {TRIES} tries at one round, so no timing can be trusted"
        )
    }

    /// Takes a round that counts: again, if it was suspended or had to create WAL segments.
    pub(super) fn take_undisturbed(
        &mut self,
        round: &Round,
        rotation: usize,
        paces: &[Option<Pace>],
    ) -> Result<Vec<Reading>> {
        for _ in 0..TRIES {
            self.lacked_segments.set(false);
            let readings = self.unsuspended(|sampler| sampler.take(round, rotation, paces))?;
            if !self.lacked_segments.get() {
                return Ok(readings);
            }
            self.bench.journal.log(format!(
                "{}: taking a round again, with {} WAL segments made ahead",
                self.bench.label,
                self.spare_segments.get()
            ));
        }
        let message = "Some samples created WAL segments however many were made ahead, and their times include that.";
        self.bench.journal.warn(Warning::new("wal-created", message));
        self.unsuspended(|sampler| sampler.take(round, rotation, paces))
    }

    /// Takes each measure that has a pace. `rotation` moves the arms on among the data folders.
    pub(super) fn take(
        &mut self,
        round: &Round,
        rotation: usize,
        paces: &[Option<Pace>],
    ) -> Result<Vec<Reading>> {
        let is_alone = |pace: &Pace| pace.method == Method::Alternate;
        let alone =
            if paces.iter().flatten().any(is_alone) { self.alone(round)? } else { Values::new() };
        let together = if paces.iter().flatten().all(is_alone) {
            Values::new()
        } else {
            self.together(round, rotation, paces)?
        };
        let mut readings = Vec::new();
        for (index, (measure, pace)) in self.bench.point.measures().zip(paces).enumerate() {
            let Some(pace) = pace else { continue };
            let by_arm = if is_alone(pace) { &alone[index] } else { &together[index] };
            match by_arm.iter().position(Option::is_none) {
                None => readings.push(Reading {
                    measure: index,
                    values: by_arm.iter().flatten().copied().collect(),
                }),
                Some(_) if by_arm.iter().all(Option::is_none) => {
                    let message = format!(
                        "No arm gave a value for the optional measure {}, so it is left out.",
                        measure.name
                    );
                    self.bench.journal.warn(Warning::new("measure-absent", message));
                }
                Some(arm) => bail!(
                    "arm {} gave no value for {}, though another arm did",
                    self.bench.arms[arm].name,
                    measure.name
                ),
            }
        }
        Ok(readings)
    }

    /// Resets the arms' data folders, and leaves nothing to be written back during the timing.
    fn reset(
        &self,
        arms: &[usize],
        layout: Option<usize>,
        rotation: Option<usize>,
    ) -> Result<Vec<PathBuf>> {
        let Bench { workspace, journal, task, .. } = self.bench;
        journal.timed(Phase::Reset, || {
            let start = Instant::now();
            let folders: Vec<_> = arms
                .iter()
                .map(|arm| self.fixtures.reset(workspace, *arm, rotation))
                .collect::<Result<_>>()?;
            for data in &folders {
                workspace.account.acting(|| wal::extend(data, self.spare_segments.get()))?;
            }
            host::flush(&task.dir)?;
            for arm in arms {
                workspace
                    .account
                    .acting(|| host::reload(&self.bench.server_program(*arm, layout)))?;
            }
            self.resets.borrow_mut().push(start.elapsed().as_secs_f64() / arms.len() as f64);
            Ok(folders)
        })
    }

    /// Starts the arms' servers in order, and gives them to `work`.
    pub(super) fn with_samples<T>(
        &self,
        arms: &[usize],
        layout: Option<usize>,
        rotation: Option<usize>,
        work: impl FnOnce(&mut [Sample<'a>]) -> Result<T>,
    ) -> Result<T> {
        let folders = self.reset(arms, layout, rotation)?;
        let workspace = self.bench.workspace;
        let segments = || {
            workspace
                .account
                .acting(|| Ok(folders.iter().map(|it| wal::segments(it).len()).collect::<Vec<_>>()))
        };
        let (before, began) = (segments()?, Instant::now());
        let result = self.bench.journal.timed(Phase::Measure, || {
            let start = |(slot, (arm, data)): (usize, (&usize, &PathBuf))| {
                Sample::start(self.bench, *arm, layout, data, &self.fixtures.settings[*arm], slot)
            };
            let mut samples =
                arms.iter().zip(&folders).enumerate().map(start).collect::<Result<Vec<_>>>()?;
            // Each is allowed its timeout, but waits for the others.
            samples.iter_mut().for_each(|sample| {
                sample.allow(
                    self.bench.point.sampling.timeout_seconds
                        * arms.len() as f64
                        * if self.is_rehearsal { 3.0 } else { 1.0 },
                )
            });
            self.bench.journal.settle();
            let result = work(&mut samples)?;
            for (arm, sample) in arms.iter().zip(&mut samples) {
                sample.check_alive()?;
                if let unknown @ None = &mut self.in_force.borrow_mut()[*arm] {
                    *unknown = Some(sample.in_force()?);
                }
            }
            Ok(result)
        });
        // Also after a failure, for this would be its cause.
        arms.iter().try_for_each(|arm| self.bench.arms[*arm].check_unchanged(workspace))?;
        let created =
            segments()?.into_iter().zip(before).map(|(now, before)| now.saturating_sub(before));
        self.provide_segments(
            created.max().unwrap_or(0),
            began.elapsed().as_secs_f64() / arms.len() as f64,
        );
        result
    }

    fn provide_segments(&self, created: usize, sample_seconds: f64) {
        if created > 0 {
            // With a margin, for a step that runs by the clock writes more in some samples.
            let needed = self.spare_segments.get() + created;
            self.spare_segments.set(needed + needed.div_ceil(4));
            let is_notable = created as f64 * SECONDS_THAT_HIDE_A_SEGMENT > sample_seconds;
            self.lacked_segments.set(self.lacked_segments.get() || is_notable);
        }
    }

    /// The index of each step's measure.
    pub(super) fn steps(&self) -> Vec<Option<usize>> {
        let mut measures = 0..;
        self.bench.point.workloads[0]
            .steps
            .iter()
            .map(|step| step.measure.as_ref().and_then(|_| measures.next()))
            .collect()
    }

    fn no_values(&self) -> Values {
        vec![vec![None; self.bench.arms.len()]; self.shares.len()]
    }

    fn alone(&self, round: &Round) -> Result<Values> {
        let mut values = self.no_values();
        for &arm in &round.order {
            self.with_samples(&[arm], round.layout, None, |samples| {
                for (step, measure) in self.steps().into_iter().enumerate() {
                    let value = samples[0].run(step)?;
                    measure.into_iter().for_each(|measure| values[measure][arm] = value);
                }
                Ok(())
            })?;
        }
        Ok(values)
    }

    fn together(
        &mut self,
        round: &Round,
        rotation: usize,
        paces: &[Option<Pace>],
    ) -> Result<Values> {
        let mut values = self.no_values();
        self.with_samples(&round.order, round.layout, Some(rotation), |samples| {
            for (step, measure) in self.steps().into_iter().enumerate() {
                let taken = match measure
                    .and_then(|measure| Some((paces[measure]?, &self.shares[measure])))
                {
                    Some((
                        Pace { method: Method::Lockstep, slice_seconds: Some(slice), .. },
                        shares,
                    )) => lockstep::run(
                        samples,
                        step,
                        &round
                            .order
                            .iter()
                            .map(|arm| shares.slice(*arm, slice))
                            .collect::<Vec<_>>(),
                        self.is_rehearsal,
                    )?,
                    Some((
                        Pace { method: Method::Interleave, repeats_a_turn: Some(repeats), .. },
                        _,
                    )) => interleave::run(samples, step, repeats)?,
                    _ => {
                        samples.iter_mut().map(|sample| sample.run(step)).collect::<Result<_>>()?
                    }
                };
                for (arm, value) in round.order.iter().zip(taken) {
                    measure.into_iter().for_each(|measure| values[measure][*arm] = value);
                }
            }
            Ok(())
        })?;
        self.shares.iter_mut().zip(&values).for_each(|(shares, values)| shares.learn(values));
        Ok(values)
    }
}
