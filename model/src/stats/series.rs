//! A point's rounds, regrouped by measure. Agents and reports judge them with the same code.

use super::compare::Rules;
use super::cross_check::Check;
use super::{Comparison, rounding, significance};
use crate::event::{Choice, Doubt, Reading, Round};
use crate::plan::{Look, Measure, Method, Pace, Point};
use crate::{Concern, Cores};

/// Samples of one measure that were taken in one way.
pub struct Samples {
    pub pace: Pace,
    /// By arm, then by round.
    pub by_arm: Vec<Vec<f64>>,
    /// By round.
    pub(super) layouts: Vec<Option<usize>>,
    /// By round of a cross-check: each arm's value in the short turns that came right before, if any did.
    pub(super) neighbours: Vec<Option<Vec<f64>>>,
}

/// One measure's samples at one point.
pub struct Series<'a> {
    pub(super) point: &'a Point,
    /// Among the point's measures.
    pub(super) index: usize,
    pub(super) distrusts_turns: bool,
    /// Fresh pairs have not borne the overrule out.
    pub is_withdrawn: bool,
    repeats: u64,
    doubts: &'a [Doubt],
    /// Of each pair with the next, over all the point's times, where that is notable.
    pub(super) correlation: f64,
    /// A query of its suite whose absence would bend that suite's mean.
    pub(super) lost_query: Option<&'a str>,
    /// The index of the step that it is read off.
    pub step: usize,
    pub measure: &'a Measure,
    /// Why it was taken this way.
    pub reason: &'a str,
    pub cores: Option<&'a Cores>,
    pub main: Samples,
    /// Under timeshare: the factor by which all main samples have been brought to the cross-check's level.
    pub scaled_by: Option<f64>,
    /// Taken more cautiously, to expose a bias of short turns. After an overrule, only the fresh pairs.
    pub cross_check: Option<Samples>,
    /// The cross-check that overruled short turns.
    pub evidence: Option<Samples>,
    /// Under the pacer: the main samples, before the host's speed was taken out.
    pub plain: Option<Samples>,
}

/// One arm against another.
pub struct Judgement {
    pub main: Comparison,
    pub cross_check: Option<Comparison>,
    /// Of [`Series::evidence`].
    pub evidence: Option<Comparison>,
    /// Of [`Series::plain`].
    pub plain: Option<Comparison>,
    /// The two disagree, so the cross-check's result stands.
    pub is_overruled: bool,
    /// Their intervals do not overlap.
    pub are_apart: bool,
    /// The largest bias of short turns that the cross-check's interval allows, as a fraction.
    pub bias_bound: Option<f64>,
    /// How much worse an arm's own values are in short turns, as a fraction.
    pub slowdown: Option<f64>,
    pub(super) is_doubtful: bool,
}

impl Judgement {
    pub fn standing(&self) -> &Comparison {
        self.cross_check.as_ref().filter(|_| self.is_overruled).unwrap_or(&self.main)
    }
}

impl Samples {
    /// Of the cross-check's rounds, or of the main ones.
    fn gather(
        arms: usize,
        rounds: &[Round],
        measure: usize,
        pace: Pace,
        cross_check: bool,
        pick: fn(&Reading) -> &[f64],
    ) -> Option<Self> {
        let values = |round: &Round| {
            let reading = &round.readings
                [round.readings.binary_search_by_key(&measure, |it| it.measure).ok()?];
            (pick(reading).len() == arms).then(|| pick(reading).to_vec())
        };
        let mut samples = Self {
            pace,
            by_arm: vec![Vec::new(); arms],
            layouts: Vec::new(),
            neighbours: Vec::new(),
        };
        for (at, round) in rounds.iter().enumerate() {
            let Some(own) =
                values(round).filter(|_| round.cross_check == cross_check && !round.is_companion)
            else {
                continue;
            };
            samples.by_arm.iter_mut().zip(own).for_each(|(arm, value)| arm.push(value));
            samples.layouts.push(round.layout);
            samples.neighbours.push(
                rounds[..at].last().filter(|it| cross_check && !it.cross_check).and_then(values),
            );
        }
        (samples.len() > 0).then_some(samples)
    }

