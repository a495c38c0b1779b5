//! A point's rounds, regrouped by measure. Agents and reports judge them with the same code.

use super::compare::{FEWEST_FOR_INTERVAL, looks};
use super::{Comparison, pair_deviation, rank_sum};
use crate::event::{Choice, Round};
use crate::plan::{Better, Measure, Pace, Pairs, Point, Sampling};

/// By how much short turns may worsen an arm's own values, in logs, before they are given up.
const MOST_SLOWDOWN: f64 = 0.10;
/// From here on, the cross-check is extended to find out.
const DOUBTFUL_SLOWDOWN: f64 = 0.05;
/// Short turns cancel noise to below this SD, unless the arms react differently to the caches.
const CANCELLED_NOISE: f64 = 0.025;

/// Samples of one measure that were taken in one way.
pub struct Samples {
    pub pace: Pace,
    /// By arm, then by round.
    pub by_arm: Vec<Vec<f64>>,
    /// By round.
    layouts: Vec<Option<usize>>,
}

/// One measure's samples at one point.
pub struct Series<'a> {
    point: &'a Point,
    /// Among the point's measures.
    index: usize,
    distrusts_turns: bool,
    pub measure: &'a Measure,
    /// Why it was taken this way.
    pub reason: &'a str,
    pub main: Samples,
    /// Taken more cautiously, to expose a bias of short turns.
    pub cross_check: Option<Samples>,
}

/// One arm against another.
pub struct Judgement {
    pub main: Comparison,
    pub cross_check: Option<Comparison>,
    /// The two disagree, so the cross-check's result stands.
    pub is_overruled: bool,
    is_doubtful: bool,
}

impl Judgement {
    pub fn standing(&self) -> &Comparison {
        self.cross_check.as_ref().filter(|_| self.is_overruled).unwrap_or(&self.main)
    }
}

impl Samples {
    fn gather(
        point: &Point,
        rounds: &[Round],
        measure: usize,
        pace: Pace,
        cross_check: bool,
    ) -> Option<Self> {
        let arms = point.workloads.len();
        let readings: Vec<_> = (rounds.iter().filter(|round| round.cross_check == cross_check))
            .filter_map(|round| {
                Some((
                    round.layout,
                    round.readings.iter().find(|reading| reading.measure == measure)?,
                ))
            })
            .filter(|(_, reading)| reading.values.len() == arms)
            .collect();
        let of_arm = |arm: usize| readings.iter().map(|(_, reading)| reading.values[arm]).collect();
        let layouts = readings.iter().map(|(layout, _)| *layout).collect();
        (!readings.is_empty()).then(|| Self {
            pace,
            by_arm: (0..arms).map(of_arm).collect(),
            layouts,
        })
    }

    fn len(&self) -> usize {
        self.layouts.len()
    }
}

impl<'a> Series<'a> {
    /// The series of every measure that has samples.
    pub fn all(point: &'a Point, choices: &'a [Choice], rounds: &[Round]) -> Vec<Self> {
        let series = |(index, (measure, choice)): (usize, (&'a Measure, &'a Choice))| {
            let main = Samples::gather(point, rounds, index, choice.pace, false)?;
            let cross_check = choice
                .cross_check
                .and_then(|pace| Samples::gather(point, rounds, index, pace, true));
            // Between an overruling and the first fresh pair there is nothing to trust.
            (cross_check.is_some() || !choice.distrusts_turns).then_some(Self {
                point,
                index,
                distrusts_turns: choice.distrusts_turns,
                measure,
                reason: &choice.reason,
                main,
                cross_check,
            })
        };
        point.measures().zip(choices).enumerate().filter_map(series).collect()
    }

    /// The first arm is the reference: the baseline, or the one with a patch less.
    pub fn judge(&self, arms: [usize; 2]) -> Judgement {
        let compare = |samples: &Samples, pairs| {
            let gate = self.point.sampling.gate.filter(|_| arms[0] == 0);
            let sampling = Sampling { pairs, gate, ..self.point.sampling.clone() };
            Comparison::new(
                arms.map(|arm| &*samples.by_arm[arm]),
                &samples.layouts,
                self.measure.better,
                &sampling,
            )
        };
        let main = compare(&self.main, self.point.sampling.pairs);
        let Some(cautious) = &self.cross_check else {
            return Judgement { main, cross_check: None, is_overruled: false, is_doubtful: false };
        };
        let check = compare(cautious, Pairs::Exactly(cautious.len()));
        let slowdown = self.slowdown(arms, cautious);
        let are_apart =
            main.change.zip(check.change).is_some_and(|(main, check)| main.is_apart_from(&check));
        let is_overruled = self.distrusts_turns || are_apart || slowdown > MOST_SLOWDOWN;
        // A result that stands is held to the point's own looks and levels.
        let cross_check =
            if is_overruled { compare(cautious, self.point.sampling.pairs) } else { check };
        Judgement {
            main,
            cross_check: Some(cross_check),
            is_overruled,
            is_doubtful: is_overruled || slowdown > DOUBTFUL_SLOWDOWN,
        }
    }

