//! The outcome of `--fail-if-worse`.

use super::{Comparison, Report, number};
use pgduel_model::plan;
use pgduel_model::stats::{self, GateOutcome};
use serde::Serialize;

#[derive(Serialize)]
pub struct Gate {
    pub(crate) threshold: f64,
    pub tripped: bool,
    /// Every row is there, and rules out such a loss.
    pub cleared: bool,
    /// Some undecided row has too few pairs ever to trip it.
    #[serde(skip)]
    pub lacks_pairs: bool,
    /// The outcome in words.
    pub message: String,
}

impl Report {
    pub(super) fn judge_gate(&mut self, gate: plan::Gate) {
        let mut rows: Vec<_> = self.comparisons.iter_mut().filter(|row| !row.is_control).collect();
        let tests: Vec<_> = rows.iter().map(|row| row.gate_test).collect();
        for (row, outcome) in rows.iter_mut().zip(stats::gate_outcomes(&tests, gate)) {
            row.gate = Some(if row.is_unchanged { GateOutcome::Passed } else { outcome });
        }
        self.conclude_gate(gate.threshold);
    }

    /// From the rows' outcomes.
    pub(super) fn conclude_gate(&mut self, fraction: f64) {
        let rows = Vec::from_iter(self.comparisons.iter().filter(|row| !row.is_control));
        let lacks_pairs = rows.iter().any(|row| {
            row.gate == Some(GateOutcome::Undecided)
                && row.gate_test.is_some_and(|it| !it.could_trip)
        });
        let threshold = number::margin(fraction);
        let named = |is_chosen: fn(&Comparison) -> bool| {
            self.name_rows(self.comparisons.iter().filter(|it| is_chosen(it)))
        };
        let timeouts = self
            .failures
            .iter()
            .filter(|it| it.is_loss)
            .map(|it| format!("{}, which timed out", it.measure));
        let losses: Vec<_> =
            timeouts.take(5).chain(named(|row| row.gate == Some(GateOutcome::Tripped))).collect();
        let mut states = self.points.iter().map(|point| point.state).chain([self.state]);
        let changes = self.review.as_ref().map_or(&[][..], |review| &review.changes);
        let changes_no_code = !changes.is_empty() && changes.iter().all(|(_, it)| it.is_empty());
        let is_unreached = self.review.as_ref().is_some_and(|review| review.has_unreached_arm);
        let is_complete = (!rows.is_empty() || changes_no_code)
            && !is_unreached
            && !self.has_broken_workloads()
            && states.all(|state| state == super::State::Done)
            && !self.has_failed_queries();
        let open = [
            (!is_complete && self.failures.iter().all(|it| !it.is_loss)).then(|| {
                if is_unreached { "No workload runs the patch." } else { "Some results are missing." }.to_owned()
            }),
            named(|row| row.gate.is_some() && row.withheld.is_some()).map(|rows| format!("The verdict is withheld for: {rows}.")),
            named(|row| row.gate == Some(GateOutcome::Undecided) && row.withheld.is_none()).map(|rows| {
                format!("A loss of over {threshold} could hide in: {rows}. Take more pairs, or use a quieter host.")
            }),
        ];
        let tripped = !losses.is_empty();
        let cleared = !tripped && open.iter().all(Option::is_none);
        let outcome = match (tripped, cleared) {
            (true, _) => format!(
                "The gate has tripped. Worse by more than {threshold}: {}.",
                losses.join("; ")
            ),
            (_, true) => format!("The gate has passed: nothing is worse by more than {threshold}."),
            _ => "The gate is undecided.".into(),
        };
        let message =
            Vec::from_iter([outcome].into_iter().chain(open.into_iter().flatten())).join(" ");
        self.gate = Some(Gate { threshold: fraction, tripped, cleared, lacks_pairs, message });
    }
}
