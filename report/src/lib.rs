//! Derives a job's report from its raw samples. The types here are the JSON format.

mod answer;
mod calibration;
mod comparison;
mod cross_host;
mod doubts;
mod format;
mod gate;
mod history;
mod join;
mod log;
mod naming;
mod noise;
mod number;
mod overrides;
mod page;
mod profile;
mod reach;
mod review;
mod scaling;
mod suite;
mod table;
#[cfg(test)]
mod tests;
mod timeline;
mod warnings;
mod workload;

pub use calibration::Calibration;
pub use format::Format;
pub use format::html;
pub use gate::Gate;
pub use history::History;
pub use log::{LogLine, log};
pub use table::Table;

use comparison::{Change, Comparison, Increment, Measurement, Subject};

use pgduel_model::event::{self, Binary, Seconds, Warning};
use pgduel_model::job::State;
use pgduel_model::plan::{self, Plan, Source};
use pgduel_model::results::{JobRecord, PointResults};
use pgduel_model::stats::Series;
use pgduel_model::{Digest, Params};
use serde::Serialize;
use std::collections::{BTreeMap, BTreeSet};

const FORMAT: u32 = 1;

type ByArmAndName = indexmap::IndexMap<String, BTreeMap<String, String>>;

#[derive(Default, Serialize)]
pub struct Report {
    format: u32,
    job: String,
    /// Where several are joined.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    jobs: Vec<String>,
    name: String,
    state: State,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<String>,
    /// It came from another store, so it does not go on here.
    #[serde(skip)]
    imported: bool,
    submitter: String,
    submitted_at: String,
    seed: u64,
    /// Of the command that submitted the job. Each host has that of its agent.
    #[serde(skip_serializing_if = "Option::is_none")]
    pgduel_version: Option<String>,
    hosts: Vec<Host>,
    points: Vec<Point>,
    measurements: Vec<Measurement>,
    comparisons: Vec<Comparison>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    increments: Vec<Increment>,
    /// Of two arms of which neither is the baseline.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    between: Vec<Comparison>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    summaries: Vec<suite::Summary>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    failures: Vec<suite::Failure>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    plans: Vec<suite::Plans>,
    #[serde(skip_serializing_if = "Option::is_none")]
    gate: Option<Gate>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    profiles: Vec<profile::Profiles>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    timelines: Vec<timeline::Timeline>,
    reach: Vec<reach::Reach>,
    #[serde(flatten)]
    review: Option<review::Review>,
    #[serde(skip)]
    unrun: Vec<reach::Unrun>,
    scaling: Vec<scaling::Scaling>,
    cross_host: Vec<cross_host::CrossHost>,
    warnings: Vec<Warning>,
    notes: Vec<Warning>,
    /// Some host's control shows a change.
    #[serde(skip)]
    is_untrusted: bool,
    workload: workload::Workload,
    spec: String,
    /// The measures that are named by their SQL, each with a shorter name.
    #[serde(skip)]
    labels: Vec<(String, String)>,
    #[serde(skip)]
    is_quick: bool,
    /// It is a review's second job, read alone.
    #[serde(skip)]
    is_screening: bool,
    /// The names of those that the command line has given to all arms.
    #[serde(skip)]
    typed_settings: Vec<String>,
    /// Those whose text is at hand.
    #[serde(skip)]
    patch_texts: Vec<(String, String)>,
}

#[derive(Serialize)]
struct Host {
    name: String,
    #[serde(flatten)]
    facts: event::Host,
    state: State,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    fault: Option<event::Fault>,
    arms: Vec<Arm>,
    seconds: Seconds,
    /// Where several are joined.
    #[serde(skip_serializing_if = "Option::is_none")]
    job: Option<String>,
    seed: u64,
    /// The worst that any point met.
    conditions: event::Conditions,
}

#[derive(Serialize)]
struct Arm {
    name: String,
    source: String,
    commit: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    committed_at: Option<String>,
    control: bool,
    patches: Vec<Patch>,
    skipped: Vec<plan::Skipped>,
    /// Missing until the host has built the arm.
    #[serde(flatten)]
    binary: Option<Binary>,
}

