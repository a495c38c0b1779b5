//! Typed access to a TOML document in which every value knows its place.

use super::{Result, SpecError};
pub(super) use crate::template::Names;
use crate::template::TemplateError;
use crate::{Template, Value, did_you_mean, limits, param::parse_integer};
use std::ops::{Range, RangeInclusive};
use toml::Spanned;
use toml::de::{DeTable, DeValue};

pub(super) fn parse(text: &str) -> Result<Spanned<DeValue<'_>>> {
    let table = DeTable::parse(text).map_err(|error| {
        let before = error.span().and_then(|span| text.get(..span.start)).unwrap_or_default();
        let line = text[before.rfind('\n').map_or(0, |end| end + 1)..].lines().next();
        let hint = line.and_then(pasting_damage).unwrap_or_default();
        SpecError::at(error.span(), format!("{}{hint}", error.message()))
    })?;
    Ok(Spanned::new(table.span(), DeValue::Table(table.into_inner())))
}

/// What a web page or a mail may have done to a line, and the eye misses.
fn pasting_damage(line: &str) -> Option<&'static str> {
    let hints = [
        (line.starts_with("```"), "; remove the Markdown fence"),
        (line.contains('\u{a0}'), "; the line holds a no-break space"),
        (line.contains(['“', '”', '‘', '’']), "; the line holds curly quotes"),
    ];
    hints.into_iter().find_map(|(applies, hint)| applies.then_some(hint))
}

#[derive(Clone, Copy)]
pub(super) struct Node<'a> {
    pub key: &'a str,
    key_start: usize,
    value: &'a Spanned<DeValue<'a>>,
}

/// A table whose keys have been checked. A missing table reads as an empty one.
#[derive(Clone, Default)]
pub(super) struct Table<'a>(Vec<Node<'a>>);

impl<'a> Table<'a> {
    pub(super) fn get(&self, key: &str) -> Option<Node<'a>> {
        self.0.iter().find(|node| node.key == key).copied()
    }

    pub(super) fn read<T>(
        &self,
        key: &str,
        read: impl FnOnce(Node<'a>) -> Result<T>,
    ) -> Result<Option<T>> {
        self.get(key).map(read).transpose()
    }

    pub(super) fn table(&self, key: &str, keys: &[&str]) -> Result<Self> {
        Ok(self.read(key, |node| node.table(keys))?.unwrap_or_default())
    }

    /// The entries of a table whose keys the user chooses.
    pub(super) fn entries(&self, key: &str) -> Result<Vec<Node<'a>>> {
        Ok(self.read(key, Node::entries)?.unwrap_or_default())
    }

    /// The sections `[[key]]`.
    pub(super) fn sections(&self, key: &str) -> Vec<Node<'a>> {
        self.get(key).map(Node::items).unwrap_or_default()
    }
}

impl<'a> Node<'a> {
    pub(super) fn root(value: &'a Spanned<DeValue<'a>>) -> Self {
        Self { key: "", key_start: 0, value }
    }

    pub(super) fn span(self) -> Range<usize> {
        self.value.span()
    }

    pub(super) fn error(self, message: impl Into<String>) -> SpecError {
        SpecError::at(Some(self.span()), message)
    }

    pub(super) fn key_error(self, message: impl Into<String>) -> SpecError {
        SpecError::at(Some(self.key_start..self.key_start + self.key.len()), message)
    }

    /// For a key that only a measured step can have.
    pub(super) fn needs_measure(self) -> SpecError {
        self.key_error(format!("`{}` has no effect without `measure = \"NAME\"`", self.key))
    }

    fn expected(self, wanted: &str) -> SpecError {
        let found = self.value.get_ref().type_str();
        self.error(format!("`{}` must be {wanted}, but this is of type {found}", self.key))
    }

    pub(super) fn is_table(self) -> bool {
        self.value.get_ref().is_table()
    }

    pub(super) fn entries(self) -> Result<Vec<Self>> {
        let table = self.value.get_ref().as_table().ok_or_else(|| self.expected("a table"))?;
        let nodes = table.iter().map(|(key, value)| Self {
            key: key.get_ref(),
            key_start: key.span().start,
            value,
        });
        Ok(nodes.collect())
    }

    pub(super) fn child(self, key: &str) -> Option<Self> {
        self.entries().ok()?.into_iter().find(|child| child.key == key)
    }

