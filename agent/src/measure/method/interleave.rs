//! The arms take turns at a step's repeats, in ABBA order, on one core where that can be asked for.

use super::lockstep::CAUTIOUS_SLICE;
use crate::measure::{
    meter::Meter,
    sample::{self, Sample},
};
use anyhow::Result;
use pgduel_model::event::Choice;
use pgduel_model::plan::{Method, Pace};

const TURN_SECONDS: f64 = 0.002;

pub(crate) fn choice(asked: Option<f64>, length: f64, repeat: u64, reason: &str) -> Choice {
    let repeats_in = |seconds: f64| ((seconds / length).ceil() as u64).clamp(1, repeat);
    let pace = |repeats| Pace {
        method: Method::Interleave,
        slice_seconds: None,
        repeats_a_turn: Some(repeats),
    };
    let (short, long) = (repeats_in(asked.unwrap_or(TURN_SECONDS)), repeats_in(CAUTIOUS_SLICE));
    let cross_check = if long > short {
        Some(pace(long))
    } else {
        (short as f64 * length < CAUTIOUS_SLICE).then_some(Pace::ALTERNATE)
    };
    Choice::new(pace(short), cross_check, reason)
}

/// Each sample's value.
pub(super) fn run(
    samples: &mut [Sample],
    step: usize,
    repeats_a_turn: u64,
) -> Result<Vec<Option<f64>>> {
    let _core = sample::share_one_core(samples, step, None)?;
    let repeat = samples[0].steps[step].repeat;
    let mut meters =
        samples.iter().map(|sample| Meter::new(&sample.steps[step])).collect::<Result<Vec<_>>>()?;
    let mut order: Vec<_> = (0..samples.len()).collect();
    for first in (1..=repeat).step_by(repeats_a_turn as usize) {
        for &at in &order {
            samples[at].run_repeats(
                step,
                first..=repeat.min(first + repeats_a_turn - 1),
                &mut meters[at],
            )?;
        }
        order.reverse();
    }
    samples.iter_mut().zip(meters).map(|(sample, meter)| sample.conclude(step, &meter)).collect()
}
