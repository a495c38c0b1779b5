//! What PostgreSQL's makefiles fail to rebuild after a change.

use crate::build::system::{Change, is_never_installed};
use crate::files::{modified, set_modified};
use anyhow::Result;
use pgduel_source::Patched;
use regex::bytes::Regex;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::{Duration, SystemTime};
use std::{ffi::OsStr, fs::File};
use std::{io::Read, os::unix::fs::MetadataExt};
use walkdir::WalkDir;

/// Apple's make compares whole seconds, and so would miss a change made any sooner after a build.
pub(super) const MAKE_TICK: Duration = Duration::from_secs(1);

static EXPORT: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?m)^\s*export\b").expect("the pattern is valid"));

/// How a changed file bears on a tree that has been built.
#[derive(Debug, PartialEq)]
pub(super) enum Effect {
    /// make knows all that depends on it.
    Tracked,
    /// It may change how the things in its folder are built.
    Folder,
    /// It may also feed objects that have no dependency file.
    Header,
    /// It may change how all things are built.
    Everything,
}

pub(super) fn effect(Change { path, may_hide_a_header, is_deleted }: &Change) -> Effect {
    let name = path.rsplit('/').next().unwrap_or(path);
    match name.rsplit_once('.').map_or("", |(_, extension)| extension) {
        _ if is_never_installed(path) => Effect::Tracked,
        _ if *may_hide_a_header => Effect::Everything,
        _ if ["Makefile", "nls.mk", "LINGUAS"].contains(&name) => Effect::Folder,
        _ if ["meson.build", "meson_options.txt"].contains(&name) => Effect::Tracked,
        // psql's help is made of these, and make does not miss one that is gone.
        "sgml" if *is_deleted => Effect::Header,
        // Nor would it miss one of these, and would use what was once made of it.
        "c" | "cpp" | "h" | "dat" | "y" | "l" | "txt" if *is_deleted => Effect::Everything,
        "sgml" | "sql" | "sample" | "control" | "conf" | "po" | "rules" | "stop" | "zi" => {
            Effect::Tracked
        }
        "pl" | "pm" if path.starts_with("src/test/") => Effect::Tracked,
        // One may be included by another, in a part that only the server compiles.
        "c" if path.starts_with("src/common/") || path.starts_with("src/port/") => Effect::Header,
        "c" | "cpp" => Effect::Tracked,
        "h" | "dat" | "y" | "l" | "txt" => Effect::Header,
        _ => Effect::Everything,
    }
}

/// Outdates all that was made under a makefile's rules. What it exports also reaches the folders below.
pub(super) fn outdate_folder(tree: &Path, makefile: &str, source: &Patched) -> Result<()> {
    let path = tree.join(makefile);
    let Ok(rules) = std::fs::read(&path) else { return Ok(()) };
    let depth = if EXPORT.is_match(&rules) { usize::MAX } else { 1 };
    for entry in WalkDir::new(path.parent().unwrap_or(tree)).max_depth(depth) {
        let entry = entry?;
        let name = entry.path().strip_prefix(tree)?.to_string_lossy();
        // Those are configure's.
        let is_configured = !name.contains('/') || source.has(&format!("{name}.in"));
        if entry.file_type().is_file() && !source.has(&name) && !is_configured {
            outdate(entry.path())?;
        }
    }
    Ok(())
}

/// The variants `*_srv.o` and `*_shlib.o` borrow the dependencies of their client siblings, which
/// leave out headers such as elog.h. And genbki.pl reads headers that its rule does not name, as does
/// the JIT compiler's list of types.
pub(super) fn outdate_untracked_products(tree: &Path) -> Result<()> {
    let ends = ["_srv.o", "_shlib.o", "bki-stamp", "sql_help.h", "llvmjit_types.bc"];
    let is_untracked =
        |file: &&PathBuf| ends.iter().any(|end| file.to_string_lossy().ends_with(end));
    files_in(tree)?.iter().filter(is_untracked).try_for_each(|file| outdate(file))
}

