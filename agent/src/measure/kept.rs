//! The rounds that an interrupted attempt has left of a point.

use crate::{context::PointContext, fixture::Fixtures};
use pgduel_model::Concern;
use pgduel_model::event::{Choice, Fixture, Round, fingerprints};

/// Those that still stand. `choices` then go back to the turns that they were taken in.
pub(super) fn rounds(
    context: &PointContext,
    fixtures: &Fixtures,
    choices: &mut Vec<Choice>,
) -> Vec<Round> {
    let PointContext { task, journal, arms, index, label, .. } = context;
    let Some(earlier) = task.resume.unfinished.as_ref().filter(|it| it.point == *index) else {
        return Vec::new();
    };
    let binaries: Vec<_> = arms.iter().map(|arm| arm.installation.binary.clone()).collect();
    let content = |made: &Fixture| (made.arms.clone(), made.pg_class_pages, made.live_rows);
    let method = |choice: &Choice| choice.pace.method;
    let change = if fingerprints(&binaries) != task.resume.fingerprints {
        "a server"
    } else if !earlier.fixtures.iter().map(content).eq(fixtures.facts.made.iter().map(content)) {
        "the fixture"
    } else if !earlier.choices.iter().map(method).eq(choices.iter().map(method)) {
        "the method"
    } else {
        let pairs = earlier.rounds.iter().filter(|it| !it.cross_check && !it.is_companion).count();
        journal.warn(Concern::PairsKept.warning(format!(
            "The job was interrupted at {label}, and has kept the {pairs} of its pairs that were finished."
        )));
        choices.clone_from(&earlier.choices);
        return earlier.rounds.clone();
    };
    journal.log(format!("{label}: the earlier pairs are dropped, because {change} has changed"));
    Vec::new()
}
