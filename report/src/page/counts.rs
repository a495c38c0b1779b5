//! The table of a count, which shows differences.

use super::{Page, lead::Lead};
use crate::{Comparison, number};

const HEADINGS: [&str; 3] = ["difference", "change", "<verdict"];

/// `arms` head the values.
pub(super) fn table(page: &mut Page, lead: &Lead, arms: [&str; 2], rows: &[&Comparison]) {
    let rows =
        rows.iter().map(|row| (&row.subject.place.params, lead.cells(&row.subject, cells(row))));
    page.table(&lead.headings(&[&arms[..], &HEADINGS].concat()), rows);
}

/// Background work only adds, so the least values are shown.
fn cells(row: &Comparison) -> Vec<String> {
    let change = &row.change;
    let least = |samples: &Vec<f64>| {
        samples.iter().copied().reduce(f64::min).map(number::count).unwrap_or_default()
    };
    let signed =
        |value: f64| format!("{}{}", if value < 0.0 { "" } else { "+" }, number::count(value));
    let estimate = change.difference.map(signed).unwrap_or_default();
    let difference = match change.difference_low.zip(change.difference_high) {
        _ if row.exact == Some(true) => format!("exactly {estimate}"),
        Some((low, high)) => format!("{estimate} ({}..{})", signed(low), signed(high)),
        None => estimate,
    };
    let fraction = change.change.map_or("-".into(), |it| change.show(it));
    vec![
        least(&change.baseline_samples),
        least(&change.arm_samples),
        difference,
        fraction,
        row.verdict_text(),
    ]
}
