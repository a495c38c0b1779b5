//! A private folder to run the binary in, and ways to look at what it did.

pub(crate) mod browser;
mod damage;
mod fleet;
mod http;
mod proxy;
mod running;
mod surface;

pub(crate) use damage::{Fate, Victim};
pub(crate) use fleet::Fleet;
pub(crate) use http::{request, serve};
pub(crate) use proxy::Proxy;
pub(crate) use running::{Finished, Running, wait_until};
pub(crate) use surface::{Lines, assert_fields_kept, assert_kept};

use serde_json::Value;
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering};
use sysinfo::{ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, System, UpdateKind};

fn required(variable: &str) -> String {
    std::env::var(variable)
        .unwrap_or_else(|_| panic!("{variable} is not set; run the tests with scripts/test"))
}

/// Installed versions of PostgreSQL.
pub(crate) fn installations() -> Vec<String> {
    required("PGDUEL_TEST_INSTALLATIONS").split(':').map(str::to_owned).collect()
}

/// The first of those, which most tests use. `scripts/test` gives it an initdb that reuses its work.
pub(crate) fn installation() -> String {
    std::env::var("PGDUEL_TEST_INSTALLATION").unwrap_or_else(|_| installations().swap_remove(0))
}

/// The source of PostgreSQL 18.
pub(crate) fn tarball() -> String {
    required("PGDUEL_TEST_TARBALL")
}

/// The folder that a line of `pgduel logs` gives for an arm's build.
pub(crate) fn built_at(line: &str) -> Option<String> {
    Some(line[line.strip_prefix("arm ").and(line.find('/'))?..].split(';').next()?.to_owned())
}

pub(crate) fn major_version(installation: &str) -> u32 {
    let output = Command::new(format!("{installation}/bin/postgres")).arg("--version").output();
    let banner = String::from_utf8(output.unwrap().stdout).unwrap();
    let digits =
        banner.split(") ").nth(1).and_then(|it| it.split(|c: char| !c.is_ascii_digit()).next());
    digits.unwrap().parse().unwrap()
}

/// What to put after `--base` for PostgreSQL 18: an installation if one is given, else the source.
pub(crate) fn base_18() -> String {
    let given = installations().into_iter().find(|path| major_version(path) == 18);
    given.unwrap_or_else(|| format!("{} --cflags -O1", tarball()))
}

pub(crate) fn project(path: &str) -> String {
    format!("{}/{path}", env!("CARGO_MANIFEST_DIR"))
}

/// Two arms of one installation, whose var `x` is 1 and 2, before the rest of a spec.
pub(crate) fn two_arms(rest: &str) -> String {
    let source = installation();
    format!(
        "[[arm]]\nname = 'one'\nsource = '{source}'\nvars.x = 1\n[[arm]]\nname = 'two'\nvars.x = 2\n{rest}"
    )
}

/// A step measured as `m`, with more keys in `rest`.
pub(crate) fn step(sql: &str, rest: &str) -> String {
    format!("[[step]]\nmeasure = 'm'\nsql = '''{sql} '''\n{rest}\n")
}

/// One text field of each item of a JSON list.
pub(crate) fn texts<'a>(list: &'a Value, key: &str) -> Vec<&'a str> {
    list.as_array().expect("a list").iter().map(|item| item[key].as_str().unwrap_or("")).collect()
}

pub(crate) fn numbers(list: &Value) -> Vec<f64> {
    list.as_array().expect("a list").iter().map(|item| item.as_f64().expect("a number")).collect()
}

/// Each arm's median of a measure.
pub(crate) fn medians_of(report: &Value, measure: &str) -> Vec<f64> {
    let rows = report["measurements"].as_array().expect("a list").iter();
    rows.filter(|row| row["measure"] == measure)
        .map(|row| row["median"].as_f64().unwrap())
        .collect()
}

/// The first comparison of a measure.
#[track_caller]
pub(crate) fn comparison<'a>(report: &'a Value, measure: &str) -> &'a Value {
    let found = report["comparisons"]
        .as_array()
        .expect("a list")
        .iter()
        .find(|row| row["measure"] == measure);
    found.unwrap_or_else(|| panic!("no row for {measure} in {report}"))
}

