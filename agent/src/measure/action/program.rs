//! A step that runs one of the arm's own programs, or a shell.

use super::Action;
use crate::context::PointContext;
use crate::measure::{clock::Clock, probe::Outcome};
use crate::postgres::{Cluster, Program, Ran, RunningProgram};
use anyhow::{Result, anyhow};
use nix::unistd::Pid;
use pgduel_model::plan::Step;
use std::time::Instant;

/// `read` gives all of the outcome but its time.
pub(super) struct Client<Read> {
    pub running: RunningProgram,
    pub read: Read,
}

pub(super) fn start<'a>(
    context: &'a PointContext,
    (arm, step): (usize, &'a Step),
    cluster: &mut Cluster,
    program: &Program,
) -> Result<Box<dyn Action + 'a>> {
    let read = move |ran: &Ran, _: &Clock| {
        ran.caution()
            .into_iter()
            .for_each(|reason| context.journal.withhold(step.measures(), &[arm], reason));
        Ok(Outcome::default())
    };
    Ok(Box::new(Client { running: cluster.server.start_program(program)?, read }))
}

impl<Read: FnOnce(&Ran, &Clock) -> Result<Outcome>> Action for Client<Read> {
    fn wait(&mut self, cluster: &mut Cluster, until: Instant) -> Result<bool> {
        let has_ended = self.running.wait(until);
        if !has_ended {
            cluster
                .check_deadline()
                .map_err(|error| anyhow!("{error}. So far, {}", self.running.last_words()))?;
        } else if cluster.is_running {
            // A crash of the server says more than its client's complaint.
            cluster.session(None)?.execute("")?;
        }
        Ok(has_ended)
    }

    fn program(&self) -> Option<Pid> {
        Some(self.running.pid())
    }

    fn finish(self: Box<Self>, clock: &Clock) -> Result<Outcome> {
        let ran = self.running.finish()?;
        Ok(Outcome { seconds: clock.seconds(ran.time.clone()), ..(self.read)(&ran, clock)? })
    }
}
