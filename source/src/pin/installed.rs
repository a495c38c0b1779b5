//! The PostgreSQL to measure when none is named.

use anyhow::{Context, Result};
use std::{fs, path::PathBuf, process::Command};

/// Each holds a folder for each installed version.
const INSTALL_PARENTS: [&str; 6] = [
    "/usr/lib/postgresql",
    "/usr",
    "/usr/local",
    "/opt/homebrew/opt",
    "/usr/local/opt",
    "/Applications/Postgres.app/Contents/Versions",
];

pub(super) fn newest() -> Result<PathBuf> {
    let versions =
        INSTALL_PARENTS.iter().filter_map(|parent| fs::read_dir(parent).ok()).flatten().flatten();
    let on_path = which::which_all("postgres").into_iter().flatten();
    // Through the program, since a folder such as /usr/local/bin may hold only links to some.
    let programs = versions.map(|entry| entry.path().join("bin/postgres")).chain(on_path);
    let roots = programs
        .filter_map(|program| Some(program.canonicalize().ok()?.parent()?.parent()?.to_owned()));
    let candidates = roots.filter(|root| root.join("bin/initdb").is_file());
    let with_version = candidates.filter_map(|root| {
        let banner = Command::new(root.join("bin/postgres")).arg("--version").output().ok()?;
        let line = String::from_utf8_lossy(&banner.stdout);
        let numbers = line.split_whitespace().nth(2)?.split(|c: char| !c.is_ascii_digit());
        Some((numbers.map_while(|number| number.parse::<u32>().ok()).collect::<Vec<_>>(), root))
    });
    let (_, root) = with_version
        .max()
        .context("no installed PostgreSQL was found. Name one, or a source, with --base.")?;
    Ok(root)
}
