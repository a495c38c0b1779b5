//! Whole arms, server and client together, take turns in slices. Each is charged the wall time of its own.

use super::{freezer::Freezer, lockstep::CAUTIOUS_SLICE};
use crate::measure::meter::Meter;
use crate::measure::sample::{Progress, Sample};
use anyhow::Result;
use pgduel_model::event::Choice;
use pgduel_model::plan::{Method, Pace};
use std::ops::Range;
use std::time::{Duration, Instant};

const SLICES_IN_A_STEP: f64 = 50.0;
const SHORTEST_SLICE: f64 = 0.008;
const USUAL_SLICE: f64 = 0.020;
/// Each process must be woken to be stopped, and again to go on.
const SLICE_FOR_A_PROCESS: f64 = 0.000_25;
/// Microseconds, from about a tick of the scheduler. It varies, so that turns keep no phase with that.
const PAUSES: Range<u64> = 3_000..9_000;
/// An arm with a larger share sits out too few turns to matter.
const NEARLY_ALL: f64 = 0.97;
/// In a rehearsal each arm runs for one part in so many of the time.
pub(super) const REHEARSAL_STRETCH: u32 = 4;

pub(crate) fn choice(asked: Option<f64>, length: f64, processes: usize, reason: &str) -> Choice {
    let for_processes = (SLICE_FOR_A_PROCESS * processes as f64).min(4.0 * CAUTIOUS_SLICE);
    let seconds = (length / SLICES_IN_A_STEP).clamp(SHORTEST_SLICE, USUAL_SLICE).max(for_processes);
    let slice_seconds = asked.or(Some((seconds * 1e3).round() / 1e3));
    let pace = Pace { method: Method::Timeshare, slice_seconds, repeats_a_turn: None };
    Choice::new(pace, Some(Pace::ALTERNATE), reason)
}

/// Each sample's value. `shares` are the arms' lengths over the longest's. Pauses make every arm take
/// at least `stretch` times as long.
///
/// Other load takes another part of a short turn than of a long one. So all turns are equal, and a quicker
/// arm sits some out. It also takes less of a turn after a pause than after another arm's, so then all follow one.
pub(super) fn run(
    samples: &mut [Sample],
    step: usize,
    slice: Duration,
    shares: &[f64],
    stretch: u32,
) -> Result<Vec<Option<f64>>> {
    let mut meters =
        samples.iter().map(|sample| Meter::new(&sample.steps[step])).collect::<Result<Vec<_>>>()?;
    // A rehearsal needs no full count of transactions.
    let sharers = if stretch > 1 { 1 } else { samples.len() as u64 };
    let mut arms = Vec::new();
    for sample in samples.iter_mut() {
        let progress = sample.begin(step, 1..=sample.steps[step].repeat, sharers)?;
        let mut freezer = Freezer::new(sample.postmaster())?;
        arms.push(Arm {
            frozen: freezer.freeze(None)?,
            freezer,
            progress,
            credit: 0.5,
            has_more: true,
        });
    }
    // With half a turn first, a drift of the host's speed meets all arms alike.
    let mut length = slice / 2;
    let mut slots = (0..samples.len().max(stretch as usize)).cycle();
    let is_uneven = stretch <= 1 && shares.iter().any(|share| *share < NEARLY_ALL);
    while arms.iter().any(|arm| arm.has_more)
        && let Some(at) = slots.next()
    {
        let due =
            arms.get_mut(at).filter(|arm| arm.has_more).and_then(|arm| arm.if_due(shares[at]));
        match (&due, is_uneven) {
            (None, true) => continue,
            (Some(_), true) => std::thread::sleep(Duration::from_micros(fastrand::u64(PAUSES))),
            _ => {}
        }
        let start = Instant::now();
        let until = start + std::mem::replace(&mut length, slice);
        if let Some(Arm { freezer, frozen, progress, has_more, .. }) = due {
            progress.clock.paused(*frozen..start);
            freezer.thaw(progress.program());
            *has_more = samples[at].advance(progress, &mut meters[at], until)?;
            // Also when it has finished, or its housekeeping would slow the others.
            *frozen = freezer.freeze(progress.program())?;
        }
        std::thread::sleep(until.saturating_duration_since(Instant::now()));
    }
    drop(arms);
    samples.iter_mut().zip(meters).map(|(sample, meter)| sample.conclude(step, &meter)).collect()
}

struct Arm<'a> {
    freezer: Freezer,
    frozen: Instant,
    progress: Progress<'a>,
    /// It takes its turn once this has reached 1.
    credit: f64,
    has_more: bool,
}

impl Arm<'_> {
    fn if_due(&mut self, share: f64) -> Option<&mut Self> {
        self.credit += share;
        (self.credit >= 1.0).then(|| {
            self.credit -= 1.0;
            self
        })
    }
}
