//! `[[step]]`.

use super::measure::{expect, measure};
use super::node::{Names, Node, Table};
use super::repeat::Repeat;
use super::workload::{Reader, WAITS, action_or_wait};
use super::{Result, SpecError, extras, load, repeat};
use crate::limits;
use crate::plan::{Action, Auto, Counter, Metric, Point, ServerVerb, Servers, Step, Wait};
use std::collections::HashSet;

const ACTIONS: [&str; 8] =
    ["sql", "file", "queries", "program", "pgbench", "shell", "server", "stop"];
const OTHER_KEYS: [&str; 14] = [
    "measure",
    "expect",
    "connection",
    "repeat",
    "metric",
    "counters",
    "unit",
    "better",
    "optional",
    "outputs",
    "on",
    "background",
    "sessions",
    "when",
];
const VERBS: [(&str, ServerVerb); 4] = [
    ("stop", ServerVerb::Stop),
    ("crash", ServerVerb::Crash),
    ("start", ServerVerb::Start),
    ("cold-start", ServerVerb::ColdStart),
];

impl Reader<'_> {
    /// Only the action and `expect` see `own`, the names with the arm's vars.
    pub(super) fn steps(&mut self, common: &Names, own: &Names) -> Result<Vec<Step>> {
        let keys = [&ACTIONS[..], &WAITS, &OTHER_KEYS].concat();
        let read = |reader: &mut Self, number, node: Node, table: &Table| {
            reader.step(number, node, table, common, own)
        };
        let mut steps = self.sections("step", &keys, common, read)?.concat();
        // What follows a restart is meant to be cold.
        for step in steps.iter_mut().skip_while(|step| step.server_verb().is_none()) {
            step.auto.take_if(|auto| *auto == Auto::IfQuiet);
        }
        check_names(self.root, &steps)?;
        for step in &steps {
            if let Some((key, message)) = load::mistake(step, &steps) {
                return Err(error_at(self.root, step, key, message));
            } else if let Some(message) = extras::unreliable_counter(step, &steps) {
                return Err(error_at(self.root, step, "counters", message));
            }
        }
        check_servers(self.root, &self.servers, &steps).map(|()| steps)
    }

    /// One, or else one for each query of a suite.
    fn step(
        &mut self,
        number: usize,
        node: Node,
        table: &Table,
        common: &Names,
        own: &Names,
    ) -> Result<Vec<Step>> {
        let action = action_or_wait(node, table, &ACTIONS)?;
        let lasting = load::times(table, action.key, own)?;
        let asked = repeat::read(table, action.key, self.overrides, common)?;
        let times = lasting.or(asked.map(Repeat::most));
        let work = match action.key {
            "program" => Action::Program(self.program(action, own, times)?),
            "pgbench" => Action::Pgbench(self.pgbench(action, own, times)?),
            "shell" => Action::Shell(self.shell(action, own, times)?),
            "server" => Action::Server(action.choice(&VERBS, common)?),
            "stop" => Action::Stop(action.title(common)?),
            "queries" => Action::Sql(Vec::new()),
            key if WAITS.contains(&key) => Action::Nothing,
            _ => Action::Sql(self.scripts(action, own, times)?),
        };
        let for_sql = ["connection", "expect"].iter().find_map(|key| table.get(key));
        if let Some(node) = for_sql.filter(|_| !matches!(work, Action::Sql(_))) {
            return Err(
                node.key_error(format!("`{}` goes with SQL, not with `{}`", node.key, action.key))
            );
        }
        if let Some(wait) =
            WAITS.iter().find_map(|key| table.get(key).filter(|_| action.key == "queries"))
        {
            return Err(wait.key_error("a suite cannot wait; put this in a step of its own"));
        }
        let work = load::action(table, work, times, common)?;
        let mut step = Step {
            number,
            on: self.on(table, common)?,
            waits: self.waits(table, [common, own], times)?,
            connection: table.read("connection", |node| node.title(common))?,
            repeat: if let Some(Repeat::Times(count)) = asked { count } else { 1 },
            auto: None,
            measure: measure(table, &work, common)?,
            extras: Vec::new(),
            expect: table.read("expect", |node| expect(node, own, times.is_some()))?,
            action: work,
        };
        step.extras = extras::read(&step, table, &self.overrides.counters, common)?;
        // A warm step reads nothing.
        let counts_reads =
            step.extras.iter().any(|it| it.metric == Metric::Counter(Counter::Reads));
        step.auto = match asked {
            None if counts_reads => None,
            Some(asked) => (asked == Repeat::Auto).then_some(Auto::Always),
            None => (step.metric().is_some_and(Metric::is_duration)
                && (action.key == "queries" || self.overrides.is_quick))
                .then_some(Auto::IfQuiet),
        };
        if action.key == "queries" { self.suite(&step, action, own, times) } else { Ok(vec![step]) }
    }
}

