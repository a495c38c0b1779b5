//! From what a step's statements gave to its number.

use super::expect::{self, Answer};
use crate::postgres::Reply;
use anyhow::{Result, bail, ensure};
use pgduel_model::plan::{Expect, Measure, Metric, Step};
use pgduel_model::{limits, sql};
use regex::Regex;

/// Collects the value of each repeat of one arm's step.
pub(super) struct Meter<'a> {
    step: &'a Step,
    pattern: Option<Regex>,
    values: Vec<f64>,
    repeats: u64,
    pub answer: Answer,
}

impl<'a> Meter<'a> {
    pub(super) fn new(step: &'a Step) -> Result<Self> {
        let pattern = match &step.measure {
            Some(Measure { metric: Metric::Notice(pattern), .. }) => Some(Regex::new(pattern)?),
            _ => None,
        };
        Ok(Self { step, pattern, values: Vec::new(), repeats: 0, answer: Answer::default() })
    }

    pub(super) fn statements(&self, repeat: u64) -> Result<Vec<String>> {
        let mut statements = sql::statements(&self.step.sql, repeat)?;
        if let (Some(Measure { metric: Metric::Explain(_), .. }), Some(last)) =
            (&self.step.measure, statements.last_mut())
        {
            last.insert_str(0, "EXPLAIN (ANALYZE, TIMING OFF, FORMAT JSON) ");
        }
        Ok(statements)
    }

    /// `observed` is the value of a metric that is not in the reply.
    pub(super) fn add(&mut self, observed: f64, reply: &Reply) -> Result<()> {
        self.repeats += 1;
        match &self.step.expect {
            Some(Expect::Value(value)) => expect::check_value(&value.render(self.repeats)?, reply)?,
            Some(Expect::Same) => self.answer.add(reply),
            None => {}
        }
        let Some(measure) = &self.step.measure else { return Ok(()) };
        let value = match (&measure.metric, &self.pattern) {
            (_, Some(pattern)) => notice(pattern, reply)?,
            (Metric::Result, _) => result(reply),
            (Metric::Explain(timer), _) => explain(timer, reply),
            (Metric::Time | Metric::Notice(_) | Metric::PeakMemory | Metric::Tps, _) => {
                Ok(observed)
            }
        };
        match value {
            Ok(value) => self.values.push(value),
            Err(_) if measure.optional => {}
            Err(missing) => bail!(missing),
        }
        Ok(())
    }

    /// The mean of one repeat; `None` for a step that yields nothing.
    pub(super) fn mean(&self) -> Result<Option<f64>> {
        let count = self.values.len();
        ensure!(
            count == 0 || count as u64 == self.step.repeat,
            "only {count} of {} repeats gave a value",
            self.step.repeat
        );
        // Measured from the first, so that equal values give exactly that value.
        let mean = self.values.first().map(|first| {
            first + self.values.iter().map(|value| value - first).sum::<f64>() / count as f64
        });
        ensure!(mean.is_none_or(f64::is_finite), "the values are too large to average");
        Ok(mean)
    }
}

/// A value, or else what came in its place.
type Found = std::result::Result<f64, String>;

fn number(text: &str) -> Option<f64> {
    text.trim().parse().ok().filter(|number: &f64| number.is_finite())
}

fn quoted(text: &str) -> String {
    format!("{:?}", limits::clip(text, 200))
}

fn result(reply: &Reply) -> Found {
    match &reply.first_value {
        None => Err("the last statement gave no row, so there is no result".into()),
        Some(None) => Err("the result is NULL, not a number".into()),
        Some(Some(text)) => {
            number(text).ok_or_else(|| format!("the result {} is not a number", quoted(text)))
        }
    }
}

fn notice(pattern: &Regex, reply: &Reply) -> Result<Found> {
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

fn explain(timer: &str, reply: &Reply) -> Found {
    let text = reply.first_value.clone().flatten().unwrap_or_default();
    let plans: serde_json::Value = serde_json::from_str(&text).unwrap_or_default();
    let milliseconds = plans[0][timer]
        .as_f64()
        .ok_or_else(|| format!("EXPLAIN gave no {timer}, but {}", quoted(&text)))?;
    Ok(milliseconds / 1e3)
}
