//! Which round a point needs next.

use super::cross_check::checks_due;
use super::{CONFIDENCE, Series, Verdict, summaries};
use crate::event::{Choice, Round, RoundKind};
use crate::plan::{Pace, Point, Sampling};
use std::collections::BTreeSet;

/// With fewer, ranks cannot tell one query's change from chance among a hundred.
const PAIRS_AMONG_MANY: usize = 16;

pub struct Due {
    pub kind: RoundKind,
    /// Among the main rounds, or else among the checks.
    pub number: usize,
    /// For each measure that belongs in such a round.
    pub paces: Vec<Option<Pace>>,
    /// The steps whose rows want no more pairs. Only a suite has such.
    pub settled: BTreeSet<usize>,
    /// At a look: how many rounds it is to the next look.
    pub stretch: Option<usize>,
    /// Some measure has no pair yet.
    pub is_first: bool,
}

impl Due {
    /// How many measures it takes.
    pub fn size(&self, point: &Point) -> usize {
        let all = point.measures_by_step().zip(&self.paces);
        all.filter(|((step, _), pace)| pace.is_some() && !self.settled.contains(step)).count()
    }

    /// Without its readings. `seed` is the job's, and `index` the point's place.
    pub fn round(&self, point: &Point, seed: u64, index: usize) -> Round {
        /// Gives the cross-check an order of its own.
        const SALT: u64 = 1 << 63;
        let seed = if self.kind == RoundKind::Main { seed } else { seed ^ SALT };
        let order = crate::order::of_round(seed, index, self.number, point.workloads.len());
        Round { order, kind: self.kind, ..Round::default() }
    }
}

fn is_look(sampling: &Sampling, count: usize) -> bool {
    sampling.all_looks().iter().any(|look| look.pairs == count)
}

/// Then whole rounds would mostly go to steps that may want no more pairs.
fn few_await_ruling(point: &Point, choices: &[Choice]) -> bool {
    let measured = point.workloads[0].steps.iter().filter(|it| it.measure.is_some()).count();
    let awaiting = point.measures_by_step().zip(choices).filter(|(_, it)| it.awaits_ruling());
    2 * BTreeSet::from_iter(awaiting.map(|((step, _), _)| step)).len() < measured
}

/// One series for two arms.
struct Row {
    step: usize,
    is_overruled: bool,
    /// Of the samples that give its result.
    pairs: usize,
    /// More samples could change its verdict or narrow its interval, or its suite's summary waits for them.
    is_open: bool,
    is_summary_open: bool,
}

fn rows(point: &Point, all: &[Series], may_narrow: bool) -> Vec<Row> {
    let mut rows = Vec::new();
    for arms in point.matches() {
        let summaries = summaries(all, arms);
        for series in all {
            let judgement = series.judge(arms);
            let (own, suite) = (judgement.standing(), series.measure.suite());
            let pairs = series.standing(&judgement).len();
            let open_summary = summaries
                .iter()
                .find(|it| Some(it.suite) == suite && !it.is_settled(point.sampling.margin));
            let all_rows = point.sampling.rows.unwrap_or(all.len());
            let is_early =
                suite.is_some() && own.verdict == Verdict::Unclear && own.pairs < PAIRS_AMONG_MANY;
            let may_be_chance = (own.is_called() || is_early)
                && own.p_value.is_none_or(|p| p * all_rows as f64 > 1.0 - CONFIDENCE);
            let is_awaited = open_summary.is_some_and(|it| it.rounds == pairs);
            let is_wide = may_narrow && !own.is_narrow(point.sampling.margin);
            rows.push(Row {
                step: series.step,
                is_overruled: judgement.is_overruled,
                pairs,
                is_open: !own.is_decided() || may_be_chance || is_awaited || is_wide,
                is_summary_open: open_summary.is_some(),
            });
        }
    }
    rows
}

/// `None` once the point is done. With `may_narrow`, a verdict is not enough for that.
pub fn next_round(
    point: &Point,
    choices: &[Choice],
    rounds: &[Round],
    may_narrow: bool,
) -> Option<Due> {
    use RoundKind::{Check, Companion, Main};
    let (sampling, most) = (&point.sampling, point.sampling.pairs.most());
    let [mains, checks] = [Main, Check].map(|kind| kind.count_in(rounds));
    let due = |kind, belongs: fn(&Choice) -> bool, settled| {
        let pace = |it: &Choice| if kind == Check { it.cross_check } else { Some(it.pace) };
        let paces =
            choices.iter().map(|it| pace(it).filter(|_| belongs(it) && it.failure.is_none()));
        let due = Due {
            kind,
            number: if kind == Main { mains } else { checks },
            paces: paces.collect(),
            settled,
            stretch: None,
            is_first: rounds.is_empty(),
        };
        Some(due).filter(|due| due.paces.iter().any(Option::is_some))
    };
    if choices.iter().any(Choice::awaits_ruling) {
        let follows_turns = rounds.last().is_some_and(|last| last.kind != Check);
        return match checks_due(sampling, mains) {
            wanted if follows_turns && wanted.is_none_or(|it| checks < it) => {
                due(Check, Choice::awaits_ruling, [].into())
            }
            None if mains >= most || few_await_ruling(point, choices) => {
                due(Companion, Choice::awaits_ruling, [].into())
            }
            _ => due(Main, |_| true, [].into()),
        };
    }
    let has_choice =
        point.measures().any(|it| it.member.is_some()) || choices.iter().any(Choice::is_overruled);
    let all = if has_choice || is_look(sampling, mains) {
        Series::all(point, choices, rounds)
    } else {
        Vec::new()
    };
    let rows = rows(point, &all, may_narrow);
    let wants_more = |row: &Row| row.pairs < most && (row.is_open || !is_look(sampling, row.pairs));
    let mut settled: BTreeSet<_> =
        all.iter().filter(|it| it.measure.member.is_some()).map(|it| it.step).collect();
    settled.retain(|step| {
        let mut own = rows.iter().filter(|row| row.step == *step).peekable();
        own.peek().is_some()
            && own.all(|row| !wants_more(row) && (!row.is_summary_open || row.pairs >= most))
    });
    let is_just_overruled =
        |it: &Choice| it.overrule().is_some_and(|it| it.after_rounds == rounds.len());
    let stretch = |pairs: usize| {
        let next = sampling.all_looks().iter().find(|look| look.pairs > pairs)?.pairs;
        is_look(sampling, pairs).then_some(next - pairs)
    };
    let is_first = choices.iter().any(is_just_overruled);
    let fresh =
        rows.iter().filter(|row| row.is_overruled && wants_more(row)).map(|row| row.pairs).min();
    if is_first || fresh.is_some() {
        let due = due(Check, Choice::is_overruled, settled)?;
        return Some(Due { is_first, stretch: fresh.and_then(stretch), ..due });
    }
    let is_open = || rows.iter().any(|row| row.is_open && !row.is_overruled);
    let due = due(Main, |it| !it.is_overruled(), settled)?;
    (mains < most && (!is_look(sampling, mains) || is_open()))
        .then(|| Due { stretch: stretch(mains), ..due })
}
