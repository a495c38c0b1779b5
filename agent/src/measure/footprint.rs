//! The memory that the arms would take together, from what each took alone.

use crate::{fixture::Traffic, host};
use nix::unistd::Pid;
use pgduel_model::bytes;
use std::collections::BTreeMap;
use std::path::PathBuf;

/// The rest is for page tables, and for a sample that takes a little more than its trial.
const USABLE: f64 = 0.95;
/// Reading this much from a disk costs a backend about 1% of a second.
pub(super) const NOTABLE_READS_A_SECOND: f64 = 10e6;
/// Less is what a start reads.
const NOTABLE_READS: u64 = 32 << 20;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Fit {
    Easily,
    /// Perhaps, once files are linked. Only a rehearsal shows how much of the written files must stay cached.
    Tightly,
    Not,
}

#[derive(Default)]
pub(super) struct Footprint {
    arms: u64,
    server_bytes: u64,
    written_bytes: u64,
    only_read_bytes: u64,
    /// The large files that every arm only reads, with their sizes.
    pub linkable: BTreeMap<PathBuf, u64>,
}

impl Footprint {
    pub(super) fn add(&mut self, server_bytes: u64, traffic: Traffic) {
        self.arms += 1;
        self.server_bytes += server_bytes;
        self.written_bytes += traffic.written_bytes;
        self.only_read_bytes += traffic.only_read_bytes;
        if self.arms == 1 {
            self.linkable = traffic.linkable;
        } else {
            self.linkable.retain(|file, _| traffic.linkable.contains_key(file));
        }
    }

    fn saved_by_links(&self) -> u64 {
        self.arms.saturating_sub(1) * self.linkable.values().sum::<u64>()
    }

    pub(super) fn fit(&self, free_bytes: u64) -> Fit {
        let usable = (free_bytes as f64 * USABLE) as u64;
        let unwritten = self.server_bytes + self.only_read_bytes;
        if unwritten + self.written_bytes <= usable {
            Fit::Easily
        } else if unwritten - self.saved_by_links() <= usable {
            Fit::Tightly
        } else {
            Fit::Not
        }
    }

    pub(super) fn describe(&self, free_bytes: u64) -> String {
        let [servers, read, saved, written, free] = [
            self.server_bytes,
            self.only_read_bytes,
            self.saved_by_links(),
            self.written_bytes,
            free_bytes,
        ]
        .map(bytes::show);
        format!(
            "together the arms take {servers} for servers, {read} for files that they only read (links would save {saved}), \
             and up to {written} for files that they write; {free} is free"
        )
    }
}

/// Whether a server's processes have read enough from a disk to change their time, or may have.
pub(super) fn has_read_from_disk(processes: impl Iterator<Item = Pid>) -> bool {
    let (mut read, mut seconds) = (0, 0.0);
    for (pid, usage) in processes.filter_map(|pid| Some((pid, host::usage(pid)?))) {
        let Some(bytes) = host::bytes_read_from_disk(pid) else { return true };
        (read, seconds) = (read + bytes, seconds + usage.cpu.as_secs_f64());
    }
    read > NOTABLE_READS && read as f64 > NOTABLE_READS_A_SECOND * seconds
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
            footprint.add(50, Traffic { written_bytes, only_read_bytes, linkable });
        }
        // 320 apart, and at least 200 with links.
        let fits = [340, 330, 215, 205].map(|free| footprint.fit(free));
        assert_eq!(fits, [Fit::Easily, Fit::Tightly, Fit::Tightly, Fit::Not]);
    }
}
