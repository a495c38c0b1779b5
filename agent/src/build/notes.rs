//! The compiler's notes on the objects that have counters, kept with their build.

use super::{gcov::Listing, layouts::links::OBJECTS, shim::Shim};
use crate::workspace::Workspace;
use anyhow::Result;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use walkdir::WalkDir;

const LIST: &str = "notes.json";

#[derive(Serialize, Deserialize)]
pub(super) struct Note {
    /// Where it was written, and so where its object writes the counters.
    pub path: PathBuf,
    /// The counted files that it covers: their paths in the source, by the compiler's names for them.
    files: BTreeMap<String, String>,
}

impl Note {
    /// Only the counted files, under their paths in the source.
    pub(super) fn own(&self, listings: Vec<Listing>) -> Vec<Listing> {
        let renamed = |it: Listing| Some(Listing { file: self.files.get(&it.file)?.clone(), ..it });
        listings.into_iter().filter_map(renamed).collect()
    }

    /// Puts it back where it was written. Use the account's rights.
    pub(super) fn restore(&self, build: &Path, number: usize) -> Result<()> {
        fs::create_dir_all(self.path.parent().unwrap_or(build))?;
        Ok(fs::copy(place(build, number), &self.path).map(drop)?)
    }
}

fn place(build: &Path, number: usize) -> PathBuf {
    build.join(OBJECTS).join(format!("{number}.gcno"))
}

/// Use the account's rights.
pub(super) fn read(build: &Path) -> Result<Vec<Note>> {
    match build.join(OBJECTS).join(LIST) {
        list if list.exists() => Ok(serde_json::from_slice(&fs::read(list)?)?),
        _ => Ok(Vec::new()),
    }
}

/// Adds those of a tree to what is staged.
pub(super) fn keep(workspace: &Workspace, shim: &Shim, tree: &Path, staged: &Path) -> Result<()> {
    let account = &workspace.account;
    let (mut notes, real, found) = account.acting(|| {
        fs::create_dir_all(staged.join(OBJECTS))?;
        let real = tree.canonicalize()?;
        let paths = WalkDir::new(&real).into_iter().flatten().map(walkdir::DirEntry::into_path);
        let found =
            Vec::from_iter(paths.filter(|it| it.extension().is_some_and(|it| it == "gcno")));
        Ok((read(staged)?, real, found))
    })?;
    for path in found {
        workspace.cancel.check()?;
        // Most have none of those files, and reading their names is quicker than asking.
        let bytes = account.acting(|| Ok(fs::read(&path)?))?;
        let text = String::from_utf8_lossy(&bytes);
        if !shim.files.iter().any(|file| text.contains(file.rsplit('/').next().unwrap_or(file))) {
            continue;
        }
        let listings = shim.gcov.read(account, &path)?;
        // A name is relative to the folder that the compiler ran in, and may be that of a link.
        let resolve = |Listing { file, .. }| {
            let whole = path.ancestors().find_map(|it| it.join(&file).canonicalize().ok())?;
            let inner = whole.strip_prefix(&real).ok()?.to_str()?.to_owned();
            shim.files.contains(&inner).then_some((file, inner))
        };
        account.acting(|| {
            let files = BTreeMap::from_iter(listings.into_iter().filter_map(resolve));
            if !files.is_empty() {
                fs::copy(&path, place(staged, notes.len()))?;
                notes.push(Note { path: path.clone(), files });
            }
            Ok(())
        })?;
    }
    account.acting(|| Ok(fs::write(staged.join(OBJECTS).join(LIST), serde_json::to_vec(&notes)?)?))
}
