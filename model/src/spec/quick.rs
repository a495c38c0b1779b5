//! The spec that `--setup` and `--sql` stand for.

use crate::param::parse_integer;
use toml::{Table, Value};

/// Leaves room for the other columns of a table.
const NAME_CHARACTERS: usize = 40;

/// Each query is a measure. A `--set` whose name the SQL uses declares that param.
pub fn quick(setup: &[String], queries: &[String], set: &[(String, String)]) -> String {
    let table = |entries: Vec<(&str, Value)>| {
        Value::Table(entries.into_iter().map(|(key, value)| (key.into(), value)).collect())
    };
    let expressions = || {
        setup
            .iter()
            .chain(queries)
            .flat_map(|sql| sql.split("${").skip(1))
            .filter_map(|rest| rest.split('}').next())
    };
    let is_used = |name: &String| {
        expressions().any(|expression| {
            expression.split(|c: char| !c.is_alphanumeric() && c != '_').any(|word| word == name)
        })
    };
    let params: Table = set
        .iter()
        .filter(|(name, _)| is_used(name))
        .map(|(name, list)| (name.clone(), first_value(list)))
        .collect();
    let stages = setup.iter().map(|sql| table(vec![("sql", sql.clone().into())]));
    let steps = queries.iter().enumerate().map(|(index, sql)| {
        let name =
            if queries.len() > 1 { format!("{}. {}", index + 1, title(sql)) } else { title(sql) };
        table(vec![("measure", name.into()), ("sql", sql.clone().into())])
    });
    let entries = [
        ("params", params.into()),
        ("setup", Value::Array(stages.collect())),
        ("step", Value::Array(steps.collect())),
    ];
    entries.into_iter().map(|(key, value)| (key.to_owned(), value)).collect::<Table>().to_string()
}

/// An integer if all the values are, and otherwise text.
fn first_value(list: &str) -> Value {
    let integers: Option<Vec<_>> = list.split(',').map(parse_integer).collect();
    let first = list.split(',').next().unwrap_or_default();
    integers.map_or_else(|| first.replace("${", "${$}{").into(), |integers| integers[0].into())
}

fn title(sql: &str) -> String {
    let words: Vec<_> = sql
        .split(|c: char| c.is_whitespace() || c.is_control())
        .filter(|word| !word.is_empty())
        .collect();
    // Without the dollar sign, a param stays a name, and so the title is the same at every point.
    let line = words.join(" ").replace("${", "{");
    match line.char_indices().nth(NAME_CHARACTERS) {
        _ if line.is_empty() => "sql".into(),
        Some((end, _)) => format!("{}...", &line[..end]),
        None => line,
    }
}
