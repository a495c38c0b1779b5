//! A spec's text without secrets, which is still a spec.

use super::{MASK, SHORTEST, Secrets, without_secrets};
use std::ops::Range;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

pub(super) struct Written {
    /// The key that it is under.
    name: String,
    /// Of a param, a var or a setting.
    is_users: bool,
    pub text: String,
    span: Range<usize>,
}

/// The strings and long integers, in order.
pub(super) fn values(spec: &str) -> Vec<Written> {
    let mut all = Vec::new();
    let (table, _) = DeTable::parse_recoverable(spec);
    gather("", false, &Spanned::new(table.span(), DeValue::Table(table.into_inner())), &mut all);
    all.sort_by_key(|value| value.span.start);
    all
}

fn gather(name: &str, is_users: bool, value: &Spanned<DeValue>, all: &mut Vec<Written>) {
    let written = |text| Written { name: name.to_owned(), is_users, text, span: value.span() };
    match value.get_ref() {
        DeValue::String(text) => all.push(written(text.to_string())),
        DeValue::Integer(number) if value.span().len() >= SHORTEST => {
            all.push(written(number.to_string()));
        }
        DeValue::Array(items) => items.iter().for_each(|item| gather(name, is_users, item, all)),
        DeValue::Table(table) => {
            let is_users = is_users || ["params", "vars", "settings"].contains(&name);
            for (key, value) in table {
                let key = &**key.get_ref();
                gather(if key == "value" { name } else { key }, is_users, value, all);
            }
        }
        _ => {}
    }
}

impl Secrets {
    /// A word that only equals a password, such as a table's name, stays, so that the spec still runs.
    fn hide_literals(&self, text: &str) -> String {
        let values = self.values.iter().filter(|value| value.len() >= SHORTEST);
        values.fold(without_secrets(text), |text, value| {
            text.replace(&format!("'{value}'"), &format!("'{MASK}'"))
        })
    }

    pub(crate) fn hide_in_spec(&self, spec: &str) -> String {
        let in_comments = |between: &str| {
            let line = |line: &str| match line.split_once('#') {
                Some((code, comment)) => format!("{code}#{}", without_secrets(comment)),
                None => line.to_owned(),
            };
            between.split('\n').map(line).collect::<Vec<_>>().join("\n")
        };
        let (mut public, mut copied) = (String::new(), 0);
        for Written { name, is_users, text, span } in values(spec) {
            let hidden =
                if is_users { self.hide_value(&name, &text) } else { self.hide_literals(&text) };
            public += &in_comments(spec.get(copied..span.start).unwrap_or_default());
            copied = span.end;
            if hidden == text {
                public += &spec[span];
            } else {
                public += &toml::Value::String(hidden).to_string();
            }
        }
        public + &in_comments(&spec[copied..])
    }
}
