//! Whether an arm is worse by more than a threshold: one-sided, with Holm's correction over the rows.

use super::signed_rank;
use crate::plan::{Better, Gate};
use serde::Serialize;

const FALSE_ALARMS: f64 = Gate::FALSE_ALARMS;

/// One comparison against the threshold.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct GateTest {
    /// Scaled by its look's share of the 5%, so that it holds over all looks.
    p_value: f64,
    /// The interval rules such a loss out.
    pub(super) is_cleared: bool,
    /// There are pairs enough for some outcome to trip the gate.
    pub could_trip: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum GateOutcome {
    Tripped,
    Passed,
    Undecided,
}

impl GateTest {
    pub(super) fn new(
        log_ratios: &[f64],
        slack: f64,
        (low, high): (f64, f64),
        alpha: f64,
        better: Better,
        gate: Gate,
    ) -> Self {
        let (sign, bound, is_cleared) = match better {
            Better::Lower => (1.0, gate.threshold.ln_1p(), high <= gate.threshold),
            Better::Higher => (-1.0, -(-gate.threshold.min(1.0)).ln_1p(), low >= -gate.threshold),
        };
        let losses: Vec<_> = log_ratios.iter().map(|ratio| sign * ratio).collect();
        Self::of_losses(&losses, bound + slack, is_cleared, alpha, gate)
    }

    /// For values without a ratio, such as a count that was zero: 1 for each pair past the threshold, else -1.
    pub(super) fn signs([baseline, arm]: [&[f64]; 2], better: Better, gate: Gate) -> Vec<f64> {
        let sign = |(baseline, arm): (&f64, &f64)| {
            let loss = better.loss(arm - baseline);
            if loss > gate.threshold * baseline.abs() { 1.0 } else { -1.0 }
        };
        baseline.iter().zip(arm).map(sign).collect()
    }

    pub(super) fn of_signs(signs: &[f64], alpha: f64, gate: Gate) -> Self {
        Self::of_losses(signs, 0.0, signs.iter().all(|sign| *sign == -1.0), alpha, gate)
    }

    fn of_losses(losses: &[f64], bound: f64, is_cleared: bool, alpha: f64, gate: Gate) -> Self {
        Self {
            p_value: signed_rank::exceeds(losses, bound) * FALSE_ALARMS / alpha,
            is_cleared,
            could_trip: gate.rows as f64 * 0.5_f64.powi(losses.len() as i32) <= alpha,
        }
    }

    /// A host cannot know the other rows, so it samples until this one would trip whatever they show.
    pub(super) fn is_decided(&self, gate: Gate) -> bool {
        self.is_cleared || self.p_value * gate.rows as f64 <= FALSE_ALARMS
    }
}

/// `None` stands for a row without an interval. Rows that have not been taken count too.
pub fn gate_outcomes(tests: &[Option<GateTest>], gate: Gate) -> Vec<GateOutcome> {
    let p_values = tests.iter().flatten().map(|test| test.p_value).collect();
    let limit = super::holm_limit(p_values, gate.rows.max(tests.len()));
    let outcome = |test: &Option<GateTest>| match test {
        Some(test) if Some(test.p_value) <= limit => GateOutcome::Tripped,
        Some(test) if test.is_cleared => GateOutcome::Passed,
        _ => GateOutcome::Undecided,
    };
    tests.iter().map(outcome).collect()
}

#[cfg(test)]
mod tests {
    use super::{GateOutcome::*, *};
    use crate::{
        plan::{Pairs, Sampling},
        stats::{Comparison, compare::Rules},
    };

    fn test(ratios: &[f64], better: Better, pairs: Pairs, gate: Gate) -> Comparison {
        let sampling = Sampling { gate: Some(gate), ..crate::stats::tests::sampling(pairs) };
        Comparison::new([&vec![1.0; ratios.len()], ratios], &[], &Rules::new(&sampling, better))
    }

    #[test]
    fn p_value_counts_the_sign_patterns_that_are_as_extreme() {
        let values = [0.9, -0.3, 0.5, 1.4, -0.7, 2.0, 1.1, 0.2];
        // The negative ones have the ranks 2 and 4.
        let rank_sum =
            |signs: u32| (0..8).map(|rank| (signs >> rank & 1) * (rank + 1)).sum::<u32>();
        let as_extreme = (0..256).filter(|signs| rank_sum(*signs) <= 6).count();
        assert_eq!(signed_rank::exceeds(&values, 0.0), as_extreme as f64 / 256.0);
    }

    #[test]
    fn loss_is_judged_in_the_measures_own_direction() {
        let gate = Gate { threshold: 0.2, rows: 1 };
        for (ratio, better, outcome) in [
            (1.21, Better::Lower, Tripped),
            (1.19, Better::Lower, Passed),
            (0.5, Better::Lower, Passed),
            (0.79, Better::Higher, Tripped),
            (0.81, Better::Higher, Passed),
            (2.0, Better::Higher, Passed),
            (0.0, Better::Higher, Tripped),
            (0.0, Better::Lower, Passed),
        ] {
            let comparison = test(&[ratio; 6], better, Pairs::Exactly(6), gate);
            assert_eq!(gate_outcomes(&[comparison.gate], gate), [outcome], "{ratio} {better:?}");
        }
    }

    #[test]
    fn holm_relaxes_after_each_row_that_trips_and_stops_at_the_first_that_does_not() {
        let outcomes = |p_values: [f64; 3], rows| {
            let tests = p_values
                .map(|p_value| Some(GateTest { p_value, is_cleared: false, could_trip: true }));
            gate_outcomes(&tests, Gate { threshold: 0.05, rows })
        };
        assert_eq!(outcomes([0.04, 0.01, 0.02], 3), [Tripped; 3]);
        assert_eq!(outcomes([0.04, 0.01, 0.03], 3), [Undecided, Tripped, Undecided]);
        assert_eq!(outcomes([0.04, 0.01, 0.02], 6), [Undecided; 3]);
    }

    #[test]
    fn clear_verdict_near_the_threshold_does_not_end_the_sampling() {
        let ratios: Vec<_> = (0..12).map(|pair| 1.03 + f64::from(pair) / 250.0).collect();
        let is_decided = |threshold| {
            test(&ratios, Better::Lower, Pairs::AtMost(48), Gate { threshold, rows: 2 })
                .is_decided()
        };
        assert_eq!([0.01, 0.05, 0.1].map(is_decided), [true, false, true]);
    }

    #[test]
    fn rows_right_at_the_threshold_trip_one_job_in_twenty() {
        let (mut random, gate) = (fastrand::Rng::with_seed(1), Gate { threshold: 0.05, rows: 4 });
        let mut row = || {
            let ratios: Vec<_> = (0..16).map(|_| 1.05 * (random.f64() - 0.5).exp()).collect();
            test(&ratios, Better::Lower, Pairs::Exactly(16), gate).gate
        };
        let mut job = || gate_outcomes(&[row(), row(), row(), row()], gate).contains(&Tripped);
        let alarms = (0..1000).filter(|_| job()).count();
        assert!((25..=65).contains(&alarms), "{alarms}");
    }
}
