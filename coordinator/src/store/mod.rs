//! Jobs and their entries in sled; plans, patches and sources as files beside it.

mod batch;
mod key;
mod lock;

pub(crate) use batch::Batch;
pub use lock::{Holder, OpenError};

use crate::authority::Authority;
use anyhow::{Context, Result, bail};
use key::Key;
use pgduel_model::event::Filed;
use pgduel_model::job::{Job, JobId, Lease};
use pgduel_model::{Digest, plan::Plan};
use pgduel_proto::{Files, Party};
use serde::de::DeserializeOwned;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

const FORMAT: u32 = 1;
const CACHE_BYTES: u64 = 8 << 20;

pub(crate) struct Store {
    db: sled::Db,
    folder: PathBuf,
    pub files: Files,
    pub lock: lock::Lock,
}

impl Store {
    pub(crate) fn open(dir: &Path) -> Result<Self, OpenError> {
        let folder = dir.join("store");
        let lock = lock::Lock::take(dir, &folder)?;
        let open = || -> Result<Self> {
            check_format(&folder)?;
            // A background flush would run during timings; `commit` flushes instead.
            let config = sled::Config::new()
                .path(folder.join("sled"))
                .flush_every_ms(None)
                .cache_capacity(CACHE_BYTES);
            Ok(Self {
                db: config.open()?,
                files: Files::open(folder.join("files"))?,
                folder: folder.clone(),
                lock,
            })
        };
        Ok(open().with_context(|| format!("cannot open the store in {}", dir.display()))?)
    }

    pub(crate) fn check_room(&self, bytes: u64) -> Result<()> {
        let space = nix::sys::statvfs::statvfs(&self.folder)?;
        let free = u128::from(space.blocks_available()) * u128::from(space.fragment_size());
        if free < u128::from(bytes) {
            bail!(
                "the coordinator's disk is full: {} has {} KiB free. Free some space there.",
                self.folder.display(),
                free >> 10
            );
        }
        Ok(())
    }

    /// Returns once the batch would survive a power loss.
    pub(crate) fn commit(&self, batch: Batch) -> Result<()> {
        if batch.bytes() == 0 {
            return Ok(());
        }
        // File times are coarser than the clock.
        let since = SystemTime::now() - Duration::from_secs(2);
        self.db.apply_batch(batch.writes)?;
        self.db.flush()?;
        // sled's flush is only sync_file_range on Linux, and skips the side files of large pages.
        let side_files = self.folder.join("sled/blobs");
        for entry in fs::read_dir(&side_files)?.flatten() {
            if let Ok(file) = File::open(entry.path())
                && file.metadata()?.modified()? >= since
            {
                file.sync_all()?;
                File::open(&side_files)?.sync_all()?;
            }
        }
        Ok(File::open(self.folder.join("sled/db"))?.sync_data()?)
    }

    fn get<T: DeserializeOwned>(&self, key: Key) -> Result<Option<T>> {
        self.db.get(key)?.map(|value| decode(&value)).transpose()
    }

    fn values<T: DeserializeOwned>(&self, prefix: Key) -> Result<Vec<T>> {
        self.db.scan_prefix(prefix).values().map(|value| decode(&value?)).collect()
    }

    /// One more than the last number under a prefix.
    fn next_number(&self, prefix: Key) -> Result<Option<u64>> {
        let last = self.db.scan_prefix(prefix).keys().next_back().transpose()?;
        Ok(last.map(|key| Key::last_numbers::<1>(&key)[0] + 1))
    }

    pub(crate) fn next_job_id(&self) -> Result<JobId> {
        Ok(JobId(self.next_number(Key::jobs())?.unwrap_or(1)))
    }

    pub(crate) fn next_sequence(&self, lease: Lease) -> Result<u64> {
        Ok(self.next_number(Key::entries_of(lease))?.unwrap_or(0))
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

    pub(crate) fn jobs_before(&self, id: JobId, limit: usize) -> Result<Vec<Job>> {
        let newest_first = self.db.range(Key::jobs()..Key::job(id)).values().rev();
        newest_first.take(limit).map(|value| self.with_tasks(decode(&value?)?)).collect()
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
        let prefix = task.into_iter().fold(Key::entries(job), |key, task| key.and(task.into()));
        self.db.scan_prefix(prefix).map(|item| {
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

    pub(crate) fn plan(&self, digest: Digest) -> Result<Plan> {
        let path = self.files.path(digest);
        let size = fs::metadata(&path)
            .with_context(|| format!("the plan {digest} has not been uploaded"))?
            .len();
        if size > pgduel_model::limits::PLAN_BYTES {
            bail!(
                "the plan is over {}",
                pgduel_model::limits::mib(pgduel_model::limits::PLAN_BYTES)
            );
        }
        fs::read_to_string(path)?.parse().map_err(anyhow::Error::msg)
    }
}

fn decode<T: DeserializeOwned>(value: &[u8]) -> Result<T> {
    serde_json::from_slice(value).context("the store holds an unreadable record")
}

/// The version is a plain file, so that it is read before sled touches anything.
fn check_format(folder: &Path) -> Result<()> {
    let path = folder.join("format");
    if !folder.join("sled").exists() && fs::read(&path).unwrap_or_default().is_empty() {
        fs::write(&path, format!("{FORMAT}\n"))?;
        File::open(&path)?.sync_all()?;
    }
    let text =
        fs::read_to_string(&path).with_context(|| format!("cannot read {}", path.display()))?;
    match text.trim().parse::<u32>() {
        Ok(FORMAT) => Ok(()),
        Ok(newer) if newer > FORMAT => bail!(
            "it has format {newer}, and this pgduel reads up to format {FORMAT}. Upgrade pgduel, or choose another --dir."
        ),
        _ => bail!("{} names no known format", path.display()),
    }
}
