//! The seam for a way of building PostgreSQL.

use super::layouts::links::BuildCommand;
use anyhow::Result;
use pgduel_source::{Manifest, Patched};
use std::path::Path;
use std::time::SystemTime;

/// A file in which a source differs from that of a built tree.
pub(super) struct Change {
    pub path: String,
    /// It is a header that is added or deleted, and another may have its name.
    pub may_hide_a_header: bool,
    pub is_deleted: bool,
}

impl Change {
    pub(super) fn all(source: &Patched, built: &Manifest) -> Vec<Self> {
        let name = |path: &str| path.rsplit('/').next().map(str::to_owned);
        let change = |path: String| {
            let is_added_or_deleted = source.has(&path) != built.contains_key(&path);
            let is_namesake = |other: &String| *other != path && name(other) == name(&path);
            // There it would come before one of the system's.
            let is_at_the_top = Path::new(&path).parent() == Some(Path::new("src/include"));
            let may_hide_a_header = is_added_or_deleted
                && path.ends_with(".h")
                && !is_never_installed(&path)
                && (is_at_the_top || built.keys().any(is_namesake));
            Self { is_deleted: !source.has(&path), may_hide_a_header, path }
        };
        source.differences(built).into_iter().map(change).collect()
    }

    pub(super) fn of_content(path: &str) -> Self {
        Self { path: path.to_owned(), may_hide_a_header: false, is_deleted: false }
    }
}

/// Tests, documents and developers' tools. Nothing that pgduel installs is made from such a file.
pub(super) fn is_never_installed(path: &str) -> bool {
    let name = path.rsplit('/').next().unwrap_or(path);
    let is_in = |folders: &[&str]| folders.iter().any(|folder| path.starts_with(folder));
    let is_test = match path.strip_prefix("src/") {
        _ if is_in(&["src/timezone/"]) => false,
        _ if is_in(&["src/test/regress/", "src/test/isolation/", "src/test/perl/"]) => {
            ["/data/", "/expected/", "/specs/", "/sql/"].iter().any(|it| path.contains(it))
        }
        Some(rest) if rest.starts_with("test/") || rest.starts_with("tutorial/") => true,
        _ => {
            ["/t/", "/test/", "/data/", "/expected/", "/specs/"].iter().any(|it| path.contains(it))
                || path.contains("/sql/") && name.ends_with(".sql")
        }
    };
    let is_tool = path.strip_prefix("src/tools/").is_some_and(|rest| rest.contains('/'));
    // psql's help is made of the reference pages.
    let is_document = is_in(&["doc/"]) && !is_in(&["doc/src/sgml/ref/"])
        || name.starts_with("README")
        || name.ends_with(".md");
    is_test
        || is_tool
        || is_document
        || path.starts_with('.')
        || name.starts_with('.')
        || name.ends_with("_schedule")
        || ["COPYRIGHT", "HISTORY"].contains(&path)
}

/// Works on one tree, with one recipe.
pub(super) trait BuildSystem {
    /// Builds a tree that holds only the source.
    fn build(&self, source: &Patched) -> Result<()>;

    /// Brings a copy of a built tree to what `build` would give for `source`.
    fn rebuild(&self, source: &Patched, changes: &[Change], built_at: SystemTime) -> Result<()>;

    /// Into the site's staging folder.
    fn install(&self) -> Result<()>;

    /// Commands, among which are those that have linked what is installed.
    fn links(&self, installed: &Path) -> Result<Vec<BuildCommand>>;
}
