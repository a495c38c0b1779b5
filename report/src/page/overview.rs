//! The rows of a large report that matter most, in one table.

use super::Page;
use crate::number::short;
use crate::{Comparison, Report};
use pgduel_model::stats::Verdict;

const WORST: usize = 10;
const WITHHELD: usize = 5;
const BEST: usize = 3;

pub(crate) fn write(page: &mut Page, report: &Report) {
    let mut rows: Vec<_> = report.comparisons.iter().filter(|row| !row.is_control).collect();
    let Some(first) = rows.first().filter(|_| report.is_large()) else { return };
    let params: Vec<_> =
        report.varying(&first.subject.place.params).map(|(name, _)| name).collect();
    rows.sort_by(|a, b| a.withheld_first(b));
    let all = rows.len();
    page.heading("Overview, worst first");
    // Withheld rows must not crowd out a loss.
    let withheld = rows.iter().filter(|row| row.withheld.is_some()).count();
    let rest = rows.split_off((withheld + WORST).min(all));
    rows.drain(withheld.min(WITHHELD)..withheld);
    let mut gains = Vec::from_iter(
        rest.into_iter().rev().filter(|it| it.claim() == Verdict::Better).take(BEST),
    );
    gains.reverse();
    if rows.len() + gains.len() < all {
        let shown = withheld.min(WITHHELD);
        page.paragraph(&match [rows.len() - shown, shown] {
            [worst, 0] => format!("These are the {worst} worst of {all} comparisons."),
            [0, _] => format!("These are {shown} of {all} comparisons, which are all withheld."),
            [worst, _] => format!(
                "Of {all} comparisons, these are {shown} of the {withheld} that are withheld, and the {worst} worst of the others."
            ),
        });
    }
    let has_arms = report.hosts[0].arms.iter().filter(|arm| !arm.control).count() > 2;
    let has_hosts = report.hosts.len() > 1;
    let cells = |row: &Comparison| {
        let subject = &row.subject;
        let mut cells = vec![report.label(&subject.measure).to_owned()];
        let values = params.iter().map(|name| subject.place.params.get(*name).map(short));
        cells.extend(values.map(Option::unwrap_or_default));
        cells.extend(has_arms.then(|| subject.arm.clone()));
        cells.extend(has_hosts.then(|| subject.place.host.clone()));
        cells.extend([
            row.change.estimate_text(),
            row.change.interval_text(),
            row.marked_verdict(),
        ]);
        cells
    };
    let mut headings = vec!["<measure"];
    headings.extend(params.iter().map(|name| name.as_str()));
    headings.extend(has_arms.then_some("<arm"));
    headings.extend(has_hosts.then_some("<host"));
    headings.extend(["change", "95% interval", "<verdict"]);
    page.table_without_params(&headings, rows.into_iter().map(cells));
    if !gains.is_empty() {
        page.paragraph("Of the others, these gain most.");
        page.table_without_params(&headings, gains.into_iter().map(cells));
    }
}
