//! The arms' backends share one core, and take turns in slices by SIGSTOP and SIGCONT, in ABBA order.
//! So they meet the same noise. Each is charged its CPU time, which the trial has shown to be all its time.

use crate::host::{self, OneCore};
use crate::measure::{meter::Meter, probe::Outcome, sample::Sample};
use crate::postgres::{Reply, Session};
use anyhow::{Context, Result};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use pgduel_model::plan::{Method, Pace};
use pgduel_model::{event::Choice, stats::median};
use std::time::{Duration, Instant};

/// Beyond this ratio between two arms, their slices stay in this ratio.
const MAX_SLICE_RATIO: f64 = 4.0;

const SLICES_IN_A_STEP: f64 = 150.0;
const SHORTEST_SLICE: f64 = 0.002;
/// Long enough for an arm to win back the caches.
pub(super) const CAUTIOUS_SLICE: f64 = 0.064;
/// A shorter step gets too few cautious slices to gain from them, so `alternate` checks it.
const CAUTIOUS_SLICES_FROM: f64 = 0.4;

pub(crate) fn choice(asked: Option<f64>, length: f64, reason: &str) -> Choice {
    let pace =
        |slice| Pace { method: Method::Lockstep, slice_seconds: Some(slice), repeats_a_turn: None };
    let whole_milliseconds = (length / SLICES_IN_A_STEP * 1e3).round() / 1e3;
    let cautious =
        if length < CAUTIOUS_SLICES_FROM { Pace::ALTERNATE } else { pace(CAUTIOUS_SLICE) };
    let slice = asked.unwrap_or(whole_milliseconds.clamp(SHORTEST_SLICE, CAUTIOUS_SLICE));
    Choice {
        distrusts_turns: false,
        overrule: None,
        pace: pace(slice),
        cross_check: (slice < CAUTIOUS_SLICE).then_some(cautious),
        reason: reason.to_owned(),
    }
}

/// The arms' lengths relative to each other. With slices in proportion, all finish together, and
/// none runs alone at the end.
pub(crate) struct Shares {
    /// By arm: its value over the round's geometric mean, for each round so far.
    history: Vec<Vec<f64>>,
}

impl Shares {
    pub(crate) fn new(arms: usize) -> Self {
        Self { history: vec![Vec::new(); arms] }
    }

    pub(crate) fn learn(&mut self, values: &[Option<f64>]) {
        let Some(values) = values
            .iter()
            .map(|value| value.filter(|value| *value > 0.0))
            .collect::<Option<Vec<_>>>()
        else {
            return;
        };
        let middle =
            (values.iter().map(|value| value.ln()).sum::<f64>() / values.len() as f64).exp();
        self.history
            .iter_mut()
            .zip(values)
            .for_each(|(history, value)| history.push(value / middle));
    }

    pub(super) fn slice(&self, arm: usize, seconds: f64) -> Duration {
        let share = median(&self.history[arm]).unwrap_or(1.0);
        Duration::from_secs_f64(
            seconds * share.clamp(1.0 / MAX_SLICE_RATIO.sqrt(), MAX_SLICE_RATIO.sqrt()),
        )
    }
}

/// A stopped backend, which runs again when this is dropped.
struct Held(Pid);

impl Held {
    fn stop(pid: Pid) -> Self {
        let held = Self(pid);
        held.signal(Signal::SIGSTOP);
        held
    }

    /// A backend that has died shows on its connection, with the server's log.
    fn signal(&self, signal: Signal) {
        kill(self.0, signal).ok();
    }

    /// The kernel brings this figure up to date when the process leaves the CPU.
    fn cpu_time(&self) -> Result<Duration> {
        host::wait_until_off_cpu(self.0);
        Ok(host::usage(self.0).context("the backend has gone")?.cpu)
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        self.signal(Signal::SIGCONT);
    }
}

/// One arm's way through one repeat.
struct Runner {
    backend: Held,
    cpu_before: Duration,
    statements: std::vec::IntoIter<String>,
    is_waiting: bool,
    reply: Reply,
}

impl Runner {
    /// Runs for one slice. True if there is more to do.
    fn take_turn(&mut self, session: &mut Session, slice: Duration) -> Result<bool> {
        session.check()?;
        let until = Instant::now() + slice;
        self.backend.signal(Signal::SIGCONT);
        loop {
            if !self.is_waiting {
                let Some(statement) = self.statements.next() else { break };
                session.send(&statement)?;
                self.is_waiting = true;
            }
            let Some(reply) = session.poll(until)? else { break };
            self.reply.extend(reply);
            self.is_waiting = false;
        }
        // Also when it has finished, or its work after the reply would slow the others.
        self.backend.signal(Signal::SIGSTOP);
        Ok(self.is_waiting)
    }
}

/// Each sample's value, given each one's slice. With `dawdles`, all stand still for half the time.
pub(super) fn run(
    samples: &mut [Sample],
    step: usize,
    slices: &[Duration],
    dawdles: bool,
) -> Result<Vec<Option<f64>>> {
    let _core = OneCore::share(
        samples.iter_mut().map(|sample| sample.backend(step)).collect::<Result<_>>()?,
    )?;
    let mut meters =
        samples.iter().map(|sample| Meter::new(&sample.steps[step])).collect::<Result<Vec<_>>>()?;
    for repeat in 1..=samples[0].steps[step].repeat {
        let prepare = |(sample, meter): (&mut Sample, &Meter)| {
            sample.on(step, |session| {
                let statements = meter.statements(repeat)?.into_iter();
                // An answer shows that whatever followed the last statement is over.
                session.execute("")?;
                let backend = Held::stop(session.pid());
                Ok(Runner {
                    cpu_before: backend.cpu_time()?,
                    backend,
                    statements,
                    is_waiting: false,
                    reply: Reply::default(),
                })
            })
        };
        let mut runners =
            samples.iter_mut().zip(&meters).map(prepare).collect::<Result<Vec<_>>>()?;
        let mut running: Vec<_> = (0..samples.len()).collect();
        if repeat % 2 == 0 {
            running.reverse();
        }
        while !running.is_empty() {
            if dawdles {
                std::thread::sleep(slices.iter().sum());
            }
            for at in std::mem::take(&mut running) {
                if samples[at].on(step, |session| runners[at].take_turn(session, slices[at]))? {
                    running.insert(0, at);
                }
            }
        }
        for ((sample, meter), runner) in samples.iter_mut().zip(&mut meters).zip(&mut runners) {
            sample.on(step, |_| {
                let seconds = (runner.backend.cpu_time()? - runner.cpu_before).as_secs_f64();
                meter.add(&Outcome { seconds, reply: std::mem::take(&mut runner.reply), tps: None })
            })?;
        }
    }
    samples.iter_mut().zip(meters).map(|(sample, meter)| sample.conclude(step, &meter)).collect()
}
