//! The cache of installations that pgduel has made.

use crate::files::{self, Extent};
use crate::{host, task::Task, workspace::Workspace};
use anyhow::Result;
use pgduel_model::Digest;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

/// Raise this when a slot starts to hold something else. Built trees stay in use.
const REVISION: u32 = 1;
/// Builds get this part of `--cache-size` beside it, or else the least.
const PARTS_OF_THE_CACHE: u64 = 4;
const LEAST_BYTES: u64 = 1 << 30;

/// Evicts the least recently used builds that this task does not use, with their logs.
pub(super) fn trim(task: &Task, workspace: &Workspace) -> Result<()> {
    let room = (task.fixture_cache_bytes / PARTS_OF_THE_CACHE).max(LEAST_BYTES);
    let builds = workspace.home.join("builds");
    for build in workspace.account.acting(|| Ok(excess(&builds, room, task.started)))? {
        workspace.evict(&build)?;
        new_log(workspace, &build);
    }
    Ok(())
}

fn new_log(workspace: &Workspace, build: &Path) -> PathBuf {
    workspace.new_log(&format!("build-{}", build.file_name().unwrap_or_default().display()))
}

fn excess(builds: &Path, room: u64, spared_since: SystemTime) -> Vec<PathBuf> {
    let with_use = |path: PathBuf| Some((path.symlink_metadata().ok()?.modified().ok()?, path));
    let mut all: Vec<_> = files::listed(builds).filter_map(with_use).collect();
    all.sort();
    let mut bytes = 0;
    let is_excess = |(used, path): &(SystemTime, PathBuf)| {
        bytes += Extent::of(path, &Default::default()).unwrap_or_default().bytes;
        bytes > room && *used < spared_since
    };
    all.into_iter().rev().filter(is_excess).map(|(_, path)| path).collect()
}

pub(super) struct Slot<'a> {
    workspace: &'a Workspace,
    /// Of one length for every build, so that no arm has longer paths than another.
    pub path: PathBuf,
}

impl<'a> Slot<'a> {
    /// `inputs` is all that decides what the build gives.
    pub(super) fn of(workspace: &'a Workspace, inputs: &impl serde::Serialize) -> Self {
        Self { workspace, path: Self::path(&workspace.home, inputs) }
    }

    pub(super) fn path(home: &Path, inputs: &impl serde::Serialize) -> PathBuf {
        home.join("builds").join(&Digest::of_value(&(REVISION, inputs)).to_string()[..32])
    }

    /// Also marks it as recently used.
    pub(super) fn is_filled(&self) -> bool {
        let mark = || Ok(files::set_modified(&self.path, SystemTime::now())?);
        self.workspace.account.acting(mark).is_ok()
    }

    pub(super) fn new_log(&self) -> PathBuf {
        new_log(self.workspace, &self.path)
    }

    pub(super) fn fill(&self, staged: &Path) -> Result<()> {
        self.workspace.account.acting(|| {
            fs::create_dir_all(self.workspace.home.join("builds"))?;
            // After a power loss, a build that has its name must also have its content.
            host::flush(staged)?;
            files::set_modified(staged, SystemTime::now())?;
            Ok(fs::rename(staged, &self.path)?)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn oldest_builds_go_but_never_those_in_use() {
        let folder = tempfile::tempdir().unwrap();
        let at = |seconds| SystemTime::UNIX_EPOCH + std::time::Duration::from_secs(seconds);
        for age in 1..=4 {
            let build = folder.path().join(age.to_string());
            fs::create_dir(&build)
                .and_then(|()| fs::write(build.join("postgres"), [0; 10]))
                .unwrap();
            files::set_modified(&build, at(age)).unwrap();
        }
        let evicted = |room, since| excess(folder.path(), room, at(since));
        assert_eq!(evicted(35, 9), [folder.path().join("1")]);
        assert_eq!(evicted(0, 3), ["2", "1"].map(|name| folder.path().join(name)));
    }
}
