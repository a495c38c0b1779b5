//! Which round a point needs next.

use super::compare::MIN_PAIRS_FOR_INTERVAL;
use super::cross_check::{DECIDING_PAIRS, pairs_to_test_an_overrule};
use super::{CONFIDENCE, Judgement, Samples, Series, Verdict, summaries};
use crate::event::{Choice, Overrule, Round};
use crate::plan::{Pace, Point, Sampling};
use std::collections::BTreeSet;

/// With fewer, ranks cannot tell one query's change from chance among a hundred.
const PAIRS_AMONG_MANY: usize = 16;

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
    let all = Series::all(point, choices, rounds);
    let is_overruled =
        |series: &&Series| point.matches().any(|arms| series.judge(arms).is_overruled);
    let trusting = || all.iter().filter(|it| !it.distrusts_turns);
    // The measures of one step come from one run, and so go together.
    let steps: BTreeSet<_> = trusting().filter(is_overruled).map(|series| series.step).collect();
    for series in trusting().filter(|series| steps.contains(&series.step)) {
        if let Some(check) = &series.cross_check {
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

/// The fewest and the most main rounds that a point is likely to take, going by its noise so far.
pub fn likely_rounds(point: &Point, choices: &[Choice], rounds: &[Round]) -> [usize; 2] {
    /// Half an interval, in standard errors, at the level of a look.
    const WIDTH: f64 = 2.6;
    let (sampling, (mains, _)) = (&point.sampling, count(rounds));
    let needed = |series: &Series, [baseline, arm]: [usize; 2]| {
        let [baseline, arm] = [baseline, arm].map(|arm| &series.main.by_arm[arm]);
        let change = (super::median(arm)? / super::median(baseline)?).ln().abs();
        Some(
            (WIDTH * super::pair_deviation(baseline, arm)? / change.max(sampling.margin - change))
                .powi(2),
        )
    };
    let all = Series::all(point, choices, rounds);
    let timed = all.iter().filter(|series| !series.measure.metric.is_count());
    let most = timed
        .flat_map(|series| point.matches().filter_map(move |arms| needed(series, arms)))
        .reduce(f64::max);
    let looks = sampling.all_looks();
    let look = |pairs: f64| {
        looks.iter().map(|look| look.pairs).find(|look| *look > mains && *look as f64 >= pairs)
    };
    most.map_or([0.0, f64::MAX], |pairs| [pairs / 2.0, pairs * 2.0])
        .map(|pairs| look(pairs).unwrap_or(sampling.pairs.most()))
}

/// One series for two arms.
struct Row<'a> {
    series: &'a Series<'a>,
    judgement: Judgement,
    /// More samples could change its verdict, or are what its suite's summary waits for.
    is_open: bool,
    is_summary_open: bool,
}

fn rows<'a>(point: &Point, all: &'a [Series<'a>]) -> Vec<Row<'a>> {
    let mut rows = Vec::new();
    for arms in point.matches() {
        let summaries = summaries(all, arms);
        for series in all {
            let judgement = series.judge(arms);
            let (own, suite) = (judgement.standing(), series.measure.suite());
            let open_summary = summaries
                .iter()
                .find(|it| Some(it.suite) == suite && !it.is_settled(point.sampling.margin));
            let all_rows = point.sampling.rows.unwrap_or(all.len());
            let is_early =
                suite.is_some() && own.verdict == Verdict::Unclear && own.pairs < PAIRS_AMONG_MANY;
            let may_be_chance = (own.is_called() || is_early)
                && own.p_value.is_none_or(|p| p * all_rows as f64 > 1.0 - CONFIDENCE);
            let is_awaited =
                open_summary.is_some_and(|it| it.rounds == series.standing(&judgement).len());
            let is_open = !own.is_decided() || may_be_chance || is_awaited;
            rows.push(Row { series, judgement, is_open, is_summary_open: open_summary.is_some() });
        }
    }
    rows
}

/// For each measure, whether the next round has a use for it. Only a suite's queries can do without.
pub fn needed(point: &Point, choices: &[Choice], rounds: &[Round], next: Next) -> Vec<bool> {
    if point.workloads.len() == 1 || point.measures().all(|it| it.member.is_none()) {
        return vec![true; choices.len()];
    }
    let all = Series::all(point, choices, rounds);
    let is_needed = |Row { series, judgement, is_open, is_summary_open }: &&Row| match next {
        Next::Main(_) => {
            *is_open || *is_summary_open || !is_look(&point.sampling, series.main.len())
        }
        _ if series.distrusts_turns || judgement.is_doubtful || judgement.is_overruled => true,
        _ => {
            let checks = series.cross_check.as_ref().map_or(0, Samples::len);
            choices[series.index].cross_check.is_some()
                && checks < checks_due(&point.sampling, series.main.len())
        }
    };
    let rows = rows(point, &all);
    let wanted: BTreeSet<_> = rows.iter().filter(is_needed).map(|row| row.series.step).collect();
    let sampled: BTreeSet<_> = all.iter().map(|series| series.step).collect();
    let needs = |(step, measure): (usize, &crate::plan::Measure)| {
        measure.member.is_none() || wanted.contains(&step) || !sampled.contains(&step)
    };
    point.measures_by_step().map(needs).collect()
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
    let rows = rows(point, &series);
    let is_extending = rounds.iter().rev().take_while(|it| !is_main(it)).any(|it| it.is_companion);
    let is_doubted = is_extending || rows.iter().any(|row| row.judgement.is_doubtful);
    let is_untested = |overrule: Overrule| {
        let fresh = rounds.iter().skip(overrule.after_rounds).filter(|it| it.cross_check);
        fresh.count() < pairs_to_test_an_overrule(sampling)
    };
    let undecided =
        || rows.iter().filter(|row| row.is_open).map(|row| (row.series, &row.judgement));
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
    } else if mains < sampling.pairs.most() && undecided().any(|(_, it)| !it.is_overruled) {
        Next::Main(mains)
    } else {
        Next::Stop
    }
}
