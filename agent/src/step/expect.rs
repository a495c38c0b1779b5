//! Catches an arm that is fast because it is wrong.

use crate::postgres::{Reply, quoted};
use anyhow::{Result, ensure};

fn first_value(reply: &Reply) -> String {
    match &reply.first_value {
        None => "no row".into(),
        Some(None) => "NULL".into(),
        Some(Some(text)) => quoted(text),
    }
}

/// `1.50` is `1.5`, but long integers are not rounded.
pub(super) fn check_value(expected: &str, reply: &Reply) -> Result<()> {
    let is_equal = |found: &String| {
        let has_fraction = expected.contains('.') || found.contains('.');
        found == expected
            || has_fraction && found.parse::<f64>().is_ok_and(|found| Ok(found) == expected.parse())
    };
    ensure!(
        reply.first_value.iter().flatten().any(is_equal),
        "expected {}, but got {}",
        quoted(expected),
        first_value(reply)
    );
    Ok(())
}

/// The rows that a step gave over all its repeats.
#[derive(Clone, Default)]
pub(crate) struct Rows {
    count: u64,
    hash: u64,
    start: Option<String>,
}

impl Rows {
    pub(super) fn add(&mut self, reply: &Reply) {
        self.count += reply.rows;
        self.hash = self.hash.wrapping_mul(31).wrapping_add(reply.rows_hash);
        self.start.get_or_insert_with(|| first_value(reply));
    }

    /// `first` are the first rows that the step gave at this point, in that arm.
    pub(crate) fn check_against(&self, first: &Self, arm: &str) -> Result<()> {
        let describe = |it: &Self| {
            format!("{} rows, starting with {}", it.count, it.start.as_deref().unwrap_or_default())
        };
        ensure!(
            (first.count, first.hash) == (self.count, self.hash),
            "its rows differ from those of an earlier sample of arm {arm}: {}, against {}",
            describe(self),
            describe(first)
        );
        Ok(())
    }
}
