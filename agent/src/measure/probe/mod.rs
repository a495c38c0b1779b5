//! The sources of values. Each is one file, and one arm of `of`.

mod explain;
mod memory;
mod notice;
mod outcome;
mod result;
mod time;
mod tps;

pub(super) use outcome::{Outcome, Probe};

use anyhow::Result;
use pgduel_model::plan::Metric;

pub(super) fn of(metric: &Metric) -> Result<Box<dyn Probe + '_>> {
    Ok(match metric {
        Metric::Time => Box::new(time::Time),
        Metric::Result => Box::new(result::FirstValue),
        Metric::Notice(pattern) => Box::new(notice::Notice::new(pattern)?),
        Metric::Explain(timer) => Box::new(explain::Explain { timer }),
        Metric::PeakMemory => Box::new(memory::PeakMemory::default()),
        Metric::Tps => Box::new(tps::Tps),
    })
}
