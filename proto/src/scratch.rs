//! Temporary files and folders. Each is locked while it is in use, so [`sweep`] can tell what a
//! killed process has left.

use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use tempfile::{Builder, NamedTempFile, TempDir};

const PREFIX: &str = ".pgduel-partial-";

/// It is removed when this is dropped.
pub struct Folder {
    folder: TempDir,
    _lock: File,
}

impl Folder {
    pub fn path(&self) -> &Path {
        self.folder.path()
    }
}

impl AsRef<Path> for Folder {
    fn as_ref(&self) -> &Path {
        self.path()
    }
}

/// With mode 0600.
pub fn file(parent: &Path) -> io::Result<NamedTempFile> {
    loop {
        let file = NamedTempFile::with_prefix_in(PREFIX, parent)?;
        file.as_file().lock()?;
        // A sweep may have come before the lock.
        if file.path().exists() {
            return Ok(file);
        }
    }
}

pub fn folder(parent: &Path, mode: u32) -> io::Result<Folder> {
    loop {
        let permissions = Permissions::from_mode(mode);
        let folder = Builder::new().prefix(PREFIX).permissions(permissions).tempdir_in(parent)?;
        let lock = File::open(folder.path()).and_then(|lock| lock.lock().map(|()| lock));
        if folder.path().exists() {
            return Ok(Folder { folder, _lock: lock? });
        }
    }
}

/// A private one, in the system's place for them.
pub fn temporary_folder() -> io::Result<Folder> {
    folder(&std::env::temp_dir(), 0o700)
}

/// Removes from a folder what killed processes have left there.
pub fn sweep(parent: &Path) {
    for entry in fs::read_dir(parent).into_iter().flatten().flatten() {
        if entry.file_name().to_string_lossy().starts_with(PREFIX)
            && entry.file_type().is_ok_and(|kind| kind.is_file() || kind.is_dir())
            && let Ok(left) = File::open(entry.path())
            && left.try_lock().is_ok()
        {
            fs::remove_file(entry.path()).or_else(|_| fs::remove_dir_all(entry.path())).ok();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sweep_takes_only_what_has_lost_its_process() {
        let parent = tempfile::tempdir().unwrap();
        let parent = parent.path();
        let (in_use, folder_in_use) = (file(parent).unwrap(), folder(parent, 0o700).unwrap());
        let (left, left_folder) =
            (file(parent).unwrap().keep().unwrap().1, folder(parent, 0o700).unwrap().folder.keep());
        let users = parent.join("partial-results");
        fs::write(&users, "").unwrap();
        sweep(parent);
        let all = [in_use.path(), folder_in_use.path(), &users, &left, &left_folder];
        assert_eq!(all.map(Path::exists), [true, true, true, false, false]);
    }
}
