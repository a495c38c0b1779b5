//! What holds an arm still between its turns, and the clock that follows from that.

use crate::arm::{Arm, Freezer};
use crate::{host, step::Run};
use anyhow::Result;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use std::time::{Duration, Instant};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Stopped {
    Nothing,
    /// It is charged its CPU time.
    Backend,
    /// It is charged the wall time of its turns.
    Arm,
}

/// Dropping it lets the arm go on.
pub(super) enum Grip {
    Loose,
    /// With its CPU time before the step.
    Backend(Held, Duration),
    /// With the moment from which it stands still.
    Arm(Freezer, Instant),
}

pub(super) struct Held(Pid);

impl Held {
    /// A backend that has died shows on its connection, with the server's log.
    fn signal(&self, signal: Signal) {
        kill(self.0, signal).ok();
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        self.signal(Signal::SIGCONT);
    }
}

impl Grip {
    pub(super) fn take(stopped: Stopped, arm: &mut Arm, step: usize) -> Result<Self> {
        match stopped {
            Stopped::Nothing => Ok(Self::Loose),
            Stopped::Backend => arm.on(step, |session| {
                // An answer shows that whatever followed the last statement is over.
                session.execute("")?;
                let backend = Held(session.pid());
                backend.signal(Signal::SIGSTOP);
                Ok(Self::Backend(backend, host::usage_at_rest(session.pid())?.cpu))
            }),
            Stopped::Arm => {
                let mut freezer = Freezer::new(arm)?;
                freezer.freeze(arm).map(|since| Self::Arm(freezer, since))
            }
        }
    }

    pub(super) fn release(&mut self, run: &mut Run) {
        match self {
            Self::Loose => {}
            Self::Backend(backend, _) => backend.signal(Signal::SIGCONT),
            Self::Arm(freezer, since) => {
                run.clock.paused(*since..Instant::now());
                freezer.thaw();
            }
        }
    }

    pub(super) fn hold(&mut self, arm: &Arm) -> Result<()> {
        match self {
            Self::Loose => {}
            Self::Backend(backend, _) => backend.signal(Signal::SIGSTOP),
            Self::Arm(freezer, since) => *since = freezer.freeze(arm)?,
        }
        Ok(())
    }

    /// Of the step so far, where that is the clock.
    pub(super) fn cpu_time(&self) -> Result<Option<Duration>> {
        let Self::Backend(backend, before) = self else { return Ok(None) };
        Ok(Some(host::usage_at_rest(backend.0)?.cpu - *before))
    }
}
