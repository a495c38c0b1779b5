//! The number that the last statement returns.

use super::outcome::{Found, Outcome, Probe, number, quoted};
use anyhow::Result;

pub(super) struct FirstValue;

impl Probe for FirstValue {
    fn end(&mut self, outcome: &Outcome) -> Result<Found> {
        Ok(match &outcome.reply.first_value {
            None => Err("the last statement gave no row, so there is no result".into()),
            Some(None) => Err("the result is NULL, not a number".into()),
            Some(Some(text)) => {
                number(text).ok_or_else(|| format!("the result {} is not a number", quoted(text)))
            }
        })
    }
}
