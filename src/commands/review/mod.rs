//! `review`: one job finds the workloads that run a patch, a second times them, and a third confirms what seems to have changed.

mod choice;

use super::{Context, Signals, duel, fleet, run};
use crate::cli::{JobOptions, ReviewOptions};
use crate::library::{self, Workload};
use crate::output::{Exit, bad_input, say};
use crate::planning::Prepared;
use anyhow::Result;
use choice::Survey;
use pgduel_model::job::Selector;
use pgduel_model::plan::{Gate, Plan, Review, ReviewPhase};
use pgduel_model::{results::JobRecord, spec};
use pgduel_report::Report;
use std::time::Duration;

const DEFAULT_TIME: Duration = Duration::from_secs(20 * 60);
/// Of the time that the survey leaves. Whatever is not used goes to the confirmation too.
const SCREENING_SHARE: f64 = 0.55;
/// The whole library needs more for its first pairs.
const SCREENING_SHARE_OF_ALL: f64 = 0.85;
/// Rounds to plan for, with the trial and the cross-check. A confirmation must outlast one that is in doubt.
const SCREENING_ROUNDS: f64 = 18.0;
const CONFIRMATION_ROUNDS: f64 = 38.0;
/// Starting the servers takes most of a round of few workloads, so those get so many times their repeats.
const SCREENING_STRETCH: i64 = 2;
const MOST_STRETCH: i64 = 4;
/// What a job takes besides its sampling, once its fixtures are cached.
const SECONDS_AROUND_A_JOB: f64 = 8.0;
/// Less gives no verdict for even one workload.
const FEWEST_SECONDS: f64 = 20.0;

struct Reviewer<'a> {
    context: &'a Context,
    options: &'a ReviewOptions,
    signals: Signals,
    prepared: Prepared,
    id: u32,
    records: Vec<JobRecord>,
}

pub(super) async fn review(
    context: &Context,
    options: ReviewOptions,
    mut signals: Signals,
) -> Result<Exit> {
    check(&options)?;
    // Any spec will do to pin the arms.
    let first = library::in_detail().next().map(|it| it.name.clone());
    let job = JobOptions { spec: first, changes: options.changes.clone(), ..JobOptions::default() };
    let mut prepared = duel::prepare(context, job, &options.host, &mut signals).await?;
    prepared.plan.name = title(&prepared.plan);
    let candidates = candidates(&prepared, options.all)?;
    let (id, records) = (fastrand::u32(..), Vec::new());
    let mut reviewer = Reviewer { context, options: &options, signals, prepared, id, records };

    reviewer.run(ReviewPhase::Survey, &candidates, 1, None).await?;
    let survey = Survey::of(&reviewer.records[0], &candidates);
    if !reviewer.records[0].is_complete() {
        return reviewer.conclude(&[]).await;
    } else if !options.all && !survey.has_patch {
        return Err(bad_input(
            "the arms differ by more than a patch. To time the whole library, give --all.",
        ));
    }
    let share = if options.all { SCREENING_SHARE_OF_ALL } else { SCREENING_SHARE };
    let seconds = (reviewer.seconds_left() * share).max(FEWEST_SECONDS);
    let (chosen, stretch) = match options.all {
        true => (survey.all(), 1),
        false => (survey.choose(seconds / SCREENING_ROUNDS, SCREENING_STRETCH), SCREENING_STRETCH),
    };
    if options.dry_run || chosen.is_empty() {
        return reviewer.conclude(&chosen).await;
    }

    say(&format!("timing {} of {} workloads", chosen.len(), candidates.len()));
    reviewer.run(ReviewPhase::Screening, &chosen, stretch, Some(seconds)).await?;
    let seconds = reviewer.seconds_left().max(FEWEST_SECONDS);
    let suspects = Report::of(&reviewer.records[1]).suspects();
    let fitting = |stretch| {
        (survey.as_many_as_fit(&suspects, seconds / CONFIRMATION_ROUNDS, stretch), stretch)
    };
    let roomy = (SCREENING_STRETCH..=MOST_STRETCH)
        .rev()
        .map(fitting)
        .find(|(all, _)| all.len() == suspects.len());
    let (suspects, stretch) = roomy.unwrap_or_else(|| fitting(SCREENING_STRETCH));
    if !suspects.is_empty() {
        say(&format!("taking fresh pairs of {} that seem to have changed", suspects.len()));
        reviewer.run(ReviewPhase::Confirmation, &suspects, stretch, Some(seconds)).await?;
    }
    reviewer.conclude(&[]).await
}

fn check(ReviewOptions { changes, all, .. }: &ReviewOptions) -> Result<()> {
    let of_one_benchmark = [
        ("--set", !changes.set.is_empty()),
        ("--repeat", changes.repeat.is_some()),
        ("--counter", !changes.counter.is_empty()),
    ];
    if let Some((option, _)) = of_one_benchmark.iter().find(|(_, is_given)| *is_given) {
        Err(bad_input(format!(
            "{option} is not for a review. Give it to `pgduel run`, with a workload's name."
        )))
    } else if changes.no_reach && !all {
        Err(bad_input("a review chooses its workloads by their reach, so --no-reach needs --all"))
    } else if !changes.makes_arms() {
        Err(bad_input("a review needs a patch: give --base and --patch, or --commitfest"))
    } else {
        Ok(())
    }
}

