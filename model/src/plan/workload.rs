//! What a point runs.

use super::{DataFile, Measure, Metric, Script};
use crate::{Template, sql};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

#[derive(Clone, Debug, PartialEq)]
pub struct Stage {
    /// The place among the spec's stages, from 1.
    pub number: usize,
    pub work: Work,
    /// In the folder where it runs.
    pub files: Vec<DataFile>,
    pub timeout_seconds: Option<f64>,
    pub times: u64,
}

/// What a stage does.
#[derive(Clone, Debug, PartialEq)]
pub enum Work {
    Sql(Vec<Template>),
    /// SQL whose order is free, and whose transactions may be batched.
    Bulk(Vec<Template>),
    /// One of the arm's programs, and its arguments.
    Program(Vec<Template>),
    Shell(Shell),
    Script(Script),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Workload {
    pub settings: Settings,
    pub steps: Vec<Step>,
}

pub type Settings = BTreeMap<String, Setting>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Setting {
    pub value: String,
    pub optional: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Step {
    /// The place among the spec's steps, from 1.
    pub number: usize,
    pub action: Action,
    pub connection: Option<String>,
    pub repeat: u64,
    /// Then `repeat` is 1, and the trial gives the count.
    pub auto: Option<Auto>,
    pub measure: Option<Measure>,
    /// Counters and percentiles, from the same run as the measure.
    pub extras: Vec<Measure>,
    pub expect: Option<Expect>,
}

/// When a step is warmed, and repeated as often as precision needs.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Auto {
    Always,
    /// If it is short, and changes neither the data nor the session.
    IfQuiet,
}

/// What a step does.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Action {
    Sql(Vec<Template>),
    /// One of the arm's programs, and its arguments.
    Program(Vec<Template>),
    Pgbench(Pgbench),
    Shell(Shell),
    Server(ServerVerb),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Shell {
    pub script: Template,
    /// Holds those values of params and vars that the shell could take for code.
    pub environment: BTreeMap<String, String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ServerVerb {
    Stop,
    Crash,
    Start,
    ColdStart,
}

impl ServerVerb {
    pub fn leaves_it_running(self) -> bool {
        matches!(self, Self::Start | Self::ColdStart)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pgbench {
    pub script: PgbenchScript,
    pub clients: u64,
    pub threads: Option<u64>,
    pub seconds: u64,
    pub protocol: String,
    /// For each client, in place of `seconds`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub transactions: Option<u64>,
    /// Each is `--name` or `--name=value`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub args: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum PgbenchScript {
    Text(Template),
    Builtin(String),
    /// Each with its weight.
    Mix(Vec<(PgbenchScript, u64)>),
}

impl Pgbench {
    /// Each with its weight.
    pub fn scripts(&self) -> Vec<(&PgbenchScript, u64)> {
        match &self.script {
            PgbenchScript::Mix(all) => {
                all.iter().map(|(script, weight)| (script, *weight)).collect()
            }
            only => vec![(only, 1)],
        }
    }

    pub fn texts(&self) -> impl Iterator<Item = &Template> {
        self.scripts().into_iter().filter_map(|(script, _)| match script {
            PgbenchScript::Text(text) => Some(text),
            PgbenchScript::Builtin(_) | PgbenchScript::Mix(_) => None,
        })
    }

    pub fn has_option(&self, name: &str) -> bool {
        self.args.iter().any(|word| word.split('=').next() == Some(name))
    }
}

/// What a step's last statement must give.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Expect {
    /// In its first row and column.
    Value(Template),
    /// The same rows in every sample of every arm, in any order.
    Same,
    /// The arms are meant to answer differently.
    Different,
}

impl Stage {
    /// Whether a program or a shell runs it.
    pub fn has_client(&self) -> bool {
        !matches!(self.work, Work::Sql(_) | Work::Bulk(_))
    }

    /// Empty where a client runs it.
    pub fn sql(&self) -> &[Template] {
        if let Work::Sql(sql) | Work::Bulk(sql) = &self.work { sql } else { &[] }
    }

    /// Those of its first time.
    pub fn statements(&self) -> Vec<String> {
        sql::statements(self.sql(), 1).unwrap_or_default()
    }

    pub fn script(&self) -> Option<&Script> {
        if let Work::Script(script) = &self.work { Some(script) } else { None }
    }

    pub fn data(&self) -> impl Iterator<Item = &DataFile> {
        let includes = self.script().into_iter().flat_map(|it| &it.includes).map(|it| &it.file);
        self.script().map(|script| &script.file).into_iter().chain(includes).chain(&self.files)
    }

    /// The names of those that its text sets.
    pub fn settings_changed(&self) -> Vec<String> {
        sql::names_set(self.sql())
    }
}

impl Step {
    /// Whether anything but pgduel's own connection does it.
    pub fn has_client(&self) -> bool {
        !matches!(self.action, Action::Sql(_))
    }

    /// Empty where a client does it.
    pub fn sql(&self) -> &[Template] {
        if let Action::Sql(sql) = &self.action { sql } else { &[] }
    }

    /// Those of its first repeat.
    pub fn statements(&self) -> Vec<String> {
        sql::statements(self.sql(), 1).unwrap_or_default()
    }

    /// The names of those that its text sets.
    pub fn settings_changed(&self) -> Vec<String> {
        match &self.action {
            Action::Sql(texts) | Action::Program(texts) => sql::names_set(texts),
            Action::Pgbench(pgbench) => sql::names_set(pgbench.texts()),
            Action::Shell(shell) => sql::names_set([&shell.script]),
            Action::Server(_) => Vec::new(),
        }
    }

    pub fn metric(&self) -> Option<&Metric> {
        self.measure.as_ref().map(|measure| &measure.metric)
    }

    /// Its own, and its extras.
    pub fn measures(&self) -> impl Iterator<Item = &Measure> {
        self.measure.iter().chain(&self.extras)
    }

    pub fn pgbench(&self) -> Option<&Pgbench> {
        if let Action::Pgbench(pgbench) = &self.action { Some(pgbench) } else { None }
    }

    pub fn server_verb(&self) -> Option<ServerVerb> {
        if let Action::Server(verb) = self.action { Some(verb) } else { None }
    }

    /// Whether it does as much as it can in a given time. Its counters are then for one transaction.
    pub fn runs_for_a_time(&self) -> bool {
        self.pgbench().is_some_and(|pgbench| pgbench.transactions.is_none())
    }

    /// Whether it is a measured query of a suite.
    pub fn is_member(&self) -> bool {
        self.measure.as_ref().is_some_and(|measure| measure.member.is_some())
    }
}
