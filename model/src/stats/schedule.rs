//! Which round a point needs next.

use super::compare::MIN_PAIRS_FOR_INTERVAL;
use super::cross_check::{DECIDING_PAIRS, pairs_to_test_an_overrule};
use super::{Samples, Series};
use crate::event::{Choice, Overrule, Round};
use crate::plan::{Pace, Point, Sampling};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Next {
    /// With its number among the rounds of its kind.
    Main(usize),
    CrossCheck(usize),
    /// Short turns, to go before the cross-check's round of this number.
    Companion(usize),
    Stop,
}

impl Next {
    /// Its number, and the round without its readings. `seed` is the job's, and `index` the point's place.
    pub fn round(self, point: &Point, seed: u64, index: usize) -> Option<(usize, Round)> {
        /// Gives the cross-check an order of its own.
        const SALT: u64 = 1 << 63;
        let (Self::Main(number) | Self::CrossCheck(number) | Self::Companion(number)) = self else {
            return None;
        };
        let is_main = self == Self::Main(number);
        let round = Round {
            order: crate::order::of_round(
                if is_main { seed } else { seed ^ SALT },
                index,
                number,
                point.workloads.len(),
            ),
            layout: crate::order::layout(&point.sampling, number, !is_main),
            cross_check: self == Self::CrossCheck(number),
            is_companion: self == Self::Companion(number),
            ..Round::default()
        };
        Some((number, round))
    }
}

fn is_main(round: &&Round) -> bool {
    !round.cross_check && !round.is_companion
}

/// The main rounds, and those of the cross-check.
fn count(rounds: &[Round]) -> (usize, usize) {
    (rounds.iter().filter(is_main).count(), rounds.iter().filter(|round| round.cross_check).count())
}

fn is_look(sampling: &Sampling, count: usize) -> bool {
    sampling.all_looks().iter().any(|look| look.pairs == count)
}

/// New choices, once the cross-check has overruled short turns at a look.
///
/// Arms that evict each other do so in turns of any length, so `alternate` must give the result. It
/// starts afresh, since pairs that were singled out for differing would give an interval that is off.
pub fn escalated(point: &Point, choices: &[Choice], rounds: &[Round]) -> Option<Vec<Choice>> {
    let (mains, checks) = count(rounds);
    if !is_look(&point.sampling, mains) || checks < mains.max(DECIDING_PAIRS) {
        return None;
    }
    let mut escalated = choices.to_vec();
    for series in Series::all(point, choices, rounds).iter().filter(|it| !it.distrusts_turns) {
        if let Some(check) = &series.cross_check
            && point.matches().any(|arms| series.judge(arms).is_overruled)
        {
            let choice = &mut escalated[series.index];
            (choice.cross_check, choice.distrusts_turns) = (Some(Pace::ALTERNATE), true);
            choice.overrule = Some(Overrule { pace: check.pace, after_rounds: rounds.len() });
        }
    }
    (escalated != choices).then_some(escalated)
}

/// Half as many as the main rounds, but enough for an interval by the first look, and spread among them.
fn checks_due(sampling: &Sampling, mains: usize) -> usize {
    let first = sampling.all_looks()[0].pairs;
    let by_first = if first < MIN_PAIRS_FOR_INTERVAL { 0 } else { MIN_PAIRS_FOR_INTERVAL };
    let half = if is_look(sampling, mains) { mains.div_ceil(2) } else { mains / 2 };
    half.max(mains.min(first) * by_first / first)
}

/// Where the cross-check raises doubt at a look, it gets as many rounds as the main series: chance
/// doubts then fade. Those rounds, and the first fresh ones after an overrule, each get a companion.
pub fn next_round(point: &Point, choices: &[Choice], rounds: &[Round]) -> Next {
    let sampling = &point.sampling;
    let (mains, checks) = count(rounds);
    if choices.iter().any(|choice| choice.cross_check.is_some())
        && checks < checks_due(sampling, mains)
    {
        return Next::CrossCheck(checks);
    } else if !is_look(sampling, mains) {
        return Next::Main(mains);
    }
    let series = Series::all(point, choices, rounds);
    let judged = series
        .iter()
        .flat_map(|series| point.matches().map(move |arms| (series, series.judge(arms))));
    let judged: Vec<_> = judged.collect();
    let is_extending = rounds.iter().rev().take_while(|it| !is_main(it)).any(|it| it.is_companion);
    let is_doubted = is_extending || judged.iter().any(|(_, judgement)| judgement.is_doubtful);
    let is_untested = |overrule: Overrule| {
        let fresh = rounds.iter().skip(overrule.after_rounds).filter(|it| it.cross_check);
        fresh.count() < pairs_to_test_an_overrule(sampling)
    };
    let undecided = || judged.iter().filter(|(_, judgement)| !judgement.standing().is_decided());
    let can_take_more = |samples: &Samples| samples.len() < sampling.pairs.most();
    if is_doubted && checks < mains.max(DECIDING_PAIRS)
        || choices.iter().filter_map(|it| it.overrule).any(is_untested)
    {
        let needs_companion = rounds.last().is_some_and(|last| last.cross_check);
        if needs_companion { Next::Companion(checks) } else { Next::CrossCheck(checks) }
    } else if undecided()
        .any(|(series, it)| it.is_overruled && series.cross_check.iter().any(can_take_more))
    {
        Next::CrossCheck(checks)
    } else if undecided().any(|(series, it)| !it.is_overruled && can_take_more(&series.main)) {
        Next::Main(mains)
    } else {
        Next::Stop
    }
}
