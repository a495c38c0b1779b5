//! Divides a sample into legs, each on a server of its own, so that no query of a suite meets what another has left.

use super::habits::Habit;
use pgduel_model::plan::Step;

/// Steps in order, each with the index of its measure if this leg takes that.
pub(crate) type Leg = Vec<(usize, Option<usize>)>;

/// `all` has the steps that are still run.
pub(super) fn of(steps: &[Step], all: &Leg, habits: &[Habit]) -> Vec<Leg> {
    // The queries of a suite have one number. Steps after the suite see what all of them have changed.
    let leads_up_to = |number: usize| {
        let matters = |index: &usize| !steps[*index].is_member() || habits[*index].disturbs;
        let earlier =
            all.iter().filter(|(index, _)| steps[*index].number < number && matters(index));
        earlier.map(|(index, _)| (*index, None)).collect::<Leg>()
    };
    let last_number = all.last().map(|(index, _)| steps[*index].number);
    let (mut first, mut others) = (Leg::new(), Vec::new());
    for suite in all.chunk_by(|a, b| steps[a.0].number == steps[b.0].number) {
        let number = steps[suite[0].0].number;
        let (loud, quiet): (Leg, Leg) =
            suite.iter().partition(|(index, _)| habits[*index].disturbs);
        first.extend(quiet.iter().chain(loud.first()));
        for &(index, measure) in loud.iter().skip(1) {
            first.extend((Some(number) != last_number).then_some((index, None)));
            others.push([leads_up_to(number), vec![(index, measure)]].concat());
        }
    }
    [vec![first], others].concat()
}
