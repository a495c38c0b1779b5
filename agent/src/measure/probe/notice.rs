//! The number in the one NOTICE that matches a pattern.

use super::outcome::{Found, Outcome, Probe, number, quoted};
use anyhow::{Result, bail, ensure};
use regex::Regex;

pub(super) struct Notice(Regex);

impl Notice {
    pub(super) fn new(pattern: &str) -> Result<Self> {
        Ok(Self(Regex::new(pattern)?))
    }
}

impl Probe for Notice {
    fn end(&mut self, Outcome { reply, .. }: &Outcome) -> Result<Found> {
        let pattern = &self.0;
        ensure!(!reply.dropped_notices(), "the step raises too many NOTICEs to search");
        let matches: Vec<_> =
            reply.notices.iter().filter_map(|notice| pattern.captures(notice)).collect();
        let [only] = &matches[..] else {
            ensure!(
                matches.is_empty(),
                "{} NOTICEs match '{pattern}', where one is needed",
                matches.len()
            );
            let seen: Vec<_> = reply.notices.iter().take(5).map(|notice| quoted(notice)).collect();
            let seen = if seen.is_empty() { "none".into() } else { seen.join(", ") };
            return Ok(Err(format!("no NOTICE matches '{pattern}'. Those that came: {seen}")));
        };
        let text = only.get(1).map_or("", |group| group.as_str());
        match number(text) {
            Some(value) => Ok(Ok(value)),
            None => bail!("'{pattern}' captures {}, which is not a number", quoted(text)),
        }
    }
}
