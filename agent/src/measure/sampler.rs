//! Takes a round: passes through the steps with the servers up one at a time, or all together, as the
//! measures' methods demand.

use super::legs::{self, Leg};
use super::method::{self, lockstep::Shares, pacer, pacer::Pacer};
use super::pass::{self, Values};
use super::sample::{AtStep, Sample};
use super::{cold, expect::Answers, footprint, spare_wal::SpareWal, survey::Survey, suspension};
use crate::fixture::{Fixtures, wal};
use crate::postgres::{ServerSpec, SqlError, TimedOut};
use crate::{context::PointContext, host, journal::Phase};
use anyhow::{Result, bail};
use pgduel_model::event::{FailedIn, Fault, InForce, Reading, Round};
use pgduel_model::plan::{Method, Metric, Pace, ServerVerb};
use pgduel_model::{Concern, Cores};
use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::time::{Duration, Instant};

/// How often a round is tried before what disturbs it counts as lasting.
const TRIES: usize = 5;

/// So that the errors of a thousand queries fit in one message.
const FAILURE_BYTES: usize = 600;

pub(super) struct Sampler<'a> {
    pub context: &'a PointContext<'a>,
    pub fixtures: &'a Fixtures,
    /// The arms only just fit in memory together.
    pub is_tight: bool,
    /// And in the last round their data did not stay there.
    pub has_read_from_disk: Cell<bool>,
    /// The linked files that the last samples have written.
    written_links: RefCell<Vec<PathBuf>>,
    pub pacer: RefCell<Option<Pacer<'a>>>,
    /// By arm.
    pub surveys: Vec<Survey>,
    /// The queries of suites that change the data or the session, in some arm.
    pub disturbing: BTreeSet<usize>,
    /// By step: why a suite's query is no longer run, in any arm.
    pub failures: RefCell<BTreeMap<usize, (String, FailedIn)>>,
    /// Turns get pauses, which expose work that depends on the clock.
    pub is_rehearsal: bool,
    /// For each measure, once they are chosen.
    pub cores: Vec<Option<Cores>>,
    /// For each measure.
    pub shares: Vec<Shares>,
    /// The seconds that each reset took, for one arm.
    pub resets: RefCell<Vec<f64>>,
    /// By arm, from its first sample.
    pub in_force: RefCell<Vec<Option<InForce>>>,
    /// Taking a round again has not helped.
    is_disturbed_for_good: bool,
    answers: Answers,
    spare_wal: SpareWal,
}

impl<'a> Sampler<'a> {
    pub(super) fn new(context: &'a PointContext<'a>, fixtures: &'a Fixtures) -> Self {
        Self {
            context,
            fixtures,
            is_tight: false,
            has_read_from_disk: Cell::default(),
            written_links: RefCell::default(),
            pacer: RefCell::default(),
            surveys: Vec::new(),
            disturbing: BTreeSet::new(),
            failures: RefCell::default(),
            is_rehearsal: false,
            cores: Vec::new(),
            resets: RefCell::default(),
            in_force: vec![None; context.arms.len()].into(),
            is_disturbed_for_good: false,
            answers: Answers::default(),
            spare_wal: SpareWal::default(),
            shares: context.point.measures().map(|_| Shares::new(context.arms.len())).collect(),
        }
    }

    /// Does `work` again if the disk was full for a while, and without each query of a suite that fails in it.
    pub(super) fn persisting<T>(
        &mut self,
        mut work: impl FnMut(&mut Self) -> Result<T>,
    ) -> Result<T> {
        loop {
            match self.unsuspended(&mut work) {
                Err(_)
                    if !self.context.task.cancel.is_requested()
                        && self.context.task.outwaits_low_disk(self.context.journal)? => {}
                Err(error) => self.give_up_query(error)?,
                outcome => return outcome,
            }
        }
    }

