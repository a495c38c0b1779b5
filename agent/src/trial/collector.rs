//! Has the running processes of a probe write their counters. `build/counters.c` is the other side.

use crate::arm::Arm;
use crate::host::{self, Activity};
use anyhow::{Result, ensure};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use std::collections::HashMap;
use std::path::PathBuf;
use std::time::{Duration, Instant};

const POLL: Duration = Duration::from_micros(100);
/// A busy process could be within malloc, so it is asked only if it does not rest for so long.
const REST: Duration = Duration::from_millis(500);
const PATIENCE: Duration = Duration::from_secs(60);

pub(super) struct Collector {
    roll: PathBuf,
    /// Each process as it was after it had last written.
    asleep: HashMap<Pid, Activity>,
}

impl Collector {
    pub(super) fn new(roll: PathBuf) -> Self {
        Self { roll, asleep: HashMap::new() }
    }

    /// Afterwards all that has run so far is on disk, and the counters in memory are zero.
    pub(super) fn collect(&mut self, arm: &Arm) -> Result<()> {
        let account = &arm.context.workspace.account;
        let leaders = arm.server_leaders();
        let family = |leader: Pid| host::children(leader).into_iter().chain([leader]);
        let is_there = |pid| {
            leaders.contains(&pid) || host::parent(pid).is_some_and(|it| leaders.contains(&it))
        };
        let start = Instant::now();
        for pid in leaders.iter().copied().flat_map(family) {
            let sign = self.roll.join(pid.to_string());
            let is_resting =
                || matches!(host::activity(pid), Activity::Asleep(_)) || !is_there(pid);
            let wait = |longest: Duration, is_over: &dyn Fn() -> Result<bool>| {
                while !is_over()? && start.elapsed() < longest {
                    arm.context.task.cancel.check()?;
                    std::thread::sleep(POLL);
                }
                anyhow::Ok(())
            };
            wait(REST, &|| Ok(is_resting()))?;
            let has_run = self.asleep.get(&pid) != Some(&host::activity(pid));
            let strike_off = || Ok(std::fs::remove_file(&sign).is_ok());
            if !has_run || !account.acting(strike_off)? || !is_there(pid) {
                continue;
            }
            // One that has ended meanwhile has written them too.
            kill(pid, Signal::SIGVTALRM).ok();
            let has_written = || Ok(account.acting(|| Ok(sign.exists()))? || !is_there(pid));
            wait(PATIENCE, &has_written)?;
            ensure!(has_written()?, "a process of the server has not written its counters");
            wait(REST, &|| Ok(is_resting()))?;
            match host::activity(pid) {
                asleep @ Activity::Asleep(_) => self.asleep.insert(pid, asleep),
                _ => self.asleep.remove(&pid),
            };
        }
        Ok(())
    }
}
