//! Runs configure and make, and explains their failures.

mod staleness;

use super::system::{BuildSystem, Change};
use super::toolchain::Recipe;
use crate::{files, host, installation, journal::Journal, workspace::Workspace};
use anyhow::{Result, bail};
use pgduel_model::{Digest, limits};
use pgduel_source::{Manifest, Patched};
use staleness::Reach;
use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Instant, SystemTime};

/// Nothing is ever there, so a moved installation cannot fall back on another's files.
/// With "pgsql" in it, PostgreSQL adds no `postgresql` folder under lib and share.
const PREFIX: &str = "/nonexistent/pgsql";

const STAGING: &str = "install";

pub(super) struct Make<'a> {
    pub workspace: &'a Workspace,
    pub journal: &'a Journal,
    pub recipe: &'a Recipe,
    pub stage: String,
    pub tree: &'a Path,
    pub log: &'a Path,
}

/// About how many files a whole build compiles, for the progress bar.
fn count_objects(manifest: &Manifest, recipe: &Recipe) -> u64 {
    let is_built = |path: &&String| {
        path.ends_with(".c")
            && !path.contains("/test/")
            && (recipe.has_contrib || !path.starts_with("contrib/"))
    };
    manifest.keys().filter(is_built).count() as u64
}

fn reach_of(changes: &[Change]) -> Option<Reach> {
    changes.iter().map(|it| staleness::reach(&it.path, it.is_added_or_deleted)).max()
}

impl BuildSystem for Make<'_> {
    fn cost_of(&self, changes: &[Change]) -> Option<u8> {
        match reach_of(changes) {
            None => Some(0),
            Some(Reach::Tracked) => Some(1),
            Some(Reach::Header) => Some(2),
            Some(Reach::Everything) => None,
        }
    }

    fn has_built_contrib(&self, tree: &Path) -> bool {
        tree.join("contrib/vacuumlo/vacuumlo").exists()
    }

    fn build(&self, source: &Patched) -> Result<()> {
        self.configure()?;
        self.compile(count_objects(&source.manifest(), self.recipe))
    }

    fn rebuild(&self, source: &Patched, changes: &[Change], built_at: SystemTime) -> Result<()> {
        let account = &self.workspace.account;
        let age = built_at.elapsed().unwrap_or_default();
        std::thread::sleep(staleness::MAKE_TICK.saturating_sub(age));
        let paths: Vec<_> = changes.iter().map(|change| change.path.clone()).collect();
        account.acting(|| source.update(self.tree, &paths))?;
        if reach_of(changes) == Some(Reach::Header) {
            account.acting(|| staleness::outdate_untracked_products(self.tree))?;
        }
        let began = SystemTime::now();
        self.compile(0)?;
        if account.acting(|| staleness::outdate_stale_links(self.tree, began))? {
            self.compile(0)?;
        }
        Ok(())
    }

    fn install(&self, source: &Patched) -> Result<PathBuf> {
        self.make("install", || ())?;
        let installed = self.workspace.scratch(STAGING).join(PREFIX.trim_start_matches('/'));
        host::finish_relocation(|tool| self.workspace.account.command(tool), &installed, PREFIX)?;
        self.link_layouts(source.digest(), &installed).map(|()| installed)
    }
}

impl Make<'_> {
    fn configure(&self) -> Result<()> {
        let recipe = self.recipe;
        let mut configure = self.workspace.tool("/bin/sh");
        // Without --enable-depend, a changed header would rebuild nothing.
        configure.args(["./configure", &format!("--prefix={PREFIX}"), "--enable-depend"]);
        configure
            .args([format!("CC={}", recipe.compiler), format!("CFLAGS={}", recipe.cflags)])
            .args(&recipe.configure);
        configure.envs(recipe.pkg_config_path.as_ref().map(|path| ("PKG_CONFIG_PATH", path)));
        self.run("configure", configure, || ())?;
        // configure only warns of a misspelt option. Doing without what an old version lacks is harmless.
        let warnings = files::tail(self.log, 3);
        let mut unknown = warnings
            .lines()
            .filter_map(|line| line.split_once("unrecognized options: "))
            .flat_map(|(_, list)| list.split(", "));
        match unknown
            .find(|option| !option.starts_with("--without-") && !option.starts_with("--disable-"))
        {
            Some(option) => bail!("this source's configure has no option {option}"),
            None => Ok(()),
        }
    }

    /// Builds the server and the clients.
    fn compile(&self, expected_objects: u64) -> Result<()> {
        let (start, mut compiled) = (Instant::now(), 0);
        let mut log =
            BufReader::new(File::options().read(true).append(true).create(true).open(self.log)?);
        self.make("all", || {
            let lines = (&mut log).lines().map_while(Result::ok);
            compiled += lines.filter(|line| line.contains(" -c ")).count() as u64;
            if expected_objects > 0 {
                let done = compiled.min(expected_objects);
                self.journal.count(&self.stage, done, expected_objects, start);
            }
        })
    }

    fn make(&self, goal: &str, mut meanwhile: impl FnMut()) -> Result<()> {
        let folders = if self.recipe.has_contrib { &[".", "contrib"][..] } else { &["."] };
        for folder in folders {
            let mut make = self.workspace.tool("make");
            make.arg(format!("-j{}", host::cores()))
                .args(host::MAKE_RELOCATABLE)
                .args(["-C", folder, goal])
                .env("DESTDIR", self.workspace.scratch(STAGING));
            self.run("make", make, &mut meanwhile)?;
        }
        Ok(())
    }

    /// Links the server again for each layout, into the installation's `bin`.
    fn link_layouts(&self, source: Digest, installed: &Path) -> Result<()> {
        let recipe = self.recipe;
        let (server, account) = (self.tree.join("src/backend/postgres"), &self.workspace.account);
        let mut seeds = fastrand::Rng::with_seed(u64::from_str_radix(&source.short(), 16)?);
        for layout in 0..recipe.layouts.unwrap_or(0) {
            account.acting(|| Ok(fs::remove_file(&server)?)).ok();
            let mut make = self.workspace.tool("make");
            let linker = format!(
                "CC={} {}",
                recipe.compiler,
                host::shuffling_linker(seeds.u32(1..1 << 31))?
            );
            make.args(host::MAKE_RELOCATABLE).args(["-C", "src/backend", "postgres", &linker]);
            self.run("linking a layout", make, || ())?;
            // Moved, so that a tree that is kept links its ordinary server anew.
            account.acting(|| {
                Ok(fs::rename(
                    &server,
                    installed.join("bin").join(installation::server_name(Some(layout))),
                )?)
            })?;
        }
        Ok(())
    }

    fn run(&self, name: &str, mut command: Command, meanwhile: impl FnMut()) -> Result<()> {
        if self.workspace.run(command.current_dir(self.tree), self.log, meanwhile)? {
            return Ok(());
        }
        let log = fs::read(self.log).unwrap_or_default();
        let error = first_error(&String::from_utf8_lossy(&log))
            .unwrap_or_else(|| files::tail(self.log, 10));
        bail!("{name} failed. The whole log is {}\n{error}", self.log.display())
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
    let start = find(&["error:", "undefined reference", "No space left"])
        .or_else(|| Some(find(&["***"])?.saturating_sub(3)))?;
    Some(
        lines[start..]
            .iter()
            .take(5)
            .map(|line| limits::clip(line, 300))
            .collect::<Vec<_>>()
            .join("\n"),
    )
}
