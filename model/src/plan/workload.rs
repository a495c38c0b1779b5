//! What a point runs.

use super::{DataFile, Measure, Metric, Network, Pgbench, Script, Servers, Wait};
use crate::{Template, sql};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

#[derive(Clone, Debug, PartialEq)]
pub struct Stage {
    /// The place among the spec's stages, from 1.
    pub number: usize,
    pub work: Work,
    /// Its server.
    pub on: usize,
    pub waits: Vec<Wait>,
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

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Workload {
    /// For all servers.
    pub settings: Settings,
    pub steps: Vec<Step>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub servers: Servers,
    #[serde(default, skip_serializing_if = "is_default")]
    pub network: Network,
}

pub(super) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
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
    /// Its server.
    pub on: usize,
    /// After each repeat, and within its time.
    pub waits: Vec<Wait>,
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
    /// SQL, pgbench, a program or a shell, again and again beside the later steps.
    Background {
        name: String,
        action: Box<Action>,
    },
    /// Ends the background step of that name.
    Stop(String),
    /// The SQL runs once on each of so many new connections, which stay open.
    Sessions {
        count: u64,
        sql: Vec<Template>,
    },
    /// The step only waits.
    Nothing,
}

impl Action {
    /// What it does, in the background or not.
    pub fn inner(&self) -> &Self {
        if let Self::Background { action, .. } = self { action } else { self }
    }

    /// Also of one in the background.
    pub fn pgbench(&self) -> Option<&Pgbench> {
        if let Self::Pgbench(pgbench) = self.inner() { Some(pgbench) } else { None }
    }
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

impl Workload {
    /// All that one server gets.
    pub fn settings_of(&self, server: usize) -> Settings {
        self.settings.clone().into_iter().chain(self.servers[server].settings.clone()).collect()
    }

    pub fn settings_by_server(&self) -> impl Iterator<Item = Settings> {
        (0..self.servers.len()).map(|server| self.settings_of(server))
    }

    pub fn has_delay(&self) -> bool {
        self.network.delay_seconds > 0.0 || self.servers.iter().any(|it| it.delay_seconds > 0.0)
    }

    /// The most that its steps hold open at once, besides pgduel's own few.
    pub fn connections(&self) -> u64 {
        let clients = |step: &Step| step.action.pgbench().map_or(0, |it| it.clients);
        let lasting = |step: &Step| match step.action {
            Action::Sessions { count, .. } => count,
            Action::Background { .. } => clients(step).max(1),
            _ => 0,
        };
        let passing = self.steps.iter().filter(|it| it.load_name().is_none()).map(clients).max();
        self.steps.iter().map(lasting).fold(passing.unwrap_or(0), u64::saturating_add)
    }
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
    /// Once, on the primary, and not measured.
    pub fn new(number: usize, action: Action) -> Self {
        Self {
            number,
            action,
            on: 0,
            waits: Vec::new(),
            connection: None,
            repeat: 1,
            auto: None,
            measure: None,
            extras: Vec::new(),
            expect: None,
        }
    }

    /// Whether anything but the step's own session does it.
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
        match self.action.inner() {
            Action::Sql(texts) | Action::Program(texts) => sql::names_set(texts),
            Action::Pgbench(pgbench) => sql::names_set(pgbench.texts()),
            Action::Shell(shell) => sql::names_set([&shell.script]),
            _ => Vec::new(),
        }
    }

    pub fn metric(&self) -> Option<&Metric> {
        self.measure.as_ref().map(|measure| &measure.metric)
    }

    /// Its own, and its extras.
    pub fn measures(&self) -> impl Iterator<Item = &Measure> {
        self.measure.iter().chain(&self.extras)
    }

    /// Unless it runs in the background.
    pub fn pgbench(&self) -> Option<&Pgbench> {
        if let Action::Pgbench(pgbench) = &self.action { Some(pgbench) } else { None }
    }

    /// Of a step that runs in the background.
    pub fn load_name(&self) -> Option<&str> {
        if let Action::Background { name, .. } = &self.action { Some(name) } else { None }
    }

    /// The steps among `all` that run in the background as it begins, with their indices.
    pub fn loads_beside<'a>(&self, all: &'a [Self]) -> Vec<(usize, &'a Self)> {
        let mut running: Vec<(usize, &Self)> = Vec::new();
        for (index, step) in all.iter().enumerate().take_while(|(_, it)| it.number < self.number) {
            match &step.action {
                Action::Background { .. } => running.push((index, step)),
                Action::Stop(name) => running.retain(|(_, it)| it.load_name() != Some(name)),
                _ => {}
            }
        }
        running
    }

    /// Whether a number is read from what its client prints.
    pub fn reads_output(&self) -> bool {
        self.measures().any(|it| matches!(it.metric, Metric::Output(_)))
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