fn error_at(root: &Table, step: &Step, key: &str, message: String) -> SpecError {
    let section = root.sections("step")[step.number - 1];
    section.child(key).unwrap_or(section).error(message)
}

fn check_names(root: &Table, steps: &[Step]) -> Result<()> {
    let mut seen = HashSet::new();
    for step in steps {
        for name in step.measure.iter().chain(&step.extras).map(|it| &it.name) {
            let message = if !seen.insert(name) {
                format!("two steps are measured as `{name}`")
            } else if seen.len() > limits::MEASURES {
                format!("a point has at most {} measures", limits::MEASURES)
            } else {
                continue;
            };
            return Err(error_at(root, step, "measure", message));
        }
    }
    Ok(())
}

/// Follows each server through the steps.
fn check_servers(root: &Table, servers: &Servers, steps: &[Step]) -> Result<()> {
    let mut running = vec![true; servers.len()];
    for step in steps {
        let is_running = running[step.on];
        let has_counters = step.extras.iter().any(|it| matches!(it.metric, Metric::Counter(_)));
        let needs_it = has_counters
            || matches!(
                step.action.inner(),
                Action::Sql(_) | Action::Pgbench(_) | Action::Sessions { .. }
            );
        let mistake = match step.server_verb() {
            Some(ServerVerb::ColdStart) => None,
            Some(_) if step.repeat > 1 => {
                Some("of the server's steps, only `cold-start` can be repeated")
            }
            Some(ServerVerb::Start) => {
                is_running.then_some("the server is running here; first `stop` or `crash` it")
            }
            Some(_) => (!is_running).then_some("the server is already stopped here"),
            None => (needs_it && !is_running)
                .then_some("the server is stopped here; add a step with `server = \"start\"`"),
        };
        if let Some(message) = mistake {
            return Err(error_at(root, step, "server", message.into()));
        }
        running[step.on] = step.server_verb().map_or(is_running, ServerVerb::leaves_it_running);
        for wait in &step.waits {
            let (key, needed) = match wait {
                Wait::CatchUp(follower) => ("catch_up", [*follower, servers.root(*follower)]),
                Wait::Until(_) => ("until", [step.on; 2]),
            };
            if let Some(server) = needed.into_iter().find(|server| !running[*server]) {
                let message =
                    format!("this wait needs {}, which is stopped here", servers[server].name);
                return Err(error_at(root, step, key, message));
            }
        }
    }
    Ok(())
}

/// The report would give a setting that such a step has not run with.
pub(super) fn check_settings(root: &Table, point: &Point) -> Result<()> {
    for workload in &point.workloads {
        for step in &workload.steps {
            let settings = workload.settings_of(step.on);
            if let Some(name) = step.settings_changed().iter().find(|it| settings.contains_key(*it))
            {
                let what =
                    step.measure.as_ref().map_or("this step".into(), |it| format!("`{}`", it.name));
                let message = format!(
                    "{what} sets {name}, so the job's own value would not be in force. Set it in one place only."
                );
                return Err(error_at(root, step, "sql", message));
            }
        }
    }
    Ok(())
}

/// Refuses steps that are sure to time out.
pub(super) fn check_timeout(root: &Table, point: &Point) -> Result<()> {
    let timeout = point.sampling.timeout_seconds;
    for workload in &point.workloads {
        let mut seconds = 0;
        for step in workload.steps.iter().filter(|step| step.runs_for_a_time()) {
            seconds += step.repeat * step.pgbench().map_or(0, |it| it.seconds);
            if seconds as f64 >= timeout {
                let message = format!(
                    "pgbench would run for {seconds} s, but a sample may take only {timeout} s. Raise `timeout` under [sampling]."
                );
                return Err(error_at(root, step, "pgbench", message));
            }
        }
    }
    Ok(())
}
