//! A step that runs one of the arm's own programs.

use super::Action;
use crate::context::PointContext;
use crate::measure::{clock::Clock, probe::Outcome};
use crate::postgres::{Cluster, Program, Ran, RunningProgram, Session};
use anyhow::Result;
use nix::unistd::Pid;
use pgduel_model::Template;
use std::time::Instant;

pub(super) struct Client {
    pub running: RunningProgram,
    pub tps: fn(&Ran, &Clock) -> Result<Option<f64>>,
}

pub(super) fn start(
    context: &PointContext,
    arm: usize,
    cluster: &mut Cluster,
    words: &[Template],
    repeat: u64,
) -> Result<Box<dyn Action>> {
    let program = Program::of(&context.arms[arm].installation, words, repeat)?;
    Ok(Box::new(Client { running: cluster.server.start_program(&program)?, tps: |_, _| Ok(None) }))
}

impl Action for Client {
    fn wait(&mut self, session: &mut Session, until: Instant) -> Result<bool> {
        let has_ended = self.running.wait(until);
        if has_ended {
            // A crash of the server says more than its client's complaint.
            session.execute("")?;
        }
        Ok(has_ended)
    }

    fn program(&self) -> Option<Pid> {
        Some(self.running.pid())
    }

    fn finish(self: Box<Self>, clock: &Clock) -> Result<Outcome> {
        let ran = self.running.finish()?;
        let tps = (self.tps)(&ran, clock)?;
        Ok(Outcome { seconds: clock.seconds(ran.time), tps, ..Outcome::default() })
    }
}
