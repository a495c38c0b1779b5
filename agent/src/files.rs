//! Small file chores.

use crate::cancel::Cancel;
use anyhow::{Context, Result};
use pgduel_model::limits;
use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::time::SystemTime;
use walkdir::WalkDir;

/// The last lines of a log.
pub(crate) fn tail(path: &Path, lines: usize) -> String {
    let mut bytes = Vec::new();
    if let Ok(mut file) = File::open(path) {
        file.seek(SeekFrom::End(-32_000)).ok();
        file.take(32_000).read_to_end(&mut bytes).ok();
    }
    let text = String::from_utf8_lossy(&bytes);
    let all: Vec<_> = text.lines().map(|line| limits::clip(line, 400)).collect();
    all[all.len().saturating_sub(lines)..].join("\n")
}

pub(crate) fn prepend(path: &Path, text: &str) -> Result<()> {
    Ok(fs::write(path, [text.as_bytes(), &fs::read(path)?].concat())?)
}

pub(crate) fn remove_tree(path: &Path) -> Result<()> {
    match fs::remove_dir_all(path) {
        Err(error) if error.kind() != io::ErrorKind::NotFound => {
            Err(error).with_context(|| format!("cannot remove {}", path.display()))
        }
        _ => Ok(()),
    }
}

/// What is directly in a folder, as far as that can be read.
pub(crate) fn listed(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

pub(crate) fn modified(path: &Path) -> io::Result<SystemTime> {
    path.metadata()?.modified()
}

pub(crate) fn set_modified(path: &Path, time: SystemTime) -> io::Result<()> {
    File::open(path)?.set_modified(time)
}

/// Removes a tree, or as much of it as it gets to before a cancel.
pub(crate) fn remove_until(path: &Path, cancel: &Cancel) -> Result<()> {
    for entry in WalkDir::new(path).follow_root_links(false).into_iter().flatten() {
        if cancel.is_requested() {
            return Ok(());
        } else if !entry.file_type().is_dir() {
            // What stays is reported below.
            fs::remove_file(entry.path()).ok();
        }
    }
    remove_tree(path)
}

/// What a folder holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize)]
pub(crate) struct Extent {
    pub bytes: u64,
    pub files: u64,
}

impl Extent {
    pub(crate) fn of(folder: &Path, cancel: &Cancel) -> Result<Self> {
        let mut extent = Self::default();
        for entry in fs::read_dir(folder)? {
            cancel.check()?;
            let entry = entry?;
            let inner = match entry.metadata()? {
                metadata if metadata.is_dir() => Self::of(&entry.path(), cancel)?,
                metadata => Self { bytes: metadata.len(), files: 0 },
            };
            extent =
                Self { bytes: extent.bytes + inner.bytes, files: extent.files + inner.files + 1 };
        }
        Ok(extent)
    }
}

impl std::iter::Sum for Extent {
    fn sum<I: Iterator<Item = Self>>(all: I) -> Self {
        all.fold(Self::default(), |a, b| Self {
            bytes: a.bytes.saturating_add(b.bytes),
            files: a.files.saturating_add(b.files),
        })
    }
}

/// Keeps the times of files, by which make decides, and links as links.
pub(crate) fn copy_tree(from: &Path, to: &Path, cancel: &Cancel) -> Result<()> {
    for entry in WalkDir::new(from) {
        cancel.check()?;
        let entry = entry?;
        let target = to.join(entry.path().strip_prefix(from)?);
        let copy = || {
            if entry.file_type().is_dir() {
                return fs::create_dir_all(&target);
            } else if entry.file_type().is_symlink() {
                return std::os::unix::fs::symlink(fs::read_link(entry.path())?, &target);
            }
            fs::copy(entry.path(), &target)?;
            set_modified(&target, entry.metadata()?.modified()?)
        };
        copy().with_context(|| format!("cannot copy to {}", target.display()))?;
    }
    Ok(())
}
