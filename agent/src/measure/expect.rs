//! Catches an arm that is fast because it is wrong.

use crate::postgres::Reply;
use anyhow::{Result, ensure};
use pgduel_model::limits;
use std::cell::RefCell;
use std::collections::HashMap;

fn first_value(reply: &Reply) -> String {
    match &reply.first_value {
        None => "no row".into(),
        Some(None) => "NULL".into(),
        Some(Some(text)) => format!("{:?}", limits::clip(text, 200)),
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
        "expected {:?}, but got {}",
        limits::clip(expected, 200),
        first_value(reply)
    );
    Ok(())
}

/// The rows that a step gave over all its repeats.
#[derive(Clone, Default)]
pub(super) struct Answer {
    rows: u64,
    hash: u64,
    start: Option<String>,
}

impl Answer {
    pub(super) fn add(&mut self, reply: &Reply) {
        self.rows += reply.rows;
        self.hash = self.hash.wrapping_mul(31).wrapping_add(reply.rows_hash);
        self.start.get_or_insert_with(|| first_value(reply));
    }

    fn describe(&self) -> String {
        format!("{} rows, starting with {}", self.rows, self.start.as_deref().unwrap_or_default())
    }
}

/// By step: the first answer at a point, and the arm that gave it.
#[derive(Clone, Default)]
pub(crate) struct Answers(RefCell<HashMap<usize, (String, Answer)>>);

impl Answers {
    pub(super) fn check(&self, step: usize, arm: &str, answer: &Answer) -> Result<()> {
        let mut answers = self.0.borrow_mut();
        let (first_arm, first) =
            answers.entry(step).or_insert_with(|| (arm.to_owned(), answer.clone()));
        ensure!(
            (first.rows, first.hash) == (answer.rows, answer.hash),
            "its rows differ from those of an earlier sample of arm {first_arm}: {}, against {}",
            answer.describe(),
            first.describe()
        );
        Ok(())
    }
}
