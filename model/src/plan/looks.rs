//! When a point is judged. Looking after every pair would raise false alarms.

use super::{Pairs, Sampling};
use serde::{Deserialize, Serialize};

/// Twelfths of the most pairs, and the level at each. Successive looks see mostly the same pairs, so
/// together these raise under 5% of false alarms.
const SIX: [(usize, f64); 6] =
    [(2, 0.01), (3, 0.01), (4, 0.01), (6, 0.011), (8, 0.011), (12, 0.02)];
/// Fewer give no interval at those levels.
const FEWEST_PAIRS: usize = 8;
/// Fewer give no 95% interval.
pub const PAIRS_FOR_INTERVAL: usize = 6;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Look {
    pub pairs: usize,
    pub alpha: f64,
}

impl Look {
    /// For a new plan. Each look has an even number of pairs, which balances their order.
    pub(crate) fn planned(pairs: Pairs) -> Vec<Self> {
        let Pairs::AtMost(most) = pairs else { return Vec::new() };
        let looks = SIX.map(|(twelfths, alpha)| Self { pairs: most * twelfths / 24 * 2, alpha });
        looks.into_iter().filter(|look| look.pairs >= FEWEST_PAIRS).collect()
    }
}

impl Sampling {
    /// At least one, in order.
    pub fn all_looks(&self) -> Vec<Look> {
        let look = |(pairs, alpha)| Look { pairs, alpha };
        match self.pairs {
            Pairs::Exactly(pairs) => vec![look((pairs, 0.05))],
            Pairs::AtMost(most) if self.looks.is_empty() => {
                [(most / 4, 0.01), (most / 2, 0.015), (most, 0.025)].map(look).into()
            }
            Pairs::AtMost(_) => self.looks.clone(),
        }
    }

    pub(super) fn has_sound_looks(&self) -> bool {
        let looks = self.all_looks();
        looks.is_sorted_by(|look, next| look.pairs < next.pairs)
            && looks.last().is_some_and(|last| last.pairs == self.pairs.most())
            && looks.iter().all(|look| look.pairs > 0 && 0.0 < look.alpha && look.alpha <= 0.05)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn looks_scale_with_the_most_pairs() {
        let at = |most| -> Vec<_> {
            Look::planned(Pairs::AtMost(most)).iter().map(|look| look.pairs).collect()
        };
        assert_eq!(at(48), [8, 12, 16, 24, 32, 48]);
        assert_eq!(at(32), [8, 10, 16, 20, 32]);
    }
}
