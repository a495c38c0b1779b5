//! The arms' backends share one core, and take turns in slices, in ABBA order. So they meet the same noise.

use super::{rota, turn::Runner};
use crate::measure::{
    meter::Meter,
    sample::{self, Sample},
};
use anyhow::Result;
use pgduel_model::plan::{Method, Pace};
use pgduel_model::{event::Choice, stats::median};
use std::time::Duration;

/// Beyond this ratio between two arms, their slices stay in this ratio.
const MAX_SLICE_RATIO: f64 = 4.0;

const SLICES_IN_A_STEP: f64 = 150.0;
pub(super) const SHORTEST_SLICE: f64 = 0.002;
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
    Choice::new(pace(slice), (slice < CAUTIOUS_SLICE).then_some(cautious), reason)
}

/// In a rehearsal each arm runs for at most one part in so many of the time. Between long turns
/// that needs hardly a pause, and so costs a long statement no more than a pair.
pub(super) fn rehearsal_stretch(slice_seconds: f64) -> u32 {
    if slice_seconds < CAUTIOUS_SLICE { 4 } else { 2 }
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

    /// From the arms' times.
    pub(crate) fn learn(&mut self, values: impl Iterator<Item = Option<f64>>) {
        let Some(values) =
            values.map(|value| value.filter(|value| *value > 0.0)).collect::<Option<Vec<_>>>()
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

    /// An arm's length over the longest arm's.
    pub(super) fn of_longest(&self, arm: usize) -> f64 {
        let length = |history: &Vec<f64>| median(history).unwrap_or(1.0);
        length(&self.history[arm]) / self.history.iter().map(length).fold(0.0, f64::max)
    }

    pub(super) fn slice(&self, arm: usize, seconds: f64) -> Duration {
        let share = median(&self.history[arm]).unwrap_or(1.0);
        Duration::from_secs_f64(
            seconds * share.clamp(1.0 / MAX_SLICE_RATIO.sqrt(), MAX_SLICE_RATIO.sqrt()),
        )
    }
}

/// Each sample's value, given each one's slice. Pauses make every arm take `stretch` times as long.
pub(super) fn run(
    samples: &mut [Sample],
    step: usize,
    slices: &[Duration],
    stretch: u32,
) -> Result<Vec<Option<f64>>> {
    let _core = sample::share_one_core(samples, step, None)?;
    let mut meters =
        samples.iter().map(|sample| Meter::new(&sample.steps[step])).collect::<Result<Vec<_>>>()?;
    for repeat in 1..=samples[0].steps[step].repeat {
        let prepare = |(sample, meter): (&mut Sample, &Meter)| {
            sample.on(step, |session| Runner::new(session, meter, repeat))
        };
        let mut runners =
            samples.iter_mut().zip(&meters).map(prepare).collect::<Result<Vec<_>>>()?;
        let mut running: Vec<_> = (0..samples.len()).collect();
        if repeat % 2 == 0 {
            running.reverse();
        }
        rota::take_turns(running, slices, stretch, |at| {
            samples[at].on(step, |session| runners[at].take_turn(session, slices[at]))
        })?;
        for ((sample, meter), runner) in samples.iter_mut().zip(&mut meters).zip(&mut runners) {
            sample.on(step, |_| runner.finish(meter))?;
        }
    }
    samples.iter_mut().zip(meters).map(|(sample, meter)| sample.conclude(step, &meter)).collect()
}
