//! Keeps the cache small. Several processes use it, so each holds a lock on what it needs.

use super::Cache;
use pgduel_model::Digest;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

/// Each takes about 150 MB.
const KEPT_SOURCES: u64 = 8;
const KEPT_FILE_BYTES: u64 = 2 << 30;
/// From being added to being held.
const GRACE: Duration = Duration::from_secs(60);

impl Cache {
    /// These stay for as long as this does, as far as they are here.
    pub fn hold(&self, files: &[Digest]) {
        files.iter().for_each(|file| self.hold_path(&self.files.path(*file)));
    }

    pub(super) fn hold_path(&self, path: &Path) {
        let hold = |file: &File| {
            file.lock_shared().and_then(|()| file.set_modified(SystemTime::now())).is_ok()
        };
        // Small files hardly count, and thousands of them would use up the descriptors.
        let is_large =
            |file: &File| file.metadata().is_ok_and(|it| it.is_dir() || it.len() > 1 << 20);
        self.held
            .lock()
            .expect("nothing panics under this lock")
            .extend(File::open(path).ok().filter(hold).filter(is_large));
    }

    /// Evicts the least recently used sources and files that no process holds.
    pub fn trim(&self) {
        self.trim_to(KEPT_SOURCES, KEPT_FILE_BYTES, GRACE);
    }

    fn trim_to(&self, sources: u64, file_bytes: u64, grace: Duration) {
        for (folder, room) in [("sources", sources), ("files", file_bytes)] {
            let mut taken = 0;
            for (used, size, path) in newest_first(&self.root.join(folder)) {
                let is_counted = folder == "sources" || size > 1 << 20;
                taken += if folder == "sources" { 1 } else { size };
                if is_counted
                    && taken > room
                    && used + grace < SystemTime::now()
                    && let Ok(entry) = File::open(&path)
                    && entry.try_lock().is_ok()
                    && let Ok(doomed) = self.files.partial_folder()
                {
                    fs::rename(path, doomed.path().join("evicted")).ok();
                }
            }
        }
    }
}

fn newest_first(folder: &Path) -> Vec<(SystemTime, u64, PathBuf)> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let whole =
        entries.filter(|entry| entry.file_name().to_string_lossy().parse::<Digest>().is_ok());
    let mut all: Vec<_> = whole
        .filter_map(|entry| {
            entry.metadata().ok().and_then(|it| Some((it.modified().ok()?, it.len(), entry.path())))
        })
        .collect();
    all.sort();
    all.reverse();
    all
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_another_process_holds_is_never_evicted() {
        let dir = tempfile::tempdir().unwrap();
        let [own, other] = [(); 2].map(|()| Cache::open(dir.path()).unwrap());
        let files = [1, 2].map(|byte| own.files.add(&vec![byte; 2 << 20][..]).unwrap());
        other.hold(&files[..1]);
        own.trim_to(0, 0, Duration::ZERO);
        assert_eq!(files.map(|file| own.files.has(file)), [true, false]);
    }
}
