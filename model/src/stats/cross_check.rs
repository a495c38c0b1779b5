//! Whether short turns bias a result. The host's speed drifts, so a cautious sample's time is only
//! ever set against that of the short turns right before it.

use super::{Comparison, Estimate, Samples, Series, pair_deviation, rank_sum, signed_rank};
use crate::plan::{Better, Method, Sampling};

/// By how much short turns may worsen an arm's own values, in logs, before they are given up.
const LARGEST_SLOWDOWN: f64 = 0.10;
/// From here on, the cross-check is extended to find out.
const DOUBTFUL_SLOWDOWN: f64 = 0.05;
/// Stopping a whole server costs every arm up to this much, before any of the above counts.
const TIMESHARE_SLOWDOWN: f64 = 0.15;
/// Short turns cancel noise to below this SD, unless the arms react differently to the caches.
const CANCELLED_NOISE: f64 = 0.025;
/// At the usual level, one stray pair of six would hide a bias.
const DOUBT_LEVEL: f64 = 0.1;
const USUAL_LEVEL: f64 = 0.05;
/// A false overrule costs a precise result, so it takes more than the usual.
const STRICT_LEVEL: f64 = 0.01;
/// An overrule rests on at least so many pairs, and so many fresh ones put it to the test.
pub(super) const DECIDING_PAIRS: usize = 12;

pub(super) fn pairs_to_test_an_overrule(sampling: &Sampling) -> usize {
    DECIDING_PAIRS.min(sampling.pairs.most())
}

/// What cautious samples say of two arms' short turns.
pub(super) struct Check {
    pub comparison: Comparison,
    pub is_apart: bool,

    may_be_apart: bool,
    is_clearly_apart: bool,
    /// Of the arm that suffers more, in logs.
    pub slowdown: Option<f64>,
    /// The same, if it is more than chance, or if noisy short turns speak for it.
    credible_slowdown: f64,
}

impl Check {
    pub(super) fn new(
        series: &Series,
        cautious: &Samples,
        arms: [usize; 2],
        main: &Comparison,
    ) -> Self {
        let [lenient, comparison, strict] = [DOUBT_LEVEL, USUAL_LEVEL, STRICT_LEVEL]
            .map(|level| series.compare(cautious, arms, Some((cautious.len(), level))));
        let [reference, other] = arms.map(|arm| &series.main.by_arm[arm]);
        let is_noisy = pair_deviation(reference, other) > Some(CANCELLED_NOISE);
        let slowdowns = || {
            let of_arm = |arm| {
                signed_rank::estimate(&series.slowdowns(cautious, arm, usize::MAX), USUAL_LEVEL)
            };
            arms.into_iter().filter_map(of_arm).filter(|it| it.interval.is_some())
        };
        let credible = slowdowns().filter(|it| is_noisy || is_positive(it));
        Self {
            is_apart: main.is_apart_from(&comparison),
            may_be_apart: main.is_apart_from(&lenient),
            // Six pairs give no interval at the strict level.
            is_clearly_apart: main.is_apart_from(if strict.p_value.is_some() {
                &strict
            } else {
                &comparison
            }),
            slowdown: slowdowns().map(|it| it.value).reduce(f64::max),
            credible_slowdown: credible
                .map(|it| it.value - series.usual_slowdown())
                .fold(0.0, f64::max),
            comparison,
        }
    }

    /// Arms that evict each other also make the cross-check's ratios too noisy to show the bias.
    /// But they slow each other down, and that does show.
    pub(super) fn overrules(&self) -> bool {
        self.is_clearly_apart || self.credible_slowdown > LARGEST_SLOWDOWN
    }

    pub(super) fn doubts(&self) -> bool {
        self.may_be_apart || self.credible_slowdown > DOUBTFUL_SLOWDOWN
    }

    pub(super) fn bias_bound(&self, main: &Comparison) -> Option<f64> {
        let (short, (low, high)) = (main.change?.value, self.comparison.change?.interval?);
        [low, high]
            .map(|end| ((1.0 + short) / (1.0 + end) - 1.0).abs())
            .into_iter()
            .reduce(f64::max)
    }
}

fn is_positive(estimate: &Estimate) -> bool {
    estimate.interval.is_some_and(|(low, _)| low > 0.0)
}

impl Series<'_> {
    fn worse_is_up(&self) -> f64 {
        if self.measure.better == Better::Lower { 1.0 } else { -1.0 }
    }

    fn usual_slowdown(&self) -> f64 {
        if self.main.pace.method == Method::Timeshare { TIMESHARE_SLOWDOWN } else { 0.0 }
    }

    /// For the first so many cautious samples: how much worse the short turns before each were, in logs.
    fn slowdowns(&self, cautious: &Samples, arm: usize, pairs: usize) -> Vec<f64> {
        let beside = cautious.neighbours.iter().zip(&cautious.by_arm[arm]).take(pairs);
        let logs = beside.filter_map(|(short, long)| Some((short.as_ref()?[arm] / long).ln()));
        logs.filter(|log| log.is_finite()).map(|log| self.worse_is_up() * log).collect()
    }

    /// Whether there are fresh pairs enough, and they bear out the overrule for no two arms.
    pub(super) fn is_overrule_refuted(&self) -> bool {
        let pairs = pairs_to_test_an_overrule(&self.point.sampling);
        let (Some(evidence), Some(fresh)) = (&self.evidence, &self.cross_check) else {
            return false;
        };
        let changes_the_ratio = |arms| {
            let main = self.compare(&self.main, arms, None);
            let (first, again) = (
                Check::new(self, evidence, arms, &main),
                self.compare(fresh, arms, Some((pairs, USUAL_LEVEL))),
            );
            // They are noisier than the evidence, so it is enough that they allow what it showed.
            let allows_it = again.beside(&first.comparison).is_some_and(|(again, first)| {
                again.interval.is_none_or(|(low, high)| (low..=high).contains(&first.value))
            });
            again.is_apart_from(&main) || first.is_clearly_apart && allows_it
        };
        let is_slowed = |arm| {
            let again = self.slowdowns(fresh, arm, pairs);
            let Some(estimate) = signed_rank::estimate(&again, USUAL_LEVEL) else {
                // Earlier releases took no short turns beside the fresh pairs.
                let shift = rank_sum::shift(&fresh.by_arm[arm], &self.main.by_arm[arm]);
                return shift.is_some_and(|it| self.worse_is_up() * it.value > DOUBTFUL_SLOWDOWN);
            };
            let all = [self.slowdowns(evidence, arm, usize::MAX), again].concat();
            estimate.value - self.usual_slowdown() > DOUBTFUL_SLOWDOWN
                && signed_rank::estimate(&all, STRICT_LEVEL).is_some_and(|it| is_positive(&it))
        };
        fresh.len() >= pairs
            && !self.point.matches().any(changes_the_ratio)
            && !(0..fresh.by_arm.len()).any(is_slowed)
    }
}