#[derive(Serialize)]
struct Patch {
    name: String,
    sha256: Digest,
}

/// The host and the point that a row belongs to.
#[derive(Clone, PartialEq, Serialize)]
struct Place {
    host: String,
    params: Params,
}

#[derive(Serialize)]
struct Point {
    #[serde(flatten)]
    place: Place,
    /// In the plan.
    #[serde(skip)]
    index: usize,
    state: State,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<String>,
    fixtures: Vec<Fixture>,
    /// Rows of its pg_class have no relation behind them.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    placeholders: bool,
    /// Why the arms share a fixture, or do not.
    sharing: String,
    /// What was in force, as far as the spec or its setup have set it.
    settings: ByArmAndName,
    /// Checksums, autovacuum and initdb's options. Empty until an agent has read them back.
    cluster: ByArmAndName,
}

#[derive(Serialize)]
struct Fixture {
    arms: Vec<String>,
    pg_class_pages: u64,
    live_rows: u64,
    dead_rows: u64,
    cached: bool,
}

impl Report {
    pub fn of(record: &JobRecord) -> Self {
        let records = std::slice::from_ref(record);
        if record.plan.is_survey() {
            Self::of_review(records, &[])
        } else {
            Self::of_all(records, &[])
        }
    }

    /// One cross-host report of one or more jobs, if they are the same experiment.
    pub fn joined(records: &[JobRecord]) -> Result<Self, String> {
        Self::distrusting(records, &[])
    }

    /// The same, for jobs that have been turned to another baseline, where their controls no longer speak.
    pub fn distrusting(records: &[JobRecord], hosts: &[(String, Warning)]) -> Result<Self, String> {
        let (first, others) = records.split_first().ok_or("name a job")?;
        if join::are_one_review(records)? {
            return Ok(Self::of_review(records, hosts));
        }
        others.iter().try_for_each(|other| join::check(first, other))?;
        Ok(Self::of_all(records, hosts))
    }

    fn of_all(records: &[JobRecord], distrusted: &[(String, Warning)]) -> Self {
        let secrets = pgduel_model::Secrets::of(&records[0].plan);
        let records = &Vec::from_iter(records.iter().map(JobRecord::without_secrets));
        let JobRecord { job, plan, .. } = &records[0];
        let jobs = || records.iter().map(|record| &record.job);
        let plan_warnings = grouped(records.iter().flat_map(|it| &it.plan.warnings), |it| *it);
        let mut report = Self {
            format: FORMAT,
            job: job.id.to_string(),
            jobs: jobs().filter(|_| records.len() > 1).map(|job| job.id.to_string()).collect(),
            name: job.name.clone(),
            state: State::of_all(jobs().map(|job| job.state())),
            error: jobs().find_map(|job| job.error()).map(str::to_owned),
            submitter: job.submitter.clone(),
            submitted_at: event::timestamp(job.submitted_at),
            labels: naming::labels(plan),
            is_quick: plan.is_quick,
            is_screening: plan.review.is_some_and(|it| it.phase == plan::ReviewPhase::Screening),
            typed_settings: plan.typed_settings(),
            seed: job.seed,
            pgduel_version: plan.pgduel_version.clone(),
            imported: jobs()
                .filter(|job| !job.state().is_final())
                .all(|job| job.origin == pgduel_model::job::Origin::Import),
            workload: workload::Workload::of(plan, &secrets),
            spec: plan.spec.clone(),
            warnings: plan_warnings.into_iter().map(|(warning, _)| warning.clone()).collect(),
            ..Self::default()
        };
        let tasks =
            || records.iter().flat_map(|it| (0..it.job.tasks.len()).map(move |task| (it, task)));
        let is_alone = tasks().count() == 1;
        for (record, task) in tasks() {
            report.add_host(record, task, join::host_name(records, record, task), is_alone);
        }
        report.settle_unchanged(plan);
        report.weigh_rows_together();
        report.distrust(&[distrusted, &report.distrusted_hosts()].concat());
        report.scaling = scaling::of(&report.measurements);
        report.warnings.extend(doubts::of(&report));
        report.warnings.extend(warnings::derive(&report, plan));
        let (summary, warnings) = cross_host::of(&report);
        // No two hosts of a spread job have a point in common.
        report.cross_host =
            if job.is_spread() && records.len() == 1 { Vec::new() } else { summary };
        report.warnings.extend(warnings);
        if plan.is_quick || plan.review.is_some() {
            report.advise_options();
        }
        report.notes = report.warnings.extract_if(.., |it| it.is_note()).collect();
        let threshold = |record: &JobRecord| record.plan.gate().map(|gate| gate.threshold);
        if let Some(gate) = plan.gate()
            && records.iter().all(|record| threshold(record) == Some(gate.threshold))
        {
            report.judge_gate(gate);
        }
        report
    }

