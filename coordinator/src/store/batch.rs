//! Writes that reach the disk together or not at all.

use super::key::Key;
use crate::authority::Authority;
use pgduel_model::job::{Job, JobId, Lease, Task};
use pgduel_model::{Digest, event::Entry};
use pgduel_proto::{Party, to_json};
use serde::Serialize;
use std::collections::BTreeMap;

#[derive(Default)]
pub(crate) struct Batch {
    /// `None` removes a key.
    pub(super) writes: BTreeMap<Vec<u8>, Option<Vec<u8>>>,
    bytes: usize,
    /// The jobs whose copies must then be written or removed.
    pub(super) copies_due: Vec<JobId>,
    pub(super) highest_job: u64,
}

impl Batch {
    pub(crate) fn bytes(&self) -> u64 {
        self.bytes as u64
    }

    pub(super) fn changes_parties(&self) -> bool {
        Key::of_parties()
            .iter()
            .any(|prefix| self.writes.keys().any(|key| key.starts_with(prefix.as_ref())))
    }

    pub(super) fn put_raw(&mut self, key: impl AsRef<[u8]>, json: String) {
        self.bytes += json.len();
        self.writes.insert(key.as_ref().to_vec(), Some(json.into()));
    }

    pub(super) fn put(&mut self, key: Key, value: &impl Serialize) {
        self.put_raw(key, to_json(value));
    }

    pub(super) fn remove(&mut self, key: impl AsRef<[u8]>) {
        self.bytes += key.as_ref().len();
        self.writes.insert(key.as_ref().to_vec(), None);
    }

    /// Everything but the tasks, which change one at a time.
    pub(crate) fn job(&mut self, job: &Job) {
        self.put(Key::job(job.id), &Job { tasks: Vec::new(), ..job.clone() });
        self.put(Key::uid(job.uid), &job.id);
        self.highest_job = self.highest_job.max(job.id.0);
    }

    pub(crate) fn task(&mut self, job: JobId, index: u32, task: &Task) {
        self.put(Key::tasks(job).and(index.into()), task);
        self.put(Key::unretired().and(job.0), &job);
    }

    pub(crate) fn retire(&mut self, job: JobId) {
        self.remove(Key::unretired().and(job.0));
        self.copies_due.push(job);
    }

    pub(crate) fn entry(&mut self, lease: Lease, sequence: u64, entry: &Entry) {
        self.put(Key::entries_of(lease).and(sequence), entry);
        self.highest_job = self.highest_job.max(lease.job.0);
    }

    pub(crate) fn authority(&mut self, authority: &Authority) {
        self.put(Key::authority(), authority);
    }

    pub(crate) fn enroll(&mut self, role: Party, name: &str, certificate: Digest) {
        self.put(Key::party(role, name), &certificate);
        self.put(Key::certificate(certificate), &(role, name));
    }

    pub(crate) fn revoke(&mut self, role: Party, name: &str, certificate: Digest) {
        self.remove(Key::party(role, name));
        self.remove(Key::certificate(certificate));
    }
}
