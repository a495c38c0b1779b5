//! The sources of values. Each is one file, and one arm of `of`.

mod explain;
mod latency;
mod memory;
mod notice;
mod outcome;
mod result;
mod time;
mod tps;

pub(super) use outcome::{Outcome, Probe, number, quoted};

use anyhow::Result;
use pgduel_model::plan::Metric;

/// `None` for a counter, which is read around a whole step.
pub(super) fn of(metric: &Metric) -> Result<Option<Box<dyn Probe + '_>>> {
    Ok(Some(match metric {
        Metric::Time => Box::new(time::Time),
        Metric::Result => Box::new(result::FirstValue),
        Metric::Notice(pattern) => Box::new(notice::Notice::new(pattern)?),
        Metric::Explain(field) => Box::new(explain::Explain { field, is_time: !metric.is_count() }),
        Metric::PeakMemory => Box::new(memory::PeakMemory::default()),
        Metric::Tps => Box::new(tps::Tps),
        Metric::Latency(percent) => Box::new(latency::Latency { percent: *percent }),
        Metric::Counter(_) => return Ok(None),
    }))
}