/// Outdates what a run of make has left behind; true if there was any.
pub(super) fn outdate_left_behind(tree: &Path, make_began: SystemTime) -> Result<bool> {
    let files = files_in(tree)?;
    let with_extension =
        |end| files.iter().filter(move |it| it.extension() == Some(OsStr::new(end)));
    let is_new = |time: &SystemTime| *time + MAKE_TICK > make_began;
    let mut stale = Vec::new();
    // PostgreSQL's rules name static libraries only as order-only prerequisites, so make does not link
    // their users again. This is all that was linked before a library changed.
    let times = with_extension("a").map(|it| modified(it)).collect::<Result<Vec<_>, _>>()?;
    if let Some(changed) = times.into_iter().max().filter(is_new) {
        for file in &files {
            if modified(file)? <= changed && is_linked(file)? {
                stale.push(file);
            }
        }
    }
    // A module's bitcode depends on its C file alone, and only its object on all that this includes.
    for bitcode in with_extension("bc") {
        let object = bitcode.with_extension("o");
        if object.exists() && is_new(&modified(&object)?) && !is_new(&modified(bitcode)?) {
            stale.push(bitcode);
        }
    }
    stale.iter().try_for_each(|file| outdate(file)).map(|()| !stale.is_empty())
}

/// A program or a shared library: executable, and in ELF or Mach-O.
fn is_linked(file: &Path) -> Result<bool> {
    let mut magic = [0; 4];
    Ok(file.metadata()?.mode() & 0o100 != 0
        && File::open(file)?.read_exact(&mut magic).is_ok()
        && matches!(&magic, b"\x7fELF" | b"\xcf\xfa\xed\xfe" | b"\xca\xfe\xba\xbe"))
}

fn files_in(tree: &Path) -> Result<Vec<PathBuf>> {
    let entries = WalkDir::new(tree).into_iter().collect::<Result<Vec<_>, _>>()?;
    Ok(entries.into_iter().filter(|it| it.file_type().is_file()).map(|it| it.into_path()).collect())
}

/// Not removed: under PostgreSQL's `.SECONDARY:`, make does not miss a file that is gone.
pub(super) fn outdate(file: &Path) -> Result<()> {
    Ok(set_modified(file, SystemTime::UNIX_EPOCH + Duration::from_secs(1))?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bitcode_is_made_again_with_its_object_and_the_types_after_any_header() {
        let (tree, now) = (tempfile::tempdir().unwrap(), SystemTime::now());
        let earlier = now - Duration::from_secs(60);
        let old = ["left.bc", "kept.bc", "kept.o", "llvmjit_types.bc"].map(|name| (name, earlier));
        let new = ["left.o", "made.bc", "made.o"].map(|name| (name, now));
        for (name, time) in old.into_iter().chain(new) {
            File::create(tree.path().join(name)).unwrap().set_modified(time).unwrap();
        }
        let outdated = || {
            let is_outdated = |name: &&str| modified(&tree.path().join(name)).unwrap() < earlier;
            Vec::from_iter(old.iter().chain(&new).map(|(name, _)| *name).filter(is_outdated))
        };
        assert!(outdate_left_behind(tree.path(), now).unwrap());
        assert_eq!(outdated(), ["left.bc"]);
        outdate_untracked_products(tree.path()).unwrap();
        assert_eq!(outdated(), ["left.bc", "llvmjit_types.bc"]);
    }

    #[test]
    fn only_what_the_whole_build_reads_rules_out_an_incremental_one() {
        for (path, is_deleted, expected) in [
            ("src/backend/catalog/aclchk.c", false, Effect::Tracked),
            ("src/backend/catalog/gone.c", true, Effect::Everything),
            ("src/test/regress/expected/new.out", true, Effect::Tracked),
            ("src/test/modules/new/Makefile", true, Effect::Tracked),
            ("src/test/modules/Makefile", false, Effect::Tracked),
            ("src/tools/pgindent/typedefs.list", false, Effect::Tracked),
            ("src/bin/pg_dump/t/new.pl", true, Effect::Tracked),
            (".cirrus.tasks.yml", false, Effect::Tracked),
            ("src/backend/catalog/Makefile", false, Effect::Folder),
            ("src/test/regress/GNUmakefile", false, Effect::Everything),
            ("src/include/catalog/pg_proc.dat", false, Effect::Header),
            ("src/include/utils/new.h", false, Effect::Header),
            ("src/backend/common.mk", false, Effect::Everything),
            ("src/backend/catalog/genbki.pl", false, Effect::Everything),
            ("src/tools/PerfectHash.pm", false, Effect::Everything),
            ("src/include/pg_config.h.in", false, Effect::Everything),
            ("configure", false, Effect::Everything),
        ] {
            let change = Change { is_deleted, ..Change::of_content(path) };
            assert_eq!(effect(&change), expected, "{path}");
        }
        let hiding = Change { may_hide_a_header: true, ..Change::of_content("src/pl/elog.h") };
        assert_eq!(effect(&hiding), Effect::Everything);
    }
}
