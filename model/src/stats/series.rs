//! A point's rounds, regrouped by measure. Agents and reports judge them with the same code.

use super::compare::Rules;
use super::{Comparison, rounding, signed_rank, significance};
use crate::Concern;
use crate::event::{Choice, Reading, Round, RoundKind};
use crate::plan::{Look, Measure, Pace, Point};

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
    pub choice: &'a Choice,
    pub repeats: u64,
    /// Of each pair with the next, over all the point's times, where that is notable.
    pub(super) correlation: f64,
    /// A query of its suite whose absence would bend that suite's mean.
    pub(super) lost_query: Option<&'a str>,
    /// The index of the step that it is read off.
    pub step: usize,
    pub measure: &'a Measure,
    /// At their undisturbed level, where a ruling gives that.
    pub main: Samples,
    /// Further turns, which only the cross-check's ruling uses.
    pub(super) companions: Option<Samples>,
    /// Taken without turns, to expose a bias of those. After an overrule, only the fresh pairs.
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
}

impl Judgement {
    pub fn standing(&self) -> &Comparison {
        self.cross_check.as_ref().filter(|_| self.is_overruled).unwrap_or(&self.main)
    }
}

impl Samples {
    fn gather(
        arms: usize,
        rounds: &[Round],
        measure: usize,
        pace: Pace,
        kind: RoundKind,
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
            let Some(own) = values(round).filter(|_| round.kind == kind) else { continue };
            samples.by_arm.iter_mut().zip(own).for_each(|(arm, value)| arm.push(value));
            samples.layouts.push(round.layout);
            samples
                .neighbours
                .push(rounds[..at].last().filter(|it| it.kind != kind).and_then(values));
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
                let gather = |rounds, pace, kind| {
                    Samples::gather(arms, rounds, index, pace, kind, |it| &it.values)
                };
                let (before, after) = rounds
                    .split_at(choice.overrule().map_or(0, |it| it.after_rounds.min(rounds.len())));
                let mut series = Self {
                    point,
                    index,
                    choice,
                    repeats: choice.repeat.unwrap_or(point.workloads[0].steps[step].repeat),
                    correlation: 0.0,
                    lost_query: lost
                        .iter()
                        .find(|it| it.suite() == measure.suite())
                        .map(|it| &*it.name),
                    step,
                    measure,
                    main: gather(rounds, choice.pace, RoundKind::Main)?,
                    companions: gather(rounds, choice.pace, RoundKind::Companion),
                    plain: Samples::gather(
                        arms,
                        rounds,
                        index,
                        choice.pace,
                        RoundKind::Main,
                        |it| &it.plain,
                    ),
                    cross_check: choice
                        .cross_check
                        .and_then(|pace| gather(after, pace, RoundKind::Check)),
                    evidence: choice
                        .overrule()
                        .and_then(|it| gather(before, it.pace, RoundKind::Check)),
                };
                // One factor for all changes no ratio.
                let factor = series.scaled_by().unwrap_or(1.0);
                series.main.by_arm.iter_mut().flatten().for_each(|value| *value *= factor);
                // Between an overrule and the first fresh pair there is nothing to trust.
                (series.cross_check.is_some() || !choice.is_overruled()).then_some(series)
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

    pub fn scaled_by(&self) -> Option<f64> {
        self.choice.ruling.as_ref()?.scaled_by
    }

    /// In a job of an earlier release: fresh pairs have not borne an overrule out.
    pub fn is_withdrawn(&self) -> bool {
        self.evidence.is_some() && !self.choice.is_overruled()
    }

    pub(super) fn worse_is_up(&self) -> f64 {
        self.measure.better.loss(1.0)
    }

    /// For each of an arm's plain samples: how much worse the turns before it were, in logs.
    pub(super) fn slowdowns(&self, plain: &Samples, arm: usize) -> Vec<f64> {
        let beside = plain.neighbours.iter().zip(&plain.by_arm[arm]);
        let logs = beside.filter_map(|(turns, own)| Some((turns.as_ref()?[arm] / own).ln()));
        logs.filter(|log| log.is_finite()).map(|log| self.worse_is_up() * log).collect()
    }

    /// The usual ratio of a plain sample to that of the turns before it.
    pub(super) fn level_of_checks(&self) -> Option<f64> {
        let mut factors = Vec::new();
        for plain in self.evidence.iter().chain(&self.cross_check) {
            for (round, turns) in plain.neighbours.iter().enumerate() {
                let arms = plain.by_arm.iter().zip(turns.iter().flatten());
                factors.extend(arms.map(|(own, in_turns)| own[round] / in_turns));
            }
        }
        super::median(&factors).filter(|factor| factor.is_normal())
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
        let ruling = self.choice.ruling.as_ref();
        let is_overruled = ruling.is_some_and(|it| it.is_overruled && !it.spared.contains(&arms));
        let as_a_whole =
            |all: &Samples| self.compare(all, arms, Some((all.len(), 1.0 - super::CONFIDENCE)));
        let check = self.cross_check.as_ref().map(as_a_whole);
        let bias_bound = || {
            let (in_turns, (low, high)) = (main.change?.value, check.as_ref()?.change?.interval?);
            let bias = |end: f64| ((1.0 + in_turns) / (1.0 + end) - 1.0).abs();
            Some(bias(low).max(bias(high)))
        };
        let slowdowns =
            self.evidence.as_ref().or(self.cross_check.as_ref()).into_iter().flat_map(|plain| {
                arms.map(|arm| {
                    Some(signed_rank::estimate(&self.slowdowns(plain, arm), 0.05)?.value.exp_m1())
                })
            });
        // A result that stands is held to the point's own looks and levels.
        let fresh = self.cross_check.as_ref().filter(|_| is_overruled);
        let mut judgement = Judgement {
            is_overruled,
            are_apart: check.as_ref().is_some_and(|check| main.is_apart_from(check)),
            bias_bound: bias_bound(),
            slowdown: slowdowns.flatten().reduce(f64::max),
            cross_check: fresh.map(|it| self.compare(it, arms, None)).or(check),
            evidence: self.evidence.as_ref().map(as_a_whole),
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
        let doubt = if self.choice.awaits_ruling() && main.p_value.is_some() {
            Some(
                Concern::CrossCheckDoubts
                    .warning("The cross-check has not yet ruled on the turns."),
            )
        } else {
            let finding = "The same pairs give another verdict without the pacer, and an interval that does not overlap.";
            plain.as_ref().is_some_and(contradicts).then(|| Concern::PacerDoubts.warning(finding))
        };
        let standing = cross_check.as_mut().filter(|_| *is_overruled).unwrap_or(main);
        if let Some(found) = self.choice.doubts.iter().find(|doubt| doubt.holds_for(arms)) {
            standing.withhold(found.reason.clone());
        } else if let Some(reason) = doubt {
            standing.doubt(reason);
        }
    }
}
