//! The results of several jobs side by side.

use super::table;
use crate::{Comparison, Report, answer, grouped, join, page::Grid};
use maud::{Markup, html};
use pgduel_model::{Params, describe_params, results::JobRecord};

/// Rows are matched by their measure, their params and their arm's name.
pub fn side_by_side(records: &[JobRecord]) -> Markup {
    let reports: Vec<_> = records.iter().map(Report::of).collect();
    let rows =
        reports.iter().flat_map(|report| report.comparisons.iter().map(move |row| (report, row)));
    let cells = grouped(rows, |(_, row)| {
        (&row.subject.measure, &row.subject.place.params, &row.subject.arm)
    })
    .into_iter()
    .map(|((measure, params, arm), rows)| {
        let of_job = |report: &Report| {
            let own = rows.iter().filter(|(other, _)| other.job == report.job).map(|(_, row)| {
                let host = report.host_suffix(&row.subject.place.host);
                format!(
                    "{} ({}), {}{host}",
                    row.change.estimate_text(),
                    row.change.interval_text(),
                    row.verdict_text()
                )
            });
            Some(own.collect::<Vec<_>>().join("; "))
                .filter(|text| !text.is_empty())
                .unwrap_or("-".into())
        };
        let lead = [measure.clone(), describe_params(params), arm.clone()];
        let intervals = intervals(rows.iter().map(|(_, row)| *row));
        (
            Params::new(),
            lead.into_iter().chain(reports.iter().map(of_job)).chain([intervals.into()]).collect(),
        )
    });
    let headings = ["<measure", "<at", "<arm"]
        .map(String::from)
        .into_iter()
        .chain(reports.iter().map(|report| format!("<job {}", report.job)));
    let grid = Grid {
        params: Vec::new(),
        headings: headings.chain(["<intervals".into()]).collect(),
        rows: cells.collect(),
    };
    html! {
        @for report in &reports {
            h1 { a href={ "/jobs/" (report.job) } { (report.title()) } }
            @for alert in report.alerts() { p.alert { (alert) } }
            p { (answer::of(report)) @if !report.warnings.is_empty() { " Its report has warnings." } }
        }
        @for difference in records.iter().skip(1).filter_map(|other| join::check(&records[0], other).err()) {
            p.warning { (difference) }
        }
        h2 { "Each job's changes against its own baseline" }
        (table(&grid))
        p.note { "Only changes are compared. The jobs ran at different times, so their own values are not comparable." }
    }
}

fn intervals<'a>(rows: impl Iterator<Item = &'a Comparison>) -> &'static str {
    let all: Option<Vec<_>> = rows.map(|row| row.change.low.zip(row.change.high)).collect();
    match all.filter(|all| all.len() > 1) {
        None => "-",
        Some(all) if all.iter().all(|(low, _)| all.iter().all(|(_, high)| low <= high)) => {
            "overlap"
        }
        Some(_) => "differ",
    }
}