pub(crate) fn warns(report: &Value, code: &str) -> bool {
    texts(&report["warnings"], "code").contains(&code)
}

pub(crate) fn notes(report: &Value, code: &str) -> bool {
    texts(&report["notes"], "code").contains(&code)
}

/// For each row, the code of the reason to withhold its verdict, or an empty one.
pub(crate) fn withheld(report: &Value) -> Vec<&str> {
    let rows = report["comparisons"].as_array().expect("a list").iter();
    rows.map(|row| row["withheld"]["code"].as_str().unwrap_or_default()).collect()
}

pub(crate) struct Sandbox(tempfile::TempDir);

impl Sandbox {
    pub(crate) fn new() -> Self {
        std::env::var("PGDUEL_TEST_SCRATCH")
            .map_or_else(|_| Self::on_disk(), |folder| Self::within(&folder))
    }

    pub(crate) fn on_disk() -> Self {
        Self::within("/var/tmp")
    }

    pub(crate) fn within(folder: &str) -> Self {
        // Not under `target`, which the user that servers run as may be unable to enter.
        let mut builder = tempfile::Builder::new();
        Self(
            builder
                .prefix("pgduel-test-")
                .permissions(Permissions::from_mode(0o755))
                .tempdir_in(folder)
                .unwrap(),
        )
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub(crate) fn write(&self, name: &str, content: impl AsRef<[u8]>) -> &Self {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
        self
    }

    pub(crate) fn script(&self, name: &str, body: &str) -> &Self {
        // Written by a child, since a file that this process holds open cannot be run ("text file busy").
        self.write(&format!("{name}.txt"), format!("#!/bin/sh\n{body}\n"));
        self.shell(&format!("install -m 755 {name}.txt {name}"));
        self
    }

    /// The tests' installation, with a script in place of one of its programs.
    pub(crate) fn altered_installation(&self, folder: &str, program: &str, body: &str) -> &Self {
        let (real, bin) = (installation(), format!("{folder}/bin"));
        self.shell(&format!("mkdir -p {bin}; ln -s {real}/bin/* {bin}; rm {bin}/{program}"));
        self.script(&format!("{bin}/{program}"), body)
    }

    /// A command for any user that prints how often it has been run.
    pub(crate) fn counter(&self) -> String {
        self.shell("install -m 666 /dev/null counter");
        format!("echo >>{0}; wc -l <{0}", self.path("counter").display())
    }

    pub(crate) fn shell(&self, script: &str) -> String {
        let mut shell = Command::new("sh");
        shell
            .args(["-ec", script])
            .current_dir(self.path(""))
            .env("GIT_CONFIG_GLOBAL", "/dev/null");
        let identity = [("NAME", "pgduel tests"), ("EMAIL", "tests@pgduel.invalid")];
        for (role, (key, value)) in
            ["AUTHOR", "COMMITTER"].into_iter().flat_map(|role| identity.map(|pair| (role, pair)))
        {
            shell.env(format!("GIT_{role}_{key}"), value);
        }
        let output = shell.output().unwrap();
        assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8_lossy(&output.stdout).trim_end().to_owned()
    }

    /// pgduel with these words, and with `state` as its folder unless they name another.
    pub(crate) fn command(&self, words: &str) -> Command {
        self.command_under(&[], words)
    }

    pub(crate) fn command_under(&self, wrapper: &[&str], words: &str) -> Command {
        let mut all = wrapper
            .iter()
            .copied()
            .chain([env!("CARGO_BIN_EXE_pgduel")])
            .chain(words.split_whitespace());
        let mut command = Command::new(all.next().unwrap());
        command
            .args(all)
            .current_dir(self.path(""))
            .env("PGDUEL_DIR", self.path("state"))
            .env_remove("PGDUEL_CREDENTIALS");
        // Processes on one machine wait for each other, and tests must not wait for each other's.
        static COMMANDS: AtomicUsize = AtomicUsize::new(0);
        let lock = format!("locks/{}", COMMANDS.fetch_add(1, Ordering::Relaxed));
        fs::create_dir_all(self.path("locks")).unwrap();
        command
            .env("PGDUEL_MACHINE_LOCK", self.path(&lock))
            .env_remove("PGDUEL_CACHE_SIZE")
            .env_remove("PGDUEL_SERVER_CORES")
            .env_remove("PGDUEL_CLIENT_CORES")
            .env_remove("PGDUEL_MEMORY");
        // Nothing is ever fetched from another machine.
        command.env("PGDUEL_MIRROR", "http://127.0.0.1:1").env("NO_PROXY", "127.0.0.1");
        command.env("PGDUEL_GIT_MIRROR", "http://127.0.0.1:1/postgresql.git");
        command
    }

    /// A script that calls pgduel as `$PGDUEL`, in the surroundings of `command`.
    pub(crate) fn in_place_of_pgduel(&self, script: impl AsRef<Path>) -> Command {
        let (pgduel, mut script) = (self.command(""), Command::new(script.as_ref()));
        for (name, value) in pgduel.get_envs() {
            match value {
                Some(value) => script.env(name, value),
                None => script.env_remove(name),
            };
        }
        script.current_dir(self.path("")).env("PGDUEL", pgduel.get_program());
        script
    }

    pub(crate) fn start(&self, words: &str) -> Running {
        Running::start(&mut self.command(words))
    }

    pub(crate) fn pgduel(&self, words: &str) -> Finished {
        self.start(words).finish()
    }

    /// The JSON of a command that must succeed.
    pub(crate) fn json(&self, words: &str) -> Value {
        self.pgduel(&format!("{words} --format json")).exits(0).json()
    }

    /// Runs a spec, for its report as JSON.
    pub(crate) fn run(&self, spec: &str, options: &str) -> Finished {
        self.write("spec.toml", spec).pgduel(&format!("run spec.toml --format json {options}"))
    }

    /// The ids and command lines of the processes that work in a state folder.
    pub(crate) fn workers(&self, dir: &str) -> Vec<(i32, String)> {
        let work = self.path(dir).canonicalize().unwrap_or_else(|_| self.path(dir)).join("work");
        let mut system = System::new().unwrap();
        let wanted = ProcessRefreshKind::nothing()
            .with_cwd(UpdateKind::Always)
            .with_cmd(UpdateKind::Always)
            .without_tasks();
        system.refresh_processes_specifics(ProcessesToUpdate::All, true, wanted);
        let living =
            system.processes().values().filter(|process| process.status() != ProcessStatus::Zombie);
        let inside =
            living.filter(|process| process.cwd().is_some_and(|cwd| cwd.starts_with(&work)));
        inside
            .map(|process| {
                (
                    process.pid().as_u32() as i32,
                    process.cmd().join(" ".as_ref()).to_string_lossy().into_owned(),
                )
            })
            .collect()
    }

    /// Waits for a process in a state folder whose command line has this text, and returns its id.
    pub(crate) fn worker(&self, dir: &str, text: &str) -> i32 {
        wait_until(text, || {
            self.workers(dir).into_iter().find(|(_, line)| line.contains(text)).map(|(pid, _)| pid)
        })
    }

    /// Enough of a source tree for commands that do not build, with `configure` as given.
    pub(crate) fn small_source(&self, name: &str, configure: &str) -> &Self {
        self.write(&format!("{name}/configure"), configure);
        self.write(&format!("{name}/src/backend/x.c"), "1\n2\n3\n4\n5\n6\n7\n")
    }
}

/// A patch for `small_source`.
pub(crate) const SMALL_PATCH: &str = "--- a/src/backend/x.c\n+++ b/src/backend/x.c\n@@ -1,7 +1,7 @@\n 1\n 2\n 3\n-4\n+four\n 5\n 6\n 7\n";

pub(crate) fn read(path: impl AsRef<Path>) -> String {
    fs::read_to_string(&path).unwrap_or_else(|error| panic!("{}: {error}", path.as_ref().display()))
}
