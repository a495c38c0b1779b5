//! The entries of one attempt, on disk until the coordinator has acknowledged them all.
//! The file holds the lease, then one entry a line.

use anyhow::{Context, Result};
use pgduel_model::job::Lease;
use pgduel_proto::{in_batches, to_json, wire::Entries};
use std::collections::VecDeque;
use std::convert::Infallible;
use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;
use std::sync::{Condvar, Mutex, MutexGuard};
use std::time::Duration;
use tokio::sync::Notify;

/// How long a timing waits for the link to fall quiet.
const LONGEST_WAIT: Duration = Duration::from_secs(2);

pub(crate) struct Outbox {
    path: PathBuf,
    state: Mutex<State>,
    drained: Condvar,
    /// Fires when there is something to send.
    pub filled: Notify,
}

#[derive(Default)]
struct State {
    lease: Option<Lease>,
    /// Dropped after a failed write, so that the file never has a gap.
    file: Option<File>,
    pending: VecDeque<String>,
    first_pending: u64,
    next_to_send: u64,
    is_linked: bool,
    is_stalled: bool,
}

impl Outbox {
    /// Picks up what an earlier process left undelivered.
    pub(crate) fn open(path: PathBuf) -> Result<Self> {
        let bytes = match fs::read(&path) {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => Vec::new(),
            read => read.with_context(|| format!("cannot read {}", path.display()))?,
        };
        let text = String::from_utf8_lossy(&bytes);
        let mut lines = text.lines();
        let lease = lines.next().and_then(|line| serde_json::from_str(line).ok());
        // A kill may have cut the last line short.
        let is_whole = |line: &&str| {
            lease.is_some() && serde_json::from_str::<serde::de::IgnoredAny>(line).is_ok()
        };
        let state = State {
            lease,
            pending: lines.take_while(is_whole).map(str::to_owned).collect(),
            ..State::default()
        };
        Ok(Self { path, state: Mutex::new(state), drained: Condvar::new(), filled: Notify::new() })
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().expect("nothing panics under this lock")
    }

    pub(crate) fn lease(&self) -> Option<Lease> {
        self.state().lease
    }

    pub(crate) fn is_drained(&self) -> bool {
        self.state().pending.is_empty()
    }

    pub(crate) fn begin(&self, lease: Lease) {
        let mut state = self.state();
        *state = State {
            lease: Some(lease),
            file: File::create(&self.path).ok(),
            is_linked: state.is_linked,
            ..State::default()
        };
        state.append(&to_json(&lease));
        self.path.parent().and_then(|folder| File::open(folder).ok()?.sync_all().ok());
    }

    pub(crate) fn clear(&self) {
        let mut state = self.state();
        *state = State { is_linked: state.is_linked, ..State::default() };
        fs::remove_file(&self.path).ok();
        self.drained.notify_all();
    }

    /// On a full disk the entry is still sent, from memory.
    pub(crate) fn push(&self, entry: String) {
        let mut state = self.state();
        if state.lease.is_some() {
            state.append(&entry);
            state.pending.push_back(entry);
            self.filled.notify_one();
        }
    }

    /// A new link starts again from the first entry that was not acknowledged.
    pub(crate) fn set_linked(&self, is_linked: bool) {
        let mut state = self.state();
        (state.is_linked, state.next_to_send) = (is_linked, state.first_pending);
        self.drained.notify_all();
    }

    pub(crate) fn next_to_send(&self) -> Option<Entries> {
        let mut state = self.state();
        let first_sequence = state.next_to_send.max(state.first_pending);
        let unsent = state.pending.iter().skip((first_sequence - state.first_pending) as usize);
        let Ok(json) = in_batches(unsent.cloned().map(Ok::<_, Infallible>)).next()?;
        state.next_to_send = first_sequence + json.len() as u64;
        Some(Entries { lease: state.lease.map(Into::into), first_sequence, json })
    }

    pub(crate) fn acknowledge(&self, lease: Lease, next_sequence: u64) {
        let mut state = self.state();
        while state.lease == Some(lease)
            && state.first_pending < next_sequence
            && state.pending.pop_front().is_some()
        {
            state.first_pending += 1;
        }
        self.drained.notify_all();
    }

    /// Waits until sending, and an embedded coordinator's flushing, cannot disturb a timing.
    pub(crate) fn settle(&self) {
        let is_busy =
            |state: &mut State| state.is_linked && !state.is_stalled && !state.pending.is_empty();
        let (mut state, waited) = self
            .drained
            .wait_timeout_while(self.state(), LONGEST_WAIT, is_busy)
            .expect("nothing panics under this lock");
        // A link that hangs is not waited for again until it has caught up.
        state.is_stalled = waited.timed_out() || state.is_stalled && !state.pending.is_empty();
    }
}

impl State {
    fn append(&mut self, line: &str) {
        let write = |file: &mut File| {
            file.write_all(format!("{line}\n").as_bytes()).and_then(|()| file.sync_data())
        };
        self.file.take_if(|file| write(file).is_err());
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use pgduel_model::job::JobId;

    #[test]
    fn unacknowledged_entries_are_sent_again_even_after_a_kill() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("outbox");
        let lease = Lease { job: JobId(1), task: 0, attempt: 0 };
        let outbox = Outbox::open(path.clone()).unwrap();
        let sent = |outbox: &Outbox| {
            outbox.next_to_send().map(|entries| (entries.first_sequence, entries.json.concat()))
        };
        outbox.begin(lease);
        ["[0]", "[1]"].into_iter().for_each(|entry| outbox.push(entry.into()));
        assert_eq!((sent(&outbox), sent(&outbox)), (Some((0, "[0][1]".into())), None));

        outbox.acknowledge(lease, 1);
        outbox.acknowledge(Lease { attempt: 1, ..lease }, 2);
        outbox.set_linked(true);
        assert_eq!(sent(&outbox), Some((1, "[1]".into())));

        File::options().append(true).open(&path).unwrap().write_all(b"[2").unwrap();
        let reopened = Outbox::open(path).unwrap();
        assert_eq!((reopened.lease(), sent(&reopened)), (Some(lease), Some((0, "[0][1]".into()))));
    }
}
