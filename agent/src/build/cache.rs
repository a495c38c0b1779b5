//! The cache of installations that pgduel has made.

use crate::{host, workspace::Workspace};
use anyhow::Result;
use pgduel_model::Digest;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

pub(super) struct Slot<'a> {
    workspace: &'a Workspace,
    /// Of one length for every build, so that no arm has longer paths than another.
    pub path: PathBuf,
    key: String,
}

impl<'a> Slot<'a> {
    /// `inputs` is all that decides what the build gives.
    pub(super) fn of(workspace: &'a Workspace, inputs: &impl serde::Serialize) -> Self {
        let key = Digest::of_value(inputs).to_string()[..32].to_owned();
        Self { workspace, path: workspace.home.join("builds").join(&key), key }
    }

    /// Also marks it as recently used.
    pub(super) fn is_filled(&self) -> bool {
        self.workspace
            .account
            .acting(|| Ok(File::open(&self.path)?.set_modified(SystemTime::now())?))
            .is_ok()
    }

    pub(super) fn new_log(&self) -> PathBuf {
        self.workspace.new_log(&format!("build-{}", self.key))
    }

    pub(super) fn fill(&self, staged: &Path) -> Result<()> {
        self.workspace.account.acting(|| {
            fs::create_dir_all(self.workspace.home.join("builds"))?;
            // After a power loss, a build that has its name must also have its content.
            host::flush(staged)?;
            Ok(fs::rename(staged, &self.path)?)
        })
    }
}
