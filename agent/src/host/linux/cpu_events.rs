//! The CPU's own counters, for user space.

use crate::{files, host::CpuEvent};
use anyhow::{Result, ensure};
use nix::unistd::Pid;
use perf_event::{Builder, CountAndTime, Counter, events::Hardware};
use std::{fs, io, path::Path, path::PathBuf};

/// Where in a generic event's number the kernel takes the type of a PMU.
const PMU_SHIFT: u32 = 32;

/// Follows some processes, and the children that they start from now on. Each has a counter for each kind of core.
pub(crate) struct CpuEvents(Vec<Vec<Counter>>);

impl CpuEvents {
    pub(crate) fn start(event: CpuEvent, processes: &[Pid]) -> Result<Self> {
        let configs = configs(event, Path::new("/sys/bus/event_source/devices"));
        let mut counters = Vec::new();
        for pid in processes {
            let open = |config: &u64| {
                let mut builder = Builder::new().observe_pid(pid.as_raw());
                // The library's default type is that of the generic events.
                builder.inherit(true).attrs_mut().config = *config;
                builder.build()
            };
            match configs.iter().map(open).collect::<io::Result<Vec<_>>>() {
                Err(error) if error.raw_os_error() == Some(nix::libc::ESRCH) => {}
                of_process => counters.push(of_process?),
            }
        }
        counters.iter_mut().flatten().try_for_each(Counter::enable)?;
        Ok(Self(counters))
    }

    pub(crate) fn read(&mut self) -> Result<f64> {
        let count = |of_process: &mut Vec<Counter>| {
            let parts = of_process.iter_mut().map(Counter::read_count_and_time);
            total(&parts.collect::<io::Result<Vec<_>>>()?)
        };
        self.0.iter_mut().map(count).sum()
    }
}

/// A hybrid CPU has a PMU for each kind of core, and an event that names none counts on only one kind.
fn configs(event: CpuEvent, pmus: &Path) -> Vec<u64> {
    let generic = match event {
        CpuEvent::Instructions => Hardware::INSTRUCTIONS,
        CpuEvent::Cycles => Hardware::CPU_CYCLES,
    } as u64;
    let of_cores = |pmu: PathBuf| {
        let read = |name| fs::read_to_string(pmu.join(name)).ok();
        // Other PMUs have a `cpumask` instead.
        read("cpus").filter(|cores| !cores.trim().is_empty())?;
        Some((read("type")?.trim().parse::<u64>().ok()? << PMU_SHIFT) | generic)
    };
    let named: Vec<_> = files::listed(pmus).filter_map(of_cores).collect();
    if named.len() > 1 { named } else { vec![generic] }
}

/// Each part runs only while the process is on its kind of core.
fn total(parts: &[CountAndTime]) -> Result<f64> {
    let enabled = parts.iter().map(|part| part.time_enabled).min().unwrap_or(0);
    ensure!(
        parts.iter().map(|part| part.time_running).sum::<u64>() >= enabled / 100 * 99,
        "the CPU counted only part of the time"
    );
    Ok(parts.iter().map(|part| part.count as f64).sum())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn event_is_opened_for_each_kind_of_core() {
        let pmus = tempfile::tempdir().unwrap();
        let with = |name: &str, number: &str, list: &str| {
            let pmu = pmus.path().join(name);
            fs::create_dir(&pmu).unwrap();
            fs::write(pmu.join("type"), format!("{number}\n")).unwrap();
            fs::write(pmu.join(list), "0-3\n").unwrap();
            let mut configs = configs(CpuEvent::Instructions, pmus.path());
            configs.sort();
            configs
        };
        assert_eq!(with("uncore_imc", "20", "cpumask"), [1]);
        assert_eq!(with("cpu_core", "4", "cpus"), [1]);
        assert_eq!(with("cpu_atom", "10", "cpus"), [0x4_0000_0001, 0xa_0000_0001]);
        // PERF_TYPE_HARDWARE.
        assert_eq!(Builder::new().attrs().type_, 0);
    }

    #[test]
    fn kinds_of_core_add_up_if_together_they_cover_the_time() {
        let part = |count, time_running| CountAndTime { count, time_enabled: 1000, time_running };
        assert_eq!(total(&[part(70, 600), part(20, 400)]).unwrap(), 90.0);
        assert!(total(&[part(70, 600), part(10, 200)]).is_err());
    }
}
