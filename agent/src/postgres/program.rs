//! An arm's own client programs, and shells, run against its server.

use super::{descendants::Descendants, server::Server};
use crate::process::{Child, Kind, Registry};
use crate::{account::Account, files, installation::Installation};
use anyhow::{Context, Result, bail, ensure};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use pgduel_model::{Concern, Template, event::Warning, limits, plan::Shell};
use std::io::{BufRead, BufReader};
use std::{cell::Cell, sync::Arc, time::Duration, time::Instant};
use std::{collections::BTreeMap, process::Command};
use std::{fs::File, ops::Range, path::PathBuf, sync::mpsc::Receiver};

const SHOWN_LINES: usize = 15;

pub(crate) struct Program<'a> {
    pub installation: &'a Installation,
    /// Its name, then its arguments.
    pub words: Vec<String>,
    /// Otherwise its standard output is dropped, so that no disk is timed.
    pub keeps_output: bool,
    /// For pgbench's random numbers.
    pub seed: Option<u64>,
    /// With these variables, the words are for `sh`.
    pub shell: Option<&'a BTreeMap<String, String>>,
}

/// Starts one program as often as wanted, on any thread.
pub(crate) struct Launcher {
    name: String,
    /// It is only copied.
    pub command: Command,
    keeps_output: bool,
    log: PathBuf,
    account: Account,
    processes: Registry,
    /// Of a shell. They are ended once this and all that it has started are dropped.
    descendants: Option<Arc<Descendants>>,
}

/// It is ended when this is dropped.
pub(crate) struct RunningProgram {
    name: String,
    child: Child,
    descendants: Option<Arc<Descendants>>,
    log: PathBuf,
    start: Instant,
    ending: Receiver<Instant>,
    end: Cell<Option<Instant>>,
}

pub(crate) struct Ran {
    pub time: Range<Instant>,
    /// The end of its standard error, and of its output if that was kept.
    pub messages: String,
    pub pid: Pid,
    /// All of that, until the program runs again.
    pub log: PathBuf,
    /// One that a shell has passed over.
    error: Option<String>,
}

impl Ran {
    pub(crate) fn caution(&self) -> Option<Warning> {
        let line = self.error.as_ref()?;
        Some(Concern::ShellError.warning(format!("A shell succeeded, but printed: {line}")))
    }
}

/// All but pgbench without a script.
pub(crate) fn may_read_files(program: &[Template]) -> bool {
    let words: Vec<_> = program.iter().cloned().map(String::from).collect();
    let names_script = |word: &String| {
        word.starts_with("--file")
            || !word.starts_with("--") && word.starts_with('-') && word.contains('f')
    };
    words.first().is_some_and(|name| name != "pgbench" || words.iter().any(names_script))
}

impl<'a> Program<'a> {
    pub(crate) fn of(
        installation: &'a Installation,
        words: &[Template],
        counter: u64,
    ) -> Result<Self> {
        let words = words.iter().map(|word| word.render(counter)).collect::<Result<_, _>>()?;
        Ok(Self { installation, words, keeps_output: false, seed: None, shell: None })
    }

    pub(crate) fn in_shell(
        installation: &'a Installation,
        shell: &'a Shell,
        counter: u64,
    ) -> Result<Self> {
        let words = vec!["the shell".into(), "-c".into(), shell.script.render(counter)?];
        let shell = Some(&shell.environment);
        Ok(Self { installation, words, keeps_output: true, seed: None, shell })
    }

    pub(crate) fn printing(self, keeps_output: bool) -> Self {
        Self { keeps_output, ..self }
    }

    fn command(&self, workspace: &crate::workspace::Workspace, name: &str) -> Result<Command> {
        let Some(variables) = self.shell else {
            limits::check_name(name).map_err(anyhow::Error::msg)?;
            let path = self.installation.program(name);
            ensure!(path.is_file(), "there is no program {}", path.display());
            return Ok(workspace.account.command(path));
        };
        let mut shell = workspace.tool("/bin/sh");
        shell.envs(variables).env("PATH", self.installation.search_path()?);
        Ok(shell)
    }
}

