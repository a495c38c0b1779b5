//! All that differs between Linux and macOS.

#[cfg(any(target_os = "macos", test))]
mod install_names;
#[cfg(target_os = "linux")]
mod linux;
mod load;
#[cfg(target_os = "macos")]
mod macos;
mod page_cache;
mod paths;
mod pinning;
mod topology;

#[cfg(target_os = "linux")]
pub(crate) use linux::*;
pub(crate) use load::{OtherLoad, Watch};
#[cfg(target_os = "macos")]
pub(crate) use macos::*;
pub(crate) use page_cache::cached_bytes;
pub(crate) use paths::{has_program, pkg_config_path, search_path};
pub use pinning::given_cores;
pub(crate) use pinning::{Pinned, may_pin, one_core, quiet_cores, split_cores};

use pgduel_model::event::Host;
use std::path::Path;
use sysinfo::{
    CpuRefreshKind, MemoryRefreshKind, ProcessRefreshKind, ProcessesToUpdate, RefreshKind, System,
};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Profiler {
    Perf,
    Sample,
}

pub(crate) const PROFILER: Profiler =
    if cfg!(target_os = "macos") { Profiler::Sample } else { Profiler::Perf };

/// macOS charges a page of shared memory to every process that has touched it.
pub(crate) const COUNTS_SHARED_AS_PRIVATE: bool = cfg!(target_os = "macos");

/// What a process has used so far.
pub(crate) struct Usage {
    pub cpu: std::time::Duration,
    /// Ready to run, but waiting for a core.
    pub queued: std::time::Duration,
    /// Voluntary context switches, where the system counts them.
    pub sleeps: Option<u64>,
    /// Its own memory at its highest. On macOS that includes the shared buffers that it has touched.
    pub peak_bytes: u64,
    /// The shared memory that it has touched, where `peak_bytes` leaves that out.
    pub shared_bytes: u64,
}

/// The kernel brings its figures up to date when a process leaves the CPU.
pub(crate) fn usage_at_rest(backend: nix::unistd::Pid) -> anyhow::Result<Usage> {
    wait_until_off_cpu(backend);
    usage(backend).ok_or_else(|| anyhow::anyhow!("the backend has gone"))
}

/// What a process is doing at one moment. Of several threads', the last in this order counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Activity {
    /// With the CPU time that it has used, which shows whether it woke between two looks.
    Asleep(std::time::Duration),
    /// Or ready to, or ending.
    Running,
    #[cfg_attr(target_os = "macos", expect(dead_code, reason = "macOS does not tell"))]
    WaitingForDisk,
}

/// In bytes, within the limits of this process's cgroup and those above it.
pub(crate) struct Memory {
    pub total: u64,
    pub available: u64,
}

pub(crate) fn memory() -> Option<Memory> {
    let wanted = RefreshKind::nothing().with_memory(MemoryRefreshKind::nothing().with_ram());
    let (mut system, own) =
        (System::new_with_specifics(wanted).ok()?, sysinfo::get_current_pid().ok()?);
    system.refresh_processes_specifics(
        ProcessesToUpdate::Some(&[own]),
        false,
        ProcessRefreshKind::nothing(),
    );
    let limits = system.process(own).and_then(sysinfo::Process::cgroup_limits);
    let (limit, used) = limits.map_or((u64::MAX, 0), |limits| (limits.total_memory, limits.rss));
    // Not `available_memory`, which on macOS counts the active pages of all processes as available.
    let available = system.total_memory().saturating_sub(system.used_memory());
    Some(Memory {
        total: system.total_memory().min(limit),
        available: available.min(limit.saturating_sub(used)),
    })
}

/// The processes that have this `NAME=value`, as far as the caller may see.
pub(crate) fn with_variable(variable: &str) -> Vec<nix::unistd::Pid> {
    let wanted =
        ProcessRefreshKind::nothing().without_tasks().with_environ(sysinfo::UpdateKind::Always);
    let system = System::new_with_specifics(RefreshKind::nothing().with_processes(wanted));
    let all = system.iter().flat_map(|system| system.processes().values());
    let found = all.filter(|process| process.environ().iter().any(|it| it == variable));
    found.map(|process| nix::unistd::Pid::from_raw(process.pid().as_u32() as i32)).collect()
}

/// What a CPU can count.
#[derive(Clone, Copy)]
pub(crate) enum CpuEvent {
    Instructions,
    Cycles,
}

pub(crate) fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

/// This machine, with the file system that holds `dir`.
pub(crate) fn describe(dir: &Path, pgduel_version: &str) -> Host {
    let wanted = RefreshKind::nothing().with_cpu(CpuRefreshKind::nothing());
    let system = System::new_with_specifics(wanted).ok();
    let cpu = system.as_ref().and_then(|system| system.cpus().first());
    let name =
        [System::name(), System::os_version()].into_iter().flatten().collect::<Vec<_>>().join(" ");
    Host {
        os: std::env::consts::OS.into(),
        arch: std::env::consts::ARCH.into(),
        os_version: format!("{name}, kernel {}", System::kernel_version().unwrap_or_default()),
        cpu: cpu.map_or("", |cpu| cpu.brand().trim()).to_owned(),
        pgduel_version: Some(pgduel_version.to_owned()).filter(|version| !version.is_empty()),
        cores: cores(),
        memory_bytes: memory().map_or(0, |memory| memory.total),
        file_system: file_system(dir).unwrap_or_else(|| "unknown file system".into()),
    }
}
