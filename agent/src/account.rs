//! The user that builds and servers run as.

use crate::host;
use anyhow::{Context, Result, bail};
use nix::unistd::{Gid, Group, Uid, User};
use std::cell::Cell;
use std::ffi::OsStr;
use std::fs::{self, Permissions};
use std::os::unix::{fs::PermissionsExt, process::CommandExt};
use std::path::Path;
use std::process::{Command, Stdio};

/// Not `postgres`, which owns the machine's real databases.
const DEFAULT_USERS: [&str; 2] = ["pgduel", SHARED_USER];
/// All sorts of services run as this user, so its id keeps nothing private.
pub(crate) const SHARED_USER: &str = "nobody";
/// Neither Debian nor systemd hands these out, and a container's user namespace still maps them.
const SPARE_GROUPS: std::ops::Range<u32> = 65_520..65_533;

#[derive(Clone)]
pub(crate) struct Account {
    pub name: String,
    /// `None` where that is the user pgduel itself runs as.
    ids: Option<(Uid, Gid)>,
}

thread_local!(static IS_ACTING: Cell<bool> = const { Cell::new(false) });

struct Acting {
    _identity: host::FileIdentity,
}

impl Acting {
    fn begin(uid: Uid, gid: Gid) -> Result<Self> {
        let _identity = host::FileIdentity::assume(uid, gid)?;
        IS_ACTING.set(true);
        Ok(Self { _identity })
    }
}

impl Drop for Acting {
    fn drop(&mut self) {
        IS_ACTING.set(false);
    }
}

fn spare_group() -> Result<Gid> {
    let is_spare = |gid: &Gid| Group::from_gid(*gid).is_ok_and(|group| group.is_none());
    SPARE_GROUPS.map(Gid::from_raw).find(is_spare).context(
        "no group id is spare to keep a job apart from nobody's other processes. Make a user named pgduel.",
    )
}

/// Refuses a `--run-as` that cannot work.
pub fn check_account(run_as: Option<&str>) -> Result<()> {
    Account::choose(run_as).map(drop)
}

impl Account {
    pub(crate) fn choose(run_as: Option<&str>) -> Result<Self> {
        let own = Uid::effective();
        let find = |name| User::from_name(name).ok().flatten();
        let user = match run_as {
            Some(name) => find(name).with_context(|| format!("--run-as: there is no user {name}"))?,
            None if own.is_root() => (DEFAULT_USERS.into_iter().find_map(find))
                .context("PostgreSQL does not run as root, and there is no user nobody. Name another with --run-as.")?,
            None => return Ok(Self { name: format!("uid {own}"), ids: None }),
        };
        if user.uid.is_root() {
            bail!("--run-as: PostgreSQL does not run as root. Name an unprivileged user.");
        } else if !own.is_root() && user.uid != own {
            bail!("--run-as: only root can run things as {}", user.name);
        }
        let gid = if user.name == SHARED_USER { spare_group()? } else { user.gid };
        Ok(Self { name: user.name, ids: own.is_root().then_some((user.uid, gid)) })
    }

    /// What [`Self::choose`] needs in order to give this account again.
    pub(crate) fn run_as(&self) -> Option<&str> {
        self.ids.map(|_| &*self.name)
    }

    pub(crate) fn uid(&self) -> Uid {
        self.ids.map_or_else(Uid::effective, |(uid, _)| uid)
    }

    pub(crate) fn is_separate(&self) -> bool {
        self.ids.is_some()
    }

    pub(crate) fn give(&self, path: &Path) -> Result<()> {
        let Some((uid, gid)) = self.ids else { return Ok(()) };
        nix::unistd::chown(path, Some(uid), Some(gid))
            .with_context(|| format!("cannot give {} to {}", path.display(), self.name))
    }

    /// Makes a folder the account's to work in, and closes it to all other processes.
    pub(crate) fn enclose(&self, folder: &Path) -> Result<()> {
        // The other processes of a shared user lack the group. That also keeps them from tracing ours.
        let (owners, mode) = match self.ids {
            Some((_, gid)) if self.name == SHARED_USER => (Some((Uid::effective(), gid)), 0o770),
            ids => (ids, 0o700),
        };
        let enclose = || {
            owners.map_or(Ok(()), |(uid, gid)| nix::unistd::chown(folder, Some(uid), Some(gid)))?;
            fs::set_permissions(folder, Permissions::from_mode(mode))
        };
        enclose().with_context(|| format!("cannot give {} to {}", folder.display(), self.name))
    }

    /// Does file work with this account's rights. A job can plant links in its own folders, and
    /// root must not follow them.
    pub(crate) fn acting<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        // macOS refuses an identity to a thread that has one already.
        let Some((uid, gid)) = self.ids.filter(|_| !IS_ACTING.get()) else { return work() };
        let _acting = Acting::begin(uid, gid)?;
        work()
    }

    /// A command that sees nothing of the caller's environment but PATH.
    pub(crate) fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.env_clear().envs(host::search_path().map(|path| ("PATH", path)));
        command.envs([("LC_ALL", "C"), ("TZ", "UTC")]).current_dir("/").stdin(Stdio::null());
        // Ctrl-C must reach pgduel alone, which then stops its children in order.
        command.process_group(0);
        if let Some((uid, gid)) = self.ids {
            command.uid(uid.as_raw()).gid(gid.as_raw());
        }
        command
    }
}