    fn add_host(&mut self, record: &JobRecord, index: usize, name: String, is_alone: bool) {
        let JobRecord { job, plan, .. } = record;
        let (task, results) = (&job.tasks[index], record.results(index));
        for (index, point) in
            plan.points.iter().enumerate().filter(|(index, _)| task.has_point(*index))
        {
            let place = Place { host: name.clone(), params: point.params.clone() };
            self.add_point(plan, index, place, task.state, results.points.get(&index));
        }
        let prefix = if is_alone { String::new() } else { format!("On {name}: ") };
        let prefixed =
            |Warning { code, message }| Warning { code, message: format!("{prefix}{message}") };
        let cores = results.host.as_ref().map_or(1, |host| host.cores);
        let choices = results.points.values().flat_map(|point| &point.choices);
        let methods: Vec<_> = choices.map(|choice| choice.pace.method).collect();
        let noise = noise::warnings(&results.conditions, cores, &methods);
        self.warnings.extend(results.warnings.into_iter().chain(noise).map(prefixed));
        let arm = |(index, arm)| Arm::new(arm, results.binaries.get(index));
        self.hosts.push(Host {
            name,
            facts: results.host.unwrap_or_default(),
            state: task.state,
            error: task.error.clone().map(|short| results.error.unwrap_or(short)),
            fault: results.fault.filter(|_| task.state == State::Failed),
            arms: plan.arms.iter().enumerate().map(arm).collect(),
            seconds: results.seconds,
            job: (!self.jobs.is_empty()).then(|| job.id.to_string()),
            seed: job.seed,
            conditions: results.conditions,
        });
    }

    fn add_point(
        &mut self,
        plan: &Plan,
        index: usize,
        place: Place,
        task: State,
        results: Option<&PointResults>,
    ) {
        let point = &plan.points[index];
        let end = results.and_then(|results| results.end.clone());
        let state = match (&end, task) {
            (Some(Ok(())), _) => State::Done,
            (Some(Err(_)), _) => State::Failed,
            (None, State::Running) if results.is_none() => State::Queued,
            (None, State::Done | State::Failed) => State::Cancelled,
            (None, state) => state,
        };
        // Samples taken before a failure are the lucky ones, so they give no result.
        if let Some(results) = results.filter(|_| state != State::Failed) {
            let all = Series::all(point, &results.choices, &results.rounds);
            all.iter().for_each(|series| self.add_series(plan, &place, series, point));
            self.add_suites(plan, point, &place, results, &all);
            self.add_profiles(plan, point, &place, &results.profiles);
            self.add_reach(plan, point, &place, &results.reach);
            self.add_timelines(plan, point, &place, &results.rounds);
        }
        let fixtures = results.map(|results| results.fixtures.clone()).unwrap_or_default();
        if let Some(made) = fixtures.made.first() {
            self.workload.upkeep.clone_from(&made.upkeep);
        }
        let fixture = |made: &event::Fixture| Fixture {
            arms: made
                .arms
                .iter()
                .filter_map(|arm| Some(plan.arms.get(*arm)?.name.clone()))
                .collect(),
            pg_class_pages: made.pg_class_pages,
            live_rows: made.live_rows,
            dead_rows: made.dead_rows,
            cached: made.cached,
        };
        let in_force =
            results.and_then(|it| it.rounds.first()).map_or(&[][..], |round| &round.in_force);
        let names = || plan.arms.iter().map(|arm| arm.name.clone());
        let settings = point.workloads.iter().enumerate().map(|(index, workload)| {
            let is_skipped =
                |name: &String| fixtures.skipped_settings.contains(&(index, name.clone()));
            let applied = workload.settings.iter().filter(|(name, _)| !is_skipped(name));
            let found = in_force.get(index).into_iter().flat_map(|it| it.settings.clone());
            applied
                .map(|(name, setting)| (name.clone(), setting.value.clone()))
                .chain(found)
                .collect()
        });
        self.points.push(Point {
            place,
            index,
            state,
            error: end.and_then(Result::err),
            fixtures: fixtures.made.iter().map(fixture).collect(),
            placeholders: point.has_placeholders(),
            settings: names().zip(settings).collect(),
            cluster: names().zip(in_force.iter().map(|it| it.cluster.clone())).collect(),
            sharing: fixtures.reason,
        });
    }

