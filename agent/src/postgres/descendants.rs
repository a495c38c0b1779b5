//! What one shell has started outside its process group.

use crate::{account::Account, mark::Mark, workspace::Workspace};
use anyhow::Result;
use std::process::Command;

/// They are ended when this is dropped, or when pgduel dies.
pub(super) struct Descendants {
    mark: Mark,
    account: Account,
}

impl Descendants {
    pub(super) fn of(shell: &mut Command, workspace: &Workspace) -> Result<Self> {
        let account = workspace.account.clone();
        workspace.mark.put_on(shell, &account)?;
        let mark = Mark::new("PGDUEL_STEP_MARK", &account);
        mark.put_on(shell);
        Ok(Self { mark, account })
    }
}

impl Drop for Descendants {
    fn drop(&mut self) {
        self.mark.end_bearers(&self.account);
    }
}
