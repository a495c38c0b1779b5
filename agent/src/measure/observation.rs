//! What a trial sees of a step that one arm runs alone.

use super::{glimpse::Glimpses, meter::Meter, probe::Outcome, sample::Sample};
use crate::{host, postgres::Reply};
use anyhow::{Context, Result};
use std::time::Instant;

/// After this many statements of a step, the rest run without being watched.
const MAX_WATCHED_STATEMENTS: u64 = 1000;
/// Less than this is a server's housekeeping, whatever the step's length.
const HOUSEKEEPING: f64 = 0.002;
/// Where sleeps cannot be counted, each statement is allowed this much for its round trip.
const ROUND_TRIP: f64 = 0.000_2;

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Seen {
    /// Of a step of SQL.
    pub backend: Option<Observation>,
    /// Of a step that timeshare may suit.
    pub whole: Option<Glimpses>,
}

impl Seen {
    pub(super) fn is_parallel(&self) -> bool {
        self.backend.is_some_and(|it| it.has_helpers())
            || self.whole.is_some_and(|it| it.is_parallel)
    }
}

/// Of the step's own backend. Times are in seconds, over all repeats.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Observation {
    pub wall: f64,
    pub cpu: f64,
    /// Ready to run, but waiting for a core.
    pub queued: f64,
    /// The CPU time of the server's other processes.
    pub helpers: f64,
    pub statements: u64,
    /// Other than between statements; `None` where the system cannot tell.
    pub sleeps: Option<u64>,
}

impl Observation {
    /// The part of its time in which the backend neither ran nor wanted to. Other load must not dilute it.
    pub(super) fn idle_share(&self) -> f64 {
        let round_trips =
            if self.sleeps.is_none() { ROUND_TRIP * self.statements as f64 } else { 0.0 };
        let wanted = self.cpu + round_trips;
        let idle = (self.wall - self.queued - wanted).max(0.0);
        idle / (idle + wanted)
    }

    fn waits(&self) -> bool {
        self.sleeps != Some(0) && self.idle_share() > 0.02
    }

    /// Whether other processes do a notable part of the work, or may be all that the backend waits for.
    pub(super) fn has_helpers(&self) -> bool {
        let idle = self.wall - self.queued - self.cpu;
        // Beside a backend that sleeps, a little housekeeping is no help.
        let notable = if self.waits() { idle } else { self.cpu } / 4.0;
        self.helpers >= notable.max(HOUSEKEEPING)
    }

    /// How some of the step's work would go on while its backend is stopped or waits its turn.
    pub(super) fn escape(&self) -> Option<&'static str> {
        if self.has_helpers() {
            Some("other server processes do part of its work")
        } else {
            self.waits().then_some("its backend sleeps or waits")
        }
    }
}

pub(super) fn observe(sample: &mut Sample, step: usize) -> Result<Observation> {
    let (postmaster, repeat) = (sample.postmaster(), sample.steps[step].repeat);
    let mut meter = Meter::new(&sample.steps[step])?;
    let (seen, watched) = sample.on(step, |session| {
        let backend = session.pid();
        // Once it is asleep, it has slept exactly once for each statement, unless it also waited within one.
        let at_rest = || {
            host::wait_until_off_cpu(backend);
            host::usage(backend).context("the backend has gone")
        };
        let (before, helpers_before) = (at_rest()?, host::helpers_cpu(postmaster, backend));
        let (mut seen, mut watched) = (Observation::default(), 0);
        while watched < repeat && seen.statements < MAX_WATCHED_STATEMENTS {
            watched += 1;
            let mut reply = Reply::default();
            for statement in meter.statements(watched)? {
                let start = Instant::now();
                reply.extend(
                    session
                        .execute(&statement)
                        .with_context(|| super::action::quoted(&statement))?,
                );
                seen.wall += start.elapsed().as_secs_f64();
                seen.statements += 1;
                host::wait_until_off_cpu(backend);
            }
            meter.add(&Outcome { seconds: seen.wall, reply, ..Outcome::default() })?;
        }
        let after = at_rest()?;
        // As if the repeats that are not watched were like those that are.
        let whole = repeat as f64 / watched as f64;
        let seen = Observation {
            wall: whole * seen.wall,
            cpu: whole * (after.cpu - before.cpu).as_secs_f64(),
            queued: whole * (after.queued - before.queued).as_secs_f64(),
            helpers: whole
                * host::helpers_cpu(postmaster, backend)
                    .saturating_sub(helpers_before)
                    .as_secs_f64(),
            sleeps: after
                .sleeps
                .zip(before.sleeps)
                .map(|(after, before)| (after - before).saturating_sub(seen.statements)),
            statements: (whole * seen.statements as f64) as u64,
        };
        Ok((seen, watched))
    })?;
    sample.run_repeats(step, watched + 1..=repeat, &mut meter).map(|()| seen)
}
