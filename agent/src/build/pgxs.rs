//! Builds extensions against an installation, and installs them in a copy of it. The copy has links
//! in place of most files, and the original is never written.

use super::relocation::{SELF_LOCATING, ask, point_at};
use super::{
    cache::Slot, layouts::links, make::dry_run, notes, shim::Shim, site::Site, toolchain::Recipe,
};
use crate::installation::{Folders, Installation};
use crate::{files, host, journal::Journal, task::Task, workspace::Workspace};
use anyhow::{Context, Result, ensure};
use pgduel_model::{Digest, event::Binary, event::BuiltExtension, plan::Arm};
use pgduel_source::Patched;
use regex::Regex;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{fs, os::unix::fs::symlink, sync::LazyLock};

/// For each extension, the versions that it installs.
const LABEL: &str = "extensions.json";
static VERSION: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?m)^\s*default_version\s*=?\s*'?([^'\s]+)").expect("the pattern is valid")
});

type Versions = BTreeMap<String, String>;

/// The compiler that built the installation may know warnings that this one refuses. They change no
/// code, but those that are turned off may be errors by default. gcc refuses an unknown `-Wno-error=`.
fn without_warnings(compiler: &str) -> String {
    format!(
        r#"for word; do
  shift
  case $word in
    -Wno-error=*) {compiler} "$word" -E -x c /dev/null >/dev/null 2>&1 || continue ;;
    -W?,* | -Wno-*) ;;
    -W*) continue ;;
  esac
  set -- "$@" "$word"
done
exec {compiler} "$@"
"#
    )
}

/// Also returns the cached build that it lies in.
pub(super) fn extend(
    task: &Task,
    workspace: &Workspace,
    journal: &Journal,
    recipe: &Recipe,
    arm: &Arm,
    base: &Installation,
    shim: Option<&Shim>,
) -> Result<(Installation, PathBuf)> {
    let sources = arm.extensions.iter().map(|it| task.cache.prepare_extension(it));
    let sources = sources.collect::<Result<Vec<_>, _>>()?;
    let digests: Vec<_> = sources.iter().map(Patched::digest).collect();
    let (account, config) = (&workspace.account, base.program("pg_config"));
    let bin = ask(account, &config, "--bindir")
        .context("an extension needs the installation's pg_config")?;
    let inputs = (recipe, &bin, base.binary.fingerprint, &digests);
    let slot = match shim {
        None => Slot::of(workspace, &inputs),
        Some(shim) => Slot::of(workspace, &(inputs, shim.key())),
    };
    let (installed, name) = (&slot.path, &arm.name);
    if slot.is_filled() {
        journal.log(format!("{name}: using the cached extensions in {}", installed.display()));
    } else {
        let (tree, log) = (workspace.scratch("extension"), slot.new_log());
        let stage = format!("building the extensions of {name}");
        let site = Site { workspace, journal, recipe, shim, stage, tree: &tree, log: &log };
        journal.stage(&site.stage);
        let staging = site.staging();
        workspace.remove(&staging)?;
        let mut versions = Vec::new();
        for (source, extension) in sources.iter().zip(&arm.extensions) {
            let added = install(&site, source, base, &versions);
            versions.push(added.with_context(|| format!("extension {}", extension.origin))?);
        }
        account.acting(|| {
            complete(&staging, &bin, &base.folders)?;
            Ok(fs::write(staging.join(LABEL), serde_json::to_vec(&versions)?)?)
        })?;
        let staged = within(&staging.canonicalize()?, &base.folders.share);
        let cached = base.folders.map(|folder| within(installed, folder));
        point_at(account, &within(&staging, &bin), &staged, &base.folders, &cached)?;
        slot.fill(&staging)?;
    }
    let versions: Vec<Versions> =
        serde_json::from_slice(&account.acting(|| Ok(fs::read(installed.join(LABEL))?))?)?;
    let root = within(installed, bin.parent().unwrap_or(&bin));
    let mut extended = Installation::given(&root, &task.plan.clients(), account)?;
    let mut extensions = Vec::new();
    for ((it, &source_digest), versions) in arm.extensions.iter().zip(&digests).zip(versions) {
        let (source, commit) = (it.origin.clone(), it.commit.clone());
        extensions.push(BuiltExtension { source, commit, source_digest, versions });
    }
    let fingerprint = Digest::of_value(&(extended.binary.fingerprint, digests));
    extended.binary = Binary { fingerprint, extensions, ..base.binary.clone() };
    // A copy may differ in the paths that it holds, but not in its code.
    for (name, file) in extended.code.iter_mut().filter(|it| SELF_LOCATING.contains(&&**it.0)) {
        file.digest = base.code.get(name).map_or(file.digest, |original| original.digest);
    }
    Ok((extended, installed.clone()))
}

fn within(root: &Path, absolute: &Path) -> PathBuf {
    root.join(absolute.strip_prefix("/").unwrap_or(absolute))
}

