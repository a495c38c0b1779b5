//! The outcome of `--fail-if-worse`.

use super::{Comparison, Report, number};
use pgduel_model::event::Warning;
use pgduel_model::stats::{self, GateOutcome};
use pgduel_model::{describe_params, plan};
use serde::Serialize;

const MOST_NAMED: usize = 5;

#[derive(Serialize)]
pub struct Gate {
    threshold: f64,
    pub tripped: bool,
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
        let threshold = number::margin(gate.threshold);
        let (tripped, undecided) =
            (self.named(GateOutcome::Tripped), self.named(GateOutcome::Undecided));
        let mut message = match (&tripped, &undecided) {
            (Some(rows), _) => {
                format!("The gate has tripped. Worse by more than {threshold}: {rows}.")
            }
            (None, None) if !tests.is_empty() && self.state == super::State::Done => {
                format!("The gate has passed: nothing is worse by more than {threshold}.")
            }
            (None, None) => "The gate has not tripped, but results are missing.".into(),
            (None, Some(_)) => "The gate has not tripped.".into(),
        };
        if let Some(rows) = undecided {
            let doubt = format!(
                "A loss of over {threshold} could hide in: {rows}. Take more pairs, or use a quieter host."
            );
            message = format!("{message} {doubt}");
            self.warnings.push(Warning::new("gate-undecided", doubt));
        }
        self.gate = Some(Gate { threshold: gate.threshold, tripped: tripped.is_some(), message });
    }

    fn named(&self, outcome: GateOutcome) -> Option<String> {
        let rows = || self.comparisons.iter().filter(|row| row.gate == Some(outcome));
        let mut names: Vec<_> = rows().take(MOST_NAMED).map(|row| self.name_row(row)).collect();
        let more = rows().count() - names.len();
        names.extend((more > 0).then(|| format!("and {more} more")));
        (!names.is_empty()).then(|| names.join("; "))
    }

    /// `GRANT of patched at catalog=clean on a: -1.9% (-3.5..-1.0)`, without what all rows share.
    pub(super) fn name_row(&self, row: &Comparison) -> String {
        let (subject, change) = (&row.subject, &row.change);
        let mut params = subject.place.params.clone();
        params.retain(|name, value| {
            self.points.iter().any(|point| point.place.params.get(name) != Some(value))
        });
        let parts = [
            Some(subject.measure.clone()),
            (self.hosts[0].arms.len() > 2).then(|| format!(" of {}", subject.arm)),
            (!params.is_empty()).then(|| format!(" at {}", describe_params(&params))),
            (self.hosts.len() > 1).then(|| format!(" on {}", subject.place.host)),
            Some(format!(", {}", change.estimate_text())),
            change.low.map(|_| format!(" ({})", change.interval_text())),
        ];
        parts.into_iter().flatten().collect()
    }
}
