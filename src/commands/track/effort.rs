//! How many pairs and layouts a job of `track` gets.

use crate::commands::duel::{draw_new_layouts, put_on_layouts};
use pgduel_model::limits;
use pgduel_model::plan::{Measure, Metric, Pairs, Plan, Point};

/// Each is on a layout of its own, where the host can link those: one layout's luck can hide a step of 2%.
const SCAN_PAIRS: usize = 6;
/// With two pairs on each, a change of 1% stands out from the usual noise 19 times in 20.
const DUEL_LAYOUTS: usize = 24;

#[derive(Clone, Copy)]
pub(super) struct Effort {
    /// It tests a step, in values that are not exact.
    pub is_noisy_duel: bool,
    pub asked_pairs: Option<usize>,
    pub can_link_layouts: bool,
}

impl Effort {
    pub(super) fn apply(self, plan: &mut Plan) {
        let has_timing = plan.points.iter().flat_map(Point::measures).any(is_timing);
        let (pairs, layouts) = self.pairs_and_layouts(plan.build.layouts, has_timing);
        plan.points.iter_mut().for_each(|point| point.sampling.pairs = Pairs::Exactly(pairs));
        layouts.into_iter().for_each(|layouts| put_on_layouts(plan, layouts));
        if self.is_noisy_duel {
            draw_new_layouts(plan);
        }
    }

    /// What the user asks for only adds: 6 layouts could never confirm a step at the 1% level.
    fn pairs_and_layouts(
        self,
        asked_layouts: Option<usize>,
        has_timing: bool,
    ) -> (usize, Option<usize>) {
        let (pairs, layouts) = match self.is_noisy_duel {
            true => (2 * DUEL_LAYOUTS, DUEL_LAYOUTS),
            false => (SCAN_PAIRS, SCAN_PAIRS),
        };
        let layouts = asked_layouts.unwrap_or(0).max(layouts);
        let pairs = self.asked_pairs.unwrap_or(0).max(pairs).next_multiple_of(layouts);
        let wants_layouts = (self.is_noisy_duel || has_timing) && self.can_link_layouts;
        (pairs.min(limits::PAIRS), (wants_layouts || asked_layouts.is_some()).then_some(layouts))
    }
}

fn is_timing(measure: &Measure) -> bool {
    !measure.metric.is_count() && !matches!(measure.metric, Metric::Result | Metric::PeakMemory)
}

#[cfg(test)]
mod tests {
    use super::*;

    const SCAN: Effort = Effort { is_noisy_duel: false, asked_pairs: None, can_link_layouts: true };
    const DUEL: Effort = Effort { is_noisy_duel: true, ..SCAN };

    #[test]
    fn asked_pairs_and_layouts_only_add_and_each_layout_gets_as_many() {
        for (effort, asked_layouts, expected) in [
            (SCAN, None, (6, Some(6))),
            (DUEL, None, (48, Some(24))),
            (Effort { asked_pairs: Some(8), ..SCAN }, None, (12, Some(6))),
            (Effort { asked_pairs: Some(8), ..DUEL }, None, (48, Some(24))),
            (Effort { asked_pairs: Some(12), ..SCAN }, Some(8), (16, Some(8))),
            (DUEL, Some(6), (48, Some(24))),
            (DUEL, Some(32), (64, Some(32))),
        ] {
            assert_eq!(effort.pairs_and_layouts(asked_layouts, true), expected);
        }
    }

    #[test]
    fn layouts_need_a_linker_and_something_that_they_could_move() {
        let without_linker = Effort { can_link_layouts: false, ..DUEL };
        assert_eq!(without_linker.pairs_and_layouts(None, true), (48, None));
        assert_eq!(SCAN.pairs_and_layouts(None, false), (6, None));
    }
}
