//! The hosts side by side.

use super::Page;
use crate::cross_host::{Agreement, CrossHost, comparable};
use crate::{Host, Report, grouped};

/// As many as fit beside the size.
const HOSTS_IN_A_TABLE: usize = 3;

pub(super) fn write(page: &mut Page, report: &Report) {
    write_those(page, report, |_| true);
}

/// Only the rows in which the hosts differ.
pub(super) fn write_briefly(page: &mut Page, report: &Report) {
    write_those(page, report, |row| row.agreement == Agreement::Differ);
}

fn write_those(page: &mut Page, report: &Report, is_shown: fn(&&CrossHost) -> bool) {
    let (hosts, _) = comparable(report);
    if report.cross_host.is_empty() || hosts.len() < 2 {
        return;
    }
    page.heading("Across hosts");
    let shown = report.cross_host.iter().filter(is_shown);
    for ((measure, arm), rows) in grouped(shown, |row| (&row.measure, &row.arm)) {
        page.paragraph(&format!(
            "{}: {arm} against {}",
            report.label(measure),
            hosts[0].arms[0].name
        ));
        for hosts in hosts.chunks(HOSTS_IN_A_TABLE) {
            let labels = hosts
                .iter()
                .map(|host| format!("{}\n{}/{}", host.name, host.facts.os, host.facts.arch));
            let cells = |row: &CrossHost| {
                let agreement = format!("{:?}", row.agreement).to_lowercase();
                hosts.iter().map(|host| cell(report, row, host)).chain([agreement]).collect()
            };
            let rows = rows.iter().map(|row| (&row.params, cells(row)));
            page.table(&labels.chain(["<hosts".into()]).collect::<Vec<_>>(), rows);
        }
    }
    let count =
        |agreement| report.cross_host.iter().filter(|row| row.agreement == agreement).count();
    page.paragraph(&format!(
        "Of {} rows, the hosts' intervals overlap in {} (agree), and their changes differ beyond their intervals in {} (differ).",
        report.cross_host.len(), count(Agreement::Agree), count(Agreement::Differ)
    ));
}

fn cell(report: &Report, row: &CrossHost, host: &Host) -> String {
    let found = report.comparisons.iter().find(|comparison| {
        let subject = &comparison.subject;
        (&subject.place.host, &subject.measure, &subject.arm, &subject.place.params)
            == (&host.name, &row.measure, &row.arm, &row.params)
    });
    found.map_or("-".into(), |found| {
        format!("{} {}", found.change.estimate_text(), found.verdict_text())
    })
}
