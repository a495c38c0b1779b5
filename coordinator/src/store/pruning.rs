//! Removes old jobs, and the files that no job needs. No commit may come meanwhile.

use super::{Batch, PIECE_BYTES, Store, key::Key};
use anyhow::Result;
use pgduel_model::Digest;
use pgduel_model::job::{Job, JobId, State};
use pgduel_proto::wire::Pruned;
use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, SystemTime};

/// For the sources and data of jobs that are done. They are kept only to spare the next upload.
const SPARE_BYTES: u64 = 4 << 30;
/// A file that was asked for so recently may belong to a job that is about to be submitted.
const IN_USE_FOR: Duration = Duration::from_secs(600);

impl Store {
    /// The jobs that have ended and were submitted before that time, and the files that only they need.
    pub(crate) fn prune(&self, before: u64, is_dry_run: bool) -> Result<Pruned> {
        let mut old = Vec::new();
        for job in self.all_jobs() {
            let job = job?;
            if job.submitted_at < before && self.is_retired(job.id)? {
                old.push(job);
            }
        }
        let jobs: Vec<_> = old.iter().rev().map(|job| job.id).collect();
        let plans: BTreeSet<_> = old.iter().map(|job| job.plan).collect();
        let (mut files, mut for_reports) = (plans.clone(), plans.clone());
        for plan in plans.iter().filter_map(|plan| self.plan(*plan).ok()) {
            files.extend(plan.inputs());
            for_reports.extend(plan.patch_digests());
        }
        let staying = self
            .all_jobs()
            .filter(|job| job.as_ref().map_or(true, |job| jobs.binary_search(&job.id).is_err()));
        files = &files - &self.needed_files(staying, |_| true)?;
        if !is_dry_run {
            let remove = |file: &Digest| drop(std::fs::remove_file(self.files.path(*file)));
            // A job is whole without its sources and data, and on a full disk their room is needed.
            files.difference(&for_reports).for_each(remove);
            for job in old.iter().rev() {
                self.make_last_room().and_then(|()| self.remove_job(job))?;
            }
            files.iter().for_each(remove);
            self.folder.keep_reserve();
        }
        let files = files.into_iter().map(String::from).collect();
        Ok(Pruned { jobs: jobs.iter().map(|job| job.0).collect(), files })
    }

    /// The first commit hides it.
    pub(super) fn remove_job(&self, job: &Job) -> Result<()> {
        let mut batch = Batch::default();
        [Key::job(job.id), Key::uid(job.uid), Key::marks(Some(&job.name)).and(job.id.0)]
            .into_iter()
            .for_each(|key| batch.remove(key));
        (0..job.tasks.len()).for_each(|task| batch.remove(Key::tasks(job.id).and(task as u64)));
        batch.retire(job.id);
        self.commit(batch).and_then(|()| self.remove_entries(job.id))
    }

    pub(crate) fn remove_entries(&self, job: JobId) -> Result<()> {
        let mut batch = Batch::default();
        for key in self.scan(Key::entries(job)).keys() {
            batch.remove(key?);
            if batch.bytes() > PIECE_BYTES / 8 {
                self.commit(std::mem::take(&mut batch))?;
            }
        }
        self.commit(batch)
    }

    /// The plans and patches of these jobs, and all inputs of the chosen ones.
    fn needed_files(
        &self,
        jobs: impl Iterator<Item = Result<Job>>,
        is_chosen: impl Fn(&Job) -> bool,
    ) -> Result<BTreeSet<Digest>> {
        let mut plans = BTreeMap::<_, bool>::new();
        for job in jobs {
            let job = job?;
            *plans.entry(job.plan).or_default() |= is_chosen(&job);
        }
        let mut needed = BTreeSet::from_iter(plans.keys().copied());
        for (digest, is_chosen) in plans {
            let plan = self.plan(digest)?;
            needed.extend(if is_chosen { plan.inputs() } else { plan.patch_digests().collect() });
        }
        Ok(needed)
    }

    /// Evicts the least recently used sources, so that a long series of commits does not fill the disk.
    pub(crate) fn evict_spare_files(&self) -> Result<()> {
        let described = |digest| {
            self.files.path(digest).metadata().ok().map(|it| (it.modified().ok(), it.len(), digest))
        };
        let mut all: Vec<_> = self.files.all().into_iter().filter_map(described).collect();
        if all.iter().map(|(_, bytes, _)| bytes).sum::<u64>() <= SPARE_BYTES {
            return Ok(());
        }
        let needed = self.needed_files(self.all_jobs(), |job| job.state() != State::Done)?;
        all.retain(|(used, _, digest)| {
            !needed.contains(digest) && *used < Some(SystemTime::now() - IN_USE_FOR)
        });
        all.sort();
        let mut kept = 0;
        for (_, bytes, digest) in all.into_iter().rev() {
            kept += bytes;
            if kept > SPARE_BYTES / 2 {
                std::fs::remove_file(self.files.path(digest))?;
            }
        }
        Ok(())
    }
}
