//! What an agent reports. The store keeps these as they came; reports are derived from them.

mod choice;
mod doubt;
mod entry;
mod reach;
mod stored;

pub use crate::concern::Warning;
pub use choice::{Choice, Overrule, Ruling};
pub use doubt::{Doubt, FailedIn};
pub use entry::{Entry, Fault, Filed};
pub use reach::{Calls, ChangedCode, Function, Reach, Tally};

use crate::Digest;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Event {
    Started(Host),
    /// Each arm's server, in the plan's order.
    Built(Vec<Binary>),
    PointStarted {
        point: usize,
        fixtures: Fixtures,
    },
    /// How each of the point's measures is taken. A later one records a ruling, a doubt or a failure.
    Chosen {
        point: usize,
        choices: Vec<Choice>,
        /// Only in a point's first.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        plans: Vec<QueryPlans>,
    },
    Round {
        point: usize,
        round: Round,
    },
    /// From samples that are not counted.
    Profile {
        point: usize,
        profile: crate::profile::Profile,
    },
    /// Likewise.
    Reach {
        point: usize,
        reach: Reach,
    },
    PointEnded {
        point: usize,
        error: Option<String>,
    },
    /// While a point was sampled.
    Conditions(Conditions),
    Warning(Warning),
    Log(String),
    Ended(Outcome),
    /// One that this release cannot read. Its entry keeps the JSON.
    #[serde(skip)]
    Unknown {
        kind: String,
        point: Option<usize>,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Outcome {
    Done,
    /// Trying again would fail the same way.
    Failed(String),
    /// Worth another attempt.
    Interrupted(String),
    /// The agent was told to stop, by a cancel or by a signal.
    Stopped,
}

impl std::fmt::Display for Outcome {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::Done => f.write_str("done"),
            Self::Failed(error) => write!(f, "failed: {error}"),
            Self::Interrupted(cause) => write!(f, "interrupted: {cause}"),
            Self::Stopped => f.write_str("stopped"),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Host {
    pub os: String,
    pub arch: String,
    pub os_version: String,
    pub cpu: String,
    pub cores: usize,
    pub memory_bytes: u64,
    pub file_system: String,
    /// The agent's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pgduel_version: Option<String>,
}

impl Host {
    /// The labels that every agent has, besides its own.
    pub fn labels(&self, agent: &str) -> [(String, String); 3] {
        [("name", agent), ("os", &self.os), ("arch", &self.arch)]
            .map(|(key, value)| (key.to_owned(), value.to_owned()))
    }

    pub fn memory(&self) -> String {
        format!("{:.0} GiB", self.memory_bytes as f64 / f64::from(1 << 30))
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Binary {
    pub version: String,
    pub binary_sha256: Digest,
    /// Covers the server, its modules, the files that initdb reads and the programs that the job runs.
    pub fingerprint: Digest,
    /// `None` for an installation.
    pub source_digest: Option<Digest>,
    pub compiler: String,
    pub cflags: String,
    pub configure: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub extensions: Vec<BuiltExtension>,
    /// In a job with layouts: covers the code that is not linked anew. Arms that agree in it owe nothing to layout.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fixed_code: Option<Digest>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct BuiltExtension {
    pub source: String,
    pub commit: Option<String>,
    /// Of the source's paths and content.
    pub source_digest: Digest,
    /// The default version of each extension that it installs.
    pub versions: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Fixtures {
    pub made: Vec<Fixture>,
    /// Why the arms do or do not share.
    pub reason: String,
    /// The optional settings that a server lacks, each with that arm.
    pub skipped_settings: Vec<(usize, String)>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Fixture {
    pub arms: Vec<usize>,
    pub pg_class_pages: u64,
    pub live_rows: u64,
    pub dead_rows: u64,
    /// It was made earlier, and came from the cache.
    #[serde(default)]
    pub cached: bool,
    /// What pgduel has run after the setup, such as ANALYZE.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub upkeep: Vec<String>,
}

/// What EXPLAIN says of a measured step.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct QueryPlans {
    /// An index into the point's measures.
    pub measure: usize,
    /// Each different plan once, perhaps cut short.
    pub texts: Vec<String>,
    /// An index into those.
    pub by_arm: Vec<usize>,
}

/// What makes a host noisy. `None` where the host does not tell.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Conditions {
    /// The cores that other processes kept busy.
    pub other_load: Option<f64>,
    /// The hypervisor's share of the CPU time that was wanted.
    pub steal: Option<f64>,
    /// The kernel counts stolen time as a process's own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cpu_time_has_steal: Option<bool>,
    pub swapped_pages: Option<u64>,
    pub governor: Option<String>,
    pub turbo: Option<bool>,
    pub on_battery: Option<bool>,
}

impl Conditions {
    pub fn worst(&self, other: &Self) -> Self {
        let larger = |a: Option<f64>, b| a.into_iter().chain(b).reduce(f64::max);
        Self {
            other_load: larger(self.other_load, other.other_load),
            steal: larger(self.steal, other.steal),
            cpu_time_has_steal: self.cpu_time_has_steal.max(other.cpu_time_has_steal),
            swapped_pages: self.swapped_pages.max(other.swapped_pages),
            governor: self
                .governor
                .iter()
                .chain(&other.governor)
                .min_by_key(|name| *name == "performance")
                .cloned(),
            turbo: self.turbo.max(other.turbo),
            on_battery: self.on_battery.max(other.on_battery),
        }
    }
}

/// One sample of every arm, which makes a pair for each arm but the baseline.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Round {
    /// The arms in the order in which they ran.
    pub order: Vec<usize>,
    /// The number of the layouts that the arms had. In stored jobs several rounds of a series may share one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub layout: Option<usize>,
    #[serde(flatten)]
    pub kind: RoundKind,
    pub readings: Vec<Reading>,
    /// By arm, in a point's first round.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub in_force: Vec<InForce>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(from = "stored::Flags", into = "stored::Flags")]
pub enum RoundKind {
    #[default]
    Main,
    /// Plain pairs: those of the cross-check, and the fresh ones once it has overruled turns.
    Check,
    /// Turns that give no pair, taken only to compare their times with those of the next check.
    Companion,
}

impl RoundKind {
    pub fn count_in(self, rounds: &[Round]) -> usize {
        rounds.iter().filter(|round| round.kind == self).count()
    }
}

/// What an arm's measuring session says of itself.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct InForce {
    /// Those that are not as the plan has them, or that the setup has added.
    pub settings: BTreeMap<String, String>,
    /// Checksums, autovacuum and initdb's options, which are reported whether asked for or not.
    pub cluster: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Reading {
    /// An index into the point's measures.
    pub measure: usize,
    /// One for each arm, in the plan's order.
    pub values: Vec<f64>,
    /// Under the pacer: the same, before the host's speed was taken out.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub plain: Vec<f64>,
    /// For pgbench's `worst`: by arm, the TPS of each interval.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub timelines: Vec<Vec<f64>>,
}

/// Disjoint wall times, and the total that contains them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Seconds {
    pub build: f64,
    pub fixture: f64,
    pub reset: f64,
    pub measure: f64,
    pub total: f64,
}

impl std::ops::AddAssign for Seconds {
    fn add_assign(&mut self, other: Self) {
        self.build += other.build;
        self.fixture += other.fixture;
        self.reset += other.reset;
        self.measure += other.measure;
        self.total += other.total;
    }
}

/// What an agent is doing now. It is shown, not stored.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Progress {
    pub stage: String,
    pub done: u64,
    /// Zero where the stage cannot be counted.
    pub total: u64,
    /// The least and the most seconds that are likely to be left.
    pub eta: Option<[u64; 2]>,
    /// The results of the last point that was finished, in brief.
    pub finished: String,
}

impl Progress {
    pub fn within(stage: String, eta: Option<[u64; 2]>) -> Self {
        Self { stage, eta, ..Self::default() }
    }

    /// `3/12, ETA 2m`
    pub fn numbers(&self) -> String {
        let count = (self.total > 0).then(|| format!("{}/{}", self.done, self.total));
        // Seconds are false precision on a long wait.
        let rounded = |seconds: u64| {
            std::time::Duration::from_secs(if seconds > 600 { seconds / 60 * 60 } else { seconds })
        };
        let eta = self.eta.map(|range| {
            let mut ends = range
                .map(|seconds| humantime::format_duration(rounded(seconds)).to_string())
                .to_vec();
            ends.dedup();
            format!("ETA {}", ends.join(" to "))
        });
        count.into_iter().chain(eta).collect::<Vec<_>>().join(", ")
    }
}

/// What a new attempt on the same host need not do again.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Resume {
    pub finished_points: Vec<usize>,
    /// The finished points stand only while the arms have these fingerprints.
    pub fingerprints: Vec<Digest>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unfinished: Vec<Unfinished>,
    /// The task's share of a job that is spread.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub only_points: Vec<usize>,
}

/// The rounds of a point that was interrupted.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Unfinished {
    pub point: usize,
    pub fixtures: Vec<Fixture>,
    /// As the trial made them, before any ruling.
    pub choices: Vec<Choice>,
    pub rounds: Vec<Round>,
}

pub fn fingerprints(binaries: &[Binary]) -> Vec<Digest> {
    binaries.iter().map(|binary| binary.fingerprint).collect()
}

/// Seconds since 1970.
pub fn unix_seconds(time: std::time::SystemTime) -> u64 {
    time.duration_since(std::time::UNIX_EPOCH).map_or(0, |age| age.as_secs())
}

pub fn timestamp(unix_seconds: u64) -> String {
    const END_OF_YEAR_9999: u64 = 253_402_300_799;
    let time =
        std::time::UNIX_EPOCH + std::time::Duration::from_secs(unix_seconds.min(END_OF_YEAR_9999));
    humantime::format_rfc3339_seconds(time).to_string()
}

/// Reads `2026-01-31`, or that with a time, in UTC.
pub fn parse_date(text: &str) -> Result<u64, &'static str> {
    let time = humantime::parse_rfc3339_weak(text)
        .or_else(|_| humantime::parse_rfc3339(&format!("{text}T00:00:00Z")));
    time.map(unix_seconds).map_err(|_| "expected a date, such as 2026-01-31")
}
