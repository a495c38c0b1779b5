//! The kinds of step. Each is one file, and one arm of `run`.

mod pgbench;
mod program;
mod sql;

use super::{meter::Meter, probe::Outcome};
use crate::{context::PointContext, postgres::Cluster};
use anyhow::Result;
use pgduel_model::plan::{Client, Step};

/// One repeat of a step, undisturbed.
pub(super) fn run<'a>(
    context: &PointContext,
    arm: usize,
    cluster: &mut Cluster<'a>,
    step: &'a Step,
    repeat: u64,
    meter: &mut Meter,
) -> Result<Outcome> {
    let outcome = match &step.client {
        None => return sql::run(cluster.session(step.connection.as_deref())?, repeat, meter),
        Some(Client::Program(words)) => program::run(context, arm, cluster, words, repeat),
        Some(Client::Pgbench(options)) => pgbench::run(context, arm, cluster, options, repeat),
    };
    // A crash of the server says more than its client's complaint.
    cluster.session(None)?.execute("").and(outcome)
}
