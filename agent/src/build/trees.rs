//! Keeps built trees, so that a similar source compiles only what differs.

use super::system::{BuildSystem, Change};
use super::toolchain::Recipe;
use crate::{files, host, workspace::Workspace};
use anyhow::Result;
use pgduel_model::Digest;
use pgduel_source::{Manifest, Patched};
use std::fs;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

/// Each takes about 400 MB.
const KEPT_TREES: usize = 4;
pub(super) struct Trees<'a> {
    workspace: &'a Workspace,
    recipe: &'a Recipe,
    folder: PathBuf,
    /// The start of the names of trees built with this recipe.
    prefix: String,
}

impl<'a> Trees<'a> {
    pub(super) fn new(workspace: &'a Workspace, recipe: &'a Recipe) -> Self {
        // A configured tree remembers its path.
        let prefix = Digest::of_value(&(recipe, workspace.home.to_string_lossy())).short();
        Self { workspace, recipe, folder: workspace.home.join("trees"), prefix }
    }

    /// Copies the built tree nearest to `source`, if any will do. Returns what differs, and when it was built.
    pub(super) fn copy_nearest(
        &self,
        system: &dyn BuildSystem,
        source: &Patched,
        to: &Path,
    ) -> Result<Option<(Vec<Change>, SystemTime)>> {
        self.workspace.account.acting(|| {
            let usable = files::listed(&self.folder).filter_map(|kept| {
                kept.file_name()?.to_str()?.strip_prefix(&self.prefix)?;
                let manifest: Manifest =
                    serde_json::from_slice(&fs::read(kept.join("manifest.json")).ok()?).ok()?;
                let change = |path: String| Change {
                    is_added_or_deleted: source.has(&path) != manifest.contains_key(&path),
                    path,
                };
                let changes: Vec<_> =
                    source.differences(&manifest).into_iter().map(change).collect();
                let lacks_contrib =
                    self.recipe.has_contrib && !system.has_built_contrib(&kept.join("tree"));
                Some(((system.cost_of(&changes)?, lacks_contrib, changes.len()), changes, kept))
            });
            let Some((_, changes, kept)) = usable.min_by_key(|it| it.0) else { return Ok(None) };
            files::set_modified(&kept, SystemTime::now())?;
            files::copy_tree(&kept.join("tree"), to, &self.workspace.cancel)?;
            Ok(Some((changes, files::modified(&kept.join("manifest.json"))?)))
        })
    }

    /// Moves a built tree into the cache, in place of the least recently used.
    pub(super) fn keep(&self, source: &Patched, tree: &Path) -> Result<()> {
        self.workspace.account.acting(|| {
            let kept = self.folder.join(format!("{}-{}", self.prefix, source.digest().short()));
            let mut others: Vec<_> = files::listed(&self.folder).filter(|it| *it != kept).collect();
            others.sort_by_key(|other| std::cmp::Reverse(files::modified(other).ok()));
            for stale in others.iter().skip(KEPT_TREES - 1).chain([&kept]) {
                // A tree without its manifest is never used, even if its removal is cut short.
                fs::remove_file(stale.join("manifest.json")).ok();
                files::remove_tree(stale)?;
            }
            fs::create_dir_all(&kept)?;
            fs::rename(tree, kept.join("tree"))?;
            host::flush(&kept)?;
            Ok(fs::write(kept.join("manifest.json"), serde_json::to_vec(&source.manifest())?)?)
        })
    }
}
