//! Keeps the cache small. Several processes use it, so each lists what it needs in a note in `holds/`.
//! That folder's own lock keeps an eviction from coming between a note and the use of a file.

use super::Cache;
use pgduel_model::Digest;
use pgduel_proto::scratch;
use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

/// Each takes about 150 MB.
const KEPT_SOURCES: u64 = 8;
const KEPT_FILE_BYTES: u64 = 2 << 30;
/// From being added to being held.
const GRACE: Duration = Duration::from_secs(60);
/// Files first, since removing a source needs some room.
const FOLDERS: [&str; 2] = ["files", "sources"];

/// One folder of the cache, and what clearing frees of it.
pub struct Cleared {
    pub name: &'static str,
    pub entries: usize,
    pub bytes: u64,
    pub freed_bytes: u64,
}

struct Entry {
    used: SystemTime,
    bytes: u64,
    digest: Digest,
    path: PathBuf,
}

impl Cache {
    /// These files, and the sources unpacked from them, stay for as long as this does.
    pub fn hold(&self, files: &[Digest]) {
        let mut note = self.held.lock().expect("nothing panics under this lock");
        let mut write = || {
            let holds = File::open(self.root.join("holds"))?;
            holds.lock_shared()?;
            let note = match &mut *note {
                Some(note) => note,
                none => none.insert(scratch::file(&self.root.join("holds"))?),
            };
            note.write_all(String::from_iter(files.iter().map(|it| format!("{it}\n"))).as_bytes())
        };
        // On a full disk, the job's own error says more.
        write().ok();
        for (file, folder) in files.iter().flat_map(|file| FOLDERS.map(|folder| (file, folder))) {
            let entry = File::open(self.root.join(folder).join(file.to_string()));
            entry.and_then(|entry| entry.set_modified(SystemTime::now())).ok();
        }
    }

    /// What living processes hold, which stays so while the lock is kept.
    fn held_by_all(&self) -> io::Result<(BTreeSet<Digest>, File)> {
        let (holds, mut held) = (self.root.join("holds"), BTreeSet::new());
        let lock = File::open(&holds)?;
        lock.lock()?;
        scratch::sweep(&holds);
        for note in fs::read_dir(&holds)? {
            let list = fs::read_to_string(note?.path()).unwrap_or_default();
            held.extend(list.lines().filter_map(|line| line.parse::<Digest>().ok()));
        }
        Ok((held, lock))
    }

    /// Evicts the least recently used sources and files that no process holds.
    pub fn trim(&self) {
        let Ok((held, _lock)) = self.held_by_all() else { return };
        for (folder, room) in FOLDERS.into_iter().zip([KEPT_FILE_BYTES, KEPT_SOURCES]) {
            let mut taken = 0;
            for entry in newest_first(&self.root.join(folder)) {
                let is_counted = folder == "sources" || entry.bytes > 1 << 20;
                taken += if folder == "sources" { 1 } else { entry.bytes };
                let is_idle =
                    entry.used + GRACE < SystemTime::now() && !held.contains(&entry.digest);
                if is_counted && taken > room && is_idle {
                    remove(&entry.path).ok();
                }
            }
        }
    }

    /// Removes the chosen files and sources that no process holds.
    pub fn clear(
        &self,
        is_chosen: impl Fn(&Digest) -> bool,
        is_dry_run: bool,
    ) -> io::Result<Vec<Cleared>> {
        let (held, _lock) = self.held_by_all()?;
        let clear = |name| {
            let entries = newest_first(&self.root.join(name));
            let mut cleared = Cleared { name, entries: entries.len(), bytes: 0, freed_bytes: 0 };
            for Entry { digest, path, .. } in entries {
                let all = walkdir::WalkDir::new(&path).into_iter().flatten();
                let bytes: u64 = all.filter_map(|it| it.metadata().ok()).map(|it| it.len()).sum();
                cleared.bytes += bytes;
                if is_chosen(&digest) && !held.contains(&digest) {
                    cleared.freed_bytes += bytes;
                    if !is_dry_run {
                        remove(&path)?;
                    }
                }
            }
            Ok(cleared)
        };
        FOLDERS.into_iter().map(clear).collect()
    }
}

/// No part of a source is ever seen under its name.
fn remove(entry: &Path) -> io::Result<()> {
    match entry.parent().filter(|_| entry.is_dir()) {
        Some(parent) => fs::rename(entry, scratch::folder(parent, 0o700)?.path().join("evicted")),
        None => fs::remove_file(entry),
    }
}

fn newest_first(folder: &Path) -> Vec<Entry> {
    let described = |entry: fs::DirEntry| {
        let (digest, facts) = (entry.file_name().to_str()?.parse().ok()?, entry.metadata().ok()?);
        Some(Entry { used: facts.modified().ok()?, bytes: facts.len(), digest, path: entry.path() })
    };
    let mut all: Vec<_> =
        fs::read_dir(folder).into_iter().flatten().flatten().filter_map(described).collect();
    all.sort_by_key(|entry| std::cmp::Reverse(entry.used));
    all
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_another_process_holds_stays_however_small_until_that_ends() {
        let dir = tempfile::tempdir().unwrap();
        let [own, other] = [(); 2].map(|()| Cache::open(dir.path()).unwrap());
        let files = [1, 2].map(|byte| own.files.add(&[byte][..]).unwrap());
        let left = || own.clear(|_| true, false).map(|_| files.map(|file| own.files.has(file)));
        other.hold(&files[..1]);
        assert_eq!(left().unwrap(), [true, false]);
        drop(other);
        assert_eq!(left().unwrap(), [false, false]);
    }
}
