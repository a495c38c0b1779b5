//! The memory that the arms would take together, from what each took alone.

use crate::fixture::Traffic;
use pgduel_model::bytes;
use std::collections::BTreeMap;
use std::path::PathBuf;

/// The rest is for page tables, and for a sample that takes a little more than its trial.
const USABLE: f64 = 0.95;
/// For its inode and its name. A reset has just used them, so the system drops data first.
const BYTES_FOR_A_FILE: u64 = 1300;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Fit {
    Easily,
    /// Perhaps, once files are linked. Only a rehearsal shows how much of the written files must stay cached.
    Tightly,
    Not,
}

#[derive(Default)]
pub(super) struct Footprint {
    /// By arm, the most of any leg: for servers and inodes, for files that are written, and for files that are only read.
    bytes: BTreeMap<usize, [u64; 3]>,
    /// The large files that every arm only reads, with their sizes.
    pub linkable: BTreeMap<PathBuf, u64>,
}

impl Footprint {
    pub(super) fn add(&mut self, arm: usize, server_bytes: u64, traffic: Traffic) {
        if self.bytes.is_empty() {
            self.linkable = traffic.linkable;
        } else {
            self.linkable.retain(|file, _| traffic.linkable.contains_key(file));
        }
        let own = [
            server_bytes + traffic.files * BYTES_FOR_A_FILE,
            traffic.written_bytes,
            traffic.only_read_bytes,
        ];
        self.bytes
            .entry(arm)
            .or_default()
            .iter_mut()
            .zip(own)
            .for_each(|(most, own)| *most = own.max(*most));
    }

    fn totals(&self) -> [u64; 3] {
        [0, 1, 2].map(|kind| self.bytes.values().map(|bytes| bytes[kind]).sum())
    }

    fn saved_by_links(&self) -> u64 {
        self.bytes.len().saturating_sub(1) as u64 * self.linkable.values().sum::<u64>()
    }

    pub(super) fn fit(&self, free_bytes: u64) -> Fit {
        let usable = (free_bytes as f64 * USABLE) as u64;
        let [servers, written, read] = self.totals();
        let unwritten = servers + read;
        if unwritten + written <= usable {
            Fit::Easily
        } else if unwritten - self.saved_by_links() <= usable {
            Fit::Tightly
        } else {
            Fit::Not
        }
    }

    pub(super) fn describe(&self, free_bytes: u64) -> String {
        let [servers, written, read] = self.totals().map(bytes::show);
        let [saved, free] = [self.saved_by_links(), free_bytes].map(bytes::show);
        format!(
            "together the arms take {servers} for servers and inodes, {read} for files that they only read (links would save {saved}), \
             and up to {written} for files that they write; {free} is free"
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_every_arm_leaves_unwritten_counts_once() {
        let mut footprint = Footprint::default();
        for (written_bytes, read) in [(10, &[("a", 80), ("b", 20)][..]), (30, &[("a", 80)])] {
            let linkable: BTreeMap<_, _> =
                read.iter().map(|(file, size)| (file.into(), *size)).collect();
            let only_read_bytes = linkable.values().sum();
            footprint.add(
                written_bytes as usize,
                50,
                Traffic { files: 0, written_bytes, only_read_bytes, linkable },
            );
        }
        // 320 apart, and at least 200 with links.
        let fits = [340, 330, 215, 205].map(|free| footprint.fit(free));
        assert_eq!(fits, [Fit::Easily, Fit::Tightly, Fit::Tightly, Fit::Not]);
    }

    #[test]
    fn million_empty_files_take_memory_too() {
        let mut footprint = Footprint::default();
        footprint.add(0, 0, Traffic { files: 1_000_000, ..Traffic::default() });
        assert_eq!([1 << 30, 2 << 30].map(|free| footprint.fit(free)), [Fit::Not, Fit::Easily]);
    }
}
