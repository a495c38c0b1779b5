//! From pairs to a verdict, at the last completed look.

use super::{Estimate, GateTest, log_ratios, mean, median, signed_rank, significance};
use crate::plan::{Better, Gate, Look, PAIRS_FOR_INTERVAL, Sampling};
use crate::{Concern, event::Warning};
use serde::Serialize;

/// A count that each arm has given so many times is taken to be its only one.
const PAIRS_FOR_EXACT: usize = 4;
/// A rounding under this part of a value does not show in a table.
const VISIBLE_ROUNDING: f64 = 0.001;
/// A change with this p-value holds even among 50 rows.
const PLAIN_CHANGE: f64 = 0.001;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Verdict {
    Better,
    Worse,
    Same,
    Unclear,
    Withheld,
}

impl std::fmt::Display for Verdict {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.pad(match self {
            Self::Better => "better",
            Self::Worse => "worse",
            Self::Same => "same",
            Self::Unclear => "unclear",
            Self::Withheld => "withheld",
        })
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Comparison {
    /// How many of the pairs this rests on.
    pub pairs: usize,
    pub alpha: f64,
    /// arm / baseline - 1. `None` if a value is zero or negative.
    pub change: Option<Estimate>,
    /// arm - baseline, for a count or where there is no ratio.
    pub difference: Option<Estimate>,
    /// A count that is the same in all samples of each arm.
    pub is_exact: bool,
    pub verdict: Verdict,
    /// Why the verdict is that.
    pub withheld: Option<Warning>,
    /// Against no change, over all looks. `None` without an interval.
    pub p_value: Option<f64>,
    /// The change or difference of the totals, where a few samples make it contradict the typical pair.
    pub tail: Option<f64>,
    /// The step in which the values are rounded, where that has visibly widened the interval.
    pub rounding: Option<f64>,
    /// `None` without a gate, or before the first look.
    pub gate: Option<GateTest>,
    /// More pairs would change neither the verdict nor the gate's.
    is_decided: bool,
}

/// One sample that the host has delayed moves the totals by less than so many margins.
const GROSS_MARGINS: f64 = 5.0;

/// How one measure's pairs are judged.
pub(super) struct Rules {
    pub looks: Vec<Look>,
    pub better: Better,
    pub margin: f64,
    pub gate: Option<Gate>,
    /// The step in which the values are rounded; 0 for exact ones.
    pub quantum: f64,
    pub is_count: bool,
    /// Of each pair with the next, where that is notable.
    pub correlation: f64,
}

impl Rules {
    pub(super) fn new(sampling: &Sampling, better: Better) -> Self {
        Self {
            looks: sampling.all_looks(),
            better,
            margin: sampling.margin,
            gate: sampling.gate,
            quantum: 0.0,
            is_count: false,
            correlation: 0.0,
        }
    }
}

/// Pairs as log ratios, or as differences if a value has no logarithm.
struct Contrasts {
    are_ratios: bool,
    values: Vec<f64>,
    /// How far rounding can have moved them all.
    slack: f64,
    /// These two are a fraction or a difference, as a report shows them.
    margin: f64,
    of_totals: f64,
}

impl Contrasts {
    fn new([baseline, arm]: [&[f64]; 2], &Rules { margin, quantum, is_count, .. }: &Rules) -> Self {
        match log_ratios(baseline, arm).filter(|_| !is_count) {
            Some(values) => {
                let least = [baseline, arm]
                    .into_iter()
                    .filter_map(median)
                    .fold(f64::MAX, f64::min)
                    .max(quantum);
                let slack = (quantum / (least - quantum / 2.0)).ln_1p();
                Self {
                    are_ratios: true,
                    values,
                    slack,
                    margin,
                    of_totals: mean(arm) / mean(baseline) - 1.0,
                }
            }
            None => Self {
                are_ratios: false,
                values: arm.iter().zip(baseline).map(|(arm, baseline)| arm - baseline).collect(),
                slack: quantum,
                margin: margin * mean(baseline).abs(),
                of_totals: mean(arm) - mean(baseline),
            },
        }
    }

    fn shown(&self, estimate: Estimate) -> Estimate {
        // The cap keeps an absurd ratio finite.
        if self.are_ratios { estimate.map(|log| log.min(700.0).exp_m1()) } else { estimate }
    }

