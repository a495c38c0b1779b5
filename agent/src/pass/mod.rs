//! Passes through the steps, each with some arms freshly started. The trial and the rounds both consist of them.

mod extras;
mod habits;
mod legs;
mod plans;
mod retake;
mod round;
mod suspension;

pub(crate) use habits::{Habits, REPEATS_FOR_A_WARMING};
pub(crate) use legs::Leg;
pub(crate) use plans::plan;
pub(crate) use retake::{Retake, Tried};
pub(crate) use round::Order;

use crate::arm::{Arm, Folders, Pacer, SpareWal};
use crate::step::{Means, Rows, Run};
use crate::{
    context::PointContext, fault::Place, fixture::Fixtures, journal::Phase, turns::Shares,
};
use anyhow::Result;
use pgduel_model::event::{FailedIn, InForce, Progress};
use std::time::{Duration, Instant};
use std::{collections::BTreeMap, ops::RangeInclusive};

/// Reading this much from a disk costs a backend about 1% of a second.
pub(crate) const NOTABLE_READS_A_SECOND: f64 = 10e6;
/// Less is what a start reads.
const NOTABLE_READS: u64 = 32 << 20;

/// How long the task has yet to run, from the length of a sample and how many such the trial has left.
type Guess<'a> = dyn Fn(f64, usize) -> Option<[u64; 2]> + 'a;

/// What one pass leaves for the next.
pub(crate) struct Bench<'a> {
    pub context: &'a PointContext<'a>,
    pub fixtures: &'a Fixtures,
    /// By step: why a suite's query is no longer run, in any arm.
    pub failures: BTreeMap<usize, (String, FailedIn)>,
    /// By arm, from its first whole pass.
    pub in_force: Vec<Option<InForce>>,
    /// The seconds that each reset took, for one arm.
    pub resets: Vec<f64>,
    /// Of the last look at one arm, with its reset.
    pub sample_seconds: f64,
    /// Until a round counts. To drop a later one for its few transactions would hide a stall.
    pub may_stretch: bool,
    guess: &'a Guess<'a>,
    /// By step and its first and last repeat: the first rows that are expected to stay the same, and their arm.
    rows: BTreeMap<(usize, [u64; 2]), (usize, Rows)>,
    /// By step: how many times as long pgbench must run, for its percentiles.
    stretches: BTreeMap<usize, u64>,
    /// By measure.
    shares: Vec<Shares>,
    spare_wal: SpareWal,
    pacer: Option<Pacer<'a>>,
    is_disturbed_for_good: bool,
}

/// Which arms a pass has, and how it treats them.
#[derive(Clone, Copy, Default)]
pub(crate) struct Lineup<'a> {
    pub arms: &'a [usize],
    /// Moves the arms on among the data folders.
    pub rotation: Option<usize>,
    pub is_rehearsal: bool,
    /// They only just fit in memory together.
    pub is_tight: bool,
}

impl<'a> Bench<'a> {
    pub(crate) fn new(
        context: &'a PointContext<'a>,
        fixtures: &'a Fixtures,
        guess: &'a Guess<'a>,
    ) -> Self {
        Self {
            context,
            fixtures,
            failures: BTreeMap::new(),
            in_force: vec![None; context.arms.len()],
            resets: Vec::new(),
            sample_seconds: 0.0,
            may_stretch: true,
            guess,
            rows: BTreeMap::new(),
            stretches: BTreeMap::new(),
            shares: vec![Shares::default(); context.point.measures().count()],
            spare_wal: SpareWal::default(),
            pacer: None,
            is_disturbed_for_good: false,
        }
    }

    /// Names a part of the trial, which with the later ones takes about so many samples.
    pub(crate) fn announce(&self, part: &str, samples: usize) {
        let stage = format!("{}: trial of {part}", self.context.label);
        self.context
            .journal
            .show(Progress::within(stage, (self.guess)(self.sample_seconds, samples)));
    }

