//! What a point runs.

use super::{DataFile, Measure, Script};
use crate::Template;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Stage {
    /// The place among the spec's stages, from 1.
    pub number: usize,
    pub sql: Vec<Template>,
    /// In place of SQL: one of the arm's programs, and its arguments.
    #[serde(default)]
    pub program: Vec<Template>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shell: Option<Shell>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub script: Option<Script>,
    /// In the folder where it runs.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub files: Vec<DataFile>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub timeout_seconds: Option<f64>,
    pub times: u64,
    /// The order is free and transactions may be batched.
    pub bulk: bool,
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

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Step {
    /// The place among the spec's steps, from 1.
    pub number: usize,
    pub sql: Vec<Template>,
    pub connection: Option<String>,
    pub repeat: u64,
    pub measure: Option<Measure>,
    /// Counters and percentiles, from the same run as the measure.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub extras: Vec<Measure>,
    /// In place of SQL.
    #[serde(default)]
    pub client: Option<Client>,
    #[serde(default)]
    pub expect: Option<Expect>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Client {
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
        !self.program.is_empty() || self.shell.is_some() || self.script.is_some()
    }

    pub fn data(&self) -> impl Iterator<Item = &DataFile> {
        let includes = self.script.iter().flat_map(|script| &script.includes).map(|it| &it.file);
        self.script.iter().map(|script| &script.file).chain(includes).chain(&self.files)
    }

    /// The names of those that its text sets.
    pub fn settings_changed(&self) -> Vec<String> {
        crate::sql::names_set(&self.sql)
    }
}

impl Step {
    /// The names of those that its text sets.
    pub fn settings_changed(&self) -> Vec<String> {
        match &self.client {
            Some(Client::Program(words)) => crate::sql::names_set(words),
            Some(Client::Pgbench(pgbench)) => crate::sql::names_set(pgbench.texts()),
            Some(Client::Shell(shell)) => crate::sql::names_set([&shell.script]),
            Some(Client::Server(_)) | None => crate::sql::names_set(&self.sql),
        }
    }

    /// Its own, and its extras.
    pub fn measures(&self) -> impl Iterator<Item = &Measure> {
        self.measure.iter().chain(&self.extras)
    }

    pub fn pgbench(&self) -> Option<&Pgbench> {
        if let Some(Client::Pgbench(pgbench)) = &self.client { Some(pgbench) } else { None }
    }

    pub fn server_verb(&self) -> Option<ServerVerb> {
        if let Some(Client::Server(verb)) = self.client { Some(verb) } else { None }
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