fn title(plan: &Plan) -> String {
    let own = plan.arms.iter().flat_map(|arm| &arm.patches[..arm.own_patches]).next();
    let title = own.map_or("review".into(), |patch| format!("review of {}", patch.name));
    pgduel_model::limits::clip(&title, 100)
}

/// Those that the arms' versions can run, and that leave the user's settings in force.
fn candidates(
    Prepared { plan, cache, sources, overrides }: &Prepared,
    all: bool,
) -> Result<Vec<&'static Workload>> {
    let code =
        |arm: usize| (sources[arm].as_ref().map(|it| it.digest()), &plan.arms[arm].extensions);
    let version = pgduel_agent::oldest_version(plan, cache)?.unwrap_or(u32::MAX);
    if plan.arms.len() == 1 {
        return Err(bad_input(
            "a review needs an arm to compare: add --patch, or --arm with --all",
        ));
    } else if !all && (1..plan.arms.len()).all(|arm| code(arm) == code(0)) {
        return Err(bad_input("no arm has a patch. To time the whole library, give --all."));
    } else if version < library::OLDEST_VERSION {
        let oldest = library::OLDEST_VERSION;
        return Err(bad_input(format!("the library needs PostgreSQL {oldest} or later")));
    }
    let every: Vec<_> =
        if all { library::in_bundles().collect() } else { library::in_detail().collect() };
    let settings = || overrides.settings.iter().chain(&overrides.vary);
    let fits = |it: &&Workload| it.since <= version && !settings().any(|(name, _)| it.names(name));
    Ok(every.into_iter().filter(fits).collect())
}

impl Reviewer<'_> {
    async fn run(
        &mut self,
        phase: ReviewPhase,
        workloads: &[&Workload],
        stretch: i64,
        seconds: Option<f64>,
    ) -> Result<()> {
        let Prepared { plan, overrides, .. } = &mut self.prepared;
        let mut text =
            library::spec(&plan.name.replace("${", "${$}{"), workloads, stretch).to_string();
        text += match phase {
            // There each step has it to itself.
            ReviewPhase::Survey => "\n[sampling]\ntimeout = \"1m\"\n",
            // It need not settle a row, since what stands out gets fresh pairs.
            ReviewPhase::Screening => "\n[sampling]\nmax_pairs = 32\n",
            ReviewPhase::Confirmation => "",
        };
        overrides.time = seconds.map(Duration::from_secs_f64);
        *plan = spec::with_spec(plan, &text, overrides).map_err(bad_input)?;
        plan.review = Some(Review { id: self.id, phase });
        plan.counts_reach &= phase == ReviewPhase::Survey;
        // Later jobs go to the very hosts of the first.
        let tasks = self.records.first().map(|first| &first.job.tasks);
        let named =
            tasks.map(|all| Vec::from_iter(all.iter().map(|it| Selector::named(&it.host_name()))));
        let on = named.as_ref().unwrap_or(&self.options.on);
        match self.options.gate.fail_if_worse {
            // It has no rows, and only carries the threshold for the report.
            Some(threshold) if plan.is_survey() => {
                plan.points[0].sampling.gate = Some(Gate { threshold, rows: 1 });
            }
            Some(threshold) => plan.set_gate(threshold, on.len().max(1)).map_err(bad_input)?,
            None => {}
        }
        let (request, host) = (fleet::request_on(on), &self.options.host);
        let record =
            duel::run(self.context, &self.prepared, request, host, &mut self.signals).await?;
        self.records.push(record);
        Ok(())
    }

    /// For the sampling of one more job, on the slowest host. Waiting for a host does not count.
    fn seconds_left(&self) -> f64 {
        let spent = |record: &JobRecord| {
            let of_task = |task| {
                let seconds = record.results(task).seconds;
                // In a later job, that is the linking of layouts.
                seconds.total - if record.plan.is_survey() { seconds.build } else { 0.0 }
            };
            (0..record.job.tasks.len()).map(of_task).fold(0.0, f64::max)
        };
        let time = self.options.changes.time.unwrap_or(DEFAULT_TIME).as_secs_f64();
        time - self.records.iter().map(spent).sum::<f64>() - SECONDS_AROUND_A_JOB
    }

    /// `untimed` are the workloads that a dry run has chosen.
    async fn conclude(&self, untimed: &[&Workload]) -> Result<Exit> {
        let mut report = Report::joined(&self.records).map_err(anyhow::Error::msg)?;
        report.add_untimed(untimed.iter().map(|it| it.name.clone()));
        let is_broken = report.has_broken_workloads();
        let of_gate = self.context.reporting.deliver(report, &self.context.target).await?;
        let exits = Vec::from_iter(self.records.iter().map(run::exit_code));
        let has_failed = exits.contains(&Exit::Failed) || is_broken;
        Ok(if has_failed { Exit::Failed } else { of_gate })
    }
}
