//! Runs `perf` or `sample`.

use super::stacks;
use crate::host::{self, Profiler};
use crate::process::{Child, Kind};
use crate::{files, workspace::Workspace};
use anyhow::{Context, Result, bail, ensure};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use pgduel_model::profile::Stacks;
use std::io::PipeWriter;
use std::os::unix::process::CommandExt;
use std::time::Duration;
use std::{fs, path::PathBuf, process::Command};

const HAS_STARTED: &str = "Sampling process";
/// For a profiler to start or to end. `sample` can wait for ever for a permission that no one is there to give.
const PATIENCE: Duration = Duration::from_secs(120);

fn wait_for<T>(
    workspace: &Workspace,
    what: &str,
    probe: impl FnMut() -> Result<Option<T>>,
) -> Result<T> {
    let message = format!("the profiler did not {what} within {PATIENCE:?}");
    workspace.cancel.within(PATIENCE, message, || workspace.cancel.wait_for(probe))
}

impl Profiler {
    fn remedy(self) -> &'static str {
        match self {
            Self::Perf => {
                "Install perf (Debian's linux-perf), and permit it with `sysctl kernel.perf_event_paranoid=1`. A container also needs CAP_PERFMON."
            }
            Self::Sample => "Permit it with `DevToolsSecurity -enable`, or run the agent as root.",
        }
    }
}

pub(super) struct Recording<'a> {
    workspace: &'a Workspace,
    child: Child,
    /// perf records until this is closed.
    input: PipeWriter,
    data: PathBuf,
    log: PathBuf,
}

impl<'a> Recording<'a> {
    /// `sample` takes only the first process. perf also follows those that any of them starts from now on.
    pub(super) fn start(
        workspace: &'a Workspace,
        pids: &[Pid],
        rate: u32,
        timeout_seconds: f64,
    ) -> Result<Self> {
        let (data, log) = (workspace.new_log("profile-data"), workspace.new_log("profiler"));
        let pids: Vec<_> = pids.iter().map(Pid::to_string).collect();
        let mut command =
            Command::new(if host::PROFILER == Profiler::Perf { "perf" } else { "sample" });
        match host::PROFILER {
            // With no event named, it falls back from cycles to cpu-clock. Optimised code has no frame pointers.
            Profiler::Perf => command
                .args([
                    "record",
                    "--no-buildid",
                    "--no-buildid-cache",
                    "--no-bpf-event",
                    "--call-graph",
                    "dwarf,24576",
                ])
                .args(["-F", &rate.to_string(), "-p", &pids.join(","), "-o"])
                .arg(&data)
                .args(["--", "sh", "-c", &format!("echo {HAS_STARTED}; cat")]),
            Profiler::Sample => command
                .args([
                    &pids[0],
                    &(timeout_seconds.ceil() as u64 + PATIENCE.as_secs()).to_string(),
                    &1000_u32.div_ceil(rate).to_string(),
                    "-file",
                ])
                .arg(&data),
        };
        let start = || {
            let (stdin, input) = std::io::pipe()?;
            let mut child = workspace.processes.spawn(
                command.stdin(stdin).process_group(0),
                Kind::Tool,
                &log,
            )?;
            wait_for(workspace, "start", || match child.exit_status()? {
                Some(_) => {
                    bail!("{}", files::tail(&log, 20).lines().take(3).collect::<Vec<_>>().join(" "))
                }
                None => Ok(files::tail(&log, usize::MAX).contains(HAS_STARTED).then_some(())),
            })?;
            anyhow::Ok((child, input))
        };
        let (child, input) = { start }()
            .map_err(|error| anyhow::anyhow!("{error:#}\n{}", host::PROFILER.remedy()))?;
        Ok(Self { workspace, child, input, data, log })
    }

    pub(super) fn finish(self, stacks: &mut Stacks) -> Result<()> {
        let Self { workspace, mut child, input, data, log } = self;
        drop(input);
        if host::PROFILER == Profiler::Sample {
            kill(child.pid(), Signal::SIGINT)?;
        }
        wait_for(workspace, "end", || child.exit_status())?;
        let read = |path: &PathBuf| {
            let text = fs::read(path).with_context(|| files::tail(&log, 3))?;
            fs::remove_file(path)?;
            anyhow::Ok(String::from_utf8_lossy(&text).into_owned())
        };
        if host::PROFILER == Profiler::Sample {
            return read(&data).map(|report| stacks::add_from_sample(&report, stacks));
        }
        // It reads the job's binaries, so it gets only the job's rights, which do not reach this folder.
        workspace.account.give(&data)?;
        let listing = workspace.new_log("profile-stacks");
        let mut script = workspace.account.command("perf");
        script.args(["script", "--no-inline", "-F", "ip,sym", "-i", "/dev/stdin"]);
        script.stdin(fs::File::open(&data)?);
        let succeeded = workspace.run(&mut script, &listing, || ());
        fs::remove_file(&data)?;
        ensure!(succeeded?, "perf script failed: {}", files::tail(&listing, 3));
        read(&listing).map(|listing| stacks::add_from_perf(&listing, stacks))
    }
}
