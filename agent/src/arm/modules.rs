//! Refuses a setting that the server takes, but that can have no effect, for lack of its feature or module.

use super::cluster::Cluster;
use crate::context::PointContext;
use crate::postgres::{Queries, Session};
use anyhow::{Result, bail, ensure};
use pgduel_model::did_you_mean;
use postgres_protocol::escape::escape_literal;
use std::collections::BTreeSet;

/// Those that a client's statement may load as it goes.
const LIBRARIES_SQL: &str = "SELECT DISTINCT probin FROM pg_proc WHERE probin <> '' \
     AND (oid >= 16384 OR oid IN (SELECT lanplcallfoid FROM pg_language))";
/// Whatever in a database can read a setting.
const READERS_SQL: &str = "SELECT prosrc FROM pg_proc WHERE oid >= 16384 \
     UNION ALL SELECT pg_get_ruledef(oid) FROM pg_rewrite WHERE oid >= 16384 \
     UNION ALL SELECT pg_get_expr(adbin, adrelid) FROM pg_attrdef \
     UNION ALL SELECT concat(qual, with_check) FROM pg_policies";

/// `listed` has the settings that the measuring sessions know.
pub(super) fn check(
    context: &PointContext,
    arm: usize,
    cluster: &mut Cluster,
    mut listed: BTreeSet<String>,
) -> Result<()> {
    let by_arm = Vec::from_iter(
        context.point.workloads.iter().map(|it| it.settings_of(cluster.server.plug.server)),
    );
    let asked =
        || by_arm[arm].iter().filter(|(_, setting)| !setting.optional).map(|(name, _)| name);
    let is_varied = |name: &str| by_arm.iter().any(|it| it.get(name) != by_arm[arm].get(name));
    let unlisted: Vec<_> =
        asked().filter(|name| name.contains('.') && !listed.contains(*name)).collect();
    let is_switch = |name: &String| ["jit", "huge_pages"].contains(&&**name);
    let features: Vec<_> = asked()
        .filter(|name| is_switch(name) || name.starts_with("jit_") && is_varied(name))
        .collect();
    if unlisted.is_empty() && features.is_empty() {
        return Ok(());
    }
    let mut session = cluster.open_session()?;
    session.execute("SET statement_timeout = 0; SET role = none; SET search_path = pg_catalog")?;
    for name in features {
        check_feature(&mut session, name, is_varied(name), asked().any(|it| it == "jit"))?;
    }
    if !unlisted.is_empty() {
        for library in session.list(LIBRARIES_SQL)? {
            // One that cannot be loaded has no settings to give.
            session.execute(&format!("LOAD {}", escape_literal(&library))).ok();
        }
        listed.extend(session.list("SELECT lower(name) FROM pg_settings")?);
    }
    let mut unknown = unlisted.into_iter().filter(|name| !listed.contains(*name));
    unknown.try_for_each(|name| check_custom(context, arm, &mut session, name, &listed))
}

fn check_feature(
    session: &mut Session,
    name: &str,
    is_varied: bool,
    is_jit_asked: bool,
) -> Result<()> {
    if name == "huge_pages" {
        let is_missed = "SELECT current_setting('huge_pages') = 'try' AND current_setting('huge_pages_status', true) = 'off'";
        ensure!(
            !is_varied || session.value(is_missed)? != "t",
            "huge_pages is try, but this host has given the server none"
        );
    } else if session.value("SHOW jit")? == "on" {
        ensure!(
            session.value("SELECT pg_jit_available()")? == "t",
            "{name} is set, but this server has no JIT compiler. Install that, or build with --configure=--with-llvm."
        );
    } else {
        ensure!(is_jit_asked, "{name} is set, but jit is off. Add --setting jit=on.");
    }
    Ok(())
}

/// One that no loaded module knows has an effect only if some SQL reads it.
fn check_custom(
    context: &PointContext,
    arm: usize,
    session: &mut Session,
    name: &str,
    listed: &BTreeSet<String>,
) -> Result<()> {
    let module = name.split('.').next().unwrap_or_default();
    let prefix = format!("{module}.");
    let siblings: Vec<_> = listed.iter().filter(|it| it.starts_with(&prefix)).collect();
    if !siblings.is_empty() {
        bail!("the module {module} has no setting {name}{}", did_you_mean(name, siblings));
    }
    fn mentions(part: &impl serde::Serialize, word: &str) -> bool {
        serde_json::to_string(part).is_ok_and(|text| text.to_lowercase().contains(word))
    }
    let steps = &context.point.workloads[arm].steps;
    let file =
        |end| context.arms[arm].installation.folders.modules.join(module).with_extension(end);
    if ["so", "dylib"].into_iter().any(|end| file(end).exists()) {
        // A program's own session cannot be asked.
        ensure!(
            steps.iter().any(
                |step| step.has_client() && mentions(&step.action, &format!("load '{module}'"))
            ),
            "{name} is set, but the module {module} is not loaded. Add --setting shared_preload_libraries={module}."
        );
        return Ok(());
    }
    let in_database = format!(
        "SELECT bool_or(strpos(lower(code), {}) > 0) FROM ({READERS_SQL}) it (code)",
        escape_literal(&prefix)
    );
    ensure!(
        mentions(steps, &prefix)
            || mentions(&context.point.setup, &prefix)
            || session.value(&in_database)? == "t",
        "{name} is set, but no loaded module knows it, and no SQL reads it. Check its name, or load its module with shared_preload_libraries."
    );
    Ok(())
}
