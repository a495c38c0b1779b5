mod cpu_events;
mod noise;
mod scheduling;

pub(crate) use cpu_events::CpuEvents;
pub(super) use noise::{CoreWatch, standing_conditions, swapped_pages};
pub(crate) use scheduling::*;

use crate::files::Extent;
use anyhow::Result;
use nix::sys::signal::Signal;
use nix::unistd::{Gid, Pid, Uid, getgroups, setfsgid, setfsuid, setgroups};
use procfs::process::Process;
use std::fs::File;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

pub(crate) const INSTALL_TOOLS_HINT: &str = "On Debian: apt-get install build-essential bison flex perl patch pkg-config libicu-dev libreadline-dev zlib1g-dev";

pub(super) const HOMEBREW_PREFIXES: &[&str] = &[];

pub(crate) const UNINDEXED_SUFFIX: &str = "";

pub(crate) const SIGNALS_ORPHANS: bool = true;

pub(crate) const EXITED_CPU_IS_IN_TICKS: bool = true;
/// Where servers put their dynamic shared memory.
pub(crate) const SHARED_MEMORY_FOLDER: Option<&str> = Some("/dev/shm");

/// Makes an installation's programs and modules load its own libpq, wherever it is moved. Not by
/// `rpathdir`, which PL/Python and PL/Perl set to where their own libraries are.
pub(crate) const MAKE_RELOCATABLE: &[&str] =
    &["rpath=-Wl,-rpath,'$(subst $(libdir),$$ORIGIN/../lib,$(rpathdir))',--enable-new-dtags"];

/// The same for Meson: its options, and those of the linker.
pub(crate) const MESON_RELOCATABLE: (&[&str], &str) =
    (&["-Drpath=false"], "-Wl,-rpath,$ORIGIN/../lib");

pub(crate) const RELINK_OPTIONS: &[&str] = &[];

pub(crate) fn finish_relocation(
    _: impl Fn(&str) -> Command,
    _installation: &Path,
    _prefix: &str,
) -> Result<()> {
    Ok(())
}

pub(crate) fn file_system(path: &Path) -> Option<String> {
    let path = path.canonicalize().ok()?;
    let mounts = procfs::mounts().ok()?.into_iter();
    // The library leaves this one escape.
    let containing = mounts.filter(|mount| path.starts_with(mount.fs_file.replace("\\040", " ")));
    containing.max_by_key(|mount| mount.fs_file.len()).map(|mount| mount.fs_vfstype)
}

/// The room left on the file system that holds `path`.
#[allow(clippy::useless_conversion, reason = "the types are narrower on 32-bit systems")]
pub(crate) fn room(path: &Path) -> Result<Extent> {
    let status = nix::sys::statvfs::statvfs(path)?;
    Ok(Extent {
        bytes: u64::from(status.blocks_available()).saturating_mul(status.fragment_size().into()),
        // Some, such as btrfs, make inodes as they need them.
        files: if status.files() == 0 { u64::MAX } else { status.files_available().into() },
    })
}

pub(crate) fn stay_awake() -> Option<Command> {
    None
}

pub(crate) fn is_throttled() -> bool {
    false
}

/// Writes out the dirty pages of the file system that holds `path`.
pub(crate) fn flush(path: &Path) -> Result<()> {
    Ok(nix::unistd::syncfs(File::open(path)?)?)
}

/// Drops a file's clean pages from the system's cache.
pub(crate) fn forget(file: &File) {
    nix::fcntl::posix_fadvise(file, 0, 0, nix::fcntl::PosixFadviseAdvice::POSIX_FADV_DONTNEED).ok();
}

/// Reads a program into other pages of memory. Two copies of one binary can otherwise differ
/// steadily, by where their pages happen to lie.
pub(crate) fn reload(program: &Path) -> Result<()> {
    // A program may be executable without being readable.
    let Ok(mut file) = File::open(program) else { return Ok(()) };
    forget(&file);
    std::io::copy(&mut file, &mut std::io::sink())?;
    Ok(())
}

/// The child gets this signal when the thread that starts it ends, even by `kill -9`.
pub(crate) fn signal_when_orphaned(command: &mut Command, signal: Signal) {
    // SAFETY: prctl is a plain system call, and so is safe between fork and exec.
    unsafe { command.pre_exec(move || Ok(nix::sys::prctl::set_pdeathsig(signal)?)) };
}

fn stat(pid: Pid) -> Option<procfs::process::Stat> {
    process(pid)?.stat().ok()
}

fn process(pid: Pid) -> Option<Process> {
    Process::new(pid.as_raw()).ok()
}

pub(crate) fn parent(pid: Pid) -> Option<Pid> {
    Some(Pid::from_raw(stat(pid)?.ppid))
}

/// Tells a living process from any other that had or will have its id.
pub(crate) fn birth(pid: Pid) -> Option<String> {
    let stat = stat(pid).filter(|stat| stat.state != 'Z')?;
    let boot = procfs::sys::kernel::random::boot_id().unwrap_or_default();
    Some(format!("{} {}", boot.trim(), stat.starttime))
}

/// While this lives, the current thread alone accesses files as another user.
pub(crate) struct FileIdentity(Uid, Gid);

impl FileIdentity {
    pub(crate) fn assume(uid: Uid, gid: Gid) -> Result<Self> {
        // Root's supplementary groups would still count, and root needs none. Only a user
        // namespace forbids this, and there the servers keep those groups too.
        if !getgroups()?.is_empty() {
            setgroups(&[]).ok();
        }
        let previous_gid = setfsgid(gid);
        let previous = Self(setfsuid(uid), previous_gid);
        // The call reports no error, only the value that it replaced.
        anyhow::ensure!(setfsuid(uid) == uid, "cannot act as uid {uid}");
        Ok(previous)
    }
}

impl Drop for FileIdentity {
    fn drop(&mut self) {
        setfsuid(self.0);
        setfsgid(self.1);
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_the_path_to_the_installations_own_libraries_becomes_relative() {
        let folder = tempfile::tempdir().unwrap();
        // As PostgreSQL's makefiles set these.
        let makefile = "libdir = /p/lib\nrpathdir = $(libdir)\nrpath = -Wl,-rpath,'$(rpathdir)'\n\
            all: ; @$(MAKE) -s psql plpython\nplpython: rpathdir = /python\npsql plpython: ; @echo $(rpath)\n";
        std::fs::write(folder.path().join("Makefile"), makefile).unwrap();
        let mut make = std::process::Command::new("make");
        make.current_dir(&folder).env_remove("MAKEFLAGS").args(super::MAKE_RELOCATABLE);
        let options = crate::command::output(&mut make).unwrap();
        let paths = options.lines().filter_map(|line| line.split(',').nth(2));
        assert_eq!(Vec::from_iter(paths), ["$ORIGIN/../lib", "/python"]);
    }
}
