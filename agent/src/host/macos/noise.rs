//! What makes a Mac noisy, as far as it tells.

use crate::command::output;
use pgduel_model::{CoreList, event::Conditions};
use std::process::Command;
use std::time::{Duration, Instant};
use sysinfo::{CpuRefreshKind, RefreshKind, System};

/// Of all cores, since a Mac pins nothing.
pub(in crate::host) struct CoreWatch {
    system: Option<System>,
    start: Instant,
}

impl CoreWatch {
    pub(in crate::host) fn start(_: Option<CoreList>) -> Self {
        // Without a first usage, it stays zero if the watch is too short for a refresh.
        let wanted = RefreshKind::nothing().with_cpu(CpuRefreshKind::nothing());
        Self { system: System::new_with_specifics(wanted).ok(), start: Instant::now() }
    }

    pub(in crate::host) fn busy_and_stolen(self) -> (Duration, Option<Duration>) {
        let percent: f32 = self.system.map_or(0.0, |mut system| {
            system.refresh_cpu_usage();
            system.cpus().iter().map(sysinfo::Cpu::usage).sum()
        });
        (self.start.elapsed().mul_f32(percent / 100.0), None)
    }
}

pub(in crate::host) fn swapped_pages() -> Option<u64> {
    let count = |line: &str| {
        let last = line.strip_prefix("Swap")?.split_whitespace().last()?;
        last.trim_end_matches('.').parse::<u64>().ok()
    };
    Some(output(&mut Command::new("vm_stat")).ok()?.lines().filter_map(count).sum())
}

/// Those that need no watching.
pub(in crate::host) fn standing_conditions() -> Conditions {
    let power = output(Command::new("pmset").args(["-g", "ps"])).ok();
    let on_battery = power.map(|text| text.contains("'Battery Power'"));
    Conditions { on_battery, ..Conditions::default() }
}
