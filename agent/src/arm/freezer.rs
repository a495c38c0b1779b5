//! Stops a whole arm, and lets it go on: the postmasters, their children, and the clients.
//! Idle sessions are left alone, since waking thousands of them would outlast a turn.

use super::Arm;
use crate::host::{self, Activity};
use crate::lifeline::Lifeline;
use anyhow::Result;
use nix::sys::signal::{Signal, kill, killpg};
use nix::unistd::Pid;
use std::time::Instant;

pub(crate) struct Freezer {
    /// After a `kill -9` of pgduel, a postmaster and a client must run in order to end, which the
    /// lifelines see to. A postmaster then ends its children, stopped or not.
    postmasters: Vec<(Pid, Lifeline)>,
    /// A stopped postmaster reaps no child, so these ids stay their own.
    children: Vec<Pid>,
    clients: Vec<Pid>,
}

/// A backend leads a group, which holds what it has started, as for COPY PROGRAM. A process that
/// has died shows on its connection.
fn signal_all(leaders: &[Pid], signal: Signal) {
    for leader in leaders {
        killpg(*leader, signal).or_else(|_| kill(*leader, signal)).ok();
    }
}

impl Freezer {
    pub(crate) fn new(arm: &Arm) -> Result<Self> {
        let with_lifeline = |pid| Ok((pid, Lifeline::to(pid, Signal::SIGCONT)?));
        let postmasters =
            arm.server_leaders().into_iter().map(with_lifeline).collect::<Result<_>>()?;
        Ok(Self { postmasters, children: Vec::new(), clients: Vec::new() })
    }

    /// Returns the moment from which the arm stands still.
    pub(crate) fn freeze(&mut self, arm: &Arm) -> Result<Instant> {
        let known = std::mem::replace(&mut self.clients, arm.client_leaders());
        if self.clients.iter().any(|it| !known.contains(it)) {
            self.postmasters
                .iter_mut()
                .try_for_each(|(_, lifeline)| lifeline.also_to(&self.clients))?;
        }
        let mut forking = Vec::new();
        for (postmaster, _) in &self.postmasters {
            forking.extend(
                (!matches!(host::activity(*postmaster), Activity::Asleep(_)))
                    .then_some(*postmaster),
            );
            kill(*postmaster, Signal::SIGSTOP).ok();
        }
        self.stop_children(arm);
        signal_all(&self.clients, Signal::SIGSTOP);
        let frozen = Instant::now();
        for postmaster in forking {
            host::wait_until_off_cpu(postmaster);
            self.stop_children(arm);
        }
        Ok(frozen)
    }

    fn stop_children(&mut self, arm: &Arm) {
        self.children = arm.working_children();
        signal_all(&self.children, Signal::SIGSTOP);
    }

    pub(crate) fn thaw(&mut self) {
        signal_all(&std::mem::take(&mut self.children), Signal::SIGCONT);
        for (postmaster, _) in &self.postmasters {
            kill(*postmaster, Signal::SIGCONT).ok();
        }
        signal_all(&self.clients, Signal::SIGCONT);
    }
}

impl Drop for Freezer {
    fn drop(&mut self) {
        self.thaw();
    }
}
