//! The cores that whole arms are pinned to. Left to the scheduler, they land differently in each sample.

use super::observation::Seen;
use crate::{context::PointContext, host, turns};
use pgduel_model::event::Choice;
use pgduel_model::{Concern, Cores};

/// `seen` is by arm, and empty where no trial has watched the measure.
pub(super) fn cores(
    context: &PointContext,
    choice: &Choice,
    seen: &[Seen],
    may_pin: bool,
) -> Option<Cores> {
    // Parallel work would run on fewer cores than it would alone, and perhaps not in parallel at all.
    let is_serial = !seen.is_empty() && !seen.iter().any(Seen::is_parallel);
    let is_chatty = seen.iter().any(|it| it.backend.is_some_and(|it| it.has_short_statements()));
    let chosen = || match turns::shares_one_core(&choice.pace) {
        _ if !is_serial || !may_pin => None,
        true => host::one_core().filter(|_| is_chatty),
        false => host::split_cores(None),
    };
    // The user's hold for every method, since a cross-check or an overrule brings in another.
    context.task.cores.clone().or_else(chosen)
}

pub(super) fn warn_of_few_cores(
    context: &PointContext,
    name: &str,
    choice: &Choice,
    seen: &[Seen],
) {
    let clients = seen.iter().filter_map(|arm| Some(arm.whole?.clients)).max().unwrap_or(0);
    let cores = choice.cores.as_ref().map_or(context.task.host.cores, |it| it.server.0.len());
    if clients > cores as u64 {
        let noun = if cores == 1 { "core" } else { "cores" };
        context.journal.warn(Concern::ContentionUntested.warning(format!(
            "In {name}, {clients} clients had {cores} {noun} for the server, so contention between that many cores was not tested."
        )));
    }
}
