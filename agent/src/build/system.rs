//! The seam for a way of building PostgreSQL.

use super::layouts::links::BuildCommand;
use anyhow::Result;
use pgduel_source::Patched;
use std::path::Path;
use std::time::SystemTime;

/// A file in which a source differs from that of a built tree.
pub(super) struct Change {
    pub path: String,
    pub is_added_or_deleted: bool,
}

/// Works on one tree, with one recipe.
pub(super) trait BuildSystem {
    /// Ranks the work that a built tree needs after these changes. `None` if it must be built anew.
    fn cost_of(&self, changes: &[Change]) -> Option<u8>;

    fn has_built_contrib(&self, tree: &Path) -> bool;

    /// Builds a tree that holds only the source.
    fn build(&self, source: &Patched) -> Result<()>;

    /// Brings a copy of a built tree to what `build` would give for `source`.
    fn rebuild(&self, source: &Patched, changes: &[Change], built_at: SystemTime) -> Result<()>;

    /// Into the site's staging folder.
    fn install(&self) -> Result<()>;

    /// Commands, among which are those that have linked what is installed.
    fn links(&self, installed: &Path) -> Result<Vec<BuildCommand>>;
}
