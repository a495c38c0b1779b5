//! The kinds of step. Each is one file with an `Action`, and one arm of `start`.

mod pgbench;
mod program;
mod running;
mod sql;

pub(super) use running::Action;
pub(super) use sql::Statements;

use super::meter::Meter;
use crate::{context::PointContext, postgres::Cluster};
use anyhow::Result;
use pgduel_model::plan::{Client, Step};

/// Starts one repeat of a step. `stretch` says how much longer than its own time it takes by the wall clock.
pub(super) fn start<'a>(
    context: &PointContext,
    arm: usize,
    cluster: &mut Cluster<'a>,
    step: &'a Step,
    repeat: u64,
    stretch: u64,
    meter: &mut Meter,
) -> Result<Box<dyn Action>> {
    match &step.client {
        None => sql::start(cluster.session(step.connection.as_deref())?, repeat, meter),
        Some(Client::Program(words)) => program::start(context, arm, cluster, words, repeat),
        Some(Client::Pgbench(it)) => pgbench::start(context, arm, cluster, it, repeat, stretch),
    }
}
