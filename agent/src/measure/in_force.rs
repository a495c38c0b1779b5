//! Reads back what a measuring session really ran with. A role's settings beat the server's, for one.

use crate::context::PointContext;
use crate::postgres::{Queries, Session, SqlError};
use anyhow::Result;
use pgduel_model::Concern;
use pgduel_model::event::InForce;
use pgduel_model::plan::Step;
use serde::Deserialize;

const ALWAYS_REPORTED: [&str; 2] = ["autovacuum", "data_checksums"];

/// pgduel gives the plan's settings on the command line.
const SETTINGS_SQL: &str = "SELECT lower(name) AS name, pg_catalog.current_setting(name) AS value, setting AS bare, \
     CASE WHEN sourcefile LIKE '%.auto.conf' THEN 'system' ELSE source END AS source FROM pg_catalog.pg_settings";

#[derive(Deserialize)]
struct Found {
    name: String,
    value: String,
    /// Without a unit.
    bare: String,
    source: String,
}

/// Adds what one session says. It would warm that session's caches, so call it after the last step.
pub(super) fn read(
    context: &PointContext,
    arm: usize,
    session: &mut Session,
    all: &mut InForce,
) -> Result<()> {
    let (workload, arm_name) = (&context.point.workloads[arm], &context.arms[arm].name);
    let mut found: Vec<Found> = match session.rows(SETTINGS_SQL) {
        // The steps' own limit can be too short for this query.
        Err(error) if SqlError::code_of(&error) == Some(SqlError::TIMEOUT) => {
            session.execute("ROLLBACK; SET statement_timeout = 0")?;
            session.rows(&format!("{SETTINGS_SQL} WHERE name <> 'statement_timeout'"))?
        }
        found => found?,
    };
    // A setting that no loaded module knows is not listed, and tells no source.
    for (name, asked) in &workload.settings {
        if name.contains('.') && found.iter().all(|it| it.name != *name) {
            let value =
                session.value(&format!("SELECT pg_catalog.current_setting('{name}', true)"))?;
            found.extend((value != asked.value).then(|| Found {
                name: name.clone(),
                bare: value.clone(),
                value,
                source: "custom".into(),
            }));
        }
    }
    let mut overridden = Vec::new();
    for Found { name, value, bare, source } in found {
        if ALWAYS_REPORTED.contains(&&*name) {
            all.cluster.insert(name.clone(), value.clone());
        }
        let cause = match &*source {
            "user" | "database" | "database user" | "global" => "ALTER ROLE or ALTER DATABASE",
            "system" => "ALTER SYSTEM",
            "session" => "a step",
            "client" => "pgduel's connection",
            "custom" => "the setup or a step",
            _ => continue,
        };
        if let Some(asked) = workload.settings.get(&name) {
            if ![&value, &bare].iter().any(|it| it.eq_ignore_ascii_case(&asked.value)) {
                let message = format!(
                    "Arm {arm_name} ran with {name} = {value}, not {}, because {cause} sets it.",
                    asked.value
                );
                context.journal.warn(Concern::SettingOverridden.warning(message));
            }
            overridden.push(name.clone());
            all.settings.insert(name, value);
        } else if cause.starts_with("ALTER") {
            all.settings.insert(name, value);
        }
    }
    let set_by_steps = workload.steps.iter().flat_map(Step::settings_changed);
    for name in set_by_steps
        .filter(|name| workload.settings.contains_key(name) && !overridden.contains(name))
    {
        let message = format!(
            "A step of arm {arm_name} sets {name} for a while, so the value in the report does not hold for every step."
        );
        context.journal.warn(Concern::SettingOverridden.warning(message));
    }
    if all.cluster.get("autovacuum").is_some_and(|state| state == "on") {
        let message = "Autovacuum is on, and may start within some samples and not others.";
        context.journal.warn(Concern::AutovacuumOn.warning(message));
    }
    if context.task.plan.loads_buffers {
        all.cluster.insert("buffers".into(), "loaded".into());
    }
    if !context.task.plan.initdb.is_empty() {
        all.cluster.insert("initdb".into(), context.task.plan.initdb.join(" "));
    }
    Ok(())
}
