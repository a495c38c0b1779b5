//! sled, with a tally of what it holds. sled itself takes damage for the end of its log, and says nothing.

use super::{Batch, key::Key};
use crate::authority::Authority;
use anyhow::{Context, Result};
use pgduel_model::Digest;
use pgduel_model::event::Filed;
use pgduel_model::job::{Job, JobId, Lease};
use pgduel_proto::{Party, to_json};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

const CACHE_BYTES: u64 = 8 << 20;

/// Part of every commit.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Tally {
    pub commits: u64,
    /// Of the checksums of all other keys with their values.
    sum: u64,
    /// The highest id that was ever used.
    pub last_job: u64,
    /// Of this commit. A kill may have come before they were written.
    pub copies_due: Vec<JobId>,
}

pub(crate) struct Database {
    db: sled::Db,
    path: PathBuf,
}

fn checksum(key: &[u8], value: &[u8]) -> u64 {
    let mut hasher = crc32fast::Hasher::new_with_initial(crc32fast::hash(key));
    hasher.update(value);
    hasher.finalize().into()
}

pub(super) fn decode<T: DeserializeOwned>(value: &[u8]) -> Result<T> {
    serde_json::from_slice(value).context("the store holds an unreadable record")
}

impl Database {
    pub(super) fn open(path: PathBuf) -> Result<Self> {
        // A background flush would run during timings; `write` flushes instead.
        let config =
            sled::Config::new().path(&path).flush_every_ms(None).cache_capacity(CACHE_BYTES);
        Ok(Self { db: config.open()?, path })
    }

    pub(super) fn tally(&self) -> Result<Tally> {
        Ok(self.get(Key::tally())?.unwrap_or_default())
    }

    /// Reads everything.
    fn sum(&self) -> Result<u64> {
        self.db.iter().try_fold(0, |sum: u64, item| {
            let (key, value) = item?;
            Ok(if key == Key::tally() { sum } else { sum.wrapping_add(checksum(&key, &value)) })
        })
    }

    /// Whether it is just as some commit has left it.
    pub(super) fn matches_its_tally(&self) -> Result<bool> {
        Ok(self.sum()? == self.tally()?.sum)
    }

    /// Takes what it holds now for right, and goes on from these numbers.
    pub(super) fn start_tally(&self, commits: u64, last_job: u64) -> Result<()> {
        let last_job = last_job.max(self.next_number(Key::jobs())?.saturating_sub(1));
        let tally = Tally { commits, sum: self.sum()?, last_job, copies_due: Vec::new() };
        self.db.insert(Key::tally(), to_json(&tally).as_bytes())?;
        self.sync()
    }

    /// One at a time. Returns once the batch would survive a power loss.
    pub(super) fn write(&self, batch: Batch) -> Result<Tally> {
        let (mut tally, mut writes) = (self.tally()?, sled::Batch::default());
        for (key, value) in batch.writes {
            let [old, new] = [self.db.get(&key)?.as_deref(), value.as_deref()]
                .map(|it| it.map_or(0, |it| checksum(&key, it)));
            tally.sum = tally.sum.wrapping_sub(old).wrapping_add(new);
            match value {
                Some(value) => writes.insert(key, value),
                None => writes.remove(key),
            }
        }
        tally = Tally {
            commits: tally.commits + 1,
            last_job: tally.last_job.max(batch.highest_job),
            copies_due: batch.copies_due,
            ..tally
        };
        writes.insert(Key::tally().as_ref(), to_json(&tally).as_bytes());
        // File times are coarser than the clock.
        let since = SystemTime::now() - Duration::from_secs(2);
        self.db.apply_batch(writes)?;
        self.db.flush()?;
        sync_files(&self.path, since).map(|()| tally)
    }

    fn sync(&self) -> Result<()> {
        self.db.flush()?;
        sync_files(&self.path, SystemTime::UNIX_EPOCH)
    }

    fn get<T: DeserializeOwned>(&self, key: Key) -> Result<Option<T>> {
        self.db.get(key)?.map(|value| decode(&value)).transpose()
    }

    pub(super) fn scan(&self, prefix: Key) -> sled::Iter {
        self.db.scan_prefix(prefix)
    }

    fn values<T: DeserializeOwned>(&self, prefix: Key) -> Result<Vec<T>> {
        self.scan(prefix).values().map(|value| decode(&value?)).collect()
    }

    /// One more than the last number under a prefix, or 0.
    fn next_number(&self, prefix: Key) -> Result<u64> {
        let last = self.scan(prefix).keys().next_back().transpose()?;
        Ok(last.map_or(0, |key| Key::last_numbers::<1>(&key)[0] + 1))
    }