    /// Gives the error back, unless it is that of a suite's query and others are left.
    pub(super) fn give_up_query(&self, error: anyhow::Error) -> Result<()> {
        let steps = &self.context.point.workloads[0].steps;
        let at = error.downcast_ref::<AtStep>().filter(|at| steps[at.index].is_member());
        let left = self.steps().iter().filter(|(_, measure)| measure.is_some()).count();
        let Some(&AtStep { index: query, arm, ran_for, .. }) =
            at.filter(|_| left > 1 && crate::fault::of(&error) == Fault::Job)
        else {
            return Err(error);
        };
        let is_timeout =
            error.is::<TimedOut>() || SqlError::code_of(&error) == Some(SqlError::TIMEOUT);
        let given =
            ran_for.min(Duration::from_secs_f64(self.context.point.sampling.timeout_seconds));
        let has_passed = |other: &usize| {
            *other != arm
                && self.surveys[*other]
                    .times
                    .get(&query)
                    .is_some_and(|it| !is_timeout || 2 * *it < given)
        };
        let failed_in = FailedIn {
            arm,
            is_timeout,
            passed: (0..self.surveys.len()).filter(has_passed).collect(),
        };
        let message = format!(
            "{:#}",
            self.context.task.unless_stopping::<()>(Err(error))?.expect_err("it was given one")
        );
        self.context.journal.log(format!("{}: {message}", self.context.label));
        self.failures
            .borrow_mut()
            .insert(query, (pgduel_model::limits::clip(&message, FAILURE_BYTES), failed_in));
        Ok(())
    }

    /// Whether a step can be left out without changing the others.
    pub(super) fn is_inert(&self, step: usize) -> bool {
        self.surveys.iter().all(|survey| survey.inert.contains(&step))
    }

    /// Does `work` again if pgduel was suspended during it, which spoils its times and its timeouts.
    fn unsuspended<T>(&mut self, mut work: impl FnMut(&mut Self) -> Result<T>) -> Result<T> {
        for _ in 0..TRIES {
            let (outcome, was_suspended) = suspension::watching(|| work(self))?;
            if !was_suspended {
                return outcome;
            }
            self.context.task.cancel.check()?;
            let message =
                "pgduel was suspended during a round, so that round was dropped and taken again.";
            self.context.journal.warn(Concern::Suspended.warning(message));
        }
        let error = anyhow::anyhow!(
            "pgduel was suspended in each of {TRIES} tries at one round, so no timing can be trusted"
        );
        Err(crate::fault::blamed(error, Fault::Host))
    }

    /// Takes a round that counts: again, if it was suspended, read from the disk or had to create WAL segments.
    pub(super) fn take_undisturbed(
        &mut self,
        round: &Round,
        rotation: usize,
        paces: &[Option<Pace>],
    ) -> Result<Vec<Reading>> {
        let PointContext { journal, label, .. } = self.context;
        let mut tries = 0;
        loop {
            tries += 1;
            self.spare_wal.ran_out.set(false);
            let readings = self.persisting(|sampler| sampler.take(round, rotation, paces))?;
            let (concern, finding) = if self.has_read_from_disk.take() {
                (
                    Concern::DiskReads,
                    "The arms' data did not stay in memory, so samples read it from the disk."
                        .to_owned(),
                )
            } else if self.spare_wal.ran_out.get() {
                let ahead = self.spare_wal.segments.get();
                (
                    Concern::WalCreated,
                    format!("Samples created WAL segments, and would need {ahead} made ahead."),
                )
            } else {
                return Ok(readings);
            };
            if tries == TRIES || self.is_disturbed_for_good {
                self.is_disturbed_for_good = true;
                journal.withhold([], &[], concern.warning(finding));
                return Ok(readings);
            }
            journal.log(format!("{label}: taking a round again. {finding}"));
        }
    }