/// Into the staging folder, under the installation's own paths. Returns what it adds to `earlier`.
fn install(
    site: &Site,
    source: &Patched,
    base: &Installation,
    earlier: &[Versions],
) -> Result<Versions> {
    let workspace = site.workspace;
    workspace.remove(site.tree)?;
    let own = site.tree.join("pgduel-build");
    workspace.account.acting(|| {
        files::copy_tree(source.base_folder(), site.tree, &workspace.cancel)?;
        fs::create_dir(&own)?;
        // Headers from an old glibc's time include this, which is now a part of locale.h.
        fs::write(own.join("xlocale.h"), "")?;
        Ok(fs::write(own.join("cc"), without_warnings(site.compiler()))?)
    })?;
    let compiler = format!("CC=/bin/sh {0}/cc -idirafter {0}", own.display());
    let path = base.search_path()?;
    let make = |goal| {
        let mut make = site.tool("make");
        // The compilers that built a package need not be here.
        make.args([goal, "USE_PGXS=1", "with_llvm=no", &compiler]).env("PATH", &path);
        make.arg(format!("PG_CONFIG={}", base.program("pg_config").display()))
            .arg(format!("DESTDIR={}", site.staging().display()));
        make
    };
    for goal in ["all", "install"] {
        site.run("make", make(goal).arg(format!("-j{}", host::cores())), || ()).map_err(|error| match format!("{error:#}") {
            text if ["postgres.h: No such", "'postgres.h' file not found", "pgxs.mk: No such"].iter().any(|sign| text.contains(sign)) => {
                error.context(format!("the server's development files may be missing, such as Debian's postgresql-server-dev-{}", base.major_version()))
            }
            _ => error,
        })?;
    }
    let commands = dry_run::commands(site, &site.staging(), [make("all")])?;
    site.shim.iter().try_for_each(|it| notes::keep(workspace, it, site.tree, &site.staging()))?;
    workspace.account.acting(|| {
        ensure!(site.staging().exists(), "`make install` has installed nothing under DESTDIR");
        links::keep(&commands, site.tree, &site.staging(), earlier.len())?;
        let entries =
            files::listed(&within(&site.staging(), &base.folders.share.join("extension")));
        let version = |path: PathBuf| {
            let name = path.file_name()?.to_str()?.strip_suffix(".control")?.to_owned();
            let version = VERSION.captures(&fs::read_to_string(path).ok()?)?[1].to_owned();
            earlier.iter().all(|it| !it.contains_key(&name)).then_some((name, version))
        };
        Ok(entries.filter_map(version).collect())
    })
}

/// Adds the rest of the installation around what has been installed.
fn complete(staging: &Path, bin: &Path, Folders { share, modules, .. }: &Folders) -> Result<()> {
    for folder in [bin, share, modules] {
        fs::create_dir_all(within(staging, folder))?;
    }
    for entry in fs::read_dir(bin)? {
        let entry = entry?;
        if SELF_LOCATING.iter().any(|name| entry.file_name() == *name) {
            fs::copy(entry.path(), within(staging, &entry.path()))?;
        }
    }
    // The JIT compiler would inline another version's code from these.
    let own = fs::read_dir(within(staging, modules))?
        .flatten()
        .map(|entry| entry.path().with_extension("index.bc"));
    let mut stale: Vec<_> =
        own.filter_map(|path| Some(modules.join("bitcode").join(path.file_name()?))).collect();
    fs::create_dir_all(within(staging, &modules.join("bitcode")))?;
    // PostgreSQL would prefer the installation's own script of a version to the arm's chain of updates.
    stale.extend(files::listed(&share.join("extension")).filter(|script| {
        let name = script.file_name().and_then(|name| name.to_str()?.split_once("--"));
        name.is_some_and(|(name, _)| {
            within(staging, share).join(format!("extension/{name}.control")).exists()
        })
    }));
    let holds_all = |top: &&Path| share.starts_with(top) && modules.starts_with(top);
    let top = bin.ancestors().find(holds_all).unwrap_or(bin);
    link_the_rest(top, &within(staging, top), &stale)
}

fn link_the_rest(original: &Path, copy: &Path, left_out: &[PathBuf]) -> Result<()> {
    for entry in fs::read_dir(original).into_iter().flatten() {
        let entry = entry?;
        let (path, own) = (entry.path(), copy.join(entry.file_name()));
        match own.symlink_metadata() {
            Ok(found) if found.is_dir() => link_the_rest(&path, &own, left_out)?,
            Err(_) if !left_out.contains(&path) => symlink(path, own)?,
            _ => {}
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use crate::command;

    #[test]
    fn error_that_the_installation_turns_off_stays_off_and_unknown_warnings_go() {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("old.c"), "static untyped;\n").unwrap();
        // As strict as gcc is by default from 14 on.
        let script = super::without_warnings("cc -Werror=implicit-int");
        let compile = |flags: &str| {
            let mut shell = std::process::Command::new("sh");
            shell.args(["-c", &script, "sh", "-c", "old.c"]).args(flags.split(' '));
            command::output(shell.current_dir(&folder))
        };
        compile("-Wall").unwrap_err();
        compile("-Wno-error=implicit-int -Wno-error=unheard-of -Werror=unheard-of").unwrap();
        compile("-Wno-implicit-int -Wno-unheard-of -Wunheard-of").unwrap();
    }
}
