//! What a bisection found, as text and as JSON.

use super::duel::{Row, short};
use pgduel_model::Concern;
use pgduel_model::{event::Warning, stats::LAYOUT_SHIFT};
use pgduel_source::Commit;
use serde_json::{Value, json};

/// A commit with less than this part of the whole change, in logs, is not its only cause.
const SOLE_CAUSE_SHARE: f64 = 0.8;

pub(super) struct Outcome<'a> {
    pub whole: Row,
    /// The last candidate against the commit before the first.
    pub own: Row,
    /// More than one, if some could not be measured.
    pub candidates: &'a [Commit],
    pub skipped: Vec<&'a Commit>,
    /// Those that lay too near the middle of the change to be placed with confidence.
    pub unsure: Vec<&'a Commit>,
}

pub(super) fn describe(row: &Row) -> String {
    let change = row.comparison.change.map_or("no ratio".into(), |change| change.to_string());
    let params = pgduel_model::describe_params(&row.params);
    let at = if params.is_empty() { params } else { format!(" at {params}") };
    let withheld = row.comparison.withheld.as_ref().map(|it| format!(", withheld. {}", it.message));
    format!("{}{at}: {change}{}", row.measure, withheld.unwrap_or_default())
}

fn list(commits: &[&Commit]) -> String {
    commits.iter().map(|commit| short(commit)).collect::<Vec<_>>().join(", ")
}

impl Outcome<'_> {
    pub(super) fn first_changed(&self) -> Option<&Commit> {
        let is_confirmed = self.own.comparison.verdict == self.whole.comparison.verdict
            && !self.own.may_be_under(LAYOUT_SHIFT);
        self.candidates.first().filter(|_| is_confirmed && self.candidates.len() == 1)
    }

    fn share(&self) -> f64 {
        let log = |row: &Row| row.comparison.change.map_or(0.0, |change| change.value.ln_1p());
        log(&self.own) / log(&self.whole)
    }

    fn warnings(&self) -> Vec<Warning> {
        let (own, whole) = (&self.own.comparison, &self.whole.comparison);
        let are_apart =
            own.change.zip(whole.change).is_some_and(|(own, whole)| own.is_apart_from(&whole));
        let is_partial = !(SOLE_CAUSE_SHARE..1.0 / SOLE_CAUSE_SHARE).contains(&self.share());
        let verb = if are_apart { "is" } else { "may be" };
        let all = [
            is_partial.then(|| (Concern::BisectSpread, format!(
                "The change {verb} spread over several commits: this step makes about {:.0}% of it.", 100.0 * self.share()))),
            (own.verdict != whole.verdict).then(|| (Concern::BisectUnconfirmed,
                "The search ended here, but a fresh comparison with the commit before does not show the change.".into())),
            (own.verdict == whole.verdict && self.own.may_be_under(LAYOUT_SHIFT)).then(|| (Concern::Layout,
                "The last comparison shows a change so small that the layout of the two builds could cause it.".into())),
            (!self.unsure.is_empty()).then(|| (Concern::BisectUnsure, format!(
                "These lie near the middle of the change, by noise or because it is spread over several commits: {}.", list(&self.unsure)))),
            (!self.skipped.is_empty()).then(|| (Concern::BisectSkipped, format!(
                "These could not be built or measured, and were skipped: {}.", list(&self.skipped)))),
        ];
        let of_ends = self
            .whole
            .warnings
            .iter()
            .filter(|it| self.own.warnings.iter().all(|own| own.code != it.code));
        let of_jobs = self.own.warnings.iter().chain(of_ends).cloned();
        let of_search: Vec<_> =
            all.into_iter().flatten().map(|(code, message)| code.warning(message)).collect();
        let is_new = |it: &Warning| of_search.iter().all(|other| other.code != it.code);
        of_search.iter().cloned().chain(of_jobs.filter(is_new)).collect()
    }

    pub(super) fn to_text(&self) -> String {
        let lead = if self.first_changed().is_some() {
            "The first changed commit:"
        } else {
            "No one commit is certain. The candidates:"
        };
        let mut lines = vec![lead.to_owned()];
        lines.extend(self.candidates.iter().map(|it| format!("  {} {}", it.hash, it.subject)));
        for (label, row) in
            [("Against the commit before", &self.own), ("Between the ends", &self.whole)]
        {
            lines.push(format!("{label} (job {}):\n  {}", row.job, describe(row)));
        }
        lines.extend(self.warnings().iter().map(Warning::to_string));
        lines.join("\n") + "\n"
    }

    pub(super) fn to_json(&self) -> Value {
        let change = |row: &Row| {
            let change = row.comparison.change;
            let (low, high) = change.and_then(|change| change.interval).unzip();
            json!({ "job": row.job.to_string(), "change": change.map(|it| it.value), "low": low, "high": high, "withheld": row.comparison.withheld })
        };
        let (notes, warnings): (Vec<_>, Vec<_>) =
            self.warnings().into_iter().partition(Warning::is_note);
        json!({
            "first_changed": self.first_changed().map(|commit| &commit.hash),
            "candidates": self.candidates.iter().map(|commit| &commit.hash).collect::<Vec<_>>(),
            "skipped": self.skipped.iter().map(|commit| &commit.hash).collect::<Vec<_>>(),
            "params": self.whole.params,
            "measure": self.whole.measure,
            "ends": change(&self.whole),
            "commit": change(&self.own),
            "warnings": warnings,
            "notes": notes,
        })
    }
}
