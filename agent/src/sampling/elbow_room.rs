//! Gets whole arms out of the way of other programs.

use crate::{context::PointContext, host};
use pgduel_model::event::Choice;
use pgduel_model::plan::Method;

/// Each takes half a second.
const LOOKS: usize = 10;

/// Waits a while for the arms' cores to be free. Failing that, and if `may_move`, gives the arms those that
/// are. False if neither helps.
pub(super) fn find(context: &PointContext, choices: &mut [Choice], may_move: bool) -> bool {
    let mut shared: Vec<_> =
        choices.iter_mut().filter(|it| it.pace.method == Method::Timeshare).collect();
    let mut quiet = None;
    for _ in (0..LOOKS).take_while(|_| !context.task.cancel.is_requested()) {
        let [free, busy] = host::quiet_cores();
        let is_in_the_way = |it: &&mut Choice| match &it.cores {
            Some(own) => !busy.0.is_disjoint(&(&own.server.0 | &own.client.0)),
            None => busy.0.len() * 10 > context.task.host.cores,
        };
        if !shared.iter().any(is_in_the_way) {
            return true;
        }
        quiet = Some(free).filter(|it| !it.0.is_empty());
    }
    // Parallel work needs all cores, and the user's own are not pgduel's to change.
    let is_movable =
        may_move && context.task.cores.is_none() && shared.iter().all(|it| it.cores.is_some());
    let Some(cores) = quiet.filter(|_| is_movable).and_then(|quiet| host::split_cores(Some(quiet)))
    else {
        return false;
    };
    context
        .journal
        .log(format!("{}: to avoid other programs, the arms move: {cores}", context.label));
    shared.iter_mut().for_each(|choice| choice.cores = Some(cores.clone()));
    true
}
