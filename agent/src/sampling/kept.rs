//! The rounds that an interrupted attempt has left of a point.

use crate::{context::PointContext, fixture::Fixtures};
use pgduel_model::event::{Choice, Fixture, Round, RoundKind, Unfinished, fingerprints};
use pgduel_model::{Concern, stats};

/// Those that still stand. `choices` then go back to the turns that they were taken in.
pub(super) fn rounds(
    context: &PointContext,
    fixtures: &Fixtures,
    choices: &mut Vec<Choice>,
) -> Vec<Round> {
    let PointContext { task, journal, arms, index, label, .. } = context;
    let Some(earlier) = task.resume.unfinished.iter().find(|it| it.point == *index) else {
        return Vec::new();
    };
    let binaries: Vec<_> = arms.iter().map(|arm| arm.installation.binary.clone()).collect();
    let content = |made: &Fixture| (made.arms.clone(), made.pg_class_pages, made.live_rows);
    let method =
        |it: &Choice| (it.pace.method, it.cores.clone(), it.repeat.is_some(), it.failure.is_some());
    let change = if fingerprints(&binaries) != task.resume.fingerprints {
        "a server"
    } else if !earlier.fixtures.iter().map(content).eq(fixtures.facts.made.iter().map(content)) {
        "the fixture"
    } else if !earlier.choices.iter().map(method).eq(choices.iter().map(method)) {
        "the method"
    } else {
        let rounds = &earlier.rounds[..count_in_schedule(context, earlier)];
        let pairs = RoundKind::Main.count_in(rounds);
        journal.warn(Concern::PairsKept.warning(format!(
            "The job was interrupted at {label}, and has kept the {pairs} of its pairs that were finished."
        )));
        choices.clone_from(&earlier.choices);
        return rounds.to_vec();
    };
    journal.log(format!("{label}: the earlier pairs are dropped, because {change} has changed"));
    Vec::new()
}

/// How many of the rounds this release would have taken too. Another may order them otherwise.
fn count_in_schedule(context: &PointContext, earlier: &Unfinished) -> usize {
    let (point, mut choices) = (context.point, earlier.choices.clone());
    let is_due = |(count, round): &(usize, &Round)| {
        let before = &earlier.rounds[..*count];
        stats::rule(point, &mut choices, before);
        let due = stats::next_round(point, &choices, before, true)
            .map(|it| it.round(point, context.task.seed, context.index));
        due.is_some_and(|due| (due.kind, &due.order) == (round.kind, &round.order))
    };
    earlier.rounds.iter().enumerate().take_while(is_due).count()
}
