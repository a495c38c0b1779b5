//! A suite as one table, worst first.

use super::{Block, Page, counts, results};
use crate::{Comparison, Host, Report, Subject, grouped};
use pgduel_model::Params;

static NO_PARAMS: std::sync::LazyLock<Params> = std::sync::LazyLock::new(Params::new);

fn query(subject: &Subject) -> String {
    subject.member.as_ref().map(|it| it.query.clone()).unwrap_or_default()
}

pub(super) fn write(page: &mut Page, report: &Report, host: &Host) {
    let own = |subject: &Subject| subject.place.host == host.name && subject.member.is_some();
    let key = |subject: &Subject| {
        (subject.member.clone().map(|it| it.suite).unwrap_or_default(), subject.place.clone())
    };
    let comparisons =
        report.comparisons.iter().chain(&report.between).filter(|row| own(&row.subject));
    for (((suite, place), arm, reference), mut rows) in
        grouped(comparisons, |row| (key(&row.subject), &row.subject.arm, &row.baseline))
    {
        rows.sort_by(|a, b| b.loss().total_cmp(&a.loss()));
        let lead = report.caption(&suite, &place.params, None);
        page.paragraph(&results::title(
            &lead,
            &rows[0].subject,
            &format!("{arm} against {}", rows[0].baseline),
        ));
        let [baseline, own] = results::arm_headings(rows[0]);
        if rows[0].subject.is_count {
            counts::table(page, &["<query", baseline, own], &rows, |row| vec![query(&row.subject)]);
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
        let failed = failures
            .map(|it| [&*it.member.query, "-", "-", "-", "-", "FAILED"].map(String::from).into());
        let measured = rows
            .iter()
            .map(|row| [vec![query(&row.subject)], results::comparison_cells(row)].concat());
        let cells: Vec<_> = failed.chain(measured).map(|cells| (&*NO_PARAMS, cells)).collect();
        page.table(
            &["<query", baseline, own, "change", "95% interval", "<verdict"].map(String::from),
            &cells,
        );
    }
    let measurements =
        report.measurements.iter().filter(|row| host.arms.len() == 1 && own(&row.subject));
    for ((suite, place), rows) in grouped(measurements, |row| key(&row.subject)) {
        let subject = &rows[0].subject;
        page.paragraph(&results::title(
            &report.caption(&suite, &place.params, None),
            subject,
            &subject.arm,
        ));
        let cells = rows.iter().map(|row| {
            (&*NO_PARAMS, [vec![query(&row.subject)], results::measurement_cells(row)].concat())
        });
        page.table(
            &["<query", "median", "min", "max", "samples"].map(String::from),
            &cells.collect::<Vec<_>>(),
        );
    }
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

impl Comparison {
    /// Positive for a change to the worse.
    pub(crate) fn loss(&self) -> f64 {
        let change = self.change.change.or(self.change.difference).unwrap_or_default();
        if self.subject.better == pgduel_model::plan::Better::Lower { change } else { -change }
    }
}
