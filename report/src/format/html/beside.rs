//! The results of several jobs side by side.

use super::table;
use crate::{Comparison, Report, cross_host, grouped, join, page::Grid};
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
                    row.marked_verdict()
                )
            });
            Some(own.collect::<Vec<_>>().join("; "))
                .filter(|text| !text.is_empty())
                .unwrap_or("-".into())
        };
        let lead = [measure.clone(), describe_params(params), arm.clone()];
        let is_shared = rows.iter().any(|(report, _)| report.job != rows[0].0.job);
        let intervals = if is_shared { intervals(rows.iter().map(|(_, row)| *row)) } else { "-" };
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
            p { (report.answer()) @if !report.warnings.is_empty() { " Its report has warnings." } }
        }
        @for difference in records.iter().skip(1).filter_map(|other| join::check(&records[0], other).err()) {
            p.warning { (difference) }
        }
        @for difference in reports.iter().skip(1).filter_map(|other| other_source(&reports[0], other)) {
            p.warning { (difference) }
        }
        h2 { "Each job's changes against its own baseline" }
        (table(&grid))
        p.note { "Only changes are compared. The jobs ran at different times, so their own values are not comparable. A ? marks a verdict that chance could give among its job's many rows, and a * a row whose plans differ." }
    }
}

fn other_source(first: &Report, other: &Report) -> Option<String> {
    let arms = |report: &Report| {
        let of_host = |host| Some((host, cross_host::sources(host)?));
        let (host, sources) = report.hosts.iter().find_map(of_host)?;
        Some(Vec::from_iter(host.arms.iter().map(|arm| arm.name.clone()).zip(sources)))
    };
    let (firsts, others) = arms(first).zip(arms(other))?;
    others.iter().find_map(|(arm, own)| {
        let (_, theirs) = firsts.iter().find(|(name, theirs)| name == arm && theirs != own)?;
        Some(format!(
            "In job {}, arm {arm} has {own}, where in job {} it has {theirs}.",
            other.job, first.job
        ))
    })
}

fn intervals<'a>(rows: impl Iterator<Item = &'a Comparison>) -> &'static str {
    let all: Option<Vec<_>> = rows
        .map(|row| row.change.low.zip(row.change.high).filter(|_| row.withheld.is_none()))
        .collect();
    match all.filter(|all| all.len() > 1) {
        None => "-",
        Some(all) if all.iter().all(|(low, _)| all.iter().all(|(_, high)| low <= high)) => {
            "overlap"
        }
        Some(_) => "differ",
    }
}
