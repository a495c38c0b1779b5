//! The seam between the kinds of step and the methods.

use crate::measure::{clock::Clock, probe::Outcome};
use crate::postgres::Cluster;
use anyhow::Result;
use nix::unistd::Pid;
use std::time::Instant;

/// One repeat of a step, under way.
pub(in crate::measure) trait Action {
    /// True once it has ended.
    fn wait(&mut self, cluster: &mut Cluster, until: Instant) -> Result<bool>;

    /// The client, where that is not pgduel itself. It leads a process group.
    fn program(&self) -> Option<Pid> {
        None
    }

    fn finish(self: Box<Self>, clock: &Clock) -> Result<Outcome>;
}
