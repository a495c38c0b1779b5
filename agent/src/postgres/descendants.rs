//! What a shell has started outside its process group, as `pg_ctl start` does.

use crate::process::{Kind, Registry};
use crate::{account::Account, host, workspace::Workspace};
use std::process::Command;

const VARIABLE: &str = "PGDUEL_STEP_MARK";

/// They inherit a random mark, and are ended when this is dropped.
pub(super) struct Descendants {
    mark: String,
    account: Account,
    processes: Registry,
}

impl Descendants {
    pub(super) fn of(shell: &mut Command, workspace: &Workspace) -> Self {
        let mark = fastrand::u128(..).to_string();
        shell.env(VARIABLE, &mark);
        Self { mark, account: workspace.account.clone(), processes: workspace.processes.clone() }
    }
}

impl Drop for Descendants {
    fn drop(&mut self) {
        let marked =
            self.account.acting(|| Ok(host::with_variable(&format!("{VARIABLE}={}", self.mark))));
        for pid in marked.unwrap_or_default() {
            // If it is a server, only it can reach its children.
            drop(self.processes.track(pid, Kind::Postmaster));
        }
    }
}
