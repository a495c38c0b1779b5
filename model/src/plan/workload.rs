//! What a point runs.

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
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pgbench {
    pub script: PgbenchScript,
    pub clients: u64,
    pub threads: Option<u64>,
    pub seconds: u64,
    pub protocol: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum PgbenchScript {
    Text(Template),
    Builtin(String),
}

/// What a step's last statement must give.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Expect {
    /// In its first row and column.
    Value(Template),
    /// The same rows in every sample of every arm, in any order.
    Same,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Measure {
    pub name: String,
    pub metric: Metric,
    pub unit: String,
    pub better: Better,
    pub optional: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Metric {
    Time,
    Result,
    Notice(String),
    Explain(String),
    PeakMemory,
    /// As pgbench reports it.
    Tps,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Better {
    Lower,
    Higher,
}

impl std::fmt::Display for Better {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.pad(if *self == Self::Lower { "lower" } else { "higher" })
    }
}

impl Stage {
    /// The names of those that its text sets. It may name others, as in an UPDATE.
    pub fn settings_changed(&self) -> Vec<String> {
        crate::sql::names_set(&self.sql)
    }
}

impl Step {
    /// The names of those that its text sets. It may name others, as in an UPDATE.
    pub fn settings_changed(&self) -> Vec<String> {
        match &self.client {
            Some(Client::Program(words)) => crate::sql::names_set(words),
            Some(Client::Pgbench(Pgbench { script: PgbenchScript::Text(text), .. })) => {
                crate::sql::names_set([text])
            }
            Some(Client::Pgbench(_)) | None => crate::sql::names_set(&self.sql),
        }
    }
}
