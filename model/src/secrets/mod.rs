//! Reports are posted in public, so they show no password. A plan keeps the real text, to run it.

mod passwords;
mod record;
mod spec_text;
#[cfg(test)]
mod tests;
mod url;

pub use url::public_address;

use crate::plan::Plan;
use serde_json::Value as Json;
use std::collections::BTreeSet;

const MASK: &str = "***";
/// A shorter value is no secret where it stands alone, but a number or a word like any other.
const SHORTEST: usize = 4;

/// Any text, without what its own words show to be a secret.
pub fn without_secrets(text: &str) -> String {
    let mut public = url::without_secrets(text);
    for found in passwords::find(&public).into_iter().rev() {
        if placeholder(&public[found.clone()]).is_none() {
            public.replace_range(found, MASK);
        }
    }
    public
}

/// The name in `${name}`, or the number in `$1`.
fn placeholder(text: &str) -> Option<&str> {
    let rest = text.strip_prefix('$')?;
    let name = rest.strip_prefix('{').and_then(|name| name.strip_suffix('}')).map(str::trim);
    let name = name.filter(|name| name.chars().all(|c| c.is_alphanumeric() || c == '_'));
    name.or(rest.parse::<u8>().is_ok().then_some(rest))
}

/// The secrets of one plan. An error may quote one without the words that show what it is.
#[derive(Clone, Default)]
pub struct Secrets {
    values: BTreeSet<String>,
    /// Of the params and vars that stand where a password does.
    names: BTreeSet<String>,
}

impl Secrets {
    pub fn of(plan: &Plan) -> Self {
        // As JSON, so that no field is passed over.
        let json = serde_json::to_value(plan).expect("a plan has only string map keys");
        let mut texts = BTreeSet::new();
        gather("", &json, &mut texts);
        let mut secrets = Self::default();
        let in_spec = spec_text::values(&plan.spec);
        let distinct: BTreeSet<_> =
            texts.iter().filter(|(name, _)| *name != "spec").map(|(_, text)| text).collect();
        for text in distinct.into_iter().chain(in_spec.iter().map(|value| &value.text)) {
            let text = text.replace("${$}", "$");
            let found = passwords::find(&text).into_iter().map(|range| &text[range]);
            found.chain(url::passwords(&text)).for_each(|value| secrets.add(value));
        }
        for (name, text) in &texts {
            if secrets.is_name(name) {
                secrets.add(text);
            }
        }
        secrets
    }

    pub fn is_empty(&self) -> bool {
        self.values.is_empty()
    }

    fn add(&mut self, value: &str) {
        if let Some(name) = placeholder(value) {
            self.names.insert(name.to_owned());
        } else if value != MASK && !value.is_empty() {
            self.values.extend([value.to_owned(), value.replace("''", "'")]);
        }
    }

    fn is_name(&self, name: &str) -> bool {
        passwords::is_name(name) || self.names.contains(name)
    }

    /// [`without_secrets`], and without the plan's secrets wherever else they stand as a word.
    pub fn hide(&self, text: &str) -> String {
        let mut values: Vec<_> = self.values.iter().filter(|it| it.len() >= SHORTEST).collect();
        values.sort_by_key(|value| std::cmp::Reverse(value.len()));
        values.into_iter().fold(without_secrets(text), |text, value| without_word(&text, value))
    }

    /// For the value of a param, a var or a setting.
    fn hide_value(&self, name: &str, value: &str) -> String {
        let is_secret =
            self.is_name(name) || value.len() >= SHORTEST && self.values.contains(value);
        if is_secret && placeholder(value).is_none() { MASK.into() } else { without_secrets(value) }
    }
}

/// Every text and long number, with the name that it is under.
fn gather<'a>(name: &'a str, json: &'a Json, texts: &mut BTreeSet<(&'a str, String)>) {
    match json {
        Json::String(text) => _ = texts.insert((name, text.clone())),
        Json::Number(number) if number.to_string().len() >= SHORTEST => {
            texts.insert((name, number.to_string()));
        }
        Json::Array(items) => items.iter().for_each(|item| gather(name, item, texts)),
        Json::Object(fields) => fields.iter().for_each(|(key, value)| {
            // A setting's text is under its name, and then under `value`.
            gather(if key == "value" { name } else { key }, value, texts)
        }),
        Json::Null | Json::Bool(_) | Json::Number(_) => {}
    }
}

/// Also without a part of the word that ends or starts at `...`.
fn without_word(text: &str, word: &str) -> String {
    let cuts = word.char_indices().map(|(at, _)| at).filter(|_| text.contains("..."));
    let parts = cuts.flat_map(|at| [("", &word[..at], "..."), ("...", &word[at..], "")]);
    let is_inner = |c: char| c.is_alphanumeric() || "_/".contains(c);
    let mut text = text.to_owned();
    for (before, part, after) in [("", word, "")].into_iter().chain(parts) {
        let sought = format!("{before}{part}{after}");
        let places: Vec<_> =
            text.rmatch_indices(&sought).map(|(at, _)| at + before.len()).collect();
        for at in places.into_iter().filter(|_| part.len() >= SHORTEST) {
            if !text[..at].ends_with(is_inner) && !text[at + part.len()..].starts_with(is_inner) {
                text.replace_range(at..at + part.len(), MASK);
            }
        }
    }
    text
}
