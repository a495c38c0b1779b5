//! One arm's way through one repeat, in slices by SIGCONT and SIGSTOP. It is charged its CPU time,
//! which the trial has shown to be all its time.

use crate::host;
use crate::measure::{action::Statements, meter::Meter, probe::Outcome};
use crate::postgres::Session;
use anyhow::{Context, Result};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use std::time::{Duration, Instant};

/// The kernel brings this figure up to date when the process leaves the CPU.
pub(super) fn cpu_time(backend: Pid) -> Result<Duration> {
    host::wait_until_off_cpu(backend);
    Ok(host::usage(backend).context("the backend has gone")?.cpu)
}

/// A stopped backend, which runs again when this is dropped.
struct Held(Pid);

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

pub(super) struct Runner {
    backend: Held,
    cpu_before: Duration,
    statements: Statements,
}

impl Runner {
    pub(super) fn new(session: &mut Session, meter: &Meter, repeat: u64) -> Result<Self> {
        let statements = Statements::new(meter, repeat)?;
        // An answer shows that whatever followed the last statement is over.
        session.execute("")?;
        let backend = Held(session.pid());
        backend.signal(Signal::SIGSTOP);
        let cpu_before = cpu_time(backend.0)?;
        Ok(Self { backend, cpu_before, statements })
    }

    /// Runs for one slice. True if there is more to do.
    pub(super) fn take_turn(&mut self, session: &mut Session, slice: Duration) -> Result<bool> {
        session.check()?;
        let until = Instant::now() + slice;
        self.backend.signal(Signal::SIGCONT);
        let has_ended = self.statements.run(session, until)?;
        // Also when it has finished, or its work after the reply would slow the others.
        self.backend.signal(Signal::SIGSTOP);
        Ok(!has_ended)
    }

    pub(super) fn finish(&mut self, meter: &mut Meter) -> Result<()> {
        let seconds = (cpu_time(self.backend.0)? - self.cpu_before).as_secs_f64();
        meter.add(&Outcome {
            seconds,
            reply: std::mem::take(&mut self.statements.reply),
            ..Outcome::default()
        })
    }
}
