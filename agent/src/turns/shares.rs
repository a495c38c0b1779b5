//! The arms' lengths relative to each other, as earlier rounds have shown them.

use pgduel_model::stats::median;

/// By round, each arm's length over the longest's.
#[derive(Clone, Default)]
pub(crate) struct Shares(Vec<Vec<f64>>);

impl Shares {
    pub(crate) fn learn(&mut self, lengths: Vec<f64>) {
        let longest = lengths.iter().copied().fold(0.0, f64::max);
        if lengths.iter().all(|length| length.is_normal() && *length > 0.0) {
            self.0.push(lengths.iter().map(|length| length / longest).collect());
        }
    }

    /// Never so small that an arm would run alone for long if the earlier rounds mislead.
    pub(super) fn of_longest(&self, arm: usize) -> f64 {
        let usual = |arm: usize| median(&Vec::from_iter(self.0.iter().map(|round| round[arm])));
        let longest = (0..self.0.first().map_or(0, Vec::len)).filter_map(usual).fold(0.0, f64::max);
        usual(arm).map_or(1.0, |own| (own / longest).max(0.05))
    }
}