    /// Resets the arms' folders, starts them in order, and gives them to `work`.
    pub(crate) fn pass<T>(
        &mut self,
        Lineup { arms: order, rotation, is_rehearsal, is_tight }: Lineup,
        work: impl FnOnce(&mut Self, &mut [Arm<'a>]) -> Result<T>,
    ) -> Result<Tried<T>> {
        let (context, fixtures, start) = (self.context, self.fixtures, Instant::now());
        let reset = || Folders::reset(context, fixtures, order, rotation, self.spare_wal);
        let folders = context.journal.timed(Phase::Reset, reset)?;
        self.resets.push(start.elapsed().as_secs_f64() / order.len() as f64);
        let mut has_read = false;
        let outcome = context.journal.timed(Phase::Measure, || {
            let mut arms = Arm::start_all(context, fixtures, &folders)?;
            // Each is allowed its timeout, but waits for the others.
            let times = arms.len() as f64 * if is_rehearsal { 4.0 } else { 1.0 };
            let allowance = Duration::from_secs_f64(times * context.point.sampling.timeout_seconds);
            arms.iter_mut().for_each(|arm| arm.allow(allowance));
            context.journal.settle();
            let outcome = work(self, &mut arms);
            for arm in arms.iter().filter(|_| is_tight && order.len() > 1) {
                let (read, cpu) = arm.reads_and_cpu()?;
                has_read |= read.is_none_or(|it| {
                    it > NOTABLE_READS && it as f64 > NOTABLE_READS_A_SECOND * cpu.as_secs_f64()
                });
            }
            outcome.and_then(|value| arms.iter_mut().try_for_each(Arm::check_alive).map(|()| value))
        });
        // Also after a failure, for these would be its cause.
        let written = fixtures.unlink_changed(context.workspace)?.pop();
        order.iter().try_for_each(|arm| context.arms[*arm].check_unchanged(context.workspace))?;
        let ran_out = folders.learn(context, &mut self.spare_wal)?;
        match (outcome, written.filter(|_| rotation.is_some())) {
            // It may have reached another arm.
            (_, Some(file)) => {
                self.rows.clear();
                Err(Retake::LinkWritten(file).into())
            }
            // Waiting for the disk, it may have timed out.
            (Err(_), _) if has_read && is_rehearsal => Err(Retake::DiskReads.into()),
            (outcome, _) if has_read => Ok((outcome?, Some(Retake::DiskReads))),
            (outcome, _) => Ok((outcome?, ran_out.then_some(Retake::WalCreated(self.spare_wal.0)))),
        }
    }

    /// Call at the end of a pass that has run all its steps.
    pub(crate) fn read_settings(&mut self, arm: &mut Arm) -> Result<()> {
        if let unknown @ None = &mut self.in_force[arm.index] {
            *unknown = Some(arm.check_alive().and_then(|()| arm.in_force())?);
        }
        Ok(())
    }

    /// As much of a step as later ones may depend on, undisturbed.
    pub(crate) fn run(&mut self, habits: &Habits, arm: &mut Arm, step: usize) -> Result<()> {
        let (habit, own) = (&habits.steps[step], &arm.steps[step]);
        let last = if habit.is_quiet { own.repeat } else { *habit.repeats(own).end() };
        self.repeat(arm, step, 1..=last)
    }

    pub(crate) fn repeat(
        &mut self,
        arm: &mut Arm,
        step: usize,
        repeats: RangeInclusive<u64>,
    ) -> Result<()> {
        // A load may be measured meanwhile. One that starts sees to its cores itself.
        let has_load = !arm.loads.is_empty() && arm.steps[step].load_name().is_none();
        let cores = self.context.task.cores.as_ref().filter(|_| has_load);
        let _pinned = crate::arm::pin(std::slice::from_ref(arm), step, cores)?;
        let means = Run::begin(arm, step, repeats)?.complete(arm)?;
        self.check_rows(arm, step, &means)
    }

    /// Call when a count of repeats changes, on which later steps' rows may depend.
    pub(crate) fn forget_rows(&mut self) {
        self.rows.clear();
    }

    pub(crate) fn check_rows(&mut self, arm: &mut Arm, step: usize, means: &Means) -> Result<()> {
        let (first_arm, first) = self
            .rows
            .entry((step, [means.first, means.first + means.repeats - 1]))
            .or_insert_with(|| (arm.index, means.rows.clone()));
        let name = &self.context.arms[*first_arm].name;
        arm.at(step, |_| means.rows.check_against(first, name)).map_err(|mut error| {
            // The baseline is right by definition, whichever ran first.
            error
                .downcast_mut::<Place>()
                .into_iter()
                .for_each(|place| place.arm = place.arm.max(*first_arm));
            error
        })
    }

    /// Spares a step the first use of its backend's caches, unless a spec's author may want that.
    pub(crate) fn warm(&self, habits: &Habits, arm: &mut Arm, step: usize) -> Result<()> {
        match habits.steps[step].repeats(&arm.steps[step]).start() - 1 {
            0 if self.context.task.plan.is_quick => plans::only_plan(arm, step),
            0 => Ok(()),
            last => Run::begin(arm, step, 1..=last)?.complete(arm).map(drop),
        }
    }

    pub(crate) fn legs(&self, habits: &Habits) -> Vec<Leg> {
        legs::of(&self.context.point.workloads[0].steps, &self.steps(), &habits.steps)
    }

    /// The steps that are still run, each with the index of its measure.
    pub(crate) fn steps(&self) -> Leg {
        let (mut measures, steps) = (0.., self.context.point.workloads[0].steps.iter());
        let all = steps.map(|step| step.measure.as_ref().and_then(|_| measures.next())).enumerate();
        all.filter(|(step, _)| !self.failures.contains_key(step)).collect()
    }
}
