//! A step's `repeat`, and `--repeat`.

use super::node::{Names, Table};
use super::{Overrides, SpecError};
use crate::{limits, param::parse_integer};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Repeat {
    Times(u64),
    Auto,
}

impl Repeat {
    pub(super) fn most(self) -> u64 {
        if let Self::Times(count) = self { count } else { limits::AUTO_REPEAT }
    }
}

impl std::str::FromStr for Repeat {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match parse_integer(text) {
            Some(count @ 1..=limits::REPEAT) => Ok(Self::Times(count as u64)),
            _ if text == "auto" => Ok(Self::Auto),
            _ => Err(format!(
                "`repeat` must be \"auto\" or an integer from 1 to {}, but is {text}",
                limits::REPEAT
            )),
        }
    }
}

/// `action` is the key that says what the step does.
pub(super) fn read(
    table: &Table,
    action: &str,
    overrides: &Overrides,
    names: &Names,
) -> Result<Option<Repeat>, SpecError> {
    let is_timed_sql = ["sql", "file", "queries"].contains(&action)
        && table.get("measure").is_some()
        && table.get("background").is_none();
    let own =
        table.read("repeat", |node| match node.scalar(names)?.to_string().parse() {
            Ok(Repeat::Auto) if !is_timed_sql => Err(node
                .error("`repeat = \"auto\"` is for SQL with a `measure`; give this step a count")),
            parsed => parsed.map_err(|message| node.error(message).of_values()),
        })?;
    Ok(overrides.repeat.filter(|_| is_timed_sql).or(own))
}
