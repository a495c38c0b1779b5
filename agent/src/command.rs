//! Short commands that are run for what they print.

use anyhow::{Context, Result, bail};
use std::process::Command;

pub(crate) fn output(command: &mut Command) -> Result<String> {
    let output = command.output().with_context(|| cannot_run(command))?;
    if !output.status.success() {
        let program = command.get_program().display();
        let errors = String::from_utf8_lossy(&output.stderr);
        bail!("{program} failed ({}): {}", output.status, errors.trim());
    }
    Ok(String::from_utf8_lossy(&output.stdout).trim_end().to_owned())
}

pub(crate) fn cannot_run(command: &Command) -> String {
    format!("cannot run {}", command.get_program().display())
}
