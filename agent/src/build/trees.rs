//! Keeps built trees, so that a similar source compiles only what differs.

use super::{make, meson, system::Change, toolchain::Recipe};
use crate::{cancel::Cancel, files, host};
use anyhow::Result;
use pgduel_model::{Digest, plan::Source};
use pgduel_source::{Manifest, Patched};
use std::fs;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

/// Each takes about 400 MB. The latest is kept besides, for a patch's next version and for its probe.
const KEPT_TREES: usize = 4;
const LATEST: &str = "-latest";
/// A tree that differs in more files from all that are kept stays for longer, so that those follow a branch.
const NEAR_CHANGES: usize = 50;

/// Use it with the account's rights.
pub(super) struct Trees<'a> {
    recipe: &'a Recipe,
    folder: PathBuf,
    /// The start of the names of trees built with this recipe.
    prefix: String,
}

pub(super) struct Tree {
    pub folder: PathBuf,
    pub manifest: Manifest,
    pub has_contrib: bool,
}

/// A tree to start from.
pub(super) struct Near {
    folder: PathBuf,
    pub changes: Vec<Change>,
    pub lacks_contrib: bool,
}

/// With the reason, where there is none.
pub(super) type Start = Result<Near, String>;

impl<'a> Trees<'a> {
    pub(super) fn new(home: &Path, recipe: &'a Recipe) -> Self {
        // A configured tree remembers its path.
        let prefix = Digest::of_value(&(recipe, home.to_string_lossy())).short();
        Self { recipe, folder: home.join("trees"), prefix }
    }

    pub(super) fn all(&self) -> Vec<Tree> {
        let read = |folder: PathBuf| {
            folder.file_name()?.to_str()?.strip_prefix(&self.prefix)?;
            let manifest = serde_json::from_slice(&fs::read(folder.join("manifest.json")).ok()?);
            let has_contrib = !self.recipe.system.is_make()
                || folder.join("tree/contrib/vacuumlo/vacuumlo").exists();
            Some(Tree { manifest: manifest.ok()?, has_contrib, folder })
        };
        files::listed(&self.folder).filter_map(read).collect()
    }

    pub(super) fn nearest(&self, among: &[Tree], source: &Patched) -> Start {
        let cost_of = if self.recipe.system.is_make() { make::cost_of } else { meson::cost_of };
        let near = |tree: &Tree| Near {
            folder: tree.folder.clone(),
            changes: Change::all(source, &tree.manifest),
            lacks_contrib: self.recipe.has_contrib && !tree.has_contrib,
        };
        let rank = |it: &Near| {
            let cost = it.changes.iter().try_fold(0, |most, it| Some(cost_of(it)?.max(most)));
            (cost.unwrap_or(u8::MAX), it.lacks_contrib, it.changes.len())
        };
        let nearest = among.iter().map(near).min_by_key(rank);
        let nearest = nearest.ok_or("nothing has been built with these options yet")?;
        match nearest.changes.iter().find(|change| cost_of(change).is_none()) {
            Some(change) => Err(format!("{} differs from that of the nearest build", change.path)),
            None => Ok(nearest),
        }
    }

    /// Moves a built tree into the cache, in place of the least recently used. `base` is what was patched.
    pub(super) fn keep(
        &self,
        source: &Patched,
        base: &Source,
        start: &Start,
        tree: &Path,
    ) -> Result<()> {
        let is_near = |it: &Near| it.changes.len() <= NEAR_CHANGES && !it.lacks_contrib;
        let is_passing = start.as_ref().is_ok_and(is_near);
        let ending =
            if is_passing { LATEST.into() } else { format!("-{}", source.digest().short()) };
        let kept = self.folder.join(format!("{}{ending}", self.prefix));
        let is_rival =
            |it: &PathBuf| *it != kept && it.to_string_lossy().ends_with(LATEST) == is_passing;
        let mut rivals: Vec<_> = files::listed(&self.folder).filter(is_rival).collect();
        rivals.sort_by_key(|other| std::cmp::Reverse(files::modified(other).ok()));
        for stale in rivals.iter().skip(if is_passing { 0 } else { KEPT_TREES - 1 }).chain([&kept])
        {
            // A tree without its manifest is never used, even if its removal is cut short.
            fs::remove_file(stale.join("manifest.json")).ok();
            files::remove_tree(stale)?;
        }
        fs::create_dir_all(&kept)?;
        fs::rename(tree, kept.join("tree"))?;
        fs::write(kept.join("base.json"), serde_json::to_vec(base)?)?;
        host::flush(&kept)?;
        Ok(fs::write(kept.join("manifest.json"), serde_json::to_vec(&source.manifest())?)?)
    }
}

impl Tree {
    pub(super) fn base(&self) -> Option<Source> {
        serde_json::from_slice(&fs::read(self.folder.join("base.json")).ok()?).ok()
    }
}

impl Near {
    /// Returns when it was built.
    pub(super) fn copy_to(&self, tree: &Path, cancel: &Cancel) -> Result<SystemTime> {
        files::set_modified(&self.folder, SystemTime::now())?;
        files::copy_tree(&self.folder.join("tree"), tree, cancel)?;
        Ok(files::modified(&self.folder.join("manifest.json"))?)
    }

    pub(super) fn reason(&self) -> String {
        let files = match self.changes.len() {
            0 => "no file differs".to_owned(),
            1 => "1 file differs".to_owned(),
            count => format!("{count} files differ"),
        };
        let contrib = if self.lacks_contrib { ", which lacks contrib" } else { "" };
        format!("{files} from the nearest build{contrib}")
    }
}
