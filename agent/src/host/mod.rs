//! All that differs between Linux and macOS.

#[cfg(target_os = "linux")]
mod linux;
#[cfg(target_os = "macos")]
mod macos;

#[cfg(target_os = "linux")]
pub(crate) use linux::*;
#[cfg(target_os = "macos")]
pub(crate) use macos::*;

use pgduel_model::event::Host;
use std::path::Path;
use sysinfo::{CpuRefreshKind, MemoryRefreshKind, RefreshKind, System};

/// What a process has used so far.
pub(crate) struct Usage {
    pub cpu: std::time::Duration,
    /// Ready to run, but waiting for a core.
    pub queued: std::time::Duration,
    /// Voluntary context switches, where the system counts them.
    pub sleeps: Option<u64>,
    pub peak_bytes: u64,
}

/// Within a container's limit, if there is one.
pub(crate) fn available_memory() -> u64 {
    let Ok(system) = System::new_with_specifics(
        RefreshKind::nothing().with_memory(MemoryRefreshKind::nothing().with_ram()),
    ) else {
        return 0;
    };
    let limit = system
        .cgroup_limits()
        .map_or(u64::MAX, |limits| limits.total_memory.saturating_sub(limits.rss));
    system.available_memory().min(limit)
}

pub(crate) fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

/// This machine, with the file system that holds `dir`.
pub(crate) fn describe(dir: &Path) -> Host {
    let wanted = RefreshKind::nothing()
        .with_cpu(CpuRefreshKind::nothing())
        .with_memory(MemoryRefreshKind::nothing().with_ram());
    let system = System::new_with_specifics(wanted).ok();
    let name =
        [System::name(), System::os_version()].into_iter().flatten().collect::<Vec<_>>().join(" ");
    Host {
        os: std::env::consts::OS.into(),
        arch: std::env::consts::ARCH.into(),
        os_version: format!("{name}, kernel {}", System::kernel_version().unwrap_or_default()),
        cpu: system
            .as_ref()
            .and_then(|system| system.cpus().first())
            .map(|cpu| cpu.brand().trim().to_owned())
            .unwrap_or_default(),
        cores: cores(),
        memory_bytes: system.map_or(0, |system| system.total_memory()),
        file_system: file_system(dir).unwrap_or_else(|| "unknown file system".into()),
    }
}
