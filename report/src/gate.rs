//! The outcome of `--fail-if-worse`.

use super::{Report, number};
use pgduel_model::Concern;
use pgduel_model::plan;
use pgduel_model::stats::{self, GateOutcome};
use serde::Serialize;

#[derive(Serialize)]
pub struct Gate {
    threshold: f64,
    pub tripped: bool,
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
            row.gate = Some(outcome);
        }
        let lacks_pairs = rows.iter().any(|row| {
            row.gate == Some(GateOutcome::Undecided)
                && row.gate_test.is_some_and(|it| !it.could_trip)
        });
        let threshold = number::margin(gate.threshold);
        let (tripped, undecided) =
            (self.named(GateOutcome::Tripped), self.named(GateOutcome::Undecided));
        let mut states = self.points.iter().map(|point| point.state).chain([self.state]);
        let is_complete =
            states.all(|state| state == super::State::Done) && !self.has_failed_queries();
        let mut message = match (&tripped, &undecided) {
            (Some(rows), _) => {
                format!("The gate has tripped. Worse by more than {threshold}: {rows}.")
            }
            (None, None) if !tests.is_empty() && is_complete => {
                format!("The gate has passed: nothing is worse by more than {threshold}.")
            }
            (None, None) => "The gate has not tripped, but results are missing.".into(),
            (None, Some(_)) => "The gate has not tripped.".into(),
        };
        if let Some(rows) = undecided {
            let doubt = format!("A loss of over {threshold} could hide in: {rows}.");
            let warning = Concern::GateUndecided.warning(doubt);
            message = format!("{message} {}", warning.message);
            self.warnings.push(warning);
        }
        self.gate = Some(Gate {
            threshold: gate.threshold,
            tripped: tripped.is_some(),
            lacks_pairs,
            message,
        });
    }

    fn named(&self, outcome: GateOutcome) -> Option<String> {
        self.name_rows(self.comparisons.iter().filter(|row| row.gate == Some(outcome)))
    }
}
