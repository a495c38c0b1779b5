//! A suite as one table, worst first.

use super::{Block, Page, counts, lead::Lead, results};
use crate::{Host, Report, Subject, grouped};

pub(super) fn write(page: &mut Page, report: &Report, host: &Host) {
    let own = |subject: &Subject| subject.place.host == host.name && subject.member.is_some();
    let key = |subject: &Subject| {
        (subject.member.clone().map(|it| it.suite).unwrap_or_default(), subject.place.clone())
    };
    let between = report.between.iter().filter(|_| page.is_full);
    let comparisons =
        Vec::from_iter(report.comparisons.iter().chain(between).filter(|row| own(&row.subject)));
    for (((suite, place), arm, reference), mut rows) in
        grouped(comparisons, |row| (key(&row.subject), &row.subject.arm, &row.baseline))
    {
        rows.sort_by(|a, b| a.withheld_first(b));
        let lead = Lead::of(page, report, rows.iter().map(|row| &row.subject));
        page.paragraph(&lead.title(&report.caption(&suite, &place.params, None), reference));
        let [baseline, own] = results::arm_headings(rows[0]);
        if rows[0].subject.is_count {
            counts::table(page, &lead, [baseline, own], &rows);
            continue;
        }
        if let Some(summary) = report.summaries.iter().find(|it| {
            (&it.measure, &it.place, &it.arm, &it.baseline) == (&suite, &place, arm, reference)
        }) {
            page.paragraph(&format!(
                "The geometric mean of {} queries: {}.",
                summary.queries,
                summary.text()
            ));
        }
        let failures =
            report.failures.iter().filter(|it| (&it.member.suite, &it.place) == (&suite, &place));
        let dashes = || ["-", "-", "-", "-", "FAILED"].map(String::from).into();
        let failed = failures.map(|it| lead.of_query(&it.member.query, dashes()));
        let measured =
            rows.iter().map(|row| lead.cells(&row.subject, results::comparison_cells(row)));
        let headings = lead.headings(&[baseline, own, "change", "95% interval", "<verdict"]);
        page.table_without_params(&headings, failed.chain(measured));
    }
    let measurements =
        report.measurements.iter().filter(|row| host.arms.len() == 1 && own(&row.subject));
    for ((suite, place), rows) in grouped(measurements, |row| key(&row.subject)) {
        let lead = Lead::of(page, report, rows.iter().map(|row| &row.subject));
        page.paragraph(&lead.title(&report.caption(&suite, &place.params, None), ""));
        let cells =
            rows.iter().map(|row| lead.cells(&row.subject, results::measurement_cells(row)));
        page.table_without_params(&lead.headings(&["median", "min", "max", "samples"]), cells);
    }
}

pub(super) fn write_failures(page: &mut Page, report: &Report, host: &Host) {
    for (error, failures) in
        grouped(report.failures.iter().filter(|it| it.place.host == host.name), |it| &it.error)
    {
        page.paragraph(&format!(
            "FAILED: {}",
            report.caption(&failures[0].measure, &failures[0].place.params, None)
        ));
        page.blocks.push(Block::Verbatim(error.clone()));
    }
}
