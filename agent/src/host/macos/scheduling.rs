//! macOS has no core pinning and no count of voluntary switches, and so no lockstep.

use crate::host::{Activity, Usage};
use nix::{errno::Errno, libc, unistd::Pid};
use pgduel_model::CoreList;
use std::time::Duration;

pub(crate) fn can_stop_backends() -> bool {
    false
}

#[repr(C)]
struct Timebase {
    numerator: u32,
    denominator: u32,
}

unsafe extern "C" {
    safe fn mach_timebase_info(info: &mut Timebase) -> libc::c_int;
    safe fn qos_class_main() -> libc::c_uint;
}

/// Whether this process was started as background work, which its children inherit.
pub(crate) fn is_throttled() -> bool {
    let low_classes = 1..=libc::qos_class_t::QOS_CLASS_UTILITY as libc::c_uint;
    // SAFETY: getpriority takes no pointers.
    let is_background = unsafe { libc::getpriority(libc::PRIO_DARWIN_PROCESS, 0) } > 0;
    is_background || low_classes.contains(&qos_class_main())
}

/// The kernel counts in ticks, which on Apple silicon are not nanoseconds.
fn from_ticks(ticks: u64) -> Duration {
    let mut timebase = Timebase { numerator: 1, denominator: 1 };
    mach_timebase_info(&mut timebase);
    Duration::from_nanos(ticks) * timebase.numerator / timebase.denominator
}

fn rusage(pid: Pid) -> Option<libc::rusage_info_v4> {
    let mut info = std::mem::MaybeUninit::<libc::rusage_info_v4>::zeroed();
    // SAFETY: the buffer fits the flavour, and all zeros are a valid rusage_info_v4.
    unsafe {
        (libc::proc_pid_rusage(pid.as_raw(), libc::RUSAGE_INFO_V4, info.as_mut_ptr().cast()) == 0)
            .then(|| info.assume_init())
    }
}

pub(crate) fn usage(pid: Pid) -> Option<Usage> {
    let info = rusage(pid)?;
    let cpu = from_ticks(info.ri_user_time + info.ri_system_time);
    Some(Usage {
        cpu,
        queued: Duration::ZERO,
        sleeps: None,
        shared_bytes: 0,
        peak_bytes: info.ri_lifetime_max_phys_footprint,
    })
}

pub(crate) fn private_memory(pid: Pid) -> Option<u64> {
    Some(rusage(pid)?.ri_phys_footprint)
}

pub(crate) fn children(pid: Pid) -> Vec<Pid> {
    let mut pids = [0; 4096];
    // SAFETY: the buffer has the stated size.
    unsafe {
        libc::proc_listchildpids(pid.as_raw(), pids.as_mut_ptr().cast(), size_of_val(&pids) as i32)
    };
    pids.into_iter().take_while(|pid| *pid > 0).map(Pid::from_raw).collect()
}

/// A wait for the disk looks like any other sleep.
pub(crate) fn activity(pid: Pid) -> Activity {
    let mut info = std::mem::MaybeUninit::<libc::proc_taskinfo>::zeroed();
    let size = size_of_val(&info) as i32;
    // SAFETY: the buffer has the stated size, and all zeros are a valid proc_taskinfo.
    let (written, info) = unsafe {
        let buffer = info.as_mut_ptr().cast();
        (
            libc::proc_pidinfo(pid.as_raw(), libc::PROC_PIDTASKINFO, 0, buffer, size),
            info.assume_init(),
        )
    };
    if written == size && info.pti_numrunning == 0 {
        Activity::Asleep(from_ticks(info.pti_total_user + info.pti_total_system))
    } else {
        Activity::Running
    }
}

/// The CPU time of a postmaster's other children, also of those that have exited.
pub(crate) fn helpers_cpu(postmaster: Pid, backend: Pid) -> Duration {
    let children = children(postmaster).into_iter().filter(|pid| *pid != backend);
    let living: Duration = children.filter_map(usage).map(|usage| usage.cpu).sum();
    living + exited_children_cpu(postmaster)
}

pub(crate) fn exited_children_cpu(pid: Pid) -> Duration {
    from_ticks(rusage(pid).map_or(0, |info| info.ri_child_user_time + info.ri_child_system_time))
}

pub(crate) fn bytes_read_from_disk(pid: Pid) -> Option<u64> {
    Some(rusage(pid)?.ri_diskio_bytesread)
}

/// No counter here needs the process to be at rest.
pub(crate) fn wait_until_off_cpu(_: Pid) {}

pub(crate) fn allowed_cores() -> Option<CoreList> {
    None
}

pub(crate) fn set_cores(_: Pid, _: &CoreList) -> nix::Result<()> {
    Err(Errno::ENOTSUP)
}