    pub(crate) fn next_job_id(&self) -> Result<JobId> {
        Ok(JobId(self.tally()?.last_job + 1))
    }

    pub(crate) fn next_sequence(&self, lease: Lease) -> Result<u64> {
        self.next_number(Key::entries_of(lease))
    }

    fn with_tasks(&self, job: Job) -> Result<Job> {
        Ok(Job { tasks: self.values(Key::tasks(job.id))?, ..job })
    }

    pub(crate) fn job(&self, id: JobId) -> Result<Option<Job>> {
        self.get(Key::job(id))?.map(|job| self.with_tasks(job)).transpose()
    }

    pub(crate) fn job_with_uid(&self, uid: Digest) -> Result<Option<Job>> {
        self.get(Key::uid(uid))?.map_or(Ok(None), |id| self.job(id))
    }

    pub(crate) fn authority(&self) -> Result<Option<Authority>> {
        self.get(Key::authority())
    }

    pub(crate) fn party(&self, certificate: Digest) -> Result<Option<(Party, String)>> {
        self.get(Key::certificate(certificate))
    }

    pub(crate) fn certificate(&self, role: Party, name: &str) -> Result<Option<Digest>> {
        self.get(Key::party(role, name))
    }

    /// The authority and all who are enrolled, as keys and values.
    pub(super) fn parties(&self) -> Result<BTreeMap<String, String>> {
        let text = |bytes: sled::IVec| String::from_utf8_lossy(&bytes).into_owned();
        Key::of_parties()
            .into_iter()
            .flat_map(|prefix| self.scan(prefix))
            .map(|item| Ok(item.map(|(key, value)| (text(key), text(value)))?))
            .collect()
    }

    /// Newest first.
    pub(crate) fn jobs_before(&self, id: JobId) -> impl Iterator<Item = Result<Job>> {
        self.db
            .range(Key::jobs()..Key::job(id))
            .values()
            .rev()
            .map(|value| self.with_tasks(decode(&value?)?))
    }

    pub(crate) fn all_jobs(&self) -> impl Iterator<Item = Result<Job>> {
        self.jobs_before(JobId(u64::MAX))
    }

    pub(super) fn is_retired(&self, id: JobId) -> Result<bool> {
        Ok(!self.db.contains_key(Key::unretired().and(id.0))?)
    }

    pub(crate) fn unretired_jobs(&self) -> Result<Vec<Job>> {
        self.values(Key::unretired())?
            .into_iter()
            .filter_map(|id| self.job(id).transpose())
            .collect()
    }

    /// A job's entries, or one task's, in order.
    pub(crate) fn entries(
        &self,
        job: JobId,
        task: Option<u32>,
    ) -> impl Iterator<Item = Result<Filed>> + use<> {
        self.entries_as(job, task)
    }

    /// Without those of an attempt that has started since the job was read.
    pub(crate) fn entries_of(&self, job: &Job) -> impl Iterator<Item = Result<Filed>> + use<> {
        let job = job.clone();
        self.entries(job.id, None).filter(move |filed| {
            filed.as_ref().map_or(true, |it| job.has_attempt(it.task, it.attempt))
        })
    }

    pub(super) fn entries_as<T: DeserializeOwned>(
        &self,
        job: JobId,
        task: Option<u32>,
    ) -> impl Iterator<Item = Result<Filed<T>>> + use<T> {
        let prefix = task.into_iter().fold(Key::entries(job), |key, task| key.and(task.into()));
        self.scan(prefix).map(|item| {
            let (key, value) = item?;
            let [task, attempt, sequence] = Key::last_numbers(&key);
            Ok(Filed {
                task: task as u32,
                attempt: attempt as u32,
                sequence,
                entry: decode(&value)?,
            })
        })
    }

    pub(crate) fn count_entries(&self, job: JobId) -> usize {
        self.scan(Key::entries(job)).count()
    }
}

/// sled's flush is only sync_file_range on Linux, and skips the side files of large pages.
fn sync_files(sled: &Path, changed_since: SystemTime) -> Result<()> {
    let side_files = sled.join("blobs");
    for entry in fs::read_dir(&side_files)?.flatten() {
        if let Ok(file) = File::open(entry.path())
            && file.metadata()?.modified()? >= changed_since
        {
            file.sync_all()?;
            File::open(&side_files)?.sync_all()?;
        }
    }
    Ok(File::open(sled.join("db"))?.sync_data()?)
}
