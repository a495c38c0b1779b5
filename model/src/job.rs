//! Jobs and their tasks, as the coordinator keeps them.

use crate::{Digest, limits};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::{fmt, str::FromStr};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct JobId(pub u64);

impl fmt::Display for JobId {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl FromStr for JobId {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let id = text.parse().map(Self);
        id.map_err(|_| format!("there is no job {text}; `pgduel jobs` lists them"))
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Job {
    pub id: JobId,
    /// Tells this job from every other, in any store.
    pub uid: Digest,
    pub name: String,
    pub submitter: String,
    /// Seconds since 1970.
    pub submitted_at: u64,
    pub plan: Digest,
    pub seed: u64,
    pub origin: Origin,
    /// Its tasks start only when no other job's can.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_background: bool,
    pub tasks: Vec<Task>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Origin {
    /// From `pgduel run`: only that command's own agent takes it.
    Run,
    Submit,
    /// A record of work done elsewhere; never scheduled.
    Import,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Task {
    pub selector: Selector,
    pub state: State,
    pub error: Option<String>,
    pub attempts: Vec<Attempt>,
    /// Attempts lost since the task was submitted or resumed.
    pub failures: u32,
    /// The agents on which it has since then failed by their host's fault.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub avoided: Vec<String>,
    /// Its share of a job that is spread. Otherwise it has all.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub points: Vec<usize>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Attempt {
    pub agent: String,
    /// Identifies the agent's state folder, since a name can move to another machine.
    pub host_id: Digest,
    /// The agent may still report for it.
    pub open: bool,
}

/// One attempt at one task. Both count from 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Lease {
    pub job: JobId,
    pub task: u32,
    pub attempt: u32,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum State {
    #[default]
    Queued,
    Running,
    Done,
    Failed,
    Cancelled,
}

impl State {
    pub fn of_all(parts: impl Iterator<Item = Self> + Clone) -> Self {
        let precedence = [Self::Running, Self::Queued, Self::Failed, Self::Cancelled];
        let is_present = |state: &Self| parts.clone().any(|part| part == *state);
        precedence.into_iter().find(is_present).unwrap_or(Self::Done)
    }

    pub fn is_final(self) -> bool {
        !matches!(self, Self::Queued | Self::Running)
    }
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}

impl Job {
    pub fn state(&self) -> State {
        State::of_all(self.tasks.iter().map(|task| task.state))
    }

    pub fn is_spread(&self) -> bool {
        self.tasks.iter().any(|task| !task.points.is_empty())
    }

    pub fn has_attempt(&self, task: u32, attempt: u32) -> bool {
        self.tasks.get(task as usize).is_some_and(|task| (attempt as usize) < task.attempts.len())
    }

    pub fn error(&self) -> Option<&str> {
        let failed = self.tasks.iter().filter(|task| task.state == State::Failed);
        failed.filter_map(|task| task.error.as_deref()).next()
    }
}

impl Task {
    pub fn new(selector: Selector) -> Self {
        Self { selector, ..Self::default() }
    }

    pub fn has_point(&self, point: usize) -> bool {
        self.points.is_empty() || self.points.contains(&point)
    }

    /// The agent that has the task or had it last; before that, what was asked for.
    pub fn host_name(&self) -> String {
        let agent = self.attempts.last().map(|attempt| &attempt.agent);
        agent.or(self.selector.0.get("name")).cloned().unwrap_or_else(|| self.selector.to_string())
    }
}

pub type Labels = BTreeMap<String, String>;

/// The name of the agent inside `pgduel run`.
pub const LOCAL_AGENT: &str = "local";

/// The labels that a host must have. With none, any host will do.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Selector(Labels);

impl Selector {
    pub fn named(agent: &str) -> Self {
        Self([("name".to_owned(), agent.to_owned())].into())
    }

    pub fn matches(&self, labels: &Labels) -> bool {
        self.0.iter().all(|(key, value)| labels.get(key) == Some(value))
    }

    /// Orders selectors from those that few hosts match to those that many do.
    pub fn breadth(&self) -> impl Ord + use<> {
        (!self.0.contains_key("name"), std::cmp::Reverse(self.0.len()))
    }

    pub fn name(&self) -> Option<&str> {
        self.0.get("name").map(String::as_str)
    }
}

/// Reads `KEY=VALUE`.
pub fn parse_label(text: &str) -> Result<(String, String), String> {
    let (key, value) = text.split_once('=').ok_or("expected KEY=VALUE")?;
    limits::check_name(key)?;
    if value.is_empty() || value.len() > limits::TITLE_BYTES || value.contains(',') {
        return Err(format!(
            "`{key}` needs a value of 1 to {} bytes, without commas",
            limits::TITLE_BYTES
        ));
    }
    Ok((key.to_owned(), value.to_owned()))
}

impl FromStr for Selector {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut labels = Labels::new();
        if text.len() > 1000 {
            return Err("a selector has at most 1000 bytes".into());
        }
        for pair in text.split(',').filter(|_| text != "any") {
            let (key, value) = parse_label(pair.trim())?;
            if labels.insert(key, value).is_some() {
                return Err(format!("`{text}` names a key twice; give one --on for each host"));
            }
        }
        Ok(Self(labels))
    }
}

impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let pairs: Vec<_> = self.0.iter().map(|(key, value)| format!("{key}={value}")).collect();
        f.write_str(&if pairs.is_empty() { "any".into() } else { pairs.join(",") })
    }
}

impl From<Selector> for String {
    fn from(selector: Selector) -> String {
        selector.to_string()
    }
}

impl TryFrom<String> for Selector {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}
