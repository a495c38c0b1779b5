//! The seam between the kinds of step and the methods.

use crate::measure::{clock::Clock, probe::Outcome};
use crate::postgres::Session;
use anyhow::Result;
use nix::unistd::Pid;
use std::time::Instant;

/// One repeat of a step, under way. `session` is the step's.
pub(in crate::measure) trait Action {
    /// True once it has ended.
    fn wait(&mut self, session: &mut Session, until: Instant) -> Result<bool>;

    /// The client, where that is not pgduel itself. It leads a process group.
    fn program(&self) -> Option<Pid>;

    fn finish(self: Box<Self>, clock: &Clock) -> Result<Outcome>;
}
