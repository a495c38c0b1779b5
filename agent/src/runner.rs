//! One task: check that it fits, build each arm, then for each point make the fixture and take pairs.

use crate::build::{self, Built};
use crate::journal::{self, Journal, Phase};
use crate::machine::{MachineLock, Use};
use crate::measure::{self, Answers, Forecast};
use crate::{Cancel, account::Account, fixture, host, workspace::Workspace};
use crate::{postgres::SqlError, preflight::Preflight};
use anyhow::{Result, bail};
use pgduel_model::describe_params;
use pgduel_model::event::{Event, Resume, Warning, fingerprints};
use pgduel_model::plan::{Plan, Point};
use pgduel_source::Cache;
use std::path::PathBuf;
use std::time::{Duration, Instant};

const THROTTLED: &str = "pgduel was started as background work, which macOS throttles and may keep on efficiency cores. \
                         Start it from a terminal, or give its launchd job the ProcessType Interactive.";

pub(crate) struct Task {
    pub dir: PathBuf,
    pub account: Account,
    pub cache: Cache,
    pub fixture_cache_bytes: u64,
    pub plan: Plan,
    pub seed: u64,
    pub resume: Resume,
    pub cancel: Cancel,
    /// How long after a failure a request to stop may still explain it.
    pub grace: Duration,
}

/// What the work on one point has at hand.
pub(crate) struct Bench<'a> {
    pub task: &'a Task,
    pub workspace: &'a Workspace,
    pub journal: &'a Journal,
    pub arms: &'a [Built],
    pub index: usize,
    pub point: &'a Point,
    /// Names the point in progress lines.
    pub label: String,
    pub answers: Answers,
}

impl Bench<'_> {
    pub(crate) fn lock_machine(&self, purpose: Use) -> Result<MachineLock> {
        MachineLock::take(purpose, self.journal, &self.task.cancel)
    }

    /// Each arm starts at another layout, so that even arms of one build meet in different ones.
    pub(crate) fn server_program(&self, arm: usize, layout: Option<usize>) -> PathBuf {
        let layout = layout
            .zip(self.point.sampling.layouts)
            .map(|(layout, layouts)| (layout + arm) % layouts);
        self.arms[arm].installation.program(&build::server_name(layout))
    }
}

pub(crate) fn run(task: &Task, workspace: &Workspace, journal: &Journal) -> Result<()> {
    let _awake = workspace.stay_awake()?;
    journal.record(Event::Started(host::describe(&task.dir)));
    if host::is_throttled() {
        journal.warn(Warning::new("throttled", THROTTLED));
    }
    let preflight =
        Preflight::of(&task.plan, &task.resume.finished_points, &task.dir, &task.account)?;
    journal.log(preflight.to_text());
    preflight.warnings.iter().for_each(|warning| journal.warn(warning.clone()));
    preflight.verdict()?;
    let arms = work(task, journal, Phase::Build, || build::all(task, workspace, journal));
    let arms = unless_stopping(task, arms)??;
    let binaries: Vec<_> = arms.iter().map(|arm| arm.installation.binary.clone()).collect();
    let pending = pending_points(task, fingerprints(&binaries) == task.resume.fingerprints);
    journal.record(Event::Built(binaries));

    let mut failures = Vec::new();
    for (place, &index) in pending.iter().enumerate() {
        task.cancel.check()?;
        let point = &task.plan.points[index];
        let label = label(point, place + 1, pending.len());
        let bench = Bench {
            task,
            workspace,
            journal,
            arms: &arms,
            index,
            point,
            label,
            answers: Answers::default(),
        };
        let later = pending[place + 1..].iter().map(|later| &task.plan.points[*later]);
        let taken = unless_stopping(task, take_point(&bench, Forecast::new(point, later)))?;
        let error = taken.err().map(|error| journal::message(&error));
        failures.extend(error.clone());
        journal.record(Event::PointEnded { point: index, error });
        work(task, journal, Phase::Reset, || fixture::discard(workspace))?;
    }
    if let Some(first) = failures.first() {
        bail!("{} of {} points failed: {first}", failures.len(), task.plan.points.len());
    }
    Ok(())
}

fn take_point(bench: &Bench, forecast: Forecast) -> Result<()> {
    let fixtures = work(bench.task, bench.journal, Phase::Fixture, || fixture::make(bench))?;
    bench
        .journal
        .record(Event::PointStarted { point: bench.index, fixtures: fixtures.facts.clone() });
    measure::take_pairs(bench, &fixtures, forecast)
}

/// Slurm and systemd signal every process, and may reach a server or make before the agent. That is
/// no failure of the job's.
fn unless_stopping<T>(task: &Task, outcome: Result<T>) -> Result<Result<T>> {
    if let Err(error) = &outcome {
        let grace = if SqlError::is_rejection(error) { Duration::ZERO } else { task.grace };
        let start = Instant::now();
        task.cancel.wait_for(|| Ok((start.elapsed() >= grace).then_some(())))?;
        task.cancel.check()?;
    }
    Ok(outcome)
}

/// Does what would disturb another process's timing.
fn work<T>(
    task: &Task,
    journal: &Journal,
    phase: Phase,
    work: impl FnOnce() -> Result<T>,
) -> Result<T> {
    let _lock = MachineLock::take(Use::Work, journal, &task.cancel)?;
    journal.timed(phase, work)
}

pub(crate) fn lock_workspace(task: &Task, journal: &Journal) -> Result<Workspace> {
    let start = Instant::now();
    let workspace = task.cancel.wait_for(|| {
        let workspace = Workspace::try_take(&task.dir, &task.account, &task.cancel)?;
        if workspace.is_none() {
            journal.stage("waiting for another job in this folder");
        }
        Ok(workspace)
    });
    journal.discount(start.elapsed());
    workspace
}

/// Small points first, so that a long job shows something early.
fn pending_points(task: &Task, has_same_binaries: bool) -> Vec<usize> {
    let is_finished =
        |index: &usize| has_same_binaries && task.resume.finished_points.contains(index);
    let mut pending: Vec<_> =
        (0..task.plan.points.len()).filter(|index| !is_finished(index)).collect();
    pending.sort_by_key(|index| task.plan.points[*index].size());
    pending
}

fn label(point: &Point, place: usize, count: usize) -> String {
    match describe_params(&point.params) {
        params if params.is_empty() => format!("point {place}/{count}"),
        params => format!("point {place}/{count} ({params})"),
    }
}
