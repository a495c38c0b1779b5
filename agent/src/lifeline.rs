//! Acts when pgduel dies, even by `kill -9`, where the system cannot do so itself.

use anyhow::{Context, Result};
use nix::{sys::signal::Signal, unistd::Pid};
use std::ffi::OsStr;
use std::io::Write;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};

const SCRIPT: &str = r#"while read -r line; do groups=$line; done
kill -s "$1" "$2"; for group in $groups; do kill -s "$1" -- "-$group"; done"#;

/// A shell that waits for the end of a pipe, which only this process holds open.
pub(crate) struct Lifeline(Child);

impl Lifeline {
    pub(crate) fn to(child: Pid, signal: Signal) -> Result<Self> {
        let signal = signal.as_str().trim_start_matches("SIG");
        Self::start(SCRIPT, signal.as_ref(), &[&child.to_string()])
    }

    /// Runs a program in place of sending a signal.
    pub(crate) fn running(program: &Path, arguments: &[&str]) -> Result<Self> {
        Self::start(r#"read -r _; exec "$@""#, program.as_ref(), arguments)
    }

    fn start(script: &str, first: &OsStr, others: &[&str]) -> Result<Self> {
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", script, "sh"]).arg(first).args(others).env_clear().process_group(0);
        shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        Ok(Self(shell.spawn().context("cannot run /bin/sh")?))
    }

    /// Names process groups to signal too, in place of any earlier ones.
    pub(crate) fn also_to(&mut self, groups: &[Pid]) -> Result<()> {
        let line = Vec::from_iter(groups.iter().map(Pid::to_string)).join(" ");
        let pipe = self.0.stdin.as_mut().context("the lifeline is cut")?;
        Ok(pipe.write_all(format!("{line}\n").as_bytes())?)
    }
}

impl Drop for Lifeline {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).ok();
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::os::unix::process::ExitStatusExt;

    #[test]
    fn child_is_signalled_when_the_pipe_closes_but_not_when_the_line_is_dropped() {
        let start = || Command::new("sleep").arg("600").process_group(0).spawn().unwrap();
        let mut children = [start(), start()];
        let [pid, group] = children.each_ref().map(|child| Pid::from_raw(child.id() as i32));
        drop(Lifeline::to(pid, Signal::SIGKILL).unwrap());
        let mut line = Lifeline::to(pid, Signal::SIGTERM).unwrap();
        line.also_to(&[group]).unwrap();
        line.0.stdin = None;
        for child in &mut children {
            assert_eq!(child.wait().unwrap().signal(), Some(Signal::SIGTERM as i32));
        }
    }
}