    fn patches(&self) -> impl Iterator<Item = &Patch> {
        self.hosts.iter().take(1).flat_map(|host| &host.arms).flat_map(|arm| &arm.patches)
    }

    pub fn patch_digests(&self) -> Vec<Digest> {
        Vec::from_iter(BTreeSet::from_iter(self.patches().map(|patch| patch.sha256)))
    }

    /// For the HTML, which shows the patches. `read` gives a file of the job's by its hash.
    pub fn with_patches(mut self, read: impl Fn(Digest) -> Option<Vec<u8>>) -> Self {
        /// A longer one is cut short.
        const SHOWN_BYTES: usize = 300_000;
        let text = |(digest, same): (Digest, Vec<&Patch>)| {
            let text = pgduel_model::without_secrets(&String::from_utf8_lossy(&read(digest)?));
            Some((same[0].name.clone(), pgduel_model::limits::clip(&text, SHOWN_BYTES)))
        };
        self.patch_texts =
            grouped(self.patches(), |patch| patch.sha256).into_iter().filter_map(text).collect();
        self
    }

    pub fn warnings(&self) -> &[Warning] {
        &self.warnings
    }

    pub fn notes(&self) -> &[Warning] {
        &self.notes
    }

    pub fn gate(&self) -> Option<&Gate> {
        self.gate.as_ref()
    }
}

impl Arm {
    fn new(arm: &plan::Arm, binary: Option<&Binary>) -> Self {
        let (source, commit, committed_at) = match &arm.source {
            Source::Installation { path } => (path.clone(), None, None),
            // Earlier releases stored a URL's query.
            Source::Archive { origin, commit, committed_at, .. } => (
                pgduel_model::public_address(origin),
                commit.clone(),
                committed_at.map(event::timestamp),
            ),
        };
        let patches = arm
            .patches
            .iter()
            .map(|patch| Patch { name: patch.name.clone(), sha256: patch.digest });
        Self {
            name: arm.name.clone(),
            control: arm.is_control,
            source,
            commit,
            committed_at,
            patches: patches.collect(),
            skipped: arm.skipped.clone(),
            binary: binary.cloned(),
        }
    }
}

/// Items by key, both in order of first appearance.
fn grouped<K: PartialEq, T>(
    items: impl IntoIterator<Item = T>,
    key: impl Fn(&T) -> K,
) -> Vec<(K, Vec<T>)> {
    let mut groups: Vec<(K, Vec<T>)> = Vec::new();
    for item in items {
        let key = key(&item);
        match groups.iter_mut().rfind(|(other, _)| *other == key) {
            Some((_, group)) => group.push(item),
            None => groups.push((key, vec![item])),
        }
    }
    groups
}
