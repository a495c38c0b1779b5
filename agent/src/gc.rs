//! Shows and frees the caches.

use crate::files::{self, Extent};
use crate::fixture::EVIDENCE_FOLDER;
use crate::fixture_cache;
use crate::machine::{MachineLock, Use, WAITING};
use crate::{account::Account, cancel::Cancel, workspace, workspace::Workspace};
use anyhow::Result;
use pgduel_source::{Cache, Cleared};
use serde::Serialize;
use std::path::{Path, PathBuf};

pub struct Collection {
    pub dir: PathBuf,
    pub run_as: Option<String>,
    /// Of the most recently used fixtures.
    pub keep_bytes: u64,
    /// Builds, built trees, the evidence for sharing and the copies of inputs too.
    pub all: bool,
    pub dry_run: bool,
}

/// One cache before a collection, and what that frees of it.
#[derive(Serialize)]
pub struct Freed {
    pub cache: &'static str,
    pub entries: usize,
    pub bytes: u64,
    pub freed_bytes: u64,
}

impl Collection {
    /// Waits for a running task, which uses the caches.
    pub fn collect(&self) -> Result<Vec<Freed>> {
        let (account, cancel) = (Account::choose(self.run_as.as_deref())?, Cancel::default());
        let mut complaint = Some("waiting for the job that is running in this folder");
        let take = || {
            let workspace = Workspace::try_take(&self.dir, &account, &cancel)?;
            complaint.take_if(|_| workspace.is_none()).inspect(|line| log::info!("{line}"));
            Ok(workspace)
        };
        // First, since it needs no room on a full disk.
        let clear = |cache: Cache| cache.clear(|_| self.all, self.dry_run);
        let inputs = Cache::existing(&self.dir)?.map(clear).transpose()?.into_iter().flatten();
        let inputs = inputs.map(|Cleared { name, entries, bytes, freed_bytes }| {
            Ok(Freed { cache: name, entries, bytes, freed_bytes })
        });
        // Taking a workspace would make one in a mistyped folder.
        let frees = !self.dry_run && self.dir.exists();
        if !self.dir.exists() {
            log::info!("{} does not exist, so it holds no cache", self.dir.display());
        }
        let workspace = frees.then(|| cancel.wait_for(take)).transpose()?;
        let _lock = workspace
            .as_ref()
            .map(|_| MachineLock::wait(Use::Work, &cancel, || log::info!("{WAITING}")))
            .transpose()?;
        let home = workspace::home(&self.dir, &account);
        let others = if self.all { 0 } else { u64::MAX };
        account.acting(|| {
            let caches = [
                ("fixtures", fixture_cache::entries(&home), self.keep_bytes),
                ("builds", folders(&home.join("builds")), others),
                ("trees", folders(&home.join("trees")), others),
                ("evidence", folders(&home.join(EVIDENCE_FOLDER)), others),
            ];
            let collect = |(cache, entries, keep): (_, Vec<(PathBuf, Extent)>, u64)| {
                let bytes = entries.iter().map(|(_, extent)| extent.bytes).sum();
                let mut freed_bytes = 0;
                for (entry, extent) in &entries {
                    if keep == 0 || bytes - freed_bytes > keep {
                        workspace.iter().try_for_each(|workspace| workspace.evict(entry))?;
                        freed_bytes += extent.bytes;
                    }
                }
                Ok(Freed { cache, entries: entries.len(), bytes, freed_bytes })
            };
            caches.into_iter().map(collect).chain(inputs).collect()
        })
    }
}

fn folders(parent: &Path) -> Vec<(PathBuf, Extent)> {
    let extent = |path: &Path| Extent::of(path, &Cancel::default()).unwrap_or_default();
    files::listed(parent).map(|path| (path.clone(), extent(&path))).collect()
}
