//! One task: check that it fits, build each arm, then for each point make the fixture and take pairs.

use crate::context::{self, PointContext};
use crate::journal::{self, Journal, Phase};
use crate::machine::undisturbing;
use crate::sampling::{self, Forecast};
use crate::{arm, build, fixture, preflight, task::Task, trial, workspace::Workspace};
use anyhow::Result;
use pgduel_model::Concern;
use pgduel_model::event::{Event, fingerprints};

pub(crate) fn run(task: &Task, workspace: &Workspace, journal: &Journal) -> Result<()> {
    let Task { plan, cancel, .. } = task;
    let _awake = workspace.stay_awake()?;
    journal.record(Event::Started(task.host.clone()));
    arm::check_cold_start(task)?;
    preflight::check(task, journal)?;
    arm::check_cpu_events(plan)?;

    let build = || build::all(task, workspace, journal);
    let arms = &task.unless_stopping(undisturbing(journal, cancel, Phase::Build, build))??;
    let binaries: Vec<_> = arms.iter().map(|arm| arm.installation.binary.clone()).collect();
    let pending = task.pending_points(&binaries);
    let is_known = plan.tracking.as_ref().is_some_and(|it| it.knows(&fingerprints(&binaries)));
    journal.record(Event::Built(binaries));
    if is_known {
        journal.warn(Concern::AlreadyMeasured.warning("These binaries equal those of a commit that the series has, so they are not measured again."));
        return Ok(());
    }
    for (index, arm) in arms.iter().enumerate() {
        preflight::check_counters(plan, index, &arm.installation.binary.version)?;
    }

    let (mut failures, mut sampling_seconds) = (Vec::new(), 0.0);
    for (place, &index) in pending.iter().enumerate() {
        cancel.check()?;
        let point = &plan.points[index];
        let label = context::label(point, place + 1, pending.len());
        let context =
            PointContext { task, workspace, journal, arms, index, point, label, probe: None };
        let later = pending[place + 1..].iter().map(|later| &plan.points[*later]);
        let mut forecast = Forecast::new(journal, plan, point, later, sampling_seconds);
        let taken = task.unless_stopping(take_point(&context, &mut forecast))?;
        sampling_seconds += forecast.spent();
        let error = taken.as_ref().err().map(journal::message);
        failures.extend(taken.err());
        journal.record(Event::PointEnded { point: index, error });
        undisturbing(journal, cancel, Phase::Reset, || fixture::discard(workspace))?;
    }
    let own = (0..plan.points.len()).filter(|index| task.has_point(*index)).count();
    let count = format!("{} of {own} points failed", failures.len());
    failures.into_iter().next().map_or(Ok(()), |first| Err(first.context(count)))
}

fn take_point(context: &PointContext, forecast: &mut Forecast) -> Result<()> {
    let PointContext { task, journal, index, .. } = *context;
    // A point that has failed may have left some.
    journal.take_doubts();
    let fixtures = undisturbing(journal, &task.cancel, Phase::Fixture, || fixture::make(context))?;
    journal.record(Event::PointStarted { point: index, fixtures: fixtures.facts.clone() });
    if task.plan.is_survey() {
        return trial::survey(context, &fixtures);
    }
    sampling::take_pairs(context, &fixtures, forecast)
}
