//! The folders of a task, held by one process at a time.
//!
//! ```text
//! DIR/work/lock, processes/, mark, logs/, sockets, UID.seals/   pgduel's own
//! DIR/work/UID/builds/, trees/, fixtures/, evidence/            the account's: kept between tasks
//! DIR/work/UID/scratch/                                         the account's: emptied around each task
//! ```

use crate::account::{Account, SHARED_USER};
use crate::process::{Child, Kind, Registry};
use crate::{cancel::Cancel, files, host, mark::TaskMark};
use anyhow::{Context, Result};
use std::ffi::OsStr;
use std::fs::{self, DirBuilder, File, Permissions, TryLockError};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::process::Command;

const SOCKETS_PREFIX: &str = "pgduel-sockets-";

pub(crate) struct Workspace {
    pub account: Account,
    pub cancel: Cancel,
    pub processes: Registry,
    pub mark: TaskMark,
    /// Belongs to the account, so touch it only through `account.acting`.
    pub home: PathBuf,
    /// In /tmp, since a socket's path is short.
    pub sockets: PathBuf,
    root: PathBuf,
    _lock: File,
}

pub(crate) fn home(dir: &Path, account: &Account) -> PathBuf {
    dir.join("work").join(format!("{}{}", account.uid(), host::UNINDEXED_SUFFIX))
}

/// Makes sure that the account can reach its folder, and returns that.
pub(crate) fn prepare(dir: &Path, account: &Account) -> Result<PathBuf> {
    let root = dir.join("work");
    let home = home(dir, account);
    let create = || {
        fs::create_dir_all(&root)?;
        for folder in [root.join("processes"), root.join("logs"), home.clone()] {
            DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
        }
        // What is private in `dir` is in folders of its own.
        let mode = fs::metadata(dir)?.permissions().mode();
        if account.is_separate() && mode & 0o001 == 0 {
            log::info!(
                "giving {} the mode {:o}, so that {} can pass through it. It cannot list it or read the store.",
                dir.display(),
                mode & 0o777 | 1,
                account.name
            );
            fs::set_permissions(dir, Permissions::from_mode(mode | 0o001))?;
        }
        std::io::Result::Ok(())
    };
    create().with_context(|| {
        format!("cannot use {} (choose another place with --dir)", dir.display())
    })?;
    account.enclose(&home)?;
    // The folder may have been used before there was a user `pgduel`.
    if let Ok(shared) = Account::choose(Some(SHARED_USER))
        && self::home(dir, &shared).exists()
    {
        shared.enclose(&self::home(dir, &shared))?;
    }
    account.acting(|| Ok(fs::read_dir(&home)?)).with_context(|| {
        format!("builds and servers run as {}, who cannot enter {}. Choose a --dir such as /var/tmp/pgduel.", account.name, dir.display())
    })?;
    Ok(home)
}

impl Workspace {
    /// Takes the workspace, unless another process has it, and clears what a killed one left.
    pub(crate) fn try_take(dir: &Path, account: &Account, cancel: &Cancel) -> Result<Option<Self>> {
        let home = prepare(dir, account)?;
        let root = dir.join("work");
        let lock = File::create(root.join("lock"))?;
        match lock.try_lock() {
            Err(TryLockError::WouldBlock) => return Ok(None),
            other => other?,
        }
        let mut workspace = Self {
            account: account.clone(),
            cancel: cancel.clone(),
            processes: Registry(root.join("processes")),
            mark: TaskMark::kept_in(root.join("mark")),
            sockets: PathBuf::new(),
            home,
            root,
            _lock: lock,
        };
        workspace.clear()?;
        let sockets = tempfile::Builder::new()
            .prefix(SOCKETS_PREFIX)
            .permissions(Permissions::from_mode(0o700))
            .tempdir_in("/tmp")?;
        std::os::unix::fs::symlink(sockets.path(), workspace.root.join("sockets"))?;
        workspace.sockets = sockets.keep();
        account.enclose(&workspace.sockets)?;
        account.acting(|| Ok(fs::create_dir(workspace.scratch(""))?))?;
        Ok(Some(workspace))
    }

    fn clear(&self) -> Result<()> {
        self.processes.end_leftovers()?;
        self.mark.end_leftovers()?;
        let link = self.root.join("sockets");
        if let Ok(sockets) = fs::read_link(&link) {
            if sockets.to_string_lossy().starts_with(&format!("/tmp/{SOCKETS_PREFIX}")) {
                files::remove_tree(&sockets).ok();
            }
            fs::remove_file(link)?;
        }
        self.remove(&self.scratch(""))
    }

    pub(crate) fn scratch(&self, name: &str) -> PathBuf {
        self.home.join("scratch").join(name)
    }

    pub(crate) fn remove(&self, folder: &Path) -> Result<()> {
        self.account.acting(|| files::remove_tree(folder))
    }

    /// Removes a cached folder in such a way that no part of it is ever seen under its name.
    pub(crate) fn evict(&self, folder: &Path) -> Result<()> {
        let aside = self.scratch("evicted");
        self.account.acting(|| Ok(fs::rename(folder, &aside)?))?;
        self.remove(&aside)
    }

    /// The path of a log that starts empty.
    pub(crate) fn new_log(&self, name: &str) -> PathBuf {
        let path = self.root.join("logs").join(format!("{name}.log"));
        fs::remove_file(&path).ok();
        path
    }

    /// A command that takes its children with it when it gets SIGTERM.
    pub(crate) fn tool(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = self.account.command("/bin/sh");
        command.args(["-c", r#"trap 'kill -s KILL 0' TERM; "$@" & wait $!"#, "sh"]).arg(program);
        command
    }

    /// Keeps the host from sleeping until the result is dropped.
    pub(crate) fn stay_awake(&self) -> Result<Option<Child>> {
        let start =
            |mut command| self.processes.spawn(&mut command, Kind::Tool, &self.new_log("awake"));
        host::stay_awake().map(start).transpose()
    }

    /// Runs a tool to its end, calling `meanwhile` now and then. True if it succeeded.
    pub(crate) fn run(
        &self,
        tool: &mut Command,
        log: &Path,
        mut meanwhile: impl FnMut(),
    ) -> Result<bool> {
        let mut child = self.processes.spawn(tool, Kind::Tool, log)?;
        let status = self.cancel.wait_for(|| {
            meanwhile();
            child.exit_status()
        })?;
        Ok(status.success())
    }
}

impl Drop for Workspace {
    fn drop(&mut self) {
        self.clear().ok();
    }
}
