mod noise;
mod scheduling;

pub(super) use noise::{CoreWatch, standing_conditions, swapped_pages};
pub(crate) use scheduling::*;

use crate::{command, files::Extent};
use anyhow::Result;
use nix::sys::signal::Signal;
use nix::unistd::{Gid, Pid, Uid};
use nix::{errno::Errno, libc};
use std::os::{fd::AsRawFd, unix::process::CommandExt};
use std::path::Path;
use std::process::Command;

pub(crate) const INSTALL_TOOLS_HINT: &str =
    "Run: xcode-select --install; brew install bison flex gpatch pkgconf icu4c";

/// On Apple silicon, and on Intel.
pub(super) const HOMEBREW_PREFIXES: &[&str] = &["/opt/homebrew", "/usr/local"];

/// Spotlight would otherwise index each new copy while it is timed.
pub(crate) const UNINDEXED_SUFFIX: &str = ".noindex";

pub(crate) const SIGNALS_ORPHANS: bool = false;

pub(crate) const EXITED_CPU_IS_IN_TICKS: bool = false;
pub(crate) const SHARED_MEMORY_FOLDER: Option<&str> = None;

pub(crate) const MAKE_RELOCATABLE: &[&str] = &[];
pub(crate) const MESON_RELOCATABLE: (&[&str], &str) = (&[], "");
/// Meson names libpq by `@rpath` until it installs a program.
pub(crate) const RELINK_OPTIONS: &[&str] = &["-Wl,-rpath,@loader_path/../lib"];

/// Programs name their libraries by absolute path, and SIP strips DYLD_LIBRARY_PATH.
pub(crate) fn finish_relocation(
    tool: impl Fn(&str) -> Command,
    installation: &Path,
    prefix: &str,
) -> Result<()> {
    for folder in ["bin", "lib"] {
        for entry in std::fs::read_dir(installation.join(folder))? {
            let entry = entry?;
            let path = entry.path();
            if !entry.file_type()?.is_file()
                || path.extension().is_some_and(|extension| extension == "a")
            {
                continue;
            }
            let libraries = command::output(tool("otool").arg("-L").arg(&path))?;
            let name = entry.file_name();
            let options =
                super::install_names::options(&name.to_string_lossy(), &libraries, prefix);
            if !options.is_empty() {
                command::output(tool("install_name_tool").args(options).arg(&path))?;
            }
        }
    }
    Ok(())
}

pub(crate) fn file_system(path: &Path) -> Option<String> {
    Some(nix::sys::statfs::statfs(path).ok()?.filesystem_type_name().to_owned())
}

/// Not by statvfs, whose counts have 32 bits here.
pub(crate) fn room(path: &Path) -> Result<Extent> {
    let status = nix::sys::statfs::statfs(path)?;
    Ok(Extent {
        bytes: status.blocks_available().saturating_mul(status.block_size().into()),
        files: if status.files() == 0 { u64::MAX } else { status.files_free() },
    })
}

/// Keeps the Mac from idle sleep while it runs, which is no longer than this process.
pub(crate) fn stay_awake() -> Option<Command> {
    let mut command = Command::new("/usr/bin/caffeinate");
    command.args(["-ims", "-w", &std::process::id().to_string()]).process_group(0);
    Some(command)
}

const SYNC_VOLUME_FULLSYNC: libc::c_int = 1;
const SYNC_VOLUME_WAIT: libc::c_int = 2;

/// Not by sync, which may return before the pages are written.
pub(crate) fn flush(path: &Path) -> Result<()> {
    let file = std::fs::File::open(path)?;
    match fsync_volume_np(file.as_raw_fd(), SYNC_VOLUME_FULLSYNC | SYNC_VOLUME_WAIT) {
        0 => Ok(()),
        code => Err(std::io::Error::from_raw_os_error(code).into()),
    }
}

/// Drops a file's clean pages from the system's cache. macOS has no `posix_fadvise`.
pub(crate) fn forget(file: &std::fs::File) {
    // SAFETY: the mapping is never read, so a change to the file cannot matter.
    let Ok(mapping) = (unsafe { memmap2::Mmap::map(file) }) else { return };
    // SAFETY: the range is mapped.
    unsafe { libc::msync(mapping.as_ptr().cast_mut().cast(), mapping.len(), libc::MS_INVALIDATE) };
}

pub(crate) enum CpuEvents {}

impl CpuEvents {
    pub(crate) fn start(_: super::CpuEvent, _: &[Pid]) -> Result<Self> {
        anyhow::bail!("only Linux offers it")
    }

    pub(crate) fn read(&mut self) -> Result<f64> {
        match *self {}
    }
}

pub(crate) fn reload(_program: &Path) -> Result<()> {
    Ok(())
}

/// macOS has no such signal; a `Lifeline` stands in for it.
pub(crate) fn signal_when_orphaned(_: &mut Command, _: Signal) {}

fn info(pid: Pid) -> Option<libc::proc_bsdinfo> {
    let mut info = std::mem::MaybeUninit::<libc::proc_bsdinfo>::zeroed();
    let size = size_of::<libc::proc_bsdinfo>() as i32;
    // SAFETY: the buffer has the stated size, and all zeros are a valid proc_bsdinfo.
    let (written, info) = unsafe {
        let written = libc::proc_pidinfo(
            pid.as_raw(),
            libc::PROC_PIDTBSDINFO,
            0,
            info.as_mut_ptr().cast(),
            size,
        );
        (written, info.assume_init())
    };
    (written == size && info.pbi_status != libc::SZOMB).then_some(info)
}

pub(crate) fn parent(pid: Pid) -> Option<Pid> {
    info(pid).map(|info| Pid::from_raw(info.pbi_ppid as i32))
}

/// Tells a living process from any other that had or will have its id.
pub(crate) fn birth(pid: Pid) -> Option<String> {
    info(pid).map(|info| format!("{}.{}", info.pbi_start_tvsec, info.pbi_start_tvusec))
}

unsafe extern "C" {
    safe fn fsync_volume_np(file: libc::c_int, flags: libc::c_int) -> libc::c_int;
    safe fn pthread_setugid_np(uid: libc::uid_t, gid: libc::gid_t) -> libc::c_int;
}

/// KAUTH_UID_NONE and KAUTH_GID_NONE: back to the process's own identity.
const NO_ID: u32 = !0 - 100;

/// While this lives, the current thread alone accesses files as another user.
pub(crate) struct FileIdentity(());

impl FileIdentity {
    pub(crate) fn assume(uid: Uid, gid: Gid) -> Result<Self> {
        Errno::result(pthread_setugid_np(uid.as_raw(), gid.as_raw()))?;
        Ok(Self(()))
    }
}

impl Drop for FileIdentity {
    fn drop(&mut self) {
        pthread_setugid_np(NO_ID, NO_ID);
    }
}