    pub(super) fn len(&self) -> usize {
        self.layouts.len()
    }

    /// How many each arm has had. `None` if the arms ran as they were built.
    pub fn count_layouts(&self) -> Option<usize> {
        let distinct: std::collections::BTreeSet<_> = self.layouts.iter().flatten().collect();
        Some(distinct.len()).filter(|count| *count > 0)
    }
}

impl<'a> Series<'a> {
    /// The series of every measure that has samples.
    pub fn all(point: &'a Point, choices: &'a [Choice], rounds: &[Round]) -> Vec<Self> {
        let is_lost = |choice: &Choice| {
            choice.failed_in.as_ref().is_some_and(|it| it.is_timeout || !it.passed.is_empty())
        };
        let lost: Vec<_> =
            point.measures().zip(choices).filter(|(_, it)| is_lost(it)).map(|(it, _)| it).collect();
        let series =
            |(index, ((step, measure), choice)): (usize, ((usize, &'a Measure), &'a Choice))| {
                let arms = point.workloads.len();
                let gather = |rounds, pace, cross_check| {
                    Samples::gather(arms, rounds, index, pace, cross_check, |it| &it.values)
                };
                let (before, after) = rounds
                    .split_at(choice.overrule.map_or(0, |it| it.after_rounds.min(rounds.len())));
                let mut series = Self {
                    point,
                    index,
                    distrusts_turns: choice.distrusts_turns,
                    is_withdrawn: false,
                    repeats: point.workloads[0].steps[step].repeat,
                    doubts: &choice.doubts,
                    correlation: 0.0,
                    lost_query: lost
                        .iter()
                        .find(|it| it.suite() == measure.suite())
                        .map(|it| &*it.name),
                    step,
                    measure,
                    reason: &choice.reason,
                    cores: choice.cores.as_ref(),
                    scaled_by: None,
                    main: gather(rounds, choice.pace, false)?,
                    plain: Samples::gather(arms, rounds, index, choice.pace, false, |it| &it.plain),
                    cross_check: choice.cross_check.and_then(|pace| gather(after, pace, true)),
                    evidence: choice
                        .overrule
                        .and_then(|overrule| gather(before, overrule.pace, true)),
                };
                series.is_withdrawn = series.is_overrule_refuted();
                if choice.pace.method == Method::Timeshare {
                    series.scale_to_cross_check();
                }
                // Between an overruling and the first fresh pair there is nothing to trust.
                (series.cross_check.is_some() || !choice.distrusts_turns).then_some(series)
            };
        let measures = point.measures_by_step().zip(choices).enumerate();
        let mut all: Vec<_> = measures
            .filter(|(_, (_, choice))| choice.failure.is_none())
            .filter_map(series)
            .collect();
        let is_timed = |series: &Self| !series.measure.metric.is_count();
        let rows = all.iter().filter(|it| is_timed(it)).flat_map(|series| {
            series.main.by_arm[1..].iter().map(|arm| [&*series.main.by_arm[0], &**arm])
        });
        let correlation = significance::notable_correlation(rows).unwrap_or(0.0);
        all.iter_mut()
            .filter(|it| is_timed(it))
            .for_each(|series| series.correlation = correlation);
        all
    }

    /// Turns slow all arms. One factor for all undoes that, and changes no ratio.
    fn scale_to_cross_check(&mut self) {
        let mut factors = Vec::new();
        for cautious in self.evidence.iter().chain(&self.cross_check) {
            for (round, short) in cautious.neighbours.iter().enumerate() {
                let arms = cautious.by_arm.iter().zip(short.iter().flatten());
                factors.extend(arms.map(|(long, short)| long[round] / short));
            }
        }
        self.scaled_by = super::median(&factors).filter(|factor| factor.is_normal());
        for value in self.main.by_arm.iter_mut().flatten() {
            *value *= self.scaled_by.unwrap_or(1.0);
        }
    }

    /// At the point's own looks, or else on so many pairs and at that level.
    pub(super) fn compare(
        &self,
        samples: &Samples,
        arms: [usize; 2],
        look: Option<(usize, f64)>,
    ) -> Comparison {
        let values = arms.map(|arm| &*samples.by_arm[arm]);
        let mut rules = Rules::new(&self.point.sampling, self.measure.better);
        rules.gate.take_if(|_| arms[0] != 0 || look.is_some());
        rules.looks = look.map_or(rules.looks, |(pairs, alpha)| vec![Look { pairs, alpha }]);
        rules.correlation = self.correlation;
        rules.is_count = self.measure.metric.is_count();
        if rounding::is_reading(self.measure) {
            rules.quantum = rounding::quantum(values, self.repeats);
        }
        Comparison::new(values, &samples.layouts, &rules)
    }

    /// The samples that a judgement's standing result comes from.
    pub fn standing(&self, judgement: &Judgement) -> &Samples {
        self.cross_check.as_ref().filter(|_| judgement.is_overruled).unwrap_or(&self.main)
    }

    /// The first arm is the reference: the baseline, or the one with a patch less.
    pub fn judge(&self, arms: [usize; 2]) -> Judgement {
        let main = self.compare(&self.main, arms, None);
        let [check, evidence] = [&self.cross_check, &self.evidence]
            .map(|samples| samples.as_ref().map(|samples| Check::new(self, samples, arms, &main)));
        let is_overruled = match self.distrusts_turns {
            true => !self.is_withdrawn,
            false => check.as_ref().is_some_and(Check::overrules),
        };
        // A result that stands is held to the point's own looks and levels.
        let standing = self
            .cross_check
            .as_ref()
            .filter(|_| is_overruled)
            .map(|it| self.compare(it, arms, None));
        let mut slowdowns = check.iter().chain(&evidence).filter_map(|it| it.slowdown);
        // An overrule may rest on a slowdown that the first fresh pairs do not show yet.
        let slowdown = if is_overruled { slowdowns.reduce(f64::max) } else { slowdowns.next() };
        let mut judgement = Judgement {
            is_overruled,
            are_apart: check.as_ref().is_some_and(|check| check.is_apart),
            is_doubtful: !self.distrusts_turns && check.as_ref().is_some_and(Check::doubts),
            bias_bound: check.as_ref().and_then(|check| check.bias_bound(&main)),
            slowdown: slowdown.map(f64::exp_m1),
            cross_check: standing.or(check.map(|check| check.comparison)),
            evidence: evidence.map(|evidence| evidence.comparison),
            plain: self.plain.as_ref().map(|plain| self.compare(plain, arms, None)),
            main,
        };
        self.withhold_if_due(&mut judgement, arms);
        judgement
    }

    fn withhold_if_due(&self, judgement: &mut Judgement, arms: [usize; 2]) {
        let Judgement { main, cross_check, plain, is_overruled, .. } = judgement;
        let contradicts =
            |other: &Comparison| main.is_apart_from(other) && main.verdict != other.verdict;
        let doubt = if *is_overruled {
            None
        } else if cross_check.as_ref().is_some_and(contradicts) {
            Some(Concern::CrossCheckDoubts.warning("Short turns and their cross-check give different verdicts, and intervals that do not overlap."))
        } else {
            let finding = "The same pairs give another verdict without the pacer, and an interval that does not overlap.";
            plain.as_ref().is_some_and(contradicts).then(|| Concern::PacerDoubts.warning(finding))
        };
        let standing = cross_check.as_mut().filter(|_| *is_overruled).unwrap_or(main);
        if let Some(found) = self.doubts.iter().find(|doubt| doubt.holds_for(arms)) {
            standing.withhold(found.reason.clone());
        } else if let Some(reason) = doubt {
            standing.doubt(reason);
        }
    }
}
