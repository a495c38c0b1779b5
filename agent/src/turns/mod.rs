//! The one loop that hands out turns. A method only says what is stopped between turns, and how long one lasts.

mod grip;
mod shares;

pub(crate) use shares::Shares;

use crate::arm::{self, Arm, Pacer};
use crate::cancel::CHECK_EVERY;
use crate::host::Pinned;
use crate::step::{Means, Reached, Run};
use anyhow::{Context, Result};
use grip::{Grip, Stopped};
use pgduel_model::plan::{Method, Pace};
use pgduel_model::{Cores, stats::median};
use std::ops::RangeInclusive;
use std::time::{Duration, Instant};

/// Long enough for an arm to win back the caches.
pub(crate) const CAUTIOUS_SLICE: f64 = 0.064;

struct Preset {
    stopped: Stopped,
    /// Otherwise one arm is up at a time.
    has_all_arms: bool,
    /// The backends share one core, and so meet the same noise.
    has_one_core: bool,
}

fn preset(method: Method) -> Preset {
    let (stopped, has_all_arms, has_one_core) = match method {
        Method::Alternate => (Stopped::Nothing, false, false),
        Method::Interleave => (Stopped::Nothing, true, true),
        Method::Lockstep => (Stopped::Backend, true, true),
        Method::Timeshare => (Stopped::Arm, true, false),
        Method::Pacer => (Stopped::Backend, false, true),
    };
    Preset { stopped, has_all_arms, has_one_core }
}

pub(crate) fn needs_all_arms(pace: &Pace) -> bool {
    preset(pace.method).has_all_arms
}

pub(crate) fn shares_one_core(pace: &Pace) -> bool {
    preset(pace.method).has_one_core
}

/// Then the wall clock goes on while an arm stands still.
pub(crate) fn stops_arms(pace: &Pace) -> bool {
    preset(pace.method).stopped != Stopped::Nothing
}

/// How one step is to be taken.
pub(crate) struct Terms<'a, 'b> {
    pub pace: Pace,
    pub repeats: RangeInclusive<u64>,
    /// A client that runs for a time gets so many times as long.
    pub stretch: u64,
    pub cores: Option<&'a Cores>,
    pub shares: &'a Shares,
    /// It runs after each turn.
    pub pacer: Option<&'a mut Pacer<'b>>,
    /// In a rehearsal, turns get pauses, which expose work that depends on the clock. They are so many times
    /// as long as on a quiet host.
    pub pauses: Option<f64>,
}

/// What one arm's step gave.
pub(crate) struct Taken {
    pub means: Means,
    /// The host's meanwhile, in the pacer's runs a second.
    pub speed: Option<f64>,
}

struct Contestant<'a, 'b> {
    arm: &'b mut Arm<'a>,
    run: Run<'a>,
    grip: Grip,
    /// Its length over the longest arm's. It sits out the other turns, so that all finish together.
    share: f64,
    credit: f64,
    has_more: bool,
    /// The length of its turns so far.
    wall_time: Duration,
}

impl Contestant<'_, '_> {
    /// A backend that has gone shows on its connection.
    fn time_had(&self) -> Duration {
        self.grip.cpu_time().ok().flatten().unwrap_or(self.wall_time)
    }

    /// For at most that time, and so many repeats.
    fn take_turn(&mut self, slice: Option<Duration>, mut repeats: u64) -> Result<()> {
        let start = Instant::now();
        let until = slice.map(|slice| start + slice);
        self.grip.release(&mut self.run);
        while self.has_more && repeats > 0 {
            let reached =
                self.run.poll(self.arm, until.unwrap_or_else(|| Instant::now() + CHECK_EVERY))?;
            self.has_more = reached != Reached::End;
            repeats -= u64::from(reached == Reached::Repeat);
            if until.is_some_and(|until| Instant::now() >= until) {
                break;
            }
        }
        // Also when it has finished, or its housekeeping would slow the others.
        self.grip.hold(self.arm).map(|()| self.wall_time += start.elapsed())
    }
}

