//! `background`, `stop` and `sessions`: what stays after its own step.

use super::node::{Names, Node, Table};
use super::{Result, workload::WAITS};
use crate::plan::{Action, Step};
use crate::{did_you_mean, limits};

/// How far `${i}` goes in the step, if these keys decide that.
pub(super) fn times(table: &Table, action: &str, names: &Names) -> Result<Option<u64>> {
    let is_sql = ["sql", "file"].contains(&action);
    let refuse = |key: &str, others: &[&str]| {
        let found = others.iter().chain(&WAITS).find_map(|other| table.get(other));
        found.map_or(Ok(()), |node| {
            Err(node.key_error(format!("`{}` does not go with `{key}`", node.key)))
        })
    };
    if let Some(node) = table.get("sessions") {
        if !is_sql {
            return Err(node.key_error("`sessions` goes with SQL, such as \"SELECT 1\""));
        }
        refuse("sessions", &["background", "measure", "repeat", "connection", "expect"])?;
        return Ok(Some(node.integer(0..=limits::SESSIONS, names)? as u64));
    }
    let Some(node) = table.get("background") else { return Ok(None) };
    if !is_sql && !["pgbench", "program", "shell"].contains(&action) {
        return Err(node.key_error("`background` goes with SQL, pgbench, a program or a shell"));
    }
    refuse("background", &["repeat", "connection", "expect", "counters"])?;
    Ok(is_sql.then_some(limits::REPEAT as u64))
}

/// The step's work, as these keys have it done.
pub(super) fn action(
    table: &Table,
    work: Action,
    times: Option<u64>,
    names: &Names,
) -> Result<Action> {
    let name = table.read("background", |node: Node| node.title(names))?;
    Ok(match (work, name, table.get("sessions").and(times)) {
        (Action::Sql(sql), _, Some(count)) => Action::Sessions { count, sql },
        (work, Some(name), _) => Action::Background { name, action: work.into() },
        (work, ..) => work,
    })
}

/// What is wrong with a step, given the loads that run as it begins; and the key at fault.
pub(super) fn mistake(step: &Step, all: &[Step]) -> Option<(&'static str, String)> {
    let running = step.loads_beside(all);
    let names = Vec::from_iter(running.iter().filter_map(|(_, load)| load.load_name()));
    match &step.action {
        Action::Stop(name) if !names.contains(&&**name) => {
            let hint = if names.is_empty() { String::new() } else { did_you_mean(name, &names) };
            Some(("stop", format!("no background step `{name}` runs here{hint}")))
        }
        Action::Stop(_) if step.repeat > 1 => Some(("repeat", "`stop` cannot be repeated".into())),
        Action::Background { name, .. } if names.contains(&&**name) => {
            Some(("background", format!("`{name}` runs already; first `stop` it")))
        }
        Action::Background { name, .. } if step.measure.is_some() => {
            let next = all.iter().find(|it| it.number > step.number);
            next.is_none_or(|it| it.action == Action::Stop(name.clone())).then(|| {
                ("background", format!("`{name}` is measured, but no later step runs beside it"))
            })
        }
        Action::Server(_) => {
            running.iter().find(|(_, load)| load.on == step.on).map(|(_, load)| {
                let name = load.load_name().unwrap_or_default();
                ("server", format!("`{name}` runs on this server; first `stop` it"))
            })
        }
        _ => None,
    }
}
