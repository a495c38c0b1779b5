//! What the scheduler knows of a process, and where it may run.

use super::{process, stat};
use crate::host::{Activity, Usage};
use nix::sched::{CpuSet, sched_getaffinity, sched_setaffinity};
use nix::unistd::Pid;
use pgduel_model::CoreList;
use std::time::{Duration, Instant};

/// The first thread's time on a CPU, and its time waiting for one. Without
/// CONFIG_PARAVIRT_TIME_ACCOUNTING, the former includes what the hypervisor steals.
fn schedstat(pid: Pid) -> Option<(Duration, Duration)> {
    let times = process(pid)?.schedstat().ok()?;
    Some((Duration::from_nanos(times.sum_exec_runtime), Duration::from_nanos(times.run_delay)))
}

pub(crate) fn can_stop_backends() -> bool {
    schedstat(Pid::this()).is_some_and(|(cpu, _)| !cpu.is_zero())
}

pub(super) fn ticks(count: u64) -> Duration {
    Duration::from_secs(count) / procfs::ticks_per_second() as u32
}

/// The CPU time of a process, and that of its children that have ended, to a clock tick.
fn own_and_reaped(pid: Pid) -> Option<(Duration, Duration)> {
    let stat = stat(pid)?;
    Some((ticks(stat.utime + stat.stime), ticks((stat.cutime + stat.cstime).unsigned_abs())))
}

pub(crate) fn usage(pid: Pid) -> Option<Usage> {
    let status = process(pid)?.status().ok()?;
    let (cpu, queued) =
        schedstat(pid).or_else(|| Some((own_and_reaped(pid)?.0, Duration::ZERO)))?;
    // A sandbox that imitates Linux may give 0 for what it does not count.
    let sleeps = status.voluntary_ctxt_switches.filter(|_| can_stop_backends());
    // The high-water mark includes the shared buffers and the program's text, which hardly shrink.
    let [peak, shared, text] =
        [status.vmhwm, status.rssshmem, status.rssfile].map(|kb| kb.unwrap_or(0) * 1024);
    let peak_bytes = peak.saturating_sub(shared + text);
    Some(Usage { cpu, queued, sleeps, peak_bytes, shared_bytes: shared })
}

/// Only its own user may ask.
pub(crate) fn bytes_read_from_disk(pid: Pid) -> Option<u64> {
    Some(process(pid)?.io().ok()?.read_bytes)
}

pub(crate) fn exited_children_cpu(pid: Pid) -> Duration {
    own_and_reaped(pid).unwrap_or_default().1
}

pub(crate) fn private_memory(pid: Pid) -> Option<u64> {
    Some(process(pid)?.status().ok()?.rssanon? * 1024)
}

/// Also of those that have ended. io_uring's workers are threads, which come and go.
fn cpu_of_all_threads(pid: Pid) -> Option<Duration> {
    Some(nix::time::clock_getcpuclockid(pid).ok()?.now().ok()?.into())
}

/// The CPU time of a postmaster's children, also of those that have exited, without the backend's first thread.
pub(crate) fn helpers_cpu(postmaster: Pid, backend: Pid) -> Duration {
    let of_child = |pid| {
        let first = if pid == backend { schedstat(pid)?.0 } else { Duration::ZERO };
        Some(cpu_of_all_threads(pid)?.saturating_sub(first))
    };
    let living: Duration = children(postmaster).into_iter().filter_map(of_child).sum();
    living + exited_children_cpu(postmaster)
}

/// Waits until a process is asleep or stopped, and its counters stand still.
pub(crate) fn wait_until_off_cpu(pid: Pid) {
    let start = Instant::now();
    let mut last = None;
    while start.elapsed() < Duration::from_secs(5) {
        // The state changes a moment before the process leaves the CPU.
        let now = stat(pid).is_none_or(|stat| stat.state != 'R').then(|| schedstat(pid));
        if now.is_some() && now == last {
            return;
        }
        last = now;
        std::thread::yield_now();
    }
}

