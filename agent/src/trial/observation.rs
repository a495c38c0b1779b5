//! What a trial sees of a step that one arm runs alone.

use super::glimpse::Glimpses;
use crate::{arm::Arm, host};
use anyhow::Result;
use nix::unistd::Pid;
use std::time::Duration;

/// After this many statements of a step, the rest run without being watched.
const MAX_WATCHED_STATEMENTS: u64 = 300;
/// Less than this is a server's housekeeping, whatever the step's length.
const HOUSEKEEPING: f64 = 0.002;
/// Where sleeps cannot be counted, each statement is allowed this much for its round trip.
const ROUND_TRIP: f64 = 0.000_2;
const SHORT_STATEMENT: f64 = 0.002;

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

    /// A hiccup can only make a step look slower, or as if it waited.
    pub(super) fn keep_the_quicker(&mut self, other: Self) {
        let both = self.backend.into_iter().chain(other.backend);
        self.backend = both.min_by_key(|it| {
            (it.escape().is_some(), Duration::from_secs_f64(it.cpu / it.repeats as f64))
        });
        let both = || self.whole.into_iter().chain(other.whole);
        let is_parallel = both().any(|it| it.is_parallel);
        let best =
            both().min_by_key(|it| (it.objection().is_some(), Duration::from_secs_f64(it.seconds)));
        self.whole = best.map(|it| Glimpses { is_parallel, ..it });
        if self.seems_to_wait() && self.whole.is_some_and(|it| !it.has_waited()) {
            self.backend.iter_mut().for_each(|it| it.sleeps = Some(0));
        }
    }

    /// Where sleeps cannot be counted, a busy host's delay in waking pgduel looks like one. Glimpses can tell.
    pub(super) fn seems_to_wait(&self) -> bool {
        self.backend.is_some_and(|it| it.sleeps.is_none() && it.waits())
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
    pub repeats: u64,
    /// Other than between statements; `None` where the system cannot tell.
    pub sleeps: Option<u64>,
}

impl Observation {
    pub(super) fn one_repeat(&self) -> f64 {
        self.wall / self.repeats as f64
    }

    /// Then the round trips matter: CPU time leaves them out, and waking another core would outweigh the work.
    pub(super) fn has_short_statements(&self) -> bool {
        self.wall / (self.statements as f64) < SHORT_STATEMENT
    }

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

/// Takes an observation, a statement at a time.
pub(super) struct Stopwatch {
    backend: Pid,
    helpers_before: Duration,
    /// Before the statement at hand, if that is watched.
    before: Option<host::Usage>,
    /// Of those that were.
    seen: Observation,
    statements: u64,
}

impl Stopwatch {
    pub(super) fn new(arm: &mut Arm, step: usize) -> Result<Self> {
        let backend = arm.on(step, |session| Ok(session.pid()))?;
        let (helpers_before, seen) = (arm.helpers_cpu(backend), Observation::default());
        Ok(Self { backend, helpers_before, before: None, seen, statements: 0 })
    }

    pub(super) fn start(&mut self) -> Result<()> {
        self.statements += 1;
        let is_watched = self.statements <= MAX_WATCHED_STATEMENTS;
        self.before = is_watched.then(|| host::usage_at_rest(self.backend)).transpose()?;
        Ok(())
    }

    /// For some time that the statement has run.
    pub(super) fn add(&mut self, time: Duration, has_ended: bool) -> Result<()> {
        let seen = &mut self.seen;
        seen.wall += self.before.as_ref().map_or(0.0, |_| time.as_secs_f64());
        if let Some(before) = self.before.take_if(|_| has_ended) {
            let after = host::usage_at_rest(self.backend)?;
            seen.cpu += (after.cpu - before.cpu).as_secs_f64();
            seen.queued += (after.queued - before.queued).as_secs_f64();
            seen.statements += 1;
            // Once it is asleep, it has slept exactly once, unless it also waited within the statement.
            let sleeps = after
                .sleeps
                .zip(before.sleeps)
                .map(|(after, before)| (after - before).saturating_sub(1));
            seen.sleeps = sleeps.map(|own| own + seen.sleeps.unwrap_or(0));
        }
        Ok(())
    }

    /// As if the statements that were not watched were like those that were.
    pub(super) fn finish(self, arm: &Arm, repeats: u64) -> Observation {
        let Self { seen, statements, .. } = self;
        let [wall, cpu, queued] = [seen.wall, seen.cpu, seen.queued]
            .map(|it| it * statements as f64 / seen.statements.max(1) as f64);
        let helpers =
            arm.helpers_cpu(self.backend).saturating_sub(self.helpers_before).as_secs_f64();
        Observation { wall, cpu, queued, helpers, statements, repeats, sleeps: seen.sleeps }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn glimpses_decide_on_idle_time_only_where_sleeps_cannot_be_counted() {
        let waits = |(sleeps, waits)| {
            let half_idle =
                Observation { wall: 0.2, cpu: 0.1, repeats: 1, sleeps, ..Observation::default() };
            let mut seen = Seen { backend: Some(half_idle), whole: None };
            let whole = Some(Glimpses { count: 50, waits, ..Glimpses::default() });
            seen.keep_the_quicker(Seen { backend: None, whole });
            seen.backend.unwrap().escape().is_some()
        };
        assert_eq!([(None, 0), (None, 25), (Some(1), 0)].map(waits), [false, true, true]);
    }
}
