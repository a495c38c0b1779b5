//! The result in a sentence for each arm.

use crate::{Comparison, Report, grouped, number};
use pgduel_model::job::State;
use pgduel_model::stats::Verdict;

const MAX_SUMMARIES: usize = 3;

pub(super) fn of(report: &Report) -> String {
    let rows = report.comparisons.iter().filter(|row| !row.is_control);
    let by_arm = grouped(rows, |row| &row.subject.arm);
    let mut sentences: Vec<_> = by_arm.iter().map(|(_, rows)| sentence(rows)).collect();
    for summary in report.summaries.iter().filter(|it| !it.is_control).take(MAX_SUMMARIES) {
        let suite = report.caption(&summary.measure, &summary.place.params, None)
            + &report.host_suffix(&summary.place.host);
        sentences.push(format!(
            "The geometric mean of {suite} for {} is {}.",
            summary.arm,
            summary.text()
        ));
    }
    if sentences.is_empty() && !report.measurements.is_empty() {
        let arm = &report.hosts[0].arms[0].name;
        sentences.push(format!("Only {arm} was measured, so there is no verdict."));
    }
    if report.state != State::Done {
        let extent =
            if sentences.is_empty() { "has no results" } else { "its results are partial" };
        let verb = if report.state == State::Failed { "has" } else { "is" };
        sentences.push(format!("The job {verb} {}, and {extent}.", report.state));
    }
    sentences.join(" ")
}

fn sentence(rows: &[&Comparison]) -> String {
    let mut noun = " comparisons";
    let clause = |verdict| {
        // A verdict that chance could give among so many rows is no headline.
        let claim = |row: &Comparison| {
            if row.holds_among_rows == Some(false) { Verdict::Unclear } else { row.verdict }
        };
        let own: Vec<_> = rows.iter().filter(|row| claim(row) == verdict).collect();
        let what = match verdict {
            Verdict::Same => {
                own.iter().max_by(|a, b| a.margin.total_cmp(&b.margin))?.verdict_text()
            }
            Verdict::Unclear => own.first().map(|_| "not clearly different".to_owned())?,
            Verdict::Better | Verdict::Worse => {
                own.first()?.verdict_text()
                    + &sizes(&own).map(|it| format!(" by {it}")).unwrap_or_default()
            }
        };
        Some(match rows.len() {
            1 => format!("{what} on {}", rows[0].subject.measure),
            _ if own.len() == rows.len() && verdict == Verdict::Unclear => {
                format!("{what} in any comparison")
            }
            2 if own.len() == 2 => format!("{what} in both comparisons"),
            all if all == own.len() => format!("{what} in all {all} comparisons"),
            all => format!("{what} in {} of {all}{}", own.len(), std::mem::take(&mut noun)),
        })
    };
    let verdicts = [Verdict::Worse, Verdict::Better, Verdict::Same, Verdict::Unclear];
    let mut clauses: Vec<_> = verdicts.into_iter().filter_map(clause).collect();
    let last = clauses.pop().unwrap_or_default();
    let all = if clauses.is_empty() { last } else { format!("{}, and {last}", clauses.join(", ")) };
    format!("Against {}, arm {} is {all}.", rows[0].baseline, rows[0].subject.arm)
}

fn sizes(rows: &[&&Comparison]) -> Option<String> {
    if let [only] = rows
        && let Some(difference) = only.change.difference
    {
        return Some(number::value(difference.abs(), &only.subject.unit));
    }
    let sizes: Vec<_> =
        rows.iter().map(|row| row.change.change.map(f64::abs)).collect::<Option<_>>()?;
    let sizes = || sizes.iter().copied();
    let [least, most] = [sizes().reduce(f64::min)?, sizes().reduce(f64::max)?]
        .map(|size| format!("{}%", number::percent(size).trim_start_matches('+')));
    Some(if least == most { least } else { format!("{least} to {most}") })
}
