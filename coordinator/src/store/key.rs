//! The store's keys: a letter, then big-endian numbers, so that they sort by number.

use pgduel_model::Digest;
use pgduel_model::job::{JobId, Lease};

pub(super) struct Key(Vec<u8>);

impl Key {
    pub(super) fn and(mut self, number: u64) -> Self {
        self.0.extend(number.to_be_bytes());
        self
    }

    pub(super) fn last_numbers<const N: usize>(key: &[u8]) -> [u64; N] {
        let (_, numbers) = key.as_rchunks::<8>();
        numbers
            .last_chunk::<N>()
            .expect("the key's letter fixes its length")
            .map(u64::from_be_bytes)
    }

    pub(super) fn jobs() -> Self {
        Self(b"j".into())
    }

    pub(super) fn job(job: JobId) -> Self {
        Self::jobs().and(job.0)
    }

    pub(super) fn tasks(job: JobId) -> Self {
        Self(b"t".into()).and(job.0)
    }

    /// The jobs that the scheduler loads at start.
    pub(super) fn unretired() -> Self {
        Self(b"a".into())
    }

    pub(super) fn entries(job: JobId) -> Self {
        Self(b"e".into()).and(job.0)
    }

    pub(super) fn entries_of(lease: Lease) -> Self {
        Self::entries(lease.job).and(lease.task.into()).and(lease.attempt.into())
    }

    /// The marks of one series, or of all, by job.
    pub(super) fn marks(series: Option<&str>) -> Self {
        Self(format!("h{}", series.map(|name| Digest::of(name).short()).unwrap_or_default()).into())
    }

    pub(super) fn tally() -> Self {
        Self(b"z".into())
    }

    /// The starts of all keys that say who may connect.
    pub(super) fn of_parties() -> [Self; 3] {
        [b"k", b"p", b"c"].map(|letter| Self(letter.into()))
    }

    pub(super) fn authority() -> Self {
        Self(b"k".into())
    }

    pub(super) fn party(role: pgduel_proto::Party, name: &str) -> Self {
        Self(format!("p{role}/{name}").into())
    }

    pub(super) fn certificate(certificate: Digest) -> Self {
        Self(format!("c{certificate}").into())
    }

    pub(super) fn uid(uid: Digest) -> Self {
        Self(format!("u{uid}").into())
    }
}

impl AsRef<[u8]> for Key {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}
