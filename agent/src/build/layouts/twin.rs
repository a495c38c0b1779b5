//! A twin of a cached build, in which files can be replaced.

use super::links::OBJECTS;
use crate::build::relocation;
use crate::{installation::Installation, workspace::Workspace};
use anyhow::Result;
use std::os::unix::fs::symlink;
use std::{fs, path::Path};
use walkdir::WalkDir;

/// `installation` lies in `build`.
pub(super) fn make(
    workspace: &Workspace,
    installation: &Installation,
    build: &Path,
    folder: &Path,
) -> Result<Installation> {
    let twin = workspace.account.acting(|| {
        let (build, home) = (&build.canonicalize()?, workspace.home.canonicalize()?);
        let entries = WalkDir::new(build).into_iter();
        for entry in entries.filter_entry(|it| it.depth() != 1 || it.file_name() != OBJECTS) {
            let entry = entry?;
            let place = folder.join(entry.path().strip_prefix(build)?);
            match entry.path().canonicalize() {
                _ if entry.file_type().is_dir() => fs::create_dir_all(place)?,
                // A program would follow a symbolic link, and load the libraries that are there.
                Ok(file) if file.is_file() && file.starts_with(&home) => {
                    fs::hard_link(file, place)?
                }
                _ => symlink(fs::read_link(entry.path())?, place)?,
            }
        }
        Ok(installation.moved(build, &folder.canonicalize()?))
    })?;
    if !installation.binary.extensions.is_empty() {
        let [old, new] = [installation, &twin].map(|it| &it.folders);
        relocation::point_at(&workspace.account, &twin.program(""), &new.share, old, new)?;
    }
    Ok(twin)
}
