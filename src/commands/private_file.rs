//! A file that a command writes for its user alone. It replaces only an earlier one of its kind.

use crate::output::bad_input;
use anyhow::{Context, Result};
use pgduel_proto::scratch;
use std::fs::File;
use std::path::{Path, PathBuf};
use tempfile::NamedTempFile;

/// It has mode 0600, and takes its name only once it is whole.
pub(super) struct PrivateFile {
    partial: NamedTempFile,
    path: PathBuf,
    replaces: bool,
}

impl PrivateFile {
    /// `other` says what an existing file is, unless it may be replaced.
    pub(super) fn create(
        path: &Path,
        dir: &Path,
        other: impl FnOnce(&Path) -> Option<&'static str>,
    ) -> Result<Self> {
        let refuse = |cause: &dyn std::fmt::Display| {
            bad_input(format!("cannot write {}: {cause}", path.display()))
        };
        let replaces = path.symlink_metadata().is_ok();
        // A link stays, and leads to the new file.
        let real = if replaces { path.canonicalize() } else { std::path::absolute(path) };
        let real = real.map_err(|error| refuse(&error.kind()))?;
        let folder = real.parent().unwrap_or(&real).canonicalize();
        let folder = folder.map_err(|error| refuse(&error.kind()))?;
        if dir.join("store").canonicalize().is_ok_and(|store| folder.starts_with(store)) {
            return Err(refuse(&"that is within the store. Choose another place."));
        } else if replaces && !real.is_file() {
            return Err(refuse(&"it is no plain file"));
        } else if replaces && let Some(what) = other(&real) {
            return Err(refuse(&format!(
                "it exists and {what}. Remove it, or choose another name."
            )));
        }
        scratch::sweep(&folder);
        let partial = scratch::file(&folder).map_err(|error| refuse(&error.kind()))?;
        Ok(Self { partial, path: real, replaces })
    }

    pub(super) fn file(&self) -> &File {
        self.partial.as_file()
    }

    pub(super) fn finish(self) -> Result<File> {
        let Self { partial, path, replaces } = self;
        let keep = || {
            partial.as_file().sync_all()?;
            let kept =
                if replaces { partial.persist(&path) } else { partial.persist_noclobber(&path) };
            anyhow::Ok(kept?)
        };
        keep().with_context(|| format!("cannot write {}", path.display()))
    }
}