    pub(super) fn table(self, keys: &[&str]) -> Result<Table<'a>> {
        let entries = self.entries()?;
        if let Some(node) = entries.iter().find(|node| !keys.contains(&node.key)) {
            let hint = did_you_mean(node.key, keys);
            return Err(node.key_error(format!("unknown key `{}`{hint}", node.key)));
        }
        Ok(Table(entries))
    }

    /// A list's items; a lone value is a list of one.
    pub(super) fn items(self) -> Vec<Self> {
        match self.value.get_ref().as_array() {
            Some(items) => items.iter().map(|value| Self { value, ..self }).collect(),
            None => vec![self],
        }
    }

    pub(super) fn string(self) -> Result<&'a str> {
        self.value.get_ref().as_str().ok_or_else(|| self.expected("a string"))
    }

    pub(super) fn flag(self) -> Result<bool> {
        self.value.get_ref().as_bool().ok_or_else(|| self.expected("true or false"))
    }

    /// A flag that a param or a var may give.
    pub(super) fn switch(self, names: &Names) -> Result<bool> {
        self.scalar(names)?.to_string().parse().map_err(|_| self.expected("true or false"))
    }

    /// Parses `source`, and blames this node for its mistakes.
    pub(super) fn template_of(
        self,
        source: &str,
        names: &Names,
        has_counter: bool,
    ) -> Result<Template> {
        Template::parse(source, names, has_counter).map_err(|error| self.template_error(error))
    }

    pub(super) fn template_error(self, error: TemplateError) -> SpecError {
        match error {
            TemplateError::Arithmetic(_) => self.error(error.to_string()).of_values(),
            TemplateError::Syntax(message) => self.error(message),
        }
    }

    pub(super) fn text(self, names: &Names) -> Result<String> {
        let template = self.template_of(self.string()?, names, false)?;
        template.render(0).map_err(|error| self.template_error(error))
    }

    /// One short line of text, for a heading.
    pub(super) fn title(self, names: &Names) -> Result<String> {
        let text = self.text(names)?;
        let (key, most) = (self.key, limits::TITLE_BYTES);
        if text.trim().is_empty() || text.len() > most || text.contains(char::is_control) {
            return Err(self.error(format!("`{key}` must be one line of 1 to {most} bytes")));
        }
        Ok(text)
    }

    pub(super) fn scalar(self, names: &Names) -> Result<Value> {
        let value = match self.value.get_ref() {
            DeValue::String(_) => return self.text(names).map(Value::Text),
            DeValue::Boolean(value) => Some(Value::Bool(*value)),
            DeValue::Integer(digits) => {
                i64::from_str_radix(digits.as_str(), digits.radix()).ok().map(Value::Integer)
            }
            DeValue::Float(digits) => {
                digits.as_str().parse().ok().filter(|n: &f64| n.is_finite()).map(Value::Float)
            }
            _ => return Err(self.expected("a string, a number, true or false")),
        };
        value.ok_or_else(|| self.error("this number is out of range"))
    }

    pub(super) fn integer(self, range: RangeInclusive<i64>, names: &Names) -> Result<i64> {
        let value = self.scalar(names)?;
        let number = match &value {
            Value::Text(text) => parse_integer(text),
            other => other.integer(),
        };
        number.filter(|number| range.contains(number)).ok_or_else(|| {
            let (key, least, most) = (self.key, range.start(), range.end());
            self.error(format!("`{key}` must be an integer from {least} to {most}, but is {value}"))
                .of_values()
        })
    }

    pub(super) fn seconds(
        self,
        range: RangeInclusive<f64>,
        wanted: &str,
        names: &Names,
    ) -> Result<f64> {
        let duration = humantime::parse_duration(&self.scalar(names)?.to_string()).ok();
        let seconds = duration.map(|it| it.as_secs_f64()).filter(|it| range.contains(it));
        seconds.ok_or_else(|| self.error(format!("`{}` must be a duration {wanted}", self.key)))
    }

    pub(super) fn choice<T: Copy>(self, choices: &[(&str, T)], names: &Names) -> Result<T> {
        choose(self.key, &self.text(names)?, choices).map_err(|message| self.error(message))
    }
}

pub(super) fn choose<T: Copy>(what: &str, word: &str, choices: &[(&str, T)]) -> Result<T, String> {
    let chosen = choices.iter().find(|(name, _)| *name == word).map(|(_, value)| *value);
    chosen.ok_or_else(|| {
        format!("unknown {what} `{word}`{}", did_you_mean(word, choices.iter().map(|c| c.0)))
    })
}
