//! The arms take turns at a step's repeats, in ABBA order, on one core where that can be asked for.

use super::{metric::Meter, sample::Sample};
use crate::host::OneCore;
use anyhow::Result;

/// Each sample's value.
pub(super) fn run(
    samples: &mut [Sample],
    step: usize,
    repeats_a_turn: u64,
) -> Result<Vec<Option<f64>>> {
    let _core = OneCore::share(
        samples.iter_mut().map(|sample| sample.backend(step)).collect::<Result<_>>()?,
    )?;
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
