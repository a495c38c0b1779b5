//! The kinds of step. Each is one file with an `Action`, and one arm of `start`.

mod pgbench;
mod pgbench_output;
mod program;
mod running;
mod server;
mod sql;

pub(super) use running::Action;
pub(super) use sql::{Statements, quoted};

use super::meter::Meter;
use crate::context::PointContext;
use crate::postgres::{Cluster, Program};
use anyhow::Result;
use pgduel_model::plan::{Client, Step};

/// Starts one repeat of a step. `stretch` says how much longer than its own time it takes by the wall clock.
pub(super) fn start<'a>(
    context: &'a PointContext<'a>,
    arm: usize,
    cluster: &mut Cluster,
    step: &'a Step,
    repeat: u64,
    stretch: u64,
    meter: &mut Meter,
) -> Result<Box<dyn Action + 'a>> {
    let installation = context.arms[arm].laid_out();
    match &step.client {
        None => sql::start(cluster, step.connection.as_deref(), repeat, meter),
        Some(Client::Program(words)) => program::start(
            context,
            (arm, step),
            cluster,
            &Program::of(installation, words, repeat)?,
        ),
        Some(Client::Shell(shell)) => program::start(
            context,
            (arm, step),
            cluster,
            &Program::in_shell(installation, shell, repeat)?,
        ),
        Some(Client::Pgbench(it)) => {
            pgbench::start(context, arm, cluster, (step, it), repeat, stretch)
        }
        Some(Client::Server(verb)) => server::start(context, cluster, *verb),
    }
}
