//! How many pairs a job of `track` gets, and whether on layouts.

use pgduel_model::plan::{Measure, Metric, Pairs, Plan, Point};

const SCAN_PAIRS: usize = 6;
/// A change of 1% then stands out from the usual noise 19 times in 20.
const DUEL_PAIRS: usize = 48;

#[derive(Clone, Copy)]
pub(super) struct Effort {
    /// It tests a step, in values that are not exact.
    pub is_noisy_duel: bool,
    pub asked_pairs: Option<usize>,
}

impl Effort {
    pub(super) fn apply(self, plan: &mut Plan) {
        let has_timing = plan.points.iter().flat_map(Point::measures).any(is_timing);
        let asked = plan.build.layouts;
        // Stored series have this number among their conditions, and another would start a segment.
        plan.build.layouts = self.least_layouts(asked, has_timing).filter(|_| plan.has_layouts());
        for sampling in plan.points.iter_mut().map(|point| &mut point.sampling) {
            sampling.pairs = Pairs::Exactly(self.pairs(asked));
            sampling.layouts = plan.build.layouts;
        }
    }

    /// What the user asks for only adds: 6 pairs could never confirm a step at the 1% level.
    fn pairs(self, asked_layouts: Option<usize>) -> usize {
        let least = if self.is_noisy_duel { DUEL_PAIRS } else { SCAN_PAIRS };
        self.asked_pairs.max(asked_layouts).unwrap_or(0).max(least)
    }

    fn least_layouts(self, asked: Option<usize>, has_timing: bool) -> Option<usize> {
        (self.is_noisy_duel || has_timing || asked.is_some())
            .then_some(asked.unwrap_or(0).max(SCAN_PAIRS))
    }
}

fn is_timing(measure: &Measure) -> bool {
    !measure.metric.is_count() && !matches!(measure.metric, Metric::Result | Metric::PeakMemory)
}

#[cfg(test)]
mod tests {
    use super::*;

    const SCAN: Effort = Effort { is_noisy_duel: false, asked_pairs: None };
    const DUEL: Effort = Effort { is_noisy_duel: true, ..SCAN };

    #[test]
    fn asked_pairs_and_layouts_only_add() {
        for (effort, asked_layouts, expected) in [
            (SCAN, None, 6),
            (DUEL, None, 48),
            (Effort { asked_pairs: Some(8), ..SCAN }, None, 8),
            (Effort { asked_pairs: Some(8), ..DUEL }, None, 48),
            (Effort { asked_pairs: Some(8), ..SCAN }, Some(12), 12),
            (DUEL, Some(64), 64),
        ] {
            assert_eq!(effort.pairs(asked_layouts), expected);
        }
    }

    #[test]
    fn scan_keeps_the_conditions_of_stored_series() {
        assert_eq!(SCAN.least_layouts(None, true), Some(6));
        assert_eq!(SCAN.least_layouts(Some(8), false), Some(8));
        assert_eq!(SCAN.least_layouts(None, false), None);
    }
}
