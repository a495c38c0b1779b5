//! A step that runs one of the arm's own programs.

use crate::postgres::{Cluster, Program};
use crate::{context::PointContext, measure::probe::Outcome};
use anyhow::Result;
use pgduel_model::Template;

pub(super) fn run(
    context: &PointContext,
    arm: usize,
    cluster: &mut Cluster,
    words: &[Template],
    repeat: u64,
) -> Result<Outcome> {
    let program = Program::of(&context.arms[arm].installation, words, repeat)?;
    let ran = cluster.server.run_program(&program, cluster.deadline)?;
    Ok(Outcome { seconds: ran.seconds, ..Outcome::default() })
}
