//! What the scheduler knows of a process, and where it may run.

use super::stat;
use crate::host::Usage;
use anyhow::{Context, Result};
use nix::sched::{CpuSet, sched_getaffinity, sched_setaffinity};
use nix::unistd::{Pid, SysconfVar, sysconf};
use std::fs;
use std::time::{Duration, Instant};

const THIS_THREAD: Pid = Pid::from_raw(0);

/// Time on a CPU, and time waiting for one. Without CONFIG_PARAVIRT_TIME_ACCOUNTING, the first
/// includes what the hypervisor steals.
fn schedstat(pid: Pid) -> Option<(Duration, Duration)> {
    let text = fs::read_to_string(format!("/proc/{pid}/schedstat")).ok()?;
    let mut fields = text.split(' ').map(|field| field.parse().ok().map(Duration::from_nanos));
    fields.next()?.zip(fields.next()?)
}

pub(crate) fn can_stop_backends() -> bool {
    schedstat(Pid::this()).is_some_and(|(cpu, _)| !cpu.is_zero())
}

pub(super) fn ticks(count: u64) -> Duration {
    Duration::from_secs(count) / sysconf(SysconfVar::CLK_TCK).ok().flatten().unwrap_or(100) as u32
}

/// The sum of these fields of /proc/PID/stat, which count clock ticks.
pub(super) fn stat_time(pid: Pid, fields: std::ops::Range<usize>) -> Option<Duration> {
    Some(ticks(stat(pid)?.get(fields)?.iter().filter_map(|field| field.parse::<u64>().ok()).sum()))
}

/// The number after a key, in a file with a key on each line.
pub(super) fn number_after(text: &str, key: &str) -> Option<u64> {
    text.lines().find_map(|line| line.strip_prefix(key))?.split_whitespace().next()?.parse().ok()
}

pub(crate) fn usage(pid: Pid) -> Option<Usage> {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    let (cpu, queued) =
        schedstat(pid).or_else(|| Some((stat_time(pid, 11..13)?, Duration::ZERO)))?;
    // A sandbox that imitates Linux may give 0 for what it does not count.
    let sleeps = number_after(&status, "voluntary_ctxt_switches:").filter(|_| can_stop_backends());
    let bytes = |key| number_after(&status, key).unwrap_or(0) * 1024;
    // The high-water mark includes the shared buffers and the program's text, which hardly shrink.
    let peak_bytes = bytes("VmHWM:").saturating_sub(bytes("RssShmem:") + bytes("RssFile:"));
    Some(Usage { cpu, queued, sleeps, peak_bytes })
}

pub(crate) fn private_memory(pid: Pid) -> Option<u64> {
    Some(number_after(&fs::read_to_string(format!("/proc/{pid}/status")).ok()?, "RssAnon:")? * 1024)
}

/// The CPU time of a postmaster's other children, also of those that have exited.
pub(crate) fn helpers_cpu(postmaster: Pid, backend: Pid) -> Duration {
    let pids = fs::read_dir("/proc")
        .into_iter()
        .flatten()
        .flatten()
        .filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    let children = pids
        .map(Pid::from_raw)
        .filter(|pid| *pid != backend && super::parent(*pid) == Some(postmaster));
    let living: Duration = children.filter_map(usage).map(|usage| usage.cpu).sum();
    living + stat_time(postmaster, 13..15).unwrap_or_default()
}

/// Waits until a process is asleep or stopped, and its counters stand still.
pub(crate) fn wait_until_off_cpu(pid: Pid) {
    let start = Instant::now();
    let mut last = None;
    while start.elapsed() < Duration::from_secs(5) {
        // The state changes a moment before the process leaves the CPU.
        let now = stat(pid).is_none_or(|fields| fields[0] != "R").then(|| schedstat(pid));
        if now.is_some() && now == last {
            return;
        }
        last = now;
        std::thread::yield_now();
    }
}

/// While this lives, the backends share one of the cores that pgduel may use, and the calling
/// thread keeps to another, if there is one.
pub(crate) struct OneCore {
    allowed: CpuSet,
    backends: Vec<Pid>,
}

impl OneCore {
    pub(crate) fn share(backends: Vec<Pid>) -> Result<Self> {
        let this = Self { allowed: sched_getaffinity(THIS_THREAD)?, backends };
        let cores: Vec<_> =
            (0..CpuSet::count()).filter(|core| this.allowed.is_set(*core) == Ok(true)).collect();
        let only = |core: usize| {
            let mut set = CpuSet::new();
            set.set(core).map(|()| set)
        };
        let (shared, own) =
            super::cores::choose("/sys".as_ref(), &cores).context("pgduel may use no core")?;
        for backend in &this.backends {
            sched_setaffinity(*backend, &only(shared)?).map_err(|error| {
                anyhow::anyhow!("cannot pin a backend to a core ({error}); try --method alternate")
            })?;
        }
        sched_setaffinity(THIS_THREAD, &only(own)?)?;
        Ok(this)
    }
}

impl Drop for OneCore {
    fn drop(&mut self) {
        for pid in self.backends.iter().chain([&THIS_THREAD]) {
            sched_setaffinity(*pid, &self.allowed).ok();
        }
    }
}

#[cfg(test)]
mod tests {
    use nix::sys::mman::{MapFlags, ProtFlags, mmap_anonymous};
    use nix::unistd::Pid;

    #[test]
    fn peak_memory_leaves_out_shared_pages() {
        const BYTES: usize = 400 << 20;
        let peak = || super::usage(Pid::this()).unwrap().peak_bytes as usize;
        // SAFETY: the mapping is new, writable and of this size.
        unsafe {
            let length = BYTES.try_into().unwrap();
            let shared =
                mmap_anonymous(None, length, ProtFlags::PROT_WRITE, MapFlags::MAP_SHARED).unwrap();
            shared.cast::<u8>().write_bytes(1, BYTES);
        }
        assert!((1..BYTES).contains(&peak()), "{}", peak());
    }
}