    /// How much worse either arm's own values are in short turns, if that is credible.
    ///
    /// Arms that evict each other also make the cross-check's ratios too noisy to show the bias.
    /// But they slow each other down, and that does show.
    fn slowdown(&self, [reference, arm]: [usize; 2], cautious: &Samples) -> f64 {
        let is_noisy = pair_deviation(&self.main.by_arm[reference], &self.main.by_arm[arm])
            > Some(CANCELLED_NOISE);
        let of = |arm: usize| {
            let (short, long) = (&self.main.by_arm[arm], &cautious.by_arm[arm]);
            let shift = if self.measure.better == Better::Lower {
                rank_sum::shift(long, short)
            } else {
                rank_sum::shift(short, long)
            }?;
            (shift.interval?.0 > 0.0 || is_noisy).then_some(shift.value)
        };
        [reference, arm].into_iter().filter_map(of).fold(0.0, f64::max)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Next {
    /// With its number among the rounds of its kind.
    Main(usize),
    CrossCheck(usize),
    Stop,
}

/// New choices, once longer turns have overruled short ones at a look.
///
/// Arms that evict each other do so in turns of any length, so `alternate` must give the result.
pub fn escalated(point: &Point, choices: &[Choice], rounds: &[Round]) -> Option<Vec<Choice>> {
    let mut escalated = choices.to_vec();
    for series in Series::all(point, choices, rounds) {
        let pairs = series.main.len();
        let is_confirmed = series
            .cross_check
            .as_ref()
            .is_some_and(|check| check.pace != Pace::ALTERNATE && check.len() >= pairs)
            && looks(point.sampling.pairs).iter().any(|(look, _)| *look == pairs);
        if is_confirmed && point.matches().any(|arms| series.judge(arms).is_overruled) {
            let choice = &mut escalated[series.index];
            (choice.cross_check, choice.distrusts_turns) = (Some(Pace::ALTERNATE), true);
        }
    }
    (escalated != choices).then_some(escalated)
}

/// Which round a point needs next.
///
/// The cross-check gets half as many rounds. Where it raises doubt at a look, it gets as many as the
/// main series: chance doubts then fade, and a real one leaves a result worth having.
pub fn next_round(point: &Point, choices: &[Choice], rounds: &[Round]) -> Next {
    let checks = rounds.iter().filter(|round| round.cross_check).count();
    let mains = rounds.len() - checks;
    let is_a_look = |count| looks(point.sampling.pairs).iter().any(|(pairs, _)| *pairs == count);
    let is_look = is_a_look(mains);
    let due = match mains {
        _ if choices.iter().all(|choice| choice.cross_check.is_none()) => 0,
        _ if !is_look => mains / 2,
        FEWEST_FOR_INTERVAL.. => mains.div_ceil(2).max(FEWEST_FOR_INTERVAL),
        _ => mains.div_ceil(2),
    };
    if checks < due {
        return Next::CrossCheck(checks);
    } else if !is_look {
        return Next::Main(mains);
    }
    let series = Series::all(point, choices, rounds);
    let judgements: Vec<_> =
        series.iter().flat_map(|series| point.matches().map(|arms| series.judge(arms))).collect();
    let are_decided = judgements.iter().all(|judgement| judgement.standing().is_decided());
    let most = point.sampling.pairs.most();
    if checks < mains && (checks > due || judgements.iter().any(|judgement| judgement.is_doubtful))
    {
        Next::CrossCheck(checks)
    } else if !judgements.is_empty() && judgements.iter().all(|judgement| judgement.is_overruled) {
        // More short turns would be of no use.
        if checks >= most || are_decided && is_a_look(checks) {
            Next::Stop
        } else {
            Next::CrossCheck(checks)
        }
    } else if mains == most || are_decided {
        Next::Stop
    } else {
        Next::Main(mains)
    }
}