    /// The verdict, and whether the totals contradict the typical pair, which is all that ranks see.
    fn verdict(&self, estimate: Option<Estimate>, better: Better) -> (Verdict, bool) {
        let totals_differ = self.of_totals.abs() > self.margin;
        match estimate.and_then(|estimate| estimate.interval) {
            Some((low, high)) if -self.margin <= low && high <= self.margin => {
                (if totals_differ { Verdict::Unclear } else { Verdict::Same }, totals_differ)
            }
            Some((low, high)) if low > 0.0 || high < 0.0 => (
                if (high < 0.0) == (better == Better::Lower) {
                    Verdict::Better
                } else {
                    Verdict::Worse
                },
                totals_differ && (high < 0.0) != (self.of_totals < 0.0),
            ),
            _ => (Verdict::Unclear, false),
        }
    }
}

impl Comparison {
    pub(super) fn new(samples: [&[f64]; 2], layouts: &[Option<usize>], rules: &Rules) -> Self {
        // Sampling ends once a count is known as closely as a time would be.
        let (mut comparison, is_gross) = Self::by_ranks(samples, layouts, rules);
        if rules.is_count {
            complete_count(&mut comparison, samples, rules);
            comparison.is_decided |= comparison.is_exact && rules.gate.is_none();
        }
        if comparison.tail.is_some() && !is_gross {
            comparison.verdict = Verdict::Unclear;
        } else if let Some(totals) = comparison.tail {
            let size = match comparison.difference {
                Some(_) => format!("{totals:+.3e}"),
                None => format!("{}%", super::percent(totals)),
            };
            comparison.doubt(Concern::RareSamples.warning(format!(
                "A few samples differ greatly from the rest, so that the arms' totals differ by {size}."
            )));
        }
        comparison
    }

    /// For a reason that no further pair can undo.
    pub fn withhold(&mut self, reason: Warning) {
        (self.verdict, self.withheld, self.gate) = (Verdict::Withheld, Some(reason), None);
        self.is_decided = true;
    }

    /// Withholds the verdict for as long as the pairs give this reason, and asks for more.
    pub(super) fn doubt(&mut self, reason: Warning) {
        self.withhold(reason);
        self.is_decided = false;
    }

    pub fn is_called(&self) -> bool {
        matches!(self.verdict, Verdict::Better | Verdict::Worse)
    }

    /// Also says whether the totals do more than leave a verdict of `Same` unproven.
    fn by_ranks(samples: [&[f64]; 2], layouts: &[Option<usize>], rules: &Rules) -> (Self, bool) {
        let completed = rules.looks.iter().rfind(|look| look.pairs <= samples[0].len());
        let Look { pairs, alpha } =
            completed.copied().unwrap_or(Look { pairs: samples[0].len(), ..rules.looks[0] });
        let samples = samples.map(|all| &all[..pairs]);
        let contrasts = Contrasts::new(samples, rules);
        let (units, slack) = (independent_units(&contrasts.values, layouts), contrasts.slack);
        let units = significance::as_independent(units, rules.correlation);
        let has_interval = completed.is_some() && units.len() >= PAIRS_FOR_INTERVAL;
        let unrounded = signed_rank::estimate(&units, alpha).map(|estimate| Estimate {
            interval: estimate.interval.filter(|_| has_interval),
            ..estimate
        });
        let estimate = unrounded.map(|estimate| contrasts.shown(estimate.widened(slack)));
        let interval = estimate.and_then(|estimate| estimate.interval);
        let gate = rules.gate.filter(|_| completed.is_some()).and_then(|gate| {
            let alpha = Gate::level(&rules.looks, alpha);
            if contrasts.are_ratios {
                return Some(GateTest::new(&units, slack, interval?, alpha, rules.better, gate));
            }
            let signs = GateTest::signs(samples, rules.better, gate);
            Some(GateTest::of_signs(&independent_units(&signs, layouts), alpha, gate))
        });
        let (verdict, has_tail) = contrasts.verdict(estimate, rules.better);
        let loss_in_all = rules.better.loss(contrasts.of_totals);
        let hides_loss = |(asked, test): (Gate, GateTest)| {
            contrasts.are_ratios && test.is_cleared && loss_in_all > asked.threshold
        };
        let hides_loss = rules.gate.zip(gate).is_some_and(hides_loss);
        let has_tail = has_tail || hides_loss;
        let is_gross = hides_loss
            || verdict != Verdict::Unclear
            || contrasts.of_totals.abs() > GROSS_MARGINS * contrasts.margin;
        // No number of pairs undoes a rounding.
        let (if_exact, _) =
            contrasts.verdict(unrounded.map(|it| contrasts.shown(it)), rules.better);
        let is_gate_decided =
            rules.gate.is_none_or(|asked| gate.is_some_and(|test| test.is_decided(asked)));
        let p_value = interval.map(|_| significance::p_value(&units, slack, alpha));
        // So few pairs would miss a rare loss too often, so only a plain change ends there.
        let is_early = rules.looks.last().is_some_and(|last| pairs < last.pairs / 4);
        let is_plain = verdict != Verdict::Same && p_value.is_some_and(|p| p <= PLAIN_CHANGE);
        // More pairs may yet show that such a change lies within the margin.
        let is_slight = matches!(verdict, Verdict::Better | Verdict::Worse)
            && contrasts.are_ratios
            && estimate.is_some_and(|it| it.value.abs() < contrasts.margin);
        let comparison = Self {
            pairs,
            alpha,
            change: estimate.filter(|_| contrasts.are_ratios),
            difference: estimate.filter(|_| !contrasts.are_ratios),
            is_exact: false,
            verdict,
            withheld: None,
            p_value,
            tail: has_tail.then_some(contrasts.of_totals),
            rounding: (interval.is_some() && slack > VISIBLE_ROUNDING).then_some(rules.quantum),
            gate,
            is_decided: (verdict != Verdict::Unclear || if_exact != Verdict::Unclear)
                && (is_plain || !is_early)
                && !is_slight
                && is_gate_decided,
        };
        (comparison, is_gross)
    }

