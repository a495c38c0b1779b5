//! The count of repeats for the steps that leave it to the trial.

use super::findings::{Findings, Visit};
use crate::pass::REPEATS_FOR_A_WARMING;
use pgduel_model::plan::{Auto, Point, Step};
use pgduel_model::{limits::AUTO_REPEAT, sql};

/// An arm's time in one sample: for all such steps together, and the least and the most for each.
const SECONDS_IN_ALL: f64 = 0.3;
const SECONDS: [f64; 2] = [0.035, 0.2];
/// A longer statement hardly feels what is left cold once it has been planned.
const LONGEST_WARMED_SECONDS: f64 = 0.2;
/// For how long the first look repeats a step.
const GAUGE_SECONDS: f64 = 0.03;

/// It may turn to a generic plan, so the one that counts is that of the middle repeat.
pub(super) fn is_prepared(step: &Step) -> bool {
    step.statements().iter().any(|it| sql::starts_with(it, &["execute"]))
}

/// Whether that repeat has the same text as the first.
pub(super) fn is_constant(step: &Step, repeat: u64) -> bool {
    sql::statements(step.sql(), repeat).is_ok_and(|own| own == step.statements())
}

/// The last repeat that the first look is to run, after one that has shown this.
pub(super) fn last_to_gauge(
    point: &Point,
    step: &Step,
    first: &Visit,
    is_in_transaction: bool,
) -> Option<u64> {
    let seconds = first.time.as_secs_f64();
    let is_short = seconds < LONGEST_WARMED_SECONDS.min(point.sampling.timeout_seconds / 8.0);
    // These leave no trace that the trial could see, and nor does a write before its commit.
    let moves_on = |it: &String| {
        sql::starts_with(it, &["fetch"]) || sql::words(it).iter().any(|it| it == "nextval")
    };
    let is_harmless =
        first.is_quiet && !is_in_transaction && !step.statements().iter().any(moves_on);
    match step.auto? {
        _ if is_harmless && is_short => Some(3 + (GAUGE_SECONDS / seconds) as u64),
        // Later steps must meet the same data in every arm.
        Auto::Always => Some(3),
        Auto::IfQuiet => None,
    }
}

/// Whether the first run has done something that leaves later ones nothing to do, as its reply suggests.
pub(super) fn has_run_dry(first: &Visit, warm: &Visit) -> bool {
    let [before_last, last] = warm.last_replies;
    before_last == last && last != first.last_replies[1]
}

/// The slowest arm sets the count, for all. True if a step's answers, its plan or later steps depend on a new count.
pub(super) fn count(point: &Point, findings: &mut Findings) -> bool {
    let counted = findings.counted.clone();
    let steps = &point.workloads[0].steps;
    let number = steps.iter().filter(|step| step.auto.is_some()).count() as f64;
    let seconds = (SECONDS_IN_ALL / number).clamp(SECONDS[0], SECONDS[1]);
    for (index, step) in steps.iter().enumerate().filter(|(index, _)| !counted.contains(index)) {
        // Each query of a suite has the timeout to itself.
        let allowed =
            point.sampling.timeout_seconds / 4.0 / if step.is_member() { 1.0 } else { number };
        let mut arms = (0..point.workloads.len()).map(|arm| findings.of(arm, index).warm_seconds);
        let slowest = arms.try_fold(0.0, |most: f64, own| Some(most.max(own?)));
        let most = AUTO_REPEAT - AUTO_REPEAT / REPEATS_FOR_A_WARMING;
        let habit = &mut findings.habits.steps[index];
        habit.auto =
            slowest.map(|one| ((seconds.min(allowed) / one).round() as u64).clamp(1, most));
        if habit.auto.is_some()
            && (!habit.is_quiet || !is_constant(step, AUTO_REPEAT) || is_prepared(step))
        {
            findings.counted.insert(index);
        }
    }
    findings.counted != counted
}
