//! Writes that reach the disk together or not at all.

use super::key::Key;
use crate::authority::Authority;
use pgduel_model::job::{Job, JobId, Lease, Task};
use pgduel_model::{Digest, event::Entry};
use pgduel_proto::{Party, to_json};
use serde::Serialize;

#[derive(Default)]
pub(crate) struct Batch {
    pub(super) writes: sled::Batch,
    bytes: usize,
}

impl Batch {
    pub(crate) fn bytes(&self) -> u64 {
        self.bytes as u64
    }

    fn put(&mut self, key: Key, value: &impl Serialize) {
        let json = to_json(value);
        self.bytes += json.len();
        self.writes.insert(key.as_ref(), json.as_bytes());
    }

    fn remove(&mut self, key: Key) {
        self.bytes += key.as_ref().len();
        self.writes.remove(key.as_ref());
    }

    /// Everything but the tasks, which change one at a time.
    pub(crate) fn job(&mut self, job: &Job) {
        self.put(Key::job(job.id), &Job { tasks: Vec::new(), ..job.clone() });
        self.put(Key::uid(job.uid), &job.id);
    }

    pub(crate) fn task(&mut self, job: JobId, index: u32, task: &Task) {
        self.put(Key::tasks(job).and(index.into()), task);
        self.put(Key::unretired().and(job.0), &job);
    }

    pub(crate) fn retire(&mut self, job: JobId) {
        self.remove(Key::unretired().and(job.0));
    }

    pub(crate) fn entry(&mut self, lease: Lease, sequence: u64, entry: &Entry) {
        self.put(Key::entries_of(lease).and(sequence), entry);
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
