//! A step that stops or starts the server. It takes no turns, and so runs to its end at once.

use super::Action;
use crate::measure::{clock::Clock, cold, probe::Outcome};
use crate::{context::PointContext, postgres::Cluster};
use anyhow::Result;
use nix::sys::signal::Signal;
use pgduel_model::plan::ServerVerb;
use std::{ops::Range, time::Instant};

struct Done(Range<Instant>);

pub(super) fn start<'a>(
    context: &PointContext,
    cluster: &mut Cluster,
    verb: ServerVerb,
) -> Result<Box<dyn Action + 'a>> {
    Ok(Box::new(Done(match verb {
        ServerVerb::Stop => cluster.stop(Signal::SIGINT)?,
        ServerVerb::Crash => cluster.stop(Signal::SIGQUIT)?,
        ServerVerb::Start => cluster.start()?,
        ServerVerb::ColdStart => {
            if cluster.is_running {
                cluster.stop(Signal::SIGINT)?;
            }
            cold::evict(context, &cluster.server.data)?;
            cluster.start()?
        }
    })))
}

impl Action for Done {
    fn wait(&mut self, _: &mut Cluster, _: Instant) -> Result<bool> {
        Ok(true)
    }

    fn finish(self: Box<Self>, clock: &Clock) -> Result<Outcome> {
        Ok(Outcome { seconds: clock.seconds(self.0), ..Outcome::default() })
    }
}