/// Those of its first thread. A kernel without CONFIG_PROC_CHILDREN keeps no list of them.
pub(crate) fn children(pid: Pid) -> Vec<Pid> {
    let Some(thread) = process(pid).and_then(|it| it.task_main_thread().ok()) else {
        return Vec::new();
    };
    match thread.children() {
        Ok(listed) => listed.into_iter().map(|child| Pid::from_raw(child as i32)).collect(),
        Err(_) => search_for_children(pid),
    }
}

/// This takes long enough to cool the caches for the next step.
fn search_for_children(pid: Pid) -> Vec<Pid> {
    let everyone = procfs::process::all_processes().into_iter().flatten().flatten();
    everyone.map(|it| Pid::from_raw(it.pid)).filter(|it| super::parent(*it) == Some(pid)).collect()
}

pub(crate) fn activity(pid: Pid) -> Activity {
    let of_thread = |thread: procfs::process::Task| match thread.stat().ok()?.state {
        'D' => Some(Activity::WaitingForDisk),
        'S' => {
            let nanoseconds = thread.schedstat().map_or(0, |it| it.sum_exec_runtime);
            Some(Activity::Asleep(Duration::from_nanos(nanoseconds)))
        }
        _ => None,
    };
    let threads = process(pid).and_then(|it| it.tasks().ok()).into_iter().flatten().flatten();
    let both = |one, other| match (one, other) {
        (Activity::Asleep(one), Activity::Asleep(other)) => Activity::Asleep(one + other),
        _ => Activity::max(one, other),
    };
    let all = threads.map(|thread| of_thread(thread).unwrap_or(Activity::Running));
    all.reduce(both).unwrap_or(Activity::Running)
}

/// For the calling thread.
pub(crate) fn allowed_cores() -> Option<CoreList> {
    let set = sched_getaffinity(Pid::from_raw(0)).ok()?;
    Some((0..CpuSet::count()).filter(|core| set.is_set(*core) == Ok(true)).collect())
}

pub(crate) fn set_cores(pid: Pid, cores: &CoreList) -> nix::Result<()> {
    let mut set = CpuSet::new();
    cores.0.iter().try_for_each(|core| set.set(*core))?;
    sched_setaffinity(pid, &set)
}

#[cfg(test)]
mod tests {
    use nix::sys::mman::{MapFlags, ProtFlags, mmap_anonymous};
    use nix::unistd::Pid;
    use std::process::{Command, Stdio};

    #[test]
    fn thread_that_has_ended_counts_as_a_helper_of_any_backend() {
        let work =
            "threads->create(sub { 1 while (times)[0] < 0.2 })->join; syswrite STDOUT, 1; <STDIN>";
        let mut command = Command::new("sh");
        command.args(["-c", &format!("perl -Mthreads -e '{work}'; exit")]);
        let mut shell = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        std::io::Read::read_exact(shell.stdout.as_mut().unwrap(), &mut [0]).unwrap();
        let parent = Pid::from_raw(shell.id() as i32);
        let child = super::children(parent)[0];
        super::wait_until_off_cpu(child);
        let [of_another, of_itself] = [parent, child].map(|it| super::helpers_cpu(parent, it));
        let first_thread = super::usage(child).unwrap().cpu;
        shell.wait().unwrap();
        assert!(of_itself.as_millis() > 100, "{of_itself:?}");
        assert_eq!(of_another, of_itself + first_thread);
    }

    #[test]
    fn search_finds_the_children_that_the_kernel_lists() {
        let mut command = Command::new("sh");
        command.args(["-c", "{ echo; cat; } | cat"]).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut shell = command.spawn().unwrap();
        // Once the line has passed through both, they exist.
        std::io::Read::read_exact(shell.stdout.as_mut().unwrap(), &mut [0]).unwrap();
        let pid = Pid::from_raw(shell.id() as i32);
        let mut both = [super::children(pid), super::search_for_children(pid)];
        shell.wait().unwrap();
        both.iter_mut().for_each(|children| children.sort());
        assert_eq!((both[0].len(), &both[0]), (2, &both[1]));
    }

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
