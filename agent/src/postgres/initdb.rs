//! Makes a cluster, alike for every arm whatever its own defaults.

use crate::{files, installation::Installation, workspace::Workspace};
use anyhow::{Context, Result, bail};
use std::path::Path;

const CHECKSUMS_ON: [&str; 2] = ["--data-checksums", "-k"];
const CHECKSUMS_OFF: &str = "--no-data-checksums";

/// It comes first in postgresql.conf, so that any word of the user's beats it.
const DEFAULTS: &str = "autovacuum = off # or it would start within some samples\n";

/// The spec's options for one arm, with the baseline's default for checksums if they name none.
pub(crate) fn initdb_options(
    workspace: &Workspace,
    [baseline, own]: [&Installation; 2],
    asked: &[String],
) -> Result<Vec<String>> {
    let is_switch =
        |option: &&String| *option == CHECKSUMS_OFF || CHECKSUMS_ON.contains(&option.as_str());
    let mut options: Vec<_> = asked.iter().filter(|it| !is_switch(it)).cloned().collect();
    let wanted = match asked.iter().rfind(is_switch) {
        Some(switch) => switch != CHECKSUMS_OFF,
        None if baseline.binary.fingerprint == own.binary.fingerprint => return Ok(options),
        None => has_checksums_by_default(workspace, baseline)?,
    };
    // Before 18 there is no option to turn them off.
    if wanted != has_checksums_by_default(workspace, own)? {
        options.push(if wanted { CHECKSUMS_ON[0] } else { CHECKSUMS_OFF }.into());
    }
    Ok(options)
}

/// initdb says so before it fails on a folder that cannot exist.
fn has_checksums_by_default(workspace: &Workspace, installation: &Installation) -> Result<bool> {
    let mut initdb = workspace.account.command(installation.program("initdb"));
    let output = initdb
        .args(["-U", super::USER, "-D", "/dev/null/data"])
        .output()
        .context("cannot run initdb")?;
    Ok(String::from_utf8_lossy(&output.stdout).contains("checksums are enabled"))
}

pub(crate) fn initdb(
    workspace: &Workspace,
    installation: &Installation,
    options: &[String],
    data: &Path,
) -> Result<()> {
    let log = workspace.new_log("initdb");
    let mut initdb = workspace.tool(installation.program("initdb"));
    // Errors are recognised by their English words, whatever locale the options name.
    initdb.args([
        "-N",
        "-U",
        super::USER,
        "-A",
        "trust",
        "--no-locale",
        "--lc-messages=C",
        "-E",
        "UTF8",
    ]);
    if !workspace.run(initdb.args(options).arg("-D").arg(data), &log, || ())? {
        bail!("initdb failed:\n{}", files::tail(&log, 10));
    }
    workspace.account.acting(|| files::prepend(&data.join("postgresql.conf"), DEFAULTS))
}
