//! From pairs to a verdict, at the last completed look.

use super::{Estimate, GateTest, logarithms, signed_rank};
use crate::plan::{Better, Pairs, Sampling};
use serde::Serialize;

/// Fewer pairs than this give no 95% interval.
pub(super) const FEWEST_FOR_INTERVAL: usize = 6;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Verdict {
    Better,
    Worse,
    Same,
    Unclear,
}

impl std::fmt::Display for Verdict {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.pad(match self {
            Self::Better => "better",
            Self::Worse => "worse",
            Self::Same => "same",
            Self::Unclear => "unclear",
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
    pub verdict: Verdict,
    /// `None` without a gate, or before the first look.
    pub gate: Option<GateTest>,
    is_gate_decided: bool,
}

/// When a point is judged, and the share of the 5% that each look spends.
pub(super) fn looks(pairs: Pairs) -> Vec<(usize, f64)> {
    match pairs {
        Pairs::Exactly(pairs) => vec![(pairs, 0.05)],
        Pairs::AtMost(most) => vec![(most / 4, 0.01), (most / 2, 0.015), (most, 0.025)],
    }
}

impl Comparison {
    pub(super) fn new(
        [baseline, arm]: [&[f64]; 2],
        layouts: &[Option<usize>],
        better: Better,
        sampling: &Sampling,
    ) -> Self {
        let looks = looks(sampling.pairs);
        let completed = looks.iter().rfind(|(pairs, _)| *pairs <= baseline.len());
        let (pairs, alpha) = completed.copied().unwrap_or((baseline.len(), looks[0].1));
        let units = log_ratios(&baseline[..pairs], &arm[..pairs])
            .map(|ratios| independent_units(ratios, layouts));
        let has_interval = completed.is_some()
            && units.as_ref().is_some_and(|units| units.len() >= FEWEST_FOR_INTERVAL);
        let change = (units.as_ref().and_then(|units| signed_rank::estimate(units, alpha)))
            .map(|change| Estimate { interval: change.interval.filter(|_| has_interval), ..change })
            // The cap keeps an absurd ratio finite.
            .map(|change| change.map(|log| log.min(700.0).exp_m1()));
        let interval = change.and_then(|change| change.interval);
        let gate = sampling.gate.filter(|_| completed.is_some()).and_then(|gate| match units {
            Some(units) => Some(GateTest::new(&units, interval?, alpha, better, gate)),
            None => {
                let signs = GateTest::signs([&baseline[..pairs], &arm[..pairs]], better, gate);
                Some(GateTest::of_signs(&independent_units(signs, layouts), alpha, gate))
            }
        });
        let is_gate_decided =
            sampling.gate.is_none_or(|asked| gate.is_some_and(|test| test.is_decided(asked)));
        let verdict = verdict(interval, better, sampling.margin);
        Self { pairs, alpha, change, verdict, gate, is_gate_decided }
    }

    /// More pairs cannot give a ratio to values that have none.
    pub(super) fn is_decided(&self) -> bool {
        (self.verdict != Verdict::Unclear || self.change.is_none()) && self.is_gate_decided
    }
}

/// The pairs of one layout share its bias, so together they count as one.
fn independent_units(ratios: Vec<f64>, layouts: &[Option<usize>]) -> Vec<f64> {
    let mut units = std::collections::BTreeMap::<_, Vec<f64>>::new();
    for (index, ratio) in ratios.into_iter().enumerate() {
        units
            .entry(layouts.get(index).copied().flatten().unwrap_or(index))
            .or_default()
            .push(ratio);
    }
    units.values().map(|ratios| mean(ratios)).collect()
}

fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}

/// The standard deviation of one pair's log ratio: the measure of noise.
pub fn pair_deviation(baseline: &[f64], arm: &[f64]) -> Option<f64> {
    let ratios = log_ratios(baseline, arm).filter(|ratios| ratios.len() > 1)?;
    let centre = mean(&ratios);
    Some(
        (ratios.iter().map(|ratio| (ratio - centre).powi(2)).sum::<f64>()
            / (ratios.len() - 1) as f64)
            .sqrt(),
    )
}

fn log_ratios(baseline: &[f64], arm: &[f64]) -> Option<Vec<f64>> {
    let (baseline, arm) = (logarithms(baseline)?, logarithms(arm)?);
    Some(arm.iter().zip(baseline).map(|(arm, baseline)| arm - baseline).collect())
}

fn verdict(interval: Option<(f64, f64)>, better: Better, margin: f64) -> Verdict {
    match interval {
        Some((low, high)) if -margin <= low && high <= margin => Verdict::Same,
        Some((low, high)) if low > 0.0 || high < 0.0 => {
            if (high < 0.0) == (better == Better::Lower) { Verdict::Better } else { Verdict::Worse }
        }
        _ => Verdict::Unclear,
    }
}
