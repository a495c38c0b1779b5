//! What programs may rely on. `tests/data/surface.txt` lists it as released, and a new line there is a new promise.

use super::{project, read};
use serde_json::Value;
use std::collections::BTreeSet;

pub(crate) type Lines = BTreeSet<String>;

/// Fails for each released line with this start that is not among those found.
#[track_caller]
pub(crate) fn assert_kept(start: &str, found: Lines) {
    let snapshot = read(project("tests/data/surface.txt"));
    let released: Vec<_> = snapshot.lines().filter(|line| line.starts_with(start)).collect();
    // With --nocapture, this shows what a release would add.
    found
        .iter()
        .filter(|line| !released.contains(&line.as_str()))
        .for_each(|line| println!("new: {line}"));
    let lost: Vec<_> = released.iter().filter(|line| !found.contains(**line)).collect();
    assert!(!released.is_empty() && lost.is_empty(), "no longer there: {lost:#?}");
}

/// The path and type of each field. Names that the user chose count as one.
fn add_fields(path: &str, value: &Value, lines: &mut Lines) {
    let kind = match value {
        Value::Null => return,
        Value::Bool(_) => "boolean",
        Value::Number(_) => "number",
        Value::String(_) => "text",
        Value::Array(items) => {
            items.iter().for_each(|item| add_fields(&format!("{path}[]"), item, lines));
            "list"
        }
        Value::Object(fields) => {
            let is_users =
                [".params", ".settings", ".labels"].iter().any(|end| path.ends_with(end));
            let fixed = fields.iter().filter(|_| !is_users);
            fixed.for_each(|(key, value)| add_fields(&format!("{path}.{key}"), value, lines));
            "object"
        }
    };
    lines.insert(format!("{path}: {kind}"));
}

#[track_caller]
pub(crate) fn assert_fields_kept<'a>(name: &str, outputs: impl IntoIterator<Item = &'a Value>) {
    let (start, mut lines) = (format!("json {name} "), Lines::new());
    outputs.into_iter().for_each(|output| add_fields(&start, output, &mut lines));
    assert_kept(&start, lines);
}
