//! What PostgreSQL's makefiles fail to rebuild after a change.

use crate::files::{modified, set_modified};
use anyhow::Result;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};
use std::{ffi::OsStr, fs::File};
use std::{io::Read, os::unix::fs::MetadataExt};
use walkdir::WalkDir;

/// Apple's make compares whole seconds, and so would miss a change made any sooner after a build.
pub(super) const MAKE_TICK: Duration = Duration::from_secs(1);

/// How a changed file bears on a tree that has been built.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Reach {
    /// make knows all that depends on it.
    Tracked,
    /// It may also feed objects that have no dependency file.
    Header,
    /// It may change how things are built.
    Everything,
}

pub(super) fn reach(path: &str, is_added_or_deleted: bool) -> Reach {
    let name = path.rsplit('/').next().unwrap_or(path);
    let extension = name.rsplit_once('.').map_or("", |(_, extension)| extension);
    let is_test_data = ["/t/", "/expected/", "/specs/", "/regress/sql/"]
        .iter()
        .any(|folder| path.contains(folder));
    match extension {
        _ if name.contains("akefile") || extension == "mk" => Reach::Everything,
        // psql's help is made of these, and make does not miss one that is gone.
        _ if is_added_or_deleted && path.starts_with("doc/src/sgml/ref/") => Reach::Header,
        _ if is_test_data && !matches!(extension, "c" | "h") || path.starts_with("doc/") => {
            Reach::Tracked
        }
        _ if name.starts_with("README")
            || name.ends_with("_schedule")
            || matches!(name, "meson.build" | "typedefs.list") =>
        {
            Reach::Tracked
        }
        "sql" | "sample" | "control" | "md" => Reach::Tracked,
        // A new header could hide another of the same name.
        _ if is_added_or_deleted => Reach::Everything,
        // One may be included by another, in a part that only the server compiles.
        "c" if path.starts_with("src/common/") || path.starts_with("src/port/") => Reach::Header,
        "c" => Reach::Tracked,
        "h" | "dat" | "y" | "l" | "txt" => Reach::Header,
        _ => Reach::Everything,
    }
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
    fn only_files_that_make_tracks_allow_an_incremental_build() {
        for (path, is_new, expected) in [
            ("src/backend/catalog/aclchk.c", false, Reach::Tracked),
            ("src/test/regress/expected/new.out", true, Reach::Tracked),
            ("src/include/catalog/pg_proc.dat", false, Reach::Header),
            ("src/include/utils/new.h", true, Reach::Everything),
            ("src/backend/catalog/Makefile", false, Reach::Everything),
            ("src/backend/catalog/genbki.pl", false, Reach::Everything),
            ("src/include/pg_config.h.in", false, Reach::Everything),
            ("configure", false, Reach::Everything),
        ] {
            assert_eq!(reach(path, is_new), expected, "{path}");
        }
    }
}
