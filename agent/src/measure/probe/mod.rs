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
use pgduel_model::{Concern, event::Warning, plan::Metric};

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

/// What a metric means on a host that counts shared pages as a process's own.
pub(super) fn caution(metric: &Metric, counts_shared_as_private: bool) -> Option<Warning> {
    let finding =
        "On macOS a backend's peak memory includes the shared buffers that it has touched.";
    (counts_shared_as_private && *metric == Metric::PeakMemory)
        .then(|| Concern::MemoryIncludesBuffers.warning(finding))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_macs_peak_memory_includes_buffers() {
        let code = |(metric, is_mac)| caution(&metric, is_mac).map(|it| it.code);
        let all = [(Metric::PeakMemory, true), (Metric::PeakMemory, false), (Metric::Time, true)]
            .map(code);
        assert_eq!(all, [Some("memory-includes-buffers".into()), None, None]);
    }
}
