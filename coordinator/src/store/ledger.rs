//! A line beside sled that says how far sled must have got. It is written after each commit, so it
//! may be behind, but never ahead.

use super::{database::Tally, folder::Folder};
use anyhow::Result;
use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::os::unix::fs::FileExt;
use std::time::{Duration, Instant};

/// For sled's own threads to let go of its files.
const LONGEST_CLOSE: Duration = Duration::from_secs(2);
/// Damage while sled is open would pass into the checksum, so a store that was open for longer gets none.
const LONGEST_VOUCHED: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Ledger {
    pub commits: u64,
    pub last_job: u64,
    /// The checksum of sled's files, if it was closed in order.
    closed_as: u64,
}

impl Ledger {
    pub(super) fn of(tally: &Tally) -> Self {
        Self { commits: tally.commits, last_job: tally.last_job, closed_as: 0 }
    }

    /// Of one length, and within one sector, so that it can be written in place.
    fn line(self) -> String {
        let numbers = format!("{:020} {:020} {:020}", self.commits, self.last_job, self.closed_as);
        format!("{numbers} {:010}\n", crc32fast::hash(numbers.as_bytes()))
    }

    /// `None` if it is missing or damaged.
    pub(super) fn read(folder: &Folder) -> Option<Self> {
        let line = fs::read_to_string(folder.ledger()).ok()?;
        let mut numbers = line.split(' ').map(|word| word.parse().ok());
        let ledger = Self {
            commits: numbers.next()??,
            last_job: numbers.next()??,
            closed_as: numbers.next()??,
        };
        (ledger.line() == line).then_some(ledger)
    }

    pub(super) fn create(self, folder: &Folder) -> Result<()> {
        folder.replace(&folder.ledger(), |to| Ok(to.write_all(self.line().as_bytes())?))
    }

    pub(super) fn update(self, folder: &Folder, syncs: bool) -> Result<()> {
        let file = File::options().write(true).open(folder.ledger())?;
        file.write_all_at(self.line().as_bytes(), 0)?;
        Ok(if syncs { file.sync_data() } else { Ok(()) }?)
    }

    /// Whether sled's files are still just as it closed them.
    pub(super) fn vouches_for_sled(self, folder: &Folder) -> bool {
        self.closed_as != 0 && checksum_of_sled(folder).is_ok_and(|it| it == self.closed_as)
    }
}

fn checksum_of_sled(folder: &Folder) -> Result<u64> {
    let mut hasher = crc32fast::Hasher::new();
    for entry in walkdir::WalkDir::new(folder.sled()).min_depth(1).sort_by_file_name() {
        let entry = entry?;
        hasher.update(entry.file_name().as_encoded_bytes());
        if entry.file_type().is_file() {
            let mut file = BufReader::with_capacity(1 << 18, File::open(entry.path())?);
            while let chunk @ [_, ..] = file.fill_buf()? {
                hasher.update(chunk);
                let length = chunk.len();
                file.consume(length);
            }
        }
    }
    Ok(1 << 32 | u64::from(hasher.finalize()))
}

/// Waits until sled has let go of its files.
pub(super) fn await_close(sled: &std::path::Path) -> Result<()> {
    let (db, start) = (File::open(sled.join("db"))?, Instant::now());
    while db.try_lock().is_err() {
        anyhow::ensure!(start.elapsed() < LONGEST_CLOSE, "sled has not closed its files");
        std::thread::sleep(Duration::from_millis(1));
    }
    Ok(())
}

/// Notes the checksum when it is dropped, which must be after sled. Without it, the next start reads all.
pub(super) struct Closing {
    pub folder: Folder,
    pub opened: Instant,
    /// The last commit is in sled, but its copies may not be written.
    pub is_behind: std::sync::atomic::AtomicBool,
}

impl Drop for Closing {
    fn drop(&mut self) {
        if self.opened.elapsed() < LONGEST_VOUCHED
            && let Some(ledger) = Ledger::read(&self.folder).filter(|_| !*self.is_behind.get_mut())
            && let Ok(closed_as) =
                await_close(&self.folder.sled()).and_then(|()| checksum_of_sled(&self.folder))
        {
            Ledger { closed_as, ..ledger }.update(&self.folder, false).ok();
        }
    }
}