impl Server<'_> {
    /// For a program that is not timed.
    pub(crate) fn run_program(&mut self, program: &Program) -> Result<Ran> {
        let running = self.launcher(program, 0)?.start()?;
        self.workspace.cancel.wait_for(|| Ok(running.wait(Instant::now()).then_some(())))?;
        running.finish()
    }

    /// Programs that run at the same time in one arm have different numbers.
    pub(crate) fn launcher(&self, program: &Program, number: usize) -> Result<Launcher> {
        let (workspace, folder) = (self.workspace, self.plug.program_folder());
        let name = program.words.first().map_or("", String::as_str);
        let mut command = program.command(workspace, name)?;
        let descendants =
            program.shell.map(|_| Descendants::of(&mut command, workspace)).transpose()?;
        command.args(&program.words[1..]).current_dir(&folder);
        command.envs([
            ("HOME", &folder),
            ("PGSYSCONFDIR", &folder),
            ("PGDATA", &self.data),
            ("PGSERVICEFILE", &self.plug.client_services()),
        ]);
        command.envs(self.plug.client_route().variables());
        command.envs([
            ("PGUSER", super::USER),
            ("PGDATABASE", &self.login.database),
            ("PGOPTIONS", &self.login.options()),
            ("PSQLRC", "/dev/null"),
        ]);
        command.envs(program.seed.map(|seed| ("PGBENCH_RANDOM_SEED", seed.to_string())));
        Ok(Launcher {
            name: name.to_owned(),
            command,
            keeps_output: program.keeps_output,
            log: workspace.new_log(&format!("program-{}-{number}", self.plug.label())),
            account: workspace.account.clone(),
            processes: workspace.processes.clone(),
            descendants: descendants.map(Arc::new),
        })
    }
}

impl Launcher {
    pub(crate) fn start(&self) -> Result<RunningProgram> {
        let mut command = self.account.command(self.command.get_program());
        command.args(self.command.get_args());
        command.envs(self.command.get_envs().filter_map(|(name, value)| Some((name, value?))));
        self.command.get_current_dir().map(|folder| command.current_dir(folder));
        std::fs::remove_file(&self.log).ok();
        let start = Instant::now();
        let child =
            self.processes.spawn_logging(&mut command, Kind::Tool, &self.log, self.keeps_output)?;
        Ok(RunningProgram {
            name: self.name.clone(),
            ending: child.ending(),
            child,
            descendants: self.descendants.clone(),
            log: self.log.clone(),
            start,
            end: Cell::new(None),
        })
    }
}

impl RunningProgram {
    /// It leads a process group.
    pub(crate) fn pid(&self) -> Pid {
        self.child.pid()
    }

    /// True once it has ended.
    pub(crate) fn wait(&self, until: Instant) -> bool {
        let longest = until.saturating_duration_since(Instant::now());
        self.end.set(self.end.get().or_else(|| self.ending.recv_timeout(longest).ok()));
        self.end.get().is_some()
    }

    /// pgbench then ends as if its time were up.
    pub(crate) fn ring_alarm(&self) {
        kill(self.pid(), Signal::SIGALRM).ok();
    }

    /// For the error that cuts it short.
    pub(crate) fn last_words(&self) -> String {
        format!("{} has printed:\n{}", self.name, files::tail(&self.log, SHOWN_LINES))
    }

    pub(crate) fn finish(self) -> Result<Ran> {
        self.conclude(false)
    }

    /// Ends it wherever it is, unless it has ended. The errors that it has met so far still count.
    pub(crate) fn cut_short(self) -> Result<Ran> {
        let is_cut = !self.wait(Instant::now());
        self.child.kill_group();
        while !self.wait(Instant::now() + Duration::from_secs(1)) {}
        self.conclude(is_cut)
    }

    fn conclude(self, is_cut: bool) -> Result<Ran> {
        let Self { name, mut child, descendants, log, start, end, .. } = self;
        child.kill_group();
        let (is_shell, pid) = ({ descendants }.is_some(), child.pid());
        let (status, end) =
            child.exit_status()?.zip(end.get()).with_context(|| format!("{name} has not ended"))?;
        ensure!(
            is_cut || status.success(),
            "{name} failed ({status}):\n{}",
            files::tail(&log, SHOWN_LINES)
        );
        // psql -f, and pgbench before 12, exit with 0 even so.
        let mut lines = BufReader::new(File::open(&log)?).split(b'\n').map_while(Result::ok);
        let trouble = |line: Vec<u8>| {
            let line = String::from_utf8_lossy(&line);
            let is_abort = name == "pgbench" && line.contains(" aborted")
                || is_shell && line.contains(": error: ");
            (is_abort || line.contains("ERROR:  ") || line.contains("FATAL:  "))
                .then(|| limits::clip(&line, 400))
        };
        match lines.find_map(trouble) {
            Some(line) if !is_shell => bail!("{name} met an error: {line}"),
            error => Ok(Ran {
                time: start..end,
                messages: files::tail(&log, usize::MAX),
                pid,
                log,
                error,
            }),
        }
    }
}
