//! Each arm runs a whole step, undisturbed. It is valid for any work.

use crate::measure::sample::Sample;
use anyhow::Result;
use pgduel_model::{event::Choice, plan::Pace};

pub(crate) fn choice(reason: &str) -> Choice {
    Choice::new(Pace::ALTERNATE, None, reason)
}

/// Each sample's value.
pub(super) fn run(samples: &mut [Sample], step: usize) -> Result<Vec<Option<f64>>> {
    samples.iter_mut().map(|sample| sample.run(step)).collect()
}
