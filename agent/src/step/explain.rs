//! A number from EXPLAIN ANALYZE of the last statement.

use super::outcome::Found;
use anyhow::{Result, bail};
use pgduel_model::did_you_mean;
use serde_json::Value;

/// Counting them costs time, and from 18 on it is the default. So it is on only for a field with one of these words.
const NEEDS_BUFFERS: [&str; 2] = ["Blocks", "I/O"];
/// Some versions lack these, so each is named only for a field with one of its words.
const OPTIONS: [(&str, &[&str]); 3] = [
    ("WAL", &["WAL "]),
    ("MEMORY", &["Memory Used", "Memory Allocated"]),
    ("SERIALIZE", &["Serialization."]),
];
const NEEDS_TIMING: [&str; 4] =
    ["Actual Total Time", "Actual Startup Time", "Timing.", "Serialization.Time"];

/// What goes before the statement.
pub(super) fn command(field: &str) -> String {
    let has = |words: &[&str]| words.iter().any(|word| field.contains(word));
    let options =
        OPTIONS.iter().filter(|(_, words)| has(words)).map(|(option, _)| format!("{option}, "));
    let [buffers, timing] =
        [has(&NEEDS_BUFFERS), has(&NEEDS_TIMING)].map(|is_on| if is_on { "ON" } else { "OFF" });
    format!(
        "EXPLAIN (ANALYZE, {}BUFFERS {buffers}, TIMING {timing}, FORMAT JSON) ",
        options.collect::<String>()
    )
}

/// At that path; else in the top node, which includes those below it; else wherever it alone is.
pub(super) fn find(output: &Value, field: &str) -> Result<Found> {
    let mut all = Vec::new();
    list_numbers(output, "", &mut all);
    let at = |path: &str| all.iter().find(|(own, _)| own == path).map(|(_, number)| *number);
    if let Some(number) = at(field).or(at(&format!("Plan.{field}"))) {
        return Ok(Ok(number));
    }
    let found: Vec<_> =
        all.iter().filter(|(path, _)| path.ends_with(&format!(".{field}"))).collect();
    match &found[..] {
        [] => {
            let names: indexmap::IndexSet<_> =
                all.iter().filter_map(|(path, _)| path.rsplit('.').next()).collect();
            Ok(Err(format!("EXPLAIN gave no {field}{}", did_you_mean(field, names))))
        }
        [(_, number)] => Ok(Ok(*number)),
        [(first, _), (second, _), ..] => bail!(
            "several nodes have {field}. Name one by its path, such as `{first}` or `{second}`."
        ),
    }
}

fn list_numbers(value: &Value, path: &str, all: &mut Vec<(String, f64)>) {
    let mut below = |key: &str, inner| {
        list_numbers(inner, format!("{path}.{key}").trim_start_matches('.'), all)
    };
    match value {
        Value::Object(fields) => fields.iter().for_each(|(key, inner)| below(key, inner)),
        Value::Array(items) => {
            items.iter().enumerate().for_each(|(index, inner)| below(&index.to_string(), inner))
        }
        _ => all.extend(value.as_f64().map(|number| (path.to_owned(), number))),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn nothing_costly_is_left_to_a_versions_default() {
        for (field, options) in [
            ("Execution Time", "BUFFERS OFF, TIMING OFF"),
            ("Shared Hit Blocks", "BUFFERS ON, TIMING OFF"),
            ("Serialization.Time", "SERIALIZE, BUFFERS OFF, TIMING ON"),
        ] {
            assert_eq!(
                super::command(field),
                format!("EXPLAIN (ANALYZE, {options}, FORMAT JSON) ")
            );
        }
    }

    #[test]
    fn field_is_found_by_its_name_only_where_that_is_clear() {
        let output = serde_json::json!({
            "Plan": { "Rows": 1, "Plans": [{ "Rows": 2, "Fetches": 3, "Batches": 4 }, { "Batches": 5 }] },
            "Planning": { "Rows": 6 },
        });
        let find = |field| super::find(&output, field);
        let found = ["Rows", "Fetches", "Planning.Rows", "Plan.Plans.1.Batches"]
            .map(|it| find(it).unwrap().unwrap());
        assert_eq!(found, [1.0, 3.0, 6.0, 5.0]);
        assert!(find("Batches").unwrap_err().to_string().contains("`Plan.Plans.0.Batches`"));
        assert!(find("Fetchs").unwrap().unwrap_err().contains("did you mean `Fetches`"));
    }
}
