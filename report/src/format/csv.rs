//! A row for each sample that counts.

use crate::{Measurement, Report};
use pgduel_model::Value;

const BEFORE_PARAMS: [&str; 2] = ["job", "host"];
const AFTER_PARAMS: [&str; 7] = ["measure", "unit", "better", "arm", "method", "pair", "value"];

/// The last column, only in a report that has placeholders.
const NOTE: &str = "note";

fn has_notes(report: &Report) -> bool {
    report.points.iter().any(|point| point.placeholders)
}

pub(super) fn render(report: &Report) -> String {
    let after = || AFTER_PARAMS.into_iter().chain(has_notes(report).then_some(NOTE));
    let params = report.points[0].place.params.keys().map(|name| {
        let clashes = BEFORE_PARAMS.into_iter().chain(after()).any(|fixed| fixed == name);
        if clashes { format!("params.{name}") } else { text(name) }
    });
    let header = BEFORE_PARAMS.map(String::from).into_iter().chain(params);
    let header = header.chain(after().map(String::from)).collect();
    let rows = report.measurements.iter().flat_map(|measurement| rows(report, measurement));
    let mut writer = csv::WriterBuilder::new().flexible(true).from_writer(Vec::new());
    for row in std::iter::once(header).chain(rows) {
        writer.write_record::<Vec<String>, _>(row).expect("memory takes any record");
    }
    String::from_utf8_lossy(&writer.into_inner().expect("memory takes any record")).into_owned()
}

fn rows<'a>(report: &Report, row: &'a Measurement) -> impl Iterator<Item = Vec<String>> + use<'a> {
    let subject = &row.subject;
    let host = report.hosts.iter().find(|host| host.name == subject.place.host);
    let mut cells = vec![
        host.and_then(|it| it.job.as_ref()).unwrap_or(&report.job).clone(),
        text(&subject.place.host),
    ];
    let names = report.points[0].place.params.keys();
    cells.extend(names.filter_map(|name| subject.place.params.get(name)).map(
        |value| match value {
            Value::Text(value) => text(value),
            number => number.to_string(),
        },
    ));
    let better = subject.better.to_string();
    let method = subject.pace.method.to_string();
    cells.extend(
        [&subject.measure, &subject.unit, &better, &subject.arm, &method].map(|it| text(it)),
    );
    let has_placeholders =
        report.points.iter().any(|it| it.placeholders && it.place == subject.place);
    let note = if has_placeholders { "placeholders in pg_class, not tables" } else { "" };
    let note = has_notes(report).then(|| note.to_owned());
    (1..).zip(&row.samples).map(move |(pair, value): (usize, _)| {
        [&cells[..], &[pair.to_string(), value.to_string()], note.as_slice()].concat()
    })
}

/// A leading apostrophe keeps a spreadsheet from running the cell as a formula.
fn text(cell: &str) -> String {
    let is_formula =
        cell.starts_with(['\t', '\r']) || cell.trim_start().starts_with(['=', '+', '-', '@']);
    if is_formula { format!("'{cell}") } else { cell.to_owned() }
}
