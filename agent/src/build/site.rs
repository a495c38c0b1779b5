//! Where a build runs, and what every build system does there.

use super::{shim::Shim, toolchain::Recipe};
use crate::fault;
use crate::{files, host, journal::Journal, workspace::Workspace};
use anyhow::{Result, anyhow};
use pgduel_model::event::Fault;
use pgduel_model::limits;
use std::path::{Path, PathBuf};
use std::{fs, process::Command};

/// Nothing is ever there, so a moved installation cannot fall back on another's files.
/// With "pgsql" in it, PostgreSQL adds no `postgresql` folder under lib and share.
pub(super) const PREFIX: &str = "/nonexistent/pgsql";

/// In the error of a build that another host may well finish.
const OF_THE_HOST: [&str; 7] = [
    "No space left",
    "internal compiler error",
    "Killed signal",
    "library not found",
    "header file <",
    "ERROR: Dependency",
    "postgres.h: No such",
];

pub(super) struct Site<'a> {
    pub workspace: &'a Workspace,
    pub journal: &'a Journal,
    pub recipe: &'a Recipe,
    /// For a build that counts.
    pub shim: Option<&'a Shim>,
    pub stage: String,
    pub tree: &'a Path,
    pub log: &'a Path,
}

impl Site<'_> {
    pub(super) fn tool(&self, program: &str) -> Command {
        let mut tool = self.workspace.tool(program);
        tool.current_dir(self.tree).envs(self.recipe.environment());
        // A tree of Meson's has its compiler's name written in.
        tool.envs(self.shim.map(|shim| ("PATH", &shim.search_path)));
        tool
    }

    pub(super) fn compiler(&self) -> &str {
        self.shim.map_or(&self.recipe.compiler, |shim| &shim.compiler)
    }

    /// The DESTDIR.
    pub(super) fn staging(&self) -> PathBuf {
        self.workspace.scratch("install")
    }

    /// Explains a failure.
    pub(super) fn run(
        &self,
        name: &str,
        command: &mut Command,
        meanwhile: impl FnMut(),
    ) -> Result<()> {
        if self.workspace.run(command, self.log, meanwhile)? {
            return Ok(());
        }
        let log = fs::read(self.log).unwrap_or_default();
        let error = first_error(&String::from_utf8_lossy(&log))
            .unwrap_or_else(|| files::tail(self.log, 10));
        let failure = anyhow!("{name} failed. The whole log is {}\n{error}", self.log.display());
        let is_hosts =
            OF_THE_HOST.iter().any(|sign| error.contains(sign)) || !self.compiler_works()?;
        Err(if is_hosts { fault::blamed(failure, Fault::Host) } else { failure })
    }

    /// On a program that nothing of the job's has a part in.
    fn compiler_works(&self) -> Result<bool> {
        let script = format!(
            "printf '#include <stdio.h>\\nint main(void) {{ return 0; }}' >probe.c && {} probe.c -o probe && ./probe",
            self.recipe.compiler
        );
        let mut shell = self.tool("/bin/sh");
        shell.args(["-c", &script]).current_dir(self.workspace.scratch(""));
        self.workspace.run(&mut shell, &self.workspace.new_log("compiler"), || ())
    }

    /// Makes what has been staged movable.
    pub(super) fn finish(&self) -> Result<PathBuf> {
        let (account, installed) =
            (&self.workspace.account, self.staging().join(PREFIX.trim_start_matches('/')));
        host::finish_relocation(|tool| account.command(tool), &installed, PREFIX)?;
        Ok(installed)
    }
}

/// The first error with the lines that explain it, without the other compile commands around it.
fn first_error(log: &str) -> Option<String> {
    let is_noise =
        |line: &&str| line.contains(" -c ") || line.starts_with("make") && !line.contains("***");
    let lines: Vec<_> = log.lines().filter(|line| !is_noise(line)).collect();
    let find =
        |marks: &[&str]| lines.iter().position(|line| marks.iter().any(|mark| line.contains(mark)));
    // A generator script dies in its own words, just before make gives up.
    let start = find(&[
        "error:",
        "ERROR: ",
        "undefined reference",
        "file not recognized",
        "cannot find -l",
        "No space left",
    ])
    .or_else(|| Some(find(&["***"])?.saturating_sub(3)))?;
    let shown: Vec<_> = lines[start..].iter().take(5).map(|line| limits::clip(line, 300)).collect();
    Some(shown.join("\n"))
}
