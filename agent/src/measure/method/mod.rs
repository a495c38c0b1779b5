//! The ways of taking pairs. Each is one file, and one arm of each `match` here.

pub(super) mod alternate;
mod freezer;
pub(super) mod interleave;
pub(super) mod lockstep;
pub(super) mod pacer;
mod rota;
pub(super) mod timeshare;
mod turn;

use super::sample::Sample;
use crate::host::Pinned;
use anyhow::{Context, Result};
use lockstep::Shares;
use pacer::Pacer;
use pgduel_model::Cores;
use pgduel_model::plan::{Method, Pace};
use std::time::Duration;

/// What one sample gave for one measure.
#[derive(Clone, Copy)]
pub(super) struct Taken {
    pub value: f64,
    /// The host's, meanwhile.
    pub speed: Option<f64>,
}

/// What the methods keep from round to round.
pub(super) struct Aids<'a, 'b> {
    pub shares: &'a Shares,
    pub pacer: Option<&'a mut Pacer<'b>>,
    pub cores: Option<&'a Cores>,
    pub is_rehearsal: bool,
}

/// Otherwise one server is up at a time.
pub(super) fn needs_all_servers(pace: &Pace) -> bool {
    match pace.method {
        Method::Alternate | Method::Pacer => false,
        Method::Interleave | Method::Lockstep | Method::Timeshare => true,
    }
}

/// Then the wall clock goes on while an arm stands still.
pub(super) fn stops_arms(pace: &Pace) -> bool {
    match pace.method {
        Method::Alternate | Method::Interleave => false,
        Method::Lockstep | Method::Pacer | Method::Timeshare => true,
    }
}

/// Runs one step in all the samples.
pub(super) fn run(
    pace: &Pace,
    samples: &mut [Sample],
    step: usize,
    aids: Aids,
) -> Result<Vec<Option<Taken>>> {
    const NO_LENGTH: &str = "a turn has no length";
    let plainly = |values: Vec<Option<f64>>| {
        values.into_iter().map(|value| Some(Taken { value: value?, speed: None })).collect()
    };
    // Where it runs for a given time, no arm finishes early.
    let shares = Some(aids.shares).filter(|_| !samples[0].steps[step].runs_for_a_time());
    let slices = |samples: &[Sample], seconds| -> Vec<_> {
        let of = |arm| shares.map_or(Duration::from_secs_f64(seconds), |it| it.slice(arm, seconds));
        samples.iter().map(|sample| of(sample.arm)).collect()
    };
    let running: Vec<_> =
        samples.iter().filter(|sample| sample.is_running()).map(Sample::postmaster).collect();
    let _pinned = match samples[0].steps[step].server_verb() {
        Some(_) => Pinned::across_a_restart(running, aids.cores)?,
        // Without a server, the step's program may start its own, which would get the client's cores.
        None if running.is_empty() => None,
        None => Pinned::new(running, aids.cores)?,
    };
    match pace.method {
        Method::Alternate => alternate::run(samples, step).map(plainly),
        Method::Interleave => {
            interleave::run(samples, step, pace.repeats_a_turn.context(NO_LENGTH)?).map(plainly)
        }
        Method::Lockstep => {
            let seconds = pace.slice_seconds.context(NO_LENGTH)?;
            let stretch = if aids.is_rehearsal { lockstep::rehearsal_stretch(seconds) } else { 1 };
            lockstep::run(samples, step, &slices(samples, seconds), stretch).map(plainly)
        }
        Method::Timeshare => {
            let seconds = pace.slice_seconds.context(NO_LENGTH)?;
            let stretch = if aids.is_rehearsal { timeshare::REHEARSAL_STRETCH } else { 1 };
            let of_longest: Vec<_> = samples
                .iter()
                .map(|it| shares.map_or(1.0, |shares| shares.of_longest(it.arm)))
                .collect();
            timeshare::run(samples, step, Duration::from_secs_f64(seconds), &of_longest, stretch)
                .map(plainly)
        }
        Method::Pacer => {
            let (pacer, seconds) = aids.pacer.zip(pace.slice_seconds).context(NO_LENGTH)?;
            let slice = Duration::from_secs_f64(seconds);
            let pause = if aids.is_rehearsal { slice } else { Duration::ZERO };
            samples.iter_mut().map(|sample| pacer.run(sample, step, slice, pause)).collect()
        }
    }
}
