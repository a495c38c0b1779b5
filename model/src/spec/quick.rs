//! The spec that `--setup`, `--sql` and `--queries` stand for.

use crate::param::parse_integer;
use toml::{Table, Value};

/// Leaves room for the other columns of a table.
const NAME_CHARACTERS: usize = 40;

/// A job without a spec.
#[derive(Clone, Debug, Default)]
pub struct Quick {
    /// For psql or pg_restore. They come before the SQL of `setup`.
    pub setup_files: Vec<String>,
    pub setup: Vec<String>,
    /// Each is a measure.
    pub sql: Vec<String>,
    /// The files, folders or patterns of one suite.
    pub queries: Vec<String>,
    /// One whose name the SQL uses declares that param.
    pub set: Vec<(String, String)>,
}

fn table<const N: usize>(entries: [(&str, Value); N]) -> Table {
    entries.into_iter().map(|(key, value)| (key.into(), value)).collect()
}

pub(super) fn literal(text: &str) -> Value {
    text.replace("${", "${$}{").into()
}

impl Quick {
    pub fn spec(&self) -> String {
        let used = self.set.iter().filter(|(name, _)| self.uses(name));
        let params: Table = used.map(|(name, list)| (name.clone(), first_value(list))).collect();
        let files = self.setup_files.iter().map(|path| table([("script", literal(path))]));
        let sql = self.setup.iter().map(|sql| table([("sql", sql.clone().into())]));
        let stages: Vec<_> = files.chain(sql).collect();
        let step = |(sql, number): (&String, usize)| {
            let name =
                if self.sql.len() > 1 { format!("{number}. {}", title(sql)) } else { title(sql) };
            table([("measure", name.into()), ("sql", sql.clone().into())])
        };
        let mut steps: Vec<_> = self.sql.iter().zip(1..).map(step).collect();
        if !self.queries.is_empty() {
            let paths = Value::Array(self.queries.iter().map(|path| literal(path)).collect());
            steps.push(table([("measure", "query".into()), ("queries", paths)]));
        }
        table([("params", params.into()), ("setup", stages.into()), ("step", steps.into())])
            .to_string()
    }

    fn uses(&self, name: &str) -> bool {
        let texts = self.setup.iter().chain(&self.sql);
        let expressions =
            texts.flat_map(|sql| sql.split("${").skip(1)).filter_map(|rest| rest.split('}').next());
        let mut words =
            expressions.flat_map(|it| it.split(|c: char| !c.is_alphanumeric() && c != '_'));
        words.any(|word| word == name)
    }
}

/// An integer if all the values are, and otherwise text.
fn first_value(list: &str) -> Value {
    let integers: Option<Vec<_>> = list.split(',').map(parse_integer).collect();
    let first = list.split(',').next().unwrap_or_default();
    integers.map_or_else(|| literal(first), |integers| integers[0].into())
}

fn title(sql: &str) -> String {
    let sql = crate::without_secrets(sql);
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
