//! Earlier releases recorded no ruling, and worked one out for every report. This gives their jobs that one.

use super::series::{Samples, Series};
use super::{Estimate, compare::pair_deviation, rank_sum, signed_rank};
use crate::event::{Choice, Round, Ruling};
use crate::plan::{Method, Point};

pub(crate) fn rule_as_stored(point: &Point, choices: &mut [Choice], rounds: &[Round]) {
    let is_stored =
        |it: &Choice| it.cross_check.is_some() && (it.ruling.is_none() || it.distrusts_turns);
    if !choices.iter().any(is_stored) {
        return;
    }
    let stored = choices.to_vec();
    for series in
        Series::all(point, &stored, rounds).iter().filter(|it| is_stored(&stored[it.index]))
    {
        let choice = &mut choices[series.index];
        let is_spared = |arms: &[usize; 2]| match choice.distrusts_turns {
            true => is_withdrawn(series),
            false => !series.cross_check.iter().any(|check| overrules(series, check, *arms)),
        };
        let spared: Vec<_> = point.matches().filter(is_spared).collect();
        choice.ruling = Some(Ruling {
            is_made: true,
            is_overruled: spared.len() < point.matches().count(),
            spared,
            overrule: choice.overrule(),
            scaled_by: series.level_of_checks().filter(|_| choice.pace.method == Method::Timeshare),
        });
    }
}

/// An estimate of some slowdowns, in logs, beyond what stopping a whole server was allowed.
fn excess(series: &Series, estimate: Estimate) -> f64 {
    estimate.value - if series.main.pace.method == Method::Timeshare { 0.15 } else { 0.0 }
}

fn is_positive(estimate: &Estimate) -> bool {
    estimate.interval.is_some_and(|(low, _)| low > 0.0)
}

fn is_clearly_apart(series: &Series, check: &Samples, arms: [usize; 2]) -> bool {
    let [strict, usual] =
        [0.01, 0.05].map(|level| series.compare(check, arms, Some((check.len(), level))));
    // Six pairs give no interval at the strict level.
    let own = if strict.p_value.is_some() { strict } else { usual };
    series.compare(&series.main, arms, None).is_apart_from(&own)
}

fn overrules(series: &Series, check: &Samples, arms: [usize; 2]) -> bool {
    let is_noisy =
        pair_deviation(&series.main.by_arm[arms[0]], &series.main.by_arm[arms[1]]) > Some(0.025);
    let mut slowdowns =
        arms.iter().filter_map(|arm| signed_rank::estimate(&series.slowdowns(check, *arm), 0.05));
    is_clearly_apart(series, check, arms)
        || slowdowns.any(|it| {
            it.interval.is_some() && (is_noisy || is_positive(&it)) && excess(series, it) > 0.1
        })
}

/// Whether there are fresh pairs enough, and they bear out the overrule for no two arms.
fn is_withdrawn(series: &Series) -> bool {
    let pairs = series.point.sampling.pairs.most().min(12);
    let (Some(evidence), Some(fresh)) = (&series.evidence, &series.cross_check) else {
        return false;
    };
    let changes_the_ratio = |arms| {
        let first = series.compare(evidence, arms, Some((evidence.len(), 0.05)));
        let again = series.compare(fresh, arms, Some((pairs, 0.05)));
        let allows_it = again.beside(&first).is_some_and(|(again, first)| {
            again.interval.is_none_or(|(low, high)| (low..=high).contains(&first.value))
        });
        again.is_apart_from(&series.compare(&series.main, arms, None))
            || allows_it && is_clearly_apart(series, evidence, arms)
    };
    let is_slowed = |arm| {
        let again: Vec<_> = series.slowdowns(fresh, arm).into_iter().take(pairs).collect();
        let Some(estimate) = signed_rank::estimate(&again, 0.05) else {
            // The first release took no turns beside the fresh pairs.
            let shift = rank_sum::shift(&fresh.by_arm[arm], &series.main.by_arm[arm]);
            return shift.is_some_and(|it| series.worse_is_up() * it.value > 0.05);
        };
        let all = [series.slowdowns(evidence, arm), again].concat();
        excess(series, estimate) > 0.05
            && signed_rank::estimate(&all, 0.01).is_some_and(|it| is_positive(&it))
    };
    fresh.len() >= pairs
        && !series.point.matches().any(changes_the_ratio)
        && !(0..fresh.by_arm.len()).any(is_slowed)
}
