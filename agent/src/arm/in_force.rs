//! Reads back what a measuring session really ran with. It must have the job's settings.

use super::{cluster::Cluster, modules};
use crate::context::PointContext;
use crate::postgres::{Login, Queries, Session, SqlError};
use anyhow::{Context, Result, ensure};
use pgduel_model::Concern;
use pgduel_model::event::InForce;
use pgduel_model::plan::{Settings, Step};
use serde::Deserialize;
use std::collections::BTreeSet;

const ALWAYS_REPORTED: [&str; 2] = ["autovacuum", "data_checksums"];

/// pgduel gives the plan's settings on the command line.
const SETTINGS_SQL: &str = "SELECT lower(name) AS name, pg_catalog.current_setting(name) AS value, setting AS bare, \
     CASE WHEN sourcefile LIKE '%.auto.conf' THEN 'system' ELSE source END AS source FROM pg_catalog.pg_settings";

/// As `--locale` takes it. The columns have changed between versions.
const LOCALE_SQL: &str = "SELECT CASE d->>'datlocprovider' WHEN 'i' THEN 'icu:' || coalesce(d->>'datlocale', d->>'daticulocale') \
     WHEN 'b' THEN 'builtin:' || (d->>'datlocale') ELSE d->>'datcollate' END \
     FROM (SELECT pg_catalog.to_json(it) AS d FROM pg_catalog.pg_database it WHERE datname = pg_catalog.current_database()) own";

#[derive(Deserialize)]
struct Found {
    name: String,
    value: String,
    /// Without a unit.
    bare: String,
    source: String,
}

/// Adds what the sessions of one server's measured steps say. It would warm their caches, so call it after the last step.
pub(super) fn read_server(
    context: &PointContext,
    arm: usize,
    cluster: &mut Cluster,
    measured: &[&Step],
    all: &mut InForce,
) -> Result<()> {
    let settings = context.point.workloads[arm].settings_of(cluster.server.plug.server);
    let (login, mut listed) = (cluster.server.login.clone(), BTreeSet::new());
    let mut read = |session: &mut Session| {
        read(context, &settings, &login, session, all).map(|names| listed.extend(names))
    };
    let of_sql = measured.iter().filter(|step| !step.has_client());
    for name in BTreeSet::from_iter(of_sql.map(|step| step.connection.as_deref())) {
        read(cluster.session(name)?)?;
    }
    // A program connects anew, and so gets what earlier steps have given its role.
    if measured.iter().any(|step| step.has_client()) {
        read(&mut cluster.open_session()?)?;
    }
    modules::check(context, arm, cluster, listed)
}

/// Returns the names of the settings that the session lists.
fn read(
    context: &PointContext,
    settings: &Settings,
    login: &Login,
    session: &mut Session,
    all: &mut InForce,
) -> Result<Vec<String>> {
    let mut found: Vec<Found> = match session.rows(SETTINGS_SQL) {
        // The steps' own limit can be too short for this query.
        Err(error) if SqlError::code_of(&error) == Some(SqlError::TIMEOUT) => {
            session.execute("ROLLBACK; SET statement_timeout = 0")?;
            session.rows(&format!("{SETTINGS_SQL} WHERE name <> 'statement_timeout'"))?
        }
        found => found.context("cannot read its settings back")?,
    };
    let listed = found.iter().map(|it| it.name.clone()).collect();
    all.settings.extend(login.settings.iter().cloned());
    // A setting that no loaded module knows is not listed, and tells no source.
    for (name, asked) in settings {
        if name.contains('.') && found.iter().all(|it| it.name != *name) {
            let value =
                session.value(&format!("SELECT pg_catalog.current_setting('{name}', true)"))?;
            found.extend((!value.is_empty() && value != asked.value).then(|| Found {
                name: name.clone(),
                bare: value.clone(),
                value,
                source: "custom".into(),
            }));
        }
    }
    for Found { name, value, bare, source } in found {
        if ALWAYS_REPORTED.contains(&&*name) {
            all.cluster.insert(name.clone(), value.clone());
        }
        if name == "server_encoding" && value != "UTF8" {
            all.cluster.insert("encoding".into(), value.clone());
        }
        let cause = match &*source {
            "client"
                if login.settings.iter().any(|(own, _)| *own == name) && !is_pgduels(&name) =>
            {
                continue;
            }
            "user" | "database" | "database user" | "global" => "ALTER ROLE or ALTER DATABASE",
            "system" => "ALTER SYSTEM",
            "session" => "a step",
            "client" => "pgduel's connection",
            "custom" => "the setup or a step",
            _ => continue,
        };
        if let Some(asked) = settings.get(&name) {
            ensure!(
                [&value, &bare].iter().any(|it| it.eq_ignore_ascii_case(&asked.value)),
                "{name} is {value}, not {}, because {cause} sets it. Set it in one place only.",
                asked.value
            );
        } else if cause.starts_with("ALTER") {
            all.settings.insert(name, value);
        }
    }
    all.cluster.insert("locale".into(), session.value(LOCALE_SQL)?);
    if login.database != Login::default().database {
        all.cluster.insert("database".into(), login.database.clone());
    }
    if all.cluster.get("autovacuum").is_some_and(|state| state == "on") {
        let message = "Autovacuum is on, and may start within some samples and not others.";
        context.journal.warn(Concern::AutovacuumOn.warning(message));
    }
    if context.task.plan.is_quick {
        all.cluster.insert("buffers".into(), "loaded".into());
    }
    if !context.task.plan.initdb.is_empty() {
        all.cluster.insert("initdb".into(), context.task.plan.initdb.join(" "));
    }
    Ok(listed)
}

/// Every session names these as it connects.
fn is_pgduels(name: &str) -> bool {
    ["client_encoding", "application_name"].contains(&name)
}