    /// Takes each measure that has a pace. `rotation` moves the arms on among the data folders.
    pub(super) fn take(
        &mut self,
        round: &Round,
        rotation: usize,
        paces: &[Option<Pace>],
    ) -> Result<Vec<Reading>> {
        let is_given_up = |step| self.failures.borrow().contains_key(&step);
        let measures = self.context.point.measures_by_step().zip(paces);
        let paces: Vec<_> =
            measures.map(|((step, _), pace)| pace.filter(|_| !is_given_up(step))).collect();
        let only = |is_chosen: fn(&Pace) -> bool| {
            let chosen: Vec<_> = paces.iter().map(|pace| pace.filter(is_chosen)).collect();
            chosen.iter().any(Option::is_some).then_some(chosen)
        };
        let mut values = vec![vec![None; self.context.arms.len()]; paces.len()];
        // The pacer's pauses would count in any other measure whose clock spans its step.
        let paced = only(|pace| pace.method == Method::Pacer);
        if paced.is_some() && self.pacer.get_mut().is_none() {
            *self.pacer.get_mut() = Some(Pacer::start(self.context)?);
        }
        for paces in [only(|pace| pace.method == Method::Alternate), paced].into_iter().flatten() {
            for leg in self.legs_with(&paces) {
                for arm in &round.order {
                    self.with_samples(&[*arm], None, |samples| {
                        pass::run(self, samples, &leg, &paces, &mut values)
                    })?;
                }
            }
        }
        if let Some(paces) = only(method::needs_all_servers) {
            for leg in self.legs_with(&paces) {
                self.pass_together(round, rotation, &leg, &paces, &mut values)?;
            }
            for ((measure, shares), by_arm) in
                self.context.point.measures().zip(&mut self.shares).zip(&values)
            {
                let length =
                    |value: f64| if measure.metric == Metric::Tps { value.recip() } else { value };
                shares.learn(by_arm.iter().map(|it| it.map(|it| length(it.value))));
            }
        }
        let mut readings = Vec::new();
        for (index, (measure, by_arm)) in self.context.point.measures().zip(&values).enumerate() {
            if paces[index].is_none() {
                continue;
            }
            match by_arm.iter().position(Option::is_none) {
                None => {
                    let taken: Vec<_> = by_arm.iter().flatten().copied().collect();
                    readings.push(pacer::reading(index, &taken));
                }
                Some(_) if by_arm.iter().all(Option::is_none) => {
                    let message = format!(
                        "No arm gave a value for the optional measure {}, so it is left out.",
                        measure.name
                    );
                    self.context.journal.warn(Concern::MeasureAbsent.warning(message));
                }
                Some(arm) => bail!(
                    "arm {} gave no value for {}, though another arm did",
                    self.context.arms[arm].name,
                    measure.name
                ),
            }
        }
        Ok(readings)
    }

    /// A write to a linked file may have reached another arm, and so voids the pass, also one that failed.
    fn pass_together(
        &mut self,
        round: &Round,
        rotation: usize,
        leg: &Leg,
        paces: &[Option<Pace>],
        values: &mut Values,
    ) -> Result<()> {
        loop {
            self.written_links.take();
            let answers = self.answers.clone();
            let run = |samples: &mut [Sample]| pass::run(self, samples, leg, paces, values);
            let outcome = self.with_samples(&round.order, Some(rotation), run);
            let Some(file) = self.written_links.take().pop() else { return outcome };
            self.answers = answers;
            self.context.task.cancel.check()?;
            self.context.journal.warn(Concern::LinkWritten.warning(format!(
                "A sample wrote to {}, which the arms had in common. That round was dropped, and taken again with a copy for each arm.",
                file.display()
            )));
        }
    }

    /// Resets the arms' data folders, and leaves nothing to be written back during the timing.
    fn reset(&self, arms: &[usize], rotation: Option<usize>) -> Result<Vec<PathBuf>> {
        let PointContext { workspace, journal, task, .. } = self.context;
        journal.timed(Phase::Reset, || {
            let start = Instant::now();
            let folders = self.fixtures.reset(workspace, arms, rotation)?;
            let later_steps = &self.context.point.workloads[0].steps[1..];
            for data in &folders {
                if later_steps.iter().any(|step| step.server_verb() == Some(ServerVerb::ColdStart))
                {
                    cold::undo(self.context, data)?;
                }
                workspace.account.acting(|| wal::extend(data, self.spare_wal.segments.get()))?;
            }
            host::flush(&task.dir)?;
            for arm in arms {
                workspace.account.acting(|| host::reload(&self.context.server_program(*arm)))?;
            }
            self.resets.borrow_mut().push(start.elapsed().as_secs_f64() / arms.len() as f64);
            Ok(folders)
        })
    }

