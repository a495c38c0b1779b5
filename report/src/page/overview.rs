//! The rows of a large report that matter most, in one table.

use super::Page;
use crate::number::short;
use crate::{Comparison, Report};

const WORST: usize = 10;
const BEST: usize = 3;

pub(crate) fn write(page: &mut Page, report: &Report) {
    let mut rows: Vec<_> = report.comparisons.iter().filter(|row| !row.is_control).collect();
    let Some(first) = rows.first().filter(|_| report.is_large()) else { return };
    let params: Vec<_> =
        report.varying(&first.subject.place.params).map(|(name, _)| name).collect();
    rows.sort_by(|a, b| Comparison::worst_first(a, b));
    let all = rows.len();
    page.heading("Overview, worst first");
    if all > WORST + BEST {
        rows.drain(WORST..all - BEST);
        page.paragraph(&format!(
            "These are the {WORST} worst and the {BEST} best of {all} comparisons."
        ));
    }
    let has_arms = report.hosts[0].arms.iter().filter(|arm| !arm.control).count() > 2;
    let has_hosts = report.hosts.len() > 1;
    let cells = |row: &Comparison| {
        let subject = &row.subject;
        let mut cells = vec![subject.measure.clone()];
        let values = params.iter().map(|name| subject.place.params.get(*name).map(short));
        cells.extend(values.map(Option::unwrap_or_default));
        cells.extend(has_arms.then(|| subject.arm.clone()));
        cells.extend(has_hosts.then(|| subject.place.host.clone()));
        cells.extend([row.change.estimate_text(), row.change.interval_text(), row.verdict_text()]);
        cells
    };
    let mut headings = vec!["<measure"];
    headings.extend(params.iter().map(|name| name.as_str()));
    headings.extend(has_arms.then_some("<arm"));
    headings.extend(has_hosts.then_some("<host"));
    headings.extend(["change", "95% interval", "<verdict"]);
    page.table_without_params(&headings, rows.into_iter().map(cells));
}
