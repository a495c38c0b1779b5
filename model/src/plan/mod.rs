//! A validated spec with every point spelled out and every input pinned.

mod data;
mod gate;
mod increments;
mod looks;
mod measure;
mod pgbench;
mod review;
mod servers;
mod spec_text;
mod stored;
mod tracking;
mod workload;

pub use data::{DataFile, Include, Script, ScriptKind};
pub use gate::Gate;
pub use looks::{Look, PAIRS_FOR_INTERVAL};
pub use measure::*;
pub use pgbench::{Pgbench, PgbenchScript};
pub use review::{Review, ReviewPhase};
pub use servers::{Network, PRIMARY, Server, Servers, Transport, Wait};
pub(crate) use spec_text::RUN_IT_WITH;
pub use tracking::{Purpose, Revision, Tracking};
pub use workload::*;

use crate::{Digest, Params, Template, concern::Warning, limits};
use serde::{Deserialize, Serialize};
use std::{collections::BTreeSet, fmt, str::FromStr};

pub(crate) const EXPLAIN_TIMERS: [&str; 2] = ["Planning Time", "Execution Time"];
/// Among a plan's clients, for a shell that may run any of them.
pub const ANY_PROGRAM: &str = "*";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Plan {
    pub name: String,
    /// Of the command that submitted it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pgduel_version: Option<String>,
    /// The text that this plan was made from, without its secrets. Other sizes are planned from it.
    pub spec: String,
    /// The same with the command line's changes, if there are any.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub spec_as_run: Option<String>,
    /// The first is the baseline.
    pub arms: Vec<Arm>,
    pub build: Build,
    pub share: Share,
    /// Fixtures neither come from the cache nor go into it.
    #[serde(default)]
    pub fresh_fixtures: bool,
    /// Options for every arm's initdb.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub initdb: Vec<String>,
    /// Of the steps' database, in place of the dump's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub locale: Option<String>,
    /// The setup's tables are neither analyzed nor vacuumed.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub skips_upkeep: bool,
    /// The arms' answers are not compared.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub answers_may_differ: bool,
    /// Each point ends with samples under a profiler.
    #[serde(default)]
    pub profiles: bool,
    /// It has no spec, so pgduel readies the tables, the buffers and the session as a spec's author would.
    #[serde(default, rename = "loads_buffers", skip_serializing_if = "std::ops::Not::not")]
    pub is_quick: bool,
    /// The setting that `--vary` gives each arm another value of.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub varied: Option<String>,
    /// For a job of `track`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tracking: Option<Tracking>,
    /// The smallest points also count which of the changed code they run.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub counts_reach: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub review: Option<Review>,
    pub seed: Option<u64>,
    pub points: Vec<Point>,
    pub warnings: Vec<Warning>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Arm {
    pub name: String,
    pub source: Source,
    /// How many of the patches are the arm's own. The instrumentation follows them.
    pub own_patches: usize,
    pub patches: Vec<Patch>,
    /// What came with the patches, but is not applied.
    #[serde(default)]
    pub skipped: Vec<Skipped>,
    /// A second copy of the baseline, which shows what the method makes of no change.
    pub is_control: bool,
    /// In place of the plan's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub build: Option<Build>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub extensions: Vec<Extension>,
}

/// A source for PGXS, as a tar archive.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Extension {
    pub digest: Digest,
    pub origin: String,
    pub commit: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum Source {
    Installation {
        path: String,
    },
    /// Every other kind of source is pinned as a tar archive.
    Archive {
        digest: Digest,
        origin: String,
        commit: Option<String>,
        /// The commit's date, in seconds since 1970.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        committed_at: Option<u64>,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Patch {
    pub name: String,
    pub digest: Digest,
    /// Which of the file's diffs to apply, counted from 1; otherwise all.
    pub part: Option<usize>,
    /// Where what the user named holds several diffs: each of this patch's, as `FILE#N: its files`.
    #[serde(default)]
    pub diffs: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Skipped {
    pub name: String,
    pub reason: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Build {
    pub cflags: String,
    pub configure: Vec<String>,
    /// As asked for. [`Sampling::layouts`] has what follows from it.
    pub layouts: Option<usize>,
    #[serde(default, skip_serializing_if = "BuildSystem::is_make")]
    pub system: BuildSystem,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum BuildSystem {
    #[default]
    Make,
    Meson,
}

impl BuildSystem {
    pub fn is_make(&self) -> bool {
        *self == Self::Make
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Share {
    Auto,
    Always,
    Never,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Point {
    pub params: Params,
    pub setup: Vec<Stage>,
    /// One for each arm. They differ in settings and SQL, never in measures.
    pub workloads: Vec<Workload>,
    pub sampling: Sampling,
    #[serde(default)]
    pub needs: Needs,
    /// Arms to compare besides each with the baseline: the second has one patch more than the first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub increments: Vec<[usize; 2]>,
    /// More arms to compare with each other, the reference first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub between: Vec<[usize; 2]>,
}

/// What the spec tells the preflight, beyond what its setup shows.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Needs {
    pub relations: Option<u64>,
    /// Held by one transaction.
    pub locks: u64,
    /// In each data folder, besides the relations' catalog rows.
    pub disk_bytes: u64,
    /// Of one backend.
    pub memory_bytes: u64,
    /// Besides creating the relations.
    pub setup_seconds: f64,
    pub sample_seconds: Option<f64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sampling {
    pub pairs: Pairs,
    /// Under `Pairs::AtMost`. A plan without them has three, as in the first release.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub looks: Vec<Look>,
    /// As a fraction: 0.02 is 2%.
    pub margin: f64,
    /// `None` leaves the choice to a trial.
    pub method: Option<Method>,
    pub timeout_seconds: f64,
    /// The most that the trials and rounds of all points may take together.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub time_seconds: Option<f64>,
    /// The length of a turn; `None` leaves it to the trial.
    pub slice_seconds: Option<f64>,
    /// The least number, where each pair gets its own. `None` leaves each arm as it was built.
    pub layouts: Option<usize>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gate: Option<Gate>,
    /// How many the whole job has. A change is sampled until it holds among so many.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rows: Option<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Pairs {
    Exactly(usize),
    AtMost(usize),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Method {
    Alternate,
    Interleave,
    Lockstep,
    Pacer,
    Timeshare,
}

/// A method, with the length of its turns.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pace {
    pub method: Method,
    /// For lockstep, timeshare and the pacer.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub slice_seconds: Option<f64>,
    /// For interleave.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub repeats_a_turn: Option<u64>,
}

impl Pace {
    pub const ALTERNATE: Self =
        Self { method: Method::Alternate, slice_seconds: None, repeats_a_turn: None };
}

impl fmt::Display for Pace {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match (self.slice_seconds, self.repeats_a_turn) {
            (Some(seconds), _) => {
                write!(f, "{}, {} ms", self.method, (seconds * 1e6).round() / 1e3)
            }
            (_, Some(repeats)) => write!(f, "{}, {repeats} a turn", self.method),
            _ => self.method.fmt(f),
        }
    }
}

impl Method {
    pub(crate) const CHOICES: [(&str, Option<Self>); 6] = [
        ("auto", None),
        ("alternate", Some(Self::Alternate)),
        ("interleave", Some(Self::Interleave)),
        ("lockstep", Some(Self::Lockstep)),
        ("pacer", Some(Self::Pacer)),
        ("timeshare", Some(Self::Timeshare)),
    ];

    /// Otherwise times are by the wall clock.
    pub fn gives_cpu_time(self) -> bool {
        match self {
            Self::Alternate | Self::Interleave | Self::Timeshare => false,
            Self::Lockstep | Self::Pacer => true,
        }
    }
}

impl fmt::Display for Method {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let choice = Self::CHOICES.iter().find(|(_, method)| *method == Some(*self));
        f.write_str(choice.expect("every method is a choice").0)
    }
}

impl Pairs {
    pub fn most(self) -> usize {
        let (Self::Exactly(pairs) | Self::AtMost(pairs)) = self;
        pairs
    }
}

impl Point {
    /// The steps' own measures, and then all their extras.
    pub fn measures(&self) -> impl Iterator<Item = &Measure> {
        self.measures_by_step().map(|(_, measure)| measure)
    }

    /// The same, each with the index of its step.
    pub fn measures_by_step(&self) -> impl Iterator<Item = (usize, &Measure)> {
        let steps = || self.workloads[0].steps.iter().enumerate();
        let own = steps().filter_map(|(index, step)| Some((index, step.measure.as_ref()?)));
        own.chain(steps().flat_map(|(index, step)| step.extras.iter().map(move |it| (index, it))))
    }

    /// Their names and roles are the same in every arm.
    pub fn servers(&self) -> &Servers {
        &self.workloads[0].servers
    }

    /// The first integer param, which by convention says how large the point is.
    pub fn size(&self) -> i64 {
        self.params.values().find_map(crate::Value::integer).unwrap_or(1)
    }

    /// Every two arms that are compared, the reference first.
    pub(crate) fn matches(&self) -> impl Iterator<Item = [usize; 2]> {
        (1..self.workloads.len())
            .map(|arm| [0, arm])
            .chain(self.increments.iter().chain(&self.between).copied())
    }

    /// Whether the setup writes rows into pg_class that have no relation behind them.
    pub fn has_placeholders(&self) -> bool {
        self.setup.iter().any(|stage| {
            stage.times > 0 && stage.statements().iter().any(|it| crate::sql::fills_pg_class(it))
        })
    }

    pub fn sets_up_by_program(&self) -> bool {
        self.setup.iter().any(Stage::has_client)
    }

    fn is_sound(&self, arms: usize) -> bool {
        let shape = |step: &Step| {
            let kind = (std::mem::discriminant(&step.action), step.server_verb(), step.on);
            (step.number, step.repeat, step.auto, step.measure.clone(), step.extras.clone(), kind)
        };
        let alike = |workload: &Workload| {
            let baseline = &self.workloads[0];
            workload.steps.iter().map(shape).eq(baseline.steps.iter().map(shape))
                && workload.servers.are_sound(&baseline.servers)
                && limits::DELAY_SECONDS.contains(&workload.network.delay_seconds)
                && workload.steps.iter().all(|step| {
                    step.repeat > 0
                        && (step.measure.is_some() || step.extras.is_empty())
                        && workload.servers.include(step.on, &step.waits)
                })
        };
        let pairs_are_sound = match self.sampling.pairs {
            Pairs::Exactly(pairs) => (1..=limits::PAIRS).contains(&pairs),
            Pairs::AtMost(pairs) => (32..=limits::PAIRS).contains(&pairs),
        };
        let mut stage_timeouts = self.setup.iter().flat_map(|stage| stage.timeout_seconds);
        let mut compared = self.increments.iter().chain(&self.between);
        self.workloads.len() == arms
            && self.workloads.iter().all(alike)
            && self.measures().count() <= limits::MEASURES
            && self.setup.iter().all(|stage| self.servers().include(stage.on, &stage.waits))
            && pairs_are_sound
            && self.sampling.has_sound_looks()
            && self.increments.len() < arms
            && self.between.len() <= 2 * arms
            && self.setup.iter().flat_map(Stage::data).all(DataFile::has_plain_name)
            && stage_timeouts.all(|it| (0.0..=1e9).contains(&it))
            && compared.all(|[before, after]| before < after && *after < arms)
            && self.sampling.slice_seconds.is_none_or(|it| limits::SLICE_SECONDS.contains(&it))
            && (0.0..=1e9).contains(&self.sampling.timeout_seconds)
    }
}

impl Arm {
    pub fn is_installed(&self) -> bool {
        matches!(self.source, Source::Installation { .. })
    }
}

impl Plan {
    /// Of all points and arms.
    pub fn steps(&self) -> impl Iterator<Item = &Step> {
        self.points.iter().flat_map(|point| &point.workloads).flat_map(|workload| &workload.steps)
    }

    pub fn stages(&self) -> impl Iterator<Item = &Stage> {
        self.points.iter().flat_map(|point| &point.setup)
    }

    pub fn has_shell(&self) -> bool {
        self.stages().any(|stage| matches!(stage.work, Work::Shell(_)))
            || self.steps().any(|step| matches!(step.action.inner(), Action::Shell(_)))
    }

    /// Every file that the plan refers to by hash.
    pub fn inputs(&self) -> Vec<Digest> {
        let archives = self.arms.iter().filter_map(|arm| match arm.source {
            Source::Archive { digest, .. } => Some(digest),
            Source::Installation { .. } => None,
        });
        let extensions = self.arms.iter().flat_map(|arm| &arm.extensions).map(|it| it.digest);
        let data = self.data().map(|file| file.digest);
        let all = archives.chain(self.patch_digests()).chain(extensions).chain(data);
        BTreeSet::from_iter(all).into_iter().collect()
    }

    /// Those that a coordinator must hold. The agent of a `run` has the data in its cache already.
    pub fn uploads(&self, is_run: bool) -> Vec<Digest> {
        let kept: BTreeSet<_> = self.data().filter(|_| is_run).map(|file| file.digest).collect();
        self.inputs().into_iter().filter(|input| !kept.contains(input)).collect()
    }

    pub fn data(&self) -> impl Iterator<Item = &DataFile> {
        self.stages().flat_map(Stage::data)
    }

    pub fn build_of<'a>(&'a self, arm: &'a Arm) -> &'a Build {
        arm.build.as_ref().unwrap_or(&self.build)
    }

    /// Call when the arms have changed.
    pub(crate) fn count_rows(&mut self) {
        let rows = self.points.iter().map(|it| it.measures().count() * it.matches().count()).sum();
        self.points.iter_mut().for_each(|point| point.sampling.rows = Some(rows));
    }

    pub fn is_survey(&self) -> bool {
        self.review.is_some_and(|it| it.phase == ReviewPhase::Survey)
    }

    /// A point's claim on the job's `time`. Those of a review differ widely in their numbers of measures.
    pub fn weight(&self, point: &Point) -> f64 {
        /// Starting the servers takes about as long as so many.
        const START: f64 = 8.0;
        self.review.map_or(1.0, |_| START + point.measures().count() as f64)
    }

    pub fn has_layouts(&self) -> bool {
        self.points.iter().any(|point| point.sampling.layouts.is_some())
    }

    pub fn patch_digests(&self) -> impl Iterator<Item = Digest> {
        self.arms.iter().flat_map(|arm| &arm.patches).map(|patch| patch.digest)
    }

    /// The names of the arms' programs that setups and steps run.
    pub fn clients(&self) -> BTreeSet<String> {
        let name = |words: &[Template]| words.first().cloned().map(String::from);
        let of_steps = self.steps().filter_map(|step| match step.action.inner() {
            Action::Program(words) => name(words),
            Action::Pgbench(_) => Some("pgbench".to_owned()),
            _ => None,
        });
        let of_shells = self.has_shell().then(|| ANY_PROGRAM.to_owned());
        let of_stage = |stage: &Stage| match &stage.work {
            Work::Program(words) => name(words),
            Work::Script(script) => Some(script.kind.program().to_owned()),
            Work::Sql(_) | Work::Bulk(_) | Work::Shell(_) => None,
        };
        self.stages().filter_map(of_stage).chain(of_steps).chain(of_shells).collect()
    }

    pub fn to_json(&self) -> String {
        serde_json::to_string(self).expect("a plan has only string map keys")
    }
}

/// Reads a plan from the wire or a file, and checks what later code relies on.
impl FromStr for Plan {
    type Err = String;

    fn from_str(json: &str) -> Result<Self, String> {
        if json.len() as u64 > limits::PLAN_BYTES {
            return Err(format!("the plan is over {}", limits::mib(limits::PLAN_BYTES)));
        }
        let plan: Self = serde_json::from_str(json).map_err(|e| format!("unreadable plan: {e}"))?;
        plan.arms.iter().try_for_each(|arm| limits::check_name(&arm.name))?;
        let sound = (1..=limits::ARMS).contains(&plan.arms.len())
            && (1..=limits::POINTS).contains(&plan.points.len())
            && plan.arms.iter().all(|arm| arm.own_patches <= arm.patches.len())
            && plan.name.len() <= limits::TITLE_BYTES
            && plan.points.iter().all(|point| point.is_sound(plan.arms.len()))
            && plan.build.layouts.is_none_or(|layouts| limits::LAYOUTS.contains(&(layouts as i64)));
        if sound { Ok(plan) } else { Err("the plan is inconsistent or beyond the limits".into()) }
    }
}
