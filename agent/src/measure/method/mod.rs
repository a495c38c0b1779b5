//! The ways of taking pairs. Each is one file, and one arm of each `match` here.

pub(super) mod alternate;
pub(super) mod interleave;
pub(super) mod lockstep;

use super::sample::Sample;
use anyhow::{Context, Result};
use lockstep::Shares;
use pgduel_model::plan::{Method, Pace};

/// Otherwise one server is up at a time.
pub(super) fn needs_all_servers(pace: &Pace) -> bool {
    match pace.method {
        Method::Alternate => false,
        Method::Interleave | Method::Lockstep => true,
    }
}

/// Runs one step in all the samples, and gives each one's value.
pub(super) fn run(
    pace: &Pace,
    samples: &mut [Sample],
    step: usize,
    shares: Option<&Shares>,
    is_rehearsal: bool,
) -> Result<Vec<Option<f64>>> {
    match pace.method {
        Method::Alternate => alternate::run(samples, step),
        Method::Interleave => {
            interleave::run(samples, step, pace.repeats_a_turn.context("a turn has no length")?)
        }
        Method::Lockstep => {
            let (shares, seconds) =
                shares.zip(pace.slice_seconds).context("a turn has no length")?;
            let slices: Vec<_> = samples.iter().map(|it| shares.slice(it.arm, seconds)).collect();
            lockstep::run(samples, step, &slices, is_rehearsal)
        }
    }
}
