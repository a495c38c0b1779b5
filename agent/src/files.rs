//! Small file chores.

use crate::Cancel;
use anyhow::{Context, Result, bail};
use pgduel_model::{Digest, Hasher, limits};
use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use walkdir::WalkDir;

pub(crate) fn digest(path: &Path) -> Result<Digest> {
    let mut hasher = Hasher::default();
    File::open(path)
        .and_then(|mut file| io::copy(&mut file, &mut hasher))
        .with_context(|| format!("cannot read {}", path.display()))?;
    Ok(hasher.finish())
}

pub(crate) fn read_limited(path: &Path, limit: u64) -> Result<Vec<u8>> {
    let name = path.display().to_string();
    take_limited(File::open(path).with_context(|| format!("cannot read {name}"))?, limit, &name)
}

pub(crate) fn take_limited(input: impl Read, limit: u64, name: &str) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if input
        .take(limit + 1)
        .read_to_end(&mut bytes)
        .with_context(|| format!("cannot read {name}"))? as u64
        > limit
    {
        bail!("{name} is over the limit of {}", limits::mib(limit));
    }
    Ok(bytes)
}

/// Drops a byte order mark, and converts the UTF-16 that Windows tools write.
pub(crate) fn without_bom(bytes: Vec<u8>) -> Vec<u8> {
    let from_utf16 = |rest: &[u8], unit: fn([u8; 2]) -> u16| {
        let units: Vec<_> = rest.as_chunks().0.iter().copied().map(unit).collect();
        String::from_utf16_lossy(&units).into_bytes()
    };
    match &bytes[..] {
        [0xef, 0xbb, 0xbf, rest @ ..] => rest.to_vec(),
        [0xff, 0xfe, rest @ ..] => from_utf16(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => from_utf16(rest, u16::from_be_bytes),
        _ => bytes,
    }
}

/// A shell leaves the tilde in NAME=~/path alone, and a spec has no shell.
pub fn expand_home(text: &str) -> PathBuf {
    text.strip_prefix("~/")
        .zip(std::env::home_dir())
        .map_or(text.into(), |(rest, home)| home.join(rest))
}

/// Reads a spec or an SQL file.
pub fn read_text(path: &Path) -> Result<String> {
    String::from_utf8(without_bom(read_limited(path, limits::SPEC_BYTES)?)).map_err(|error| {
        let valid = &error.as_bytes()[..error.utf8_error().valid_up_to()];
        let line = valid.split(|byte| *byte == b'\n').count();
        anyhow::anyhow!("{}:{line}: this is not UTF-8 text; save the file as UTF-8", path.display())
    })
}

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

pub(crate) fn remove_tree(path: &Path) -> Result<()> {
    match fs::remove_dir_all(path) {
        Err(error) if error.kind() != io::ErrorKind::NotFound => {
            Err(error).with_context(|| format!("cannot remove {}", path.display()))
        }
        _ => Ok(()),
    }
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
            File::open(&target)?.set_modified(entry.metadata()?.modified()?)
        };
        copy().with_context(|| format!("cannot copy to {}", target.display()))?;
    }
    Ok(())
}
