//! Runs Meson and ninja, which track all dependencies themselves.

use super::layouts::links::BuildCommand;
use super::site::{PREFIX, Site};
use super::system::{BuildSystem, Change};
use crate::{command, files, host};
use anyhow::{Result, ensure};
use pgduel_source::Patched;
use std::path::Path;
use std::time::{Instant, SystemTime};

/// Within the tree, so that the two are kept and copied as one.
const FOLDER: &str = "pgduel-build";
/// Meson's names for ninja's rules. The longest commands take their words from a file.
const LINK_RULES: [&str; 4] = ["c_LINKER", "c_LINKER_RSP", "cpp_LINKER", "cpp_LINKER_RSP"];
/// What configure gives by default. Meson would take whatever the host happens to have.
const OPTIONS: [&str; 6] = [
    "--buildtype=plain",
    "--libdir=lib",
    "--auto-features=disabled",
    "-Dicu=enabled",
    "-Dreadline=enabled",
    "-Dzlib=enabled",
];

/// Likewise, for the part of the JIT compiler that is in C++.
const CXXFLAGS: &str = "-O2";
/// One of the files that come ready-made in a release's tarball of 16.
const READY_MADE: &str = "src/backend/parser/gram.c";

pub(super) struct Meson<'a>(pub &'a Site<'a>);

/// Ranks the work that a built tree needs after this change. `None` if it must be built anew.
pub(super) fn cost_of(Change { path, may_hide_a_header, .. }: &Change) -> Option<u8> {
    // A built tree would keep the old defaults.
    let sets_options = ["meson_options.txt", "meson.build"].contains(&&**path);
    (!sets_options && !may_hide_a_header).then(|| if path.ends_with(".c") { 1 } else { 2 })
}

impl BuildSystem for Meson<'_> {
    fn build(&self, source: &Patched) -> Result<()> {
        let (site, recipe) = (self.0, self.0.recipe);
        ensure!(
            source.has("meson.build"),
            "this source has no meson.build. Meson builds PostgreSQL from 16 on."
        );
        if source.has(READY_MADE) {
            self.remove_ready_made_files()?;
        }
        let given = recipe.variables.get("LDFLAGS").map_or("", String::as_str);
        let (relocating, own_rpath) = host::MESON_RELOCATABLE;
        let mut setup = site.tool("meson");
        setup.args(["setup", FOLDER, "--prefix", PREFIX]).args(OPTIONS).args(relocating);
        setup.args(recipe.configure.iter().filter(|option| !option.starts_with("CC=")));
        setup.envs([
            ("CC", recipe.compiler.as_str()),
            ("CFLAGS", &recipe.cflags),
            ("CXXFLAGS", CXXFLAGS),
            ("LDFLAGS", &format!("{given} {own_rpath}{}", extra_rpaths(&recipe.configure))),
        ]);
        site.run("meson setup", &mut setup, || ())?;
        self.compile()
    }

    fn rebuild(&self, source: &Patched, changes: &[Change], _: SystemTime) -> Result<()> {
        let paths: Vec<_> = changes.iter().map(|change| &change.path).collect();
        self.0.workspace.account.acting(|| source.update(self.0.tree, &paths))?;
        self.compile()
    }

    fn install(&self) -> Result<()> {
        let mut install = self.0.tool("meson");
        install.args(["install", "-C", FOLDER, "--no-rebuild", "--quiet"]);
        self.0.run("meson install", install.env("DESTDIR", self.0.staging()), || ())
    }

    fn links(&self, _: &Path) -> Result<Vec<BuildCommand>> {
        let mut ninja = self.0.workspace.account.command("ninja");
        ninja.current_dir(self.0.tree.join(FOLDER)).args(["-t", "compdb", "-x"]).args(LINK_RULES);
        Ok(serde_json::from_str(&command::output(&mut ninja)?)?)
    }
}

/// Those that Meson would give. They come after the installation's own, since they may hold another libpq.
fn extra_rpaths(options: &[String]) -> String {
    let list = options.iter().rev().find_map(|option| option.strip_prefix("-Dextra_lib_dirs="));
    let folders =
        list.unwrap_or_default().split(',').map(|it| it.trim_matches(['[', ']', '\'', '"', ' ']));
    folders.filter(|it| !it.is_empty()).map(|it| format!(" -Wl,-rpath,{it}")).collect()
}

impl Meson<'_> {
    /// Meson refuses a tree that has them, and only the makefiles know them all.
    fn remove_ready_made_files(&self) -> Result<()> {
        let site = self.0;
        let mut configure = site.tool("/bin/sh");
        configure
            .args(["./configure", "--without-icu", "--without-readline", "--without-zlib"])
            .env("CC", &site.recipe.compiler);
        site.run("configure", &mut configure, || ())?;
        site.run("make maintainer-clean", site.tool("make").arg("maintainer-clean"), || ())
    }

    fn compile(&self) -> Result<()> {
        let (site, start) = (self.0, Instant::now());
        let show = || {
            let line = files::tail(site.log, 1);
            let counts =
                line.strip_prefix('[').and_then(|rest| rest.split_once(']')?.0.split_once('/'));
            if let Some((Ok(done), Ok(total))) =
                counts.map(|(done, total)| (done.parse(), total.parse()))
            {
                site.journal.count(&site.stage, done, total, start);
            }
        };
        let jobs = format!("-j{}", host::cores());
        site.run("ninja", site.tool("ninja").args(["-C", FOLDER, &jobs]), show)
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn libraries_are_loaded_from_the_folders_that_they_were_linked_from() {
        for list in ["/a,/b", "['/a', '/b']"] {
            let options = [format!("-Dextra_lib_dirs={list}"), "-Dlz4=enabled".into()];
            assert_eq!(super::extra_rpaths(&options), " -Wl,-rpath,/a -Wl,-rpath,/b");
        }
        assert_eq!(super::extra_rpaths(&[]), "");
    }
}
