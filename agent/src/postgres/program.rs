//! An arm's own client programs, run against its server.

use super::server::Server;
use crate::process::{Child, Kind};
use crate::{files, installation::Installation};
use anyhow::{Context, Result, bail, ensure};
use nix::unistd::Pid;
use pgduel_model::{Template, limits};
use std::io::{BufRead, BufReader};
use std::time::Instant;
use std::{fs::File, ops::Range, path::PathBuf, sync::mpsc::Receiver};

pub(crate) struct Program<'a> {
    pub installation: &'a Installation,
    /// Its name, then its arguments.
    pub words: Vec<String>,
    /// Otherwise its standard output is dropped, so that no disk is timed.
    pub keeps_output: bool,
    /// For pgbench's random numbers.
    pub seed: Option<u64>,
}

/// It is ended when this is dropped.
pub(crate) struct RunningProgram {
    name: String,
    child: Child,
    log: PathBuf,
    start: Instant,
    ending: Receiver<Instant>,
    end: Option<Instant>,
}

pub(crate) struct Ran {
    pub time: Range<Instant>,
    /// The end of its standard error, and of its output if that was kept.
    pub messages: String,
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
        Ok(Self { installation, words, keeps_output: false, seed: None })
    }
}

impl Server<'_> {
    /// Where this server's programs run. It starts empty.
    pub(crate) fn program_folder(&mut self) -> Result<PathBuf> {
        let folder = self.workspace.scratch(&format!("programs-{}", self.port));
        if !std::mem::replace(&mut self.has_program_folder, true) {
            self.workspace.remove(&folder)?;
            self.workspace.account.acting(|| Ok(std::fs::create_dir(&folder)?))?;
        }
        Ok(folder)
    }

    /// For a program that is not timed.
    pub(crate) fn run_program(&mut self, program: &Program) -> Result<()> {
        let mut running = self.start_program(program)?;
        self.workspace.cancel.wait_for(|| Ok(running.wait(Instant::now()).then_some(())))?;
        running.finish().map(drop)
    }

    pub(crate) fn start_program(&mut self, program: &Program) -> Result<RunningProgram> {
        let (workspace, folder) = (self.workspace, self.program_folder()?);
        let name = program.words.first().map_or("", String::as_str);
        limits::check_name(name).map_err(anyhow::Error::msg)?;
        let path = program.installation.program(name);
        ensure!(path.is_file(), "there is no program {}", path.display());
        let mut command = workspace.account.command(path);
        command
            .args(&program.words[1..])
            .current_dir(&folder)
            .env("HOME", &folder)
            .env("PGSYSCONFDIR", &folder);
        command.env("PGHOST", &workspace.sockets).env("PGPORT", self.port.to_string());
        command.envs([
            ("PGUSER", super::USER),
            ("PGDATABASE", super::USER),
            ("PSQLRC", "/dev/null"),
        ]);
        command.envs(program.seed.map(|seed| ("PGBENCH_RANDOM_SEED", seed.to_string())));
        // Under timeshare, every arm's program runs at once.
        let log = workspace.new_log(&format!("program-{}", self.port));
        let start = Instant::now();
        let child = workspace.processes.spawn_logging(
            &mut command,
            Kind::Tool,
            &log,
            program.keeps_output,
        )?;
        let (name, ending) = (name.to_owned(), child.ending());
        Ok(RunningProgram { name, child, log, start, ending, end: None })
    }
}

impl RunningProgram {
    /// It leads a process group.
    pub(crate) fn pid(&self) -> Pid {
        self.child.pid()
    }

    /// True once it has ended.
    pub(crate) fn wait(&mut self, until: Instant) -> bool {
        let longest = until.saturating_duration_since(Instant::now());
        self.end = self.end.or_else(|| self.ending.recv_timeout(longest).ok());
        self.end.is_some()
    }

    pub(crate) fn finish(self) -> Result<Ran> {
        let Self { name, mut child, log, start, end, .. } = self;
        let (status, end) =
            child.exit_status()?.zip(end).with_context(|| format!("{name} has not ended"))?;
        ensure!(status.success(), "{name} failed ({status}):\n{}", files::tail(&log, 15));
        // psql -f, and pgbench before 12, exit with 0 even so.
        let mut lines = BufReader::new(File::open(&log)?).split(b'\n').map_while(Result::ok);
        let trouble = |line: Vec<u8>| {
            let line = String::from_utf8_lossy(&line);
            let is_abort = name == "pgbench" && line.contains(" aborted");
            (is_abort || line.contains("ERROR:  ") || line.contains("FATAL:  "))
                .then(|| limits::clip(&line, 400))
        };
        if let Some(line) = lines.find_map(trouble) {
            bail!("{name} met an error: {line}");
        }
        Ok(Ran { time: start..end, messages: files::tail(&log, usize::MAX) })
    }
}
