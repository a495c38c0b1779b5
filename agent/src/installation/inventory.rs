//! The files of an installation that bear on a job, and whether they are still the same.

use anyhow::{Context, Result, bail};
use pgduel_model::Digest;
use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

/// Changes with any write or replacement, also of a link on the way, and costs one `stat`.
type Identity = ([u64; 3], SystemTime);

fn identity(path: &Path) -> Option<Identity> {
    let it = path.metadata().ok()?;
    Some(([it.dev(), it.ino(), it.len()], it.modified().ok()?))
}

#[derive(Default)]
pub(super) struct Inventory(Vec<(PathBuf, Option<Identity>)>);

impl Inventory {
    /// Adds the chosen files directly in a folder, and returns their hashes.
    pub(super) fn add(
        &mut self,
        folder: &Path,
        is_chosen: impl Fn(&str) -> bool,
    ) -> Result<BTreeMap<String, Digest>> {
        let mut digests = BTreeMap::new();
        for entry in std::fs::read_dir(folder).into_iter().flatten().flatten() {
            let (name, path) = (entry.file_name().to_string_lossy().into_owned(), entry.path());
            if is_chosen(&name) && path.is_file() {
                self.0.push((path.clone(), identity(&path)));
                let digest = std::fs::File::open(&path).and_then(Digest::of_stream);
                let digest = digest.with_context(|| format!("cannot read {}", path.display()))?;
                digests.insert(name, digest);
            }
        }
        Ok(digests)
    }

    pub(super) fn check_unchanged(&self) -> Result<()> {
        match self.0.iter().find(|(path, known)| identity(path) != *known) {
            Some((path, _)) => {
                bail!("{} has changed. Run the job again once it is at rest.", path.display())
            }
            None => Ok(()),
        }
    }
}
