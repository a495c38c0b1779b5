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