/// Runs one step in all these arms.
pub(crate) fn run(arms: &mut [Arm], step: usize, mut terms: Terms) -> Result<Vec<Taken>> {
    let (Preset { stopped, has_one_core, .. }, count) = (preset(terms.pace.method), arms.len());
    let _pinned = arm::pin(arms, step, terms.cores)?;
    let _one_core = if has_one_core {
        let backends = arms.iter_mut().map(|arm| arm.on(step, |session| Ok(session.pid())));
        let backends = backends.chain(terms.pacer.as_mut().map(|pacer| pacer.backend()));
        Pinned::to_one_core(backends.collect::<Result<_>>()?, terms.cores)?
    } else {
        None
    };
    let slice = terms.pace.slice_seconds.map(Duration::from_secs_f64);
    let (mut contestants, is_rehearsal) = (Vec::new(), terms.pauses.is_some());
    for arm in arms {
        let mut run = Run::begin(arm, step, terms.repeats.clone())?;
        // A client's clock goes on while it is stopped. A rehearsal needs no full count of transactions.
        run.stretch = if is_rehearsal { 1 } else { terms.stretch * count as u64 };
        let is_even = slice.is_none() || is_rehearsal || arm.steps[step].runs_for_a_time();
        let share = if is_even { 1.0 } else { terms.shares.of_longest(arm.index) };
        let grip = Grip::take(stopped, arm, step)?;
        let (credit, wall_time) = (0.5, Duration::ZERO);
        contestants.push(Contestant { arm, run, grip, share, credit, has_more: true, wall_time });
    }
    let mut paces = Vec::from_iter(terms.pacer.as_mut().map(|pacer| pacer.time(step)).transpose()?);
    // With half a turn first, a drift of the host's speed meets all arms alike.
    let (mut parts, mut had) = (2_u32, vec![Duration::ZERO; count]);
    while contestants.iter().any(|it| it.has_more) {
        let cycle = Instant::now();
        for contestant in contestants.iter_mut().filter(|it| it.has_more) {
            contestant.credit += contestant.share;
            if contestant.credit >= 1.0 {
                contestant.credit -= 1.0;
                let repeats = terms.pace.repeats_a_turn.unwrap_or(u64::MAX).div_ceil(parts.into());
                contestant.take_turn(slice.map(|slice| slice / parts), repeats)?;
                parts = 1;
            }
        }
        paces.extend(terms.pacer.as_mut().map(|pacer| pacer.time(step)).transpose()?);
        if let Some(pauses) = terms.pauses.filter(|_| slice.is_some()) {
            // On a busy host a turn may give far more or less than its slice.
            let before = std::mem::replace(
                &mut had,
                Vec::from_iter(contestants.iter().map(Contestant::time_had)),
            );
            let most = had.iter().zip(before).map(|(now, before)| now.saturating_sub(before)).max();
            let length = most.unwrap_or_default().mul_f64(pauses * rehearsal_stretch(&terms.pace));
            std::thread::sleep(length.saturating_sub(cycle.elapsed()));
        }
    }
    let speed = terms
        .pacer
        .map(|_| mean_speed(&paces).context("the kernel gives the pacer no CPU time"))
        .transpose()?;
    let finish = |Contestant { arm, run, grip, .. }| {
        let cpu = arm.at(step, |_| grip.cpu_time())?;
        let mut means = run.finish(arm)?;
        // The trial has shown that to be all its time.
        if let Some(cpu) = cpu {
            means.values[0] = Some(cpu.as_secs_f64() / means.repeats as f64);
        }
        Ok(Taken { means, speed })
    };
    contestants.into_iter().map(finish).collect()
}

/// In a rehearsal each arm runs for at most one part in so many of the time. A long statement, and one
/// that runs an arm at a time, would take too long with more.
fn rehearsal_stretch(pace: &Pace) -> f64 {
    let is_long = pace.method == Method::Lockstep && pace.slice_seconds >= Some(CAUTIOUS_SLICE);
    if is_long || pace.method == Method::Pacer { 2.0 } else { 4.0 }
}

/// In queries a second. The kernel deducts stolen time late, so it charges some queries little or nothing.
fn mean_speed(times: &[f64]) -> Option<f64> {
    let usual = median(times).filter(|time| *time > 0.0)?;
    let credible: Vec<_> = times.iter().filter(|time| **time >= usual / 2.0).collect();
    Some(credible.iter().map(|time| time.recip()).sum::<f64>() / credible.len() as f64)
}

#[cfg(test)]
mod tests {
    #[test]
    fn query_that_was_charged_little_or_nothing_is_left_out() {
        assert_eq!(super::mean_speed(&[0.5, 0.0, 0.25, 0.5, 0.001, 0.25, 0.5, 0.25]), Some(3.0));
        assert_eq!(super::mean_speed(&[0.0, 0.0, 0.5]), None);
    }
}