    /// Starts the arms' servers in order, and gives them to `work`.
    pub(super) fn with_samples<T>(
        &self,
        arms: &[usize],
        rotation: Option<usize>,
        work: impl FnOnce(&mut [Sample]) -> Result<T>,
    ) -> Result<T> {
        let folders = self.reset(arms, rotation)?;
        let workspace = self.context.workspace;
        let segments = || {
            workspace
                .account
                .acting(|| Ok(folders.iter().map(|it| wal::segments(it).len()).collect::<Vec<_>>()))
        };
        let (before, began) = (segments()?, Instant::now());
        let result = self.context.journal.timed(Phase::Measure, || {
            let start = |(slot, (arm, data)): (usize, (&usize, &PathBuf))| {
                let (program, settings) =
                    (&self.context.server_program(*arm), &self.fixtures.settings[*arm]);
                Sample::start(
                    self.context,
                    &self.answers,
                    *arm,
                    &ServerSpec { program, data, settings, slot },
                    &self.fixtures.logins[*arm],
                )
            };
            let mut samples =
                arms.iter().zip(&folders).enumerate().map(start).collect::<Result<Vec<_>>>()?;
            // Each is allowed its timeout, but waits for the others.
            let times = arms.len() as f64 * if self.is_rehearsal { 4.0 } else { 1.0 };
            let allowance =
                Duration::from_secs_f64(times * self.context.point.sampling.timeout_seconds);
            samples.iter_mut().for_each(|sample| sample.allow(allowance));
            self.context.journal.settle();
            let result = work(&mut samples);
            if self.is_tight && arms.len() > 1 {
                let has_read = |sample: &Sample| footprint::has_read_from_disk(sample.processes());
                let has_read = workspace.account.acting(|| Ok(samples.iter().any(has_read)))?;
                self.has_read_from_disk.set(has_read);
            }
            let result = result?;
            for (arm, sample) in arms.iter().zip(&mut samples) {
                sample.check_alive()?;
                if let unknown @ None = &mut self.in_force.borrow_mut()[*arm] {
                    *unknown = Some(sample.in_force()?);
                }
            }
            Ok(result)
        });
        // Also after a failure, for these would be its cause.
        self.written_links.replace(self.fixtures.unlink_changed(workspace)?);
        arms.iter().try_for_each(|arm| self.context.arms[*arm].check_unchanged(workspace))?;
        let created =
            segments()?.into_iter().zip(before).map(|(now, before)| now.saturating_sub(before));
        self.spare_wal
            .learn(created.max().unwrap_or(0), began.elapsed().as_secs_f64() / arms.len() as f64);
        result
    }

    pub(super) fn legs(&self) -> Vec<Leg> {
        legs::of(&self.context.point.workloads[0].steps, &self.steps(), &self.disturbing)
    }

    /// Those that take a measure which has a pace.
    fn legs_with(&self, paces: &[Option<Pace>]) -> Vec<Leg> {
        let measures = self.context.point.measures_by_step().zip(paces);
        let paced: BTreeSet<_> =
            measures.filter_map(|((step, _), pace)| pace.and(Some(step))).collect();
        let takes_one =
            |leg: &Leg| leg.iter().any(|(step, it)| it.is_some() && paced.contains(step));
        self.legs().into_iter().filter(takes_one).collect()
    }

    /// The steps that are still run, each with the index of its measure.
    pub(super) fn steps(&self) -> Leg {
        let (mut measures, steps) = (0.., self.context.point.workloads[0].steps.iter());
        let all = steps.map(|step| step.measure.as_ref().and_then(|_| measures.next())).enumerate();
        all.filter(|(step, _)| !self.failures.borrow().contains_key(step)).collect()
    }
}
