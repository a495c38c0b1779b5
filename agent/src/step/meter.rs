//! From what a step's repeats gave to its numbers. Each metric is one arm of `Meter::value`.

use super::expect::{self, Rows};
use super::outcome::{Found, Outcome};
use super::{explain, memory::PeakMemory, printed};
use crate::postgres::{Reply, number, quoted};
use anyhow::{Context, Result, bail, ensure};
use nix::unistd::Pid;
use pgduel_model::plan::{Expect, Measure, Metric, Step};
use pgduel_model::{limits, sql};
use regex::Regex;

/// Collects the values of each repeat of one arm's step.
pub(super) struct Meter<'a> {
    step: &'a Step,
    /// Its measure, and then each extra, with their values.
    gauges: Vec<(&'a Measure, Vec<f64>)>,
    notice: Option<Regex>,
    memory: Option<PeakMemory>,
    /// So far, and without its values.
    means: Means,
}

/// What a whole step gave.
#[derive(Default)]
pub(crate) struct Means {
    /// Of one repeat: for its measure, and then for each extra. `None` where there is no value.
    pub values: Vec<Option<f64>>,
    /// The number of the first repeat.
    pub first: u64,
    pub repeats: u64,
    /// pgbench's, in all.
    pub transactions: u64,
    /// The TPS of each interval, through all repeats.
    pub timeline: Vec<f64>,
    /// Only where they are expected to stay the same.
    pub rows: Rows,
    /// The gist of the last but one, and of the last.
    pub last_replies: [u64; 2],
}

impl<'a> Meter<'a> {
    pub(super) fn new(step: &'a Step, first: u64) -> Result<Self> {
        Ok(Self {
            step,
            gauges: step.measures().map(|measure| (measure, Vec::new())).collect(),
            notice: if let Some(Metric::Notice(pattern)) = step.metric() {
                Some(Regex::new(pattern)?)
            } else {
                None
            },
            memory: None,
            means: Means { first, ..Means::default() },
        })
    }

    pub(super) fn drop_gauges(&mut self) {
        self.gauges.clear();
    }

    fn own_metric(&self) -> Option<&'a Metric> {
        self.gauges.first().map(|(measure, _)| &measure.metric)
    }

    pub(super) fn statements(&self, repeat: u64) -> Result<Vec<String>> {
        let mut statements = sql::statements(self.step.sql(), repeat)?;
        if let (Some(Metric::Explain(field)), Some(last)) =
            (self.own_metric(), statements.last_mut())
        {
            last.insert_str(0, &explain::command(field));
        }
        Ok(statements)
    }

    /// Call while a repeat runs on this backend, and first just before it does.
    pub(super) fn watch(&mut self, backend: Pid) {
        if self.own_metric() == Some(&Metric::PeakMemory) {
            self.memory.get_or_insert_with(|| PeakMemory::watch(backend));
        }
    }

    pub(super) fn add(&mut self, repeat: u64, outcome: &Outcome) -> Result<()> {
        let means = &mut self.means;
        means.repeats += 1;
        means.transactions += outcome.transactions;
        means.timeline.extend(outcome.timeline.iter().flat_map(|it| &it.intervals));
        means.timeline.truncate(limits::INTERVALS);
        means.last_replies = [means.last_replies[1], outcome.reply.gist()];
        match &self.step.expect {
            Some(Expect::Value(value)) => {
                expect::check_value(&value.render(repeat)?, &outcome.reply)?
            }
            Some(Expect::Same) => means.rows.add(&outcome.reply),
            Some(Expect::Different) | None => {}
        }
        for at in 0..self.gauges.len() {
            let measure = self.gauges[at].0;
            match self.value(&measure.metric, outcome)? {
                Some(Ok(value)) => self.gauges[at].1.push(value),
                Some(Err(missing)) if !measure.optional => bail!(missing),
                _ => {}
            }
        }
        Ok(())
    }

    /// `None` for a counter, which is read around a whole step.
    fn value(&mut self, metric: &Metric, outcome: &Outcome) -> Result<Option<Found>> {
        let Outcome { seconds, reply, tps, latencies, .. } = outcome;
        Ok(match metric {
            Metric::Time => Some(Ok(*seconds)),
            Metric::Tps => tps.map(Ok),
            // Its transactions are not independent, so the run is the sample.
            Metric::Latency(percent) => {
                latencies.as_ref().map(|all| Ok(all.value_at_percentile(*percent) as f64 / 1e6))
            }
            Metric::Worst => outcome.timeline.as_ref().map(|it| Ok(it.worst)),
            Metric::Output(pattern) => Some(printed::find(pattern, &outcome.printed)?),
            Metric::Result => Some(match &reply.first_value {
                None => Err("the last statement gave no row, so there is no result".into()),
                Some(None) => Err("the result is NULL, not a number".into()),
                Some(Some(text)) => number(text)
                    .ok_or_else(|| format!("the result {} is not a number", quoted(text))),
            }),
            Metric::Notice(_) => {
                self.notice.as_ref().map(|pattern| in_notice(pattern, reply)).transpose()?
            }
            Metric::Explain(field) => {
                let text = reply.first_value.clone().flatten().unwrap_or_default();
                let output: serde_json::Value = serde_json::from_str(&text).unwrap_or_default();
                Some(
                    explain::find(&output[0], field)?
                        .map(|it| if metric.is_count() { it } else { it / 1e3 }),
                )
            }
            Metric::PeakMemory => {
                self.memory.take().map(PeakMemory::bytes).transpose()?.map(|it| Ok(it as f64))
            }
            Metric::Counter(_) => None,
        })
    }

    pub(super) fn means(self) -> Result<Means> {
        let values = self.gauges.iter().map(|(_, values)| mean(values, self.means.repeats));
        Ok(Means { values: values.collect::<Result<_>>()?, ..self.means })
    }
}

/// The number in the one NOTICE that matches.
fn in_notice(pattern: &Regex, reply: &Reply) -> Result<Found> {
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
    number(text)
        .map(Ok)
        .with_context(|| format!("'{pattern}' captures {}, which is not a number", quoted(text)))
}

fn mean(values: &[f64], repeats: u64) -> Result<Option<f64>> {
    let count = values.len();
    ensure!(
        count == 0 || count as u64 == repeats,
        "only {count} of {repeats} repeats gave a value"
    );
    // Measured from the first, so that equal values give exactly that value.
    let mean = values
        .first()
        .map(|first| first + values.iter().map(|value| value - first).sum::<f64>() / count as f64);
    ensure!(mean.is_none_or(f64::is_finite), "the values are too large to average");
    Ok(mean)
}
