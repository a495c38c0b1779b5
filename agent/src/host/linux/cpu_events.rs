//! The CPU's own counters, for user space.

use crate::host::CpuEvent;
use anyhow::{Result, ensure};
use nix::unistd::Pid;
use perf_event::{Builder, Counter, events::Hardware};

/// Follows some processes, and the children that they start from now on.
pub(crate) struct CpuEvents(Vec<Counter>);

impl CpuEvents {
    pub(crate) fn start(event: CpuEvent, processes: &[Pid]) -> Result<Self> {
        let kind = match event {
            CpuEvent::Instructions => Hardware::INSTRUCTIONS,
            CpuEvent::Cycles => Hardware::CPU_CYCLES,
        };
        let mut counters = Vec::new();
        for pid in processes {
            let mut builder = Builder::new().observe_pid(pid.as_raw()).kind(kind);
            builder.inherit(true);
            match builder.build() {
                Err(error) if error.raw_os_error() == Some(nix::libc::ESRCH) => {}
                counter => counters.push(counter?),
            }
        }
        counters.iter_mut().try_for_each(Counter::enable)?;
        Ok(Self(counters))
    }

    pub(crate) fn read(&mut self) -> Result<f64> {
        let count = |counter: &mut Counter| {
            let read = counter.read_count_and_time()?;
            ensure!(
                read.time_running >= read.time_enabled / 100 * 99,
                "the CPU counted only part of the time"
            );
            Ok(read.count as f64)
        };
        self.0.iter_mut().map(count).sum()
    }
}
