//! Runs configure and make.

pub(super) mod dry_run;
mod staleness;

use super::layouts::links::BuildCommand;
use super::site::{PREFIX, Site};
use super::system::{BuildSystem, Change};
use super::toolchain::Recipe;
use crate::{files, host, installation};
use anyhow::{Result, ensure};
use pgduel_source::{Manifest, Patched};
use staleness::Effect;
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::Command;
use std::time::{Instant, SystemTime};

/// Today's compilers default to C23, where `bool` is a keyword, and refuse what they used to warn of.
/// Sources from 18 on are ready for that.
const FOR_OLD_SOURCES: &str = "-std=gnu11 -Wno-error=implicit-function-declaration -Wno-error=implicit-int -Wno-error=incompatible-pointer-types -Wno-error=int-conversion";
const MODERN_FROM: u32 = 18;

pub(super) struct Make<'a>(pub &'a Site<'a>);

/// About how many files a whole build compiles, for the progress bar.
fn count_objects(manifest: &Manifest, recipe: &Recipe) -> u64 {
    let is_built = |path: &&String| {
        path.ends_with(".c")
            && !path.contains("/test/")
            && (recipe.has_contrib || !path.starts_with("contrib/"))
    };
    manifest.keys().filter(is_built).count() as u64
}

/// Ranks the work that a built tree needs after this change. `None` if it must be built anew.
pub(super) fn cost_of(change: &Change) -> Option<u8> {
    match staleness::effect(change) {
        Effect::Tracked | Effect::Folder => Some(1),
        Effect::Header => Some(2),
        Effect::Everything => None,
    }
}

impl BuildSystem for Make<'_> {
    fn build(&self, source: &Patched) -> Result<()> {
        self.configure(source)?;
        self.compile(count_objects(&source.manifest(), self.0.recipe))
    }

    fn rebuild(&self, source: &Patched, changes: &[Change], built_at: SystemTime) -> Result<()> {
        let (account, tree) = (&self.0.workspace.account, self.0.tree);
        let age = built_at.elapsed().unwrap_or_default();
        std::thread::sleep(staleness::MAKE_TICK.saturating_sub(age));
        let paths: Vec<_> = changes.iter().map(|change| change.path.clone()).collect();
        account.acting(|| source.update(tree, &paths))?;
        let with = |effect| changes.iter().filter(move |it| staleness::effect(it) == effect);
        account.acting(|| {
            with(Effect::Header)
                .take(1)
                .try_for_each(|_| staleness::outdate_untracked_products(tree))?;
            with(Effect::Folder)
                .try_for_each(|it| staleness::outdate_folder(tree, &it.path, source))
        })?;
        let began = SystemTime::now();
        self.compile(0)?;
        if account.acting(|| staleness::outdate_left_behind(tree, began))? {
            self.compile(0)?;
        }
        Ok(())
    }

    fn install(&self) -> Result<()> {
        self.make("install", || ())
    }

    fn links(&self, installed: &Path) -> Result<Vec<BuildCommand>> {
        dry_run::commands(self.0, installed, self.makes("all"))
    }
}

impl Make<'_> {
    fn configure(&self, source: &Patched) -> Result<()> {
        let (site, recipe) = (self.0, self.0.recipe);
        let mut cflags = recipe.cflags.clone();
        if installation::major_of_source(source).is_some_and(|version| version < MODERN_FROM) {
            cflags = format!("{FOR_OLD_SOURCES} {cflags}");
        }
        let mut configure = site.tool("/bin/sh");
        // Without --enable-depend, a changed header would rebuild nothing.
        configure.args(["./configure", &format!("--prefix={PREFIX}"), "--enable-depend"]);
        configure
            .args([format!("CC={}", recipe.compiler), format!("CFLAGS={cflags}")])
            .args(&recipe.configure);
        site.run("configure", &mut configure, || ())?;
        // configure only warns of a misspelt option. Doing without what an old version lacks is harmless.
        let warnings = files::tail(site.log, 3);
        let lists = warnings.lines().filter_map(|line| line.split_once("unrecognized options: "));
        for option in lists.flat_map(|(_, list)| list.split(", ")) {
            let is_harmless = option.starts_with("--without-") || option.starts_with("--disable-");
            ensure!(is_harmless, "this source's configure has no option {option}");
        }
        Ok(())
    }

    /// Builds the server and the clients.
    fn compile(&self, expected_objects: u64) -> Result<()> {
        let (start, mut compiled) = (Instant::now(), 0);
        let mut log =
            BufReader::new(File::options().read(true).append(true).create(true).open(self.0.log)?);
        self.make("all", || {
            let lines = (&mut log).lines().map_while(Result::ok);
            compiled += lines.filter(|line| line.contains(" -c ")).count() as u64;
            if expected_objects > 0 {
                let done = compiled.min(expected_objects);
                self.0.journal.count(&self.0.stage, done, expected_objects, start);
            }
        })
    }

    fn make(&self, goal: &str, mut meanwhile: impl FnMut()) -> Result<()> {
        for mut make in self.makes(goal) {
            self.0.run("make", make.arg(format!("-j{}", host::cores())), &mut meanwhile)?;
        }
        Ok(())
    }

    fn makes(&self, goal: &str) -> impl Iterator<Item = Command> {
        let folders = if self.0.recipe.has_contrib { &[".", "contrib"][..] } else { &["."] };
        folders.iter().map(move |folder| {
            let mut make = self.0.tool("make");
            make.args(host::MAKE_RELOCATABLE).args(["-C", folder, goal]);
            if self.0.shim.is_some() {
                // Otherwise libpq's makefile refuses the counters' own calls of exit.
                make.args([&format!("CC={}", self.0.compiler()), "enable_coverage=yes"]);
            }
            make.env("DESTDIR", self.0.staging());
            make
        })
    }
}
