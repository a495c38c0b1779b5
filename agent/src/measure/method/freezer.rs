//! Stops a whole arm, and lets it go on: the postmaster, its children, and the client program.

use crate::host::{self, Activity};
use crate::lifeline::Lifeline;
use anyhow::Result;
use nix::sys::signal::{Signal, kill, killpg};
use nix::unistd::Pid;
use std::time::Instant;

pub(super) struct Freezer {
    postmaster: Pid,
    /// A stopped postmaster reaps no child, so these ids stay their own.
    children: Vec<Pid>,
    client: Option<Pid>,
    /// After a `kill -9` of pgduel, the postmaster and the client must run in order to end. The
    /// postmaster then ends its children, stopped or not.
    lifeline: Lifeline,
}

/// A backend leads a group, which holds what it has started, as for COPY PROGRAM. A process that
/// has died shows on its connection.
fn signal_all(leaders: &[Pid], signal: Signal) {
    for leader in leaders {
        killpg(*leader, signal).or_else(|_| kill(*leader, signal)).ok();
    }
}

impl Freezer {
    pub(super) fn new(postmaster: Pid) -> Result<Self> {
        let lifeline = Lifeline::to(postmaster, Signal::SIGCONT)?;
        Ok(Self { postmaster, children: Vec::new(), client: None, lifeline })
    }

    /// Returns the moment from which the arm stands still.
    pub(super) fn freeze(&mut self, client: Option<Pid>) -> Result<Instant> {
        if let Some(new) = client.filter(|_| client != self.client) {
            self.lifeline.also_to(new)?;
        }
        self.client = client;
        let may_be_forking = !matches!(host::activity(self.postmaster), Activity::Asleep(_));
        kill(self.postmaster, Signal::SIGSTOP).ok();
        self.stop_children();
        signal_all(client.as_slice(), Signal::SIGSTOP);
        let frozen = Instant::now();
        if may_be_forking {
            host::wait_until_off_cpu(self.postmaster);
            self.stop_children();
        }
        Ok(frozen)
    }

    fn stop_children(&mut self) {
        self.children = host::children(self.postmaster);
        signal_all(&self.children, Signal::SIGSTOP);
    }

    /// `client` is the one that was stopped, unless that has been ended since.
    pub(super) fn thaw(&mut self, client: Option<Pid>) {
        signal_all(&std::mem::take(&mut self.children), Signal::SIGCONT);
        kill(self.postmaster, Signal::SIGCONT).ok();
        signal_all(client.as_slice(), Signal::SIGCONT);
    }
}

impl Drop for Freezer {
    /// A client that is still there is about to be killed.
    fn drop(&mut self) {
        self.thaw(None);
    }
}
