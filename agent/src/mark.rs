//! Finds what a shell has started outside its process group, as `pg_ctl start` does, by a random
//! value that it inherits in its environment.

use crate::{account::Account, host, lifeline::Lifeline, process};
use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use std::sync::OnceLock;
use std::{env, fs, path::PathBuf, process::Command};

/// The hidden command of pgduel that calls [`end_marked`].
pub const END_MARKED: &str = "end-marked";
/// One of them may fork while the others are ended.
const PASSES: usize = 3;

#[derive(Serialize, Deserialize)]
pub(crate) struct Mark {
    variable: String,
    value: String,
    /// In a container, even root may not read another user's environment.
    run_as: Option<String>,
}

impl Mark {
    pub(crate) fn new(variable: &str, account: &Account) -> Self {
        Self {
            variable: variable.to_owned(),
            value: fastrand::u128(..).to_string(),
            run_as: account.run_as().map(str::to_owned),
        }
    }

    pub(crate) fn put_on(&self, command: &mut Command) {
        command.env(&self.variable, &self.value);
    }

    pub(crate) fn end_bearers(&self, account: &Account) {
        let find = || Ok(host::with_variable(&format!("{}={}", self.variable, self.value)));
        let passes = (0..PASSES).map(|_| account.acting(find).unwrap_or_default());
        passes.take_while(|found| !found.is_empty()).for_each(process::end_strays);
    }
}

/// Ends the processes that bear a mark, which is given as JSON.
pub fn end_marked(mark: &str) -> Result<()> {
    let mark: Mark = serde_json::from_str(mark)?;
    Account::choose(mark.run_as.as_deref()).map(|account| mark.end_bearers(&account))
}

/// The mark of all shells of a task. If pgduel is killed, a lifeline ends its bearers. If that is
/// killed too, the next start finds the mark on record.
pub(crate) struct TaskMark {
    record: PathBuf,
    /// From the first shell on.
    watched: OnceLock<(Mark, Lifeline)>,
}

impl TaskMark {
    pub(crate) fn kept_in(record: PathBuf) -> Self {
        Self { record, watched: OnceLock::new() }
    }

    pub(crate) fn put_on(&self, command: &mut Command, account: &Account) -> Result<()> {
        if self.watched.get().is_none() {
            let mark = Mark::new("PGDUEL_TASK_MARK", account);
            let json = serde_json::to_string(&mark)?;
            fs::write(&self.record, &json)
                .with_context(|| format!("cannot write {}", self.record.display()))?;
            let lifeline = Lifeline::running(&env::current_exe()?, &[END_MARKED, &json])?;
            self.watched.set((mark, lifeline)).ok();
        }
        self.watched.get().inspect(|(mark, _)| mark.put_on(command));
        Ok(())
    }

    pub(crate) fn end_leftovers(&self) -> Result<()> {
        let Ok(mark) = fs::read_to_string(&self.record) else { return Ok(()) };
        // A record that was cut short was never put on a shell.
        end_marked(&mark).ok();
        Ok(fs::remove_file(&self.record)?)
    }
}