    pub(super) fn is_decided(&self) -> bool {
        self.is_decided
    }

    /// Whether its number is good enough to post, or no more pairs would make it so.
    pub(super) fn is_narrow(&self, margin: f64) -> bool {
        let is_narrow = |it: Estimate| {
            it.interval.is_some_and(|(low, high)| high - low <= width_wanted(it.value, margin))
        };
        let is_futile =
            self.withheld.is_some() || self.rounding.is_some() || self.difference.is_some();
        is_futile || self.change.is_none_or(is_narrow)
    }

    /// Both estimates, if they are of one kind.
    pub(super) fn beside(&self, other: &Self) -> Option<(Estimate, Estimate)> {
        self.change.zip(other.change).or(self.difference.zip(other.difference))
    }

    pub(super) fn is_apart_from(&self, other: &Self) -> bool {
        self.beside(other).is_some_and(|(own, other)| own.is_apart_from(&other))
    }
}

pub(super) fn width_wanted(change: f64, margin: f64) -> f64 {
    margin.max(change.abs() / 5.0)
}

/// Counts owe nothing to the host's speed, so they are judged by their differences, without a margin.
fn complete_count(comparison: &mut Comparison, samples: [&[f64]; 2], rules: &Rules) {
    let is_constant = |values: &&[f64]| {
        values.len() >= PAIRS_FOR_EXACT && values.iter().all(|it| *it == values[0])
    };
    if samples.iter().all(is_constant) {
        let value = samples[1][0] - samples[0][0];
        comparison.is_exact = true;
        comparison.difference = Some(Estimate { value, interval: Some((value, value)) });
        comparison.p_value = Some(if value == 0.0 { 1.0 } else { 0.0 });
    }
    let level = median(&samples[0][..comparison.pairs]).filter(|level| *level > 0.0);
    comparison.change =
        comparison.difference.zip(level).map(|(it, level)| it.map(|value| value / level));
    comparison.verdict = match comparison.difference.and_then(|it| it.interval) {
        Some((0.0, 0.0)) => Verdict::Same,
        Some((low, high)) if low > 0.0 || high < 0.0 => {
            match (high < 0.0) == (rules.better == Better::Lower) {
                true => Verdict::Better,
                false => Verdict::Worse,
            }
        }
        _ => Verdict::Unclear,
    };
    // Without a margin, totals that go the same way contradict nothing.
    let typical = comparison.difference.map_or(0.0, |it| it.value);
    comparison
        .tail
        .take_if(|totals| comparison.verdict == Verdict::Unclear || *totals * typical > 0.0);
}

/// A stored job may have several pairs on one layout. They share its bias, so together they count as one.
fn independent_units(values: &[f64], layouts: &[Option<usize>]) -> Vec<f64> {
    let mut units = std::collections::BTreeMap::<_, Vec<f64>>::new();
    for (index, value) in values.iter().enumerate() {
        units
            .entry(layouts.get(index).copied().flatten().unwrap_or(index))
            .or_default()
            .push(*value);
    }
    units.values().map(|values| mean(values)).collect()
}

/// The standard deviation of one pair's log ratio: the measure of noise.
pub fn pair_deviation(baseline: &[f64], arm: &[f64]) -> Option<f64> {
    super::deviation(&log_ratios(baseline, arm)?)
}

#[cfg(test)]
pub(crate) fn of_ratios(ratios: &[f64]) -> Comparison {
    let sampling = super::tests::sampling(crate::plan::Pairs::Exactly(ratios.len()));
    Comparison::new([&vec![1.0; ratios.len()], ratios], &[], &Rules::new(&sampling, Better::Lower))
}
