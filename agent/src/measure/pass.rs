//! One pass through the steps, with some arms' servers up.

use super::method::{self, Aids, Taken};
use super::{extras, legs::Leg, sample::Sample, sampler::Sampler, survey};
use anyhow::Result;
use pgduel_model::plan::Pace;

/// By measure, then by arm. `None` where an optional measure gave nothing.
pub(super) type Values = Vec<Vec<Option<Taken>>>;

/// Takes each measure that has a pace. Another step runs whole, if a later one may depend on it.
pub(super) fn run(
    sampler: &Sampler,
    samples: &mut [Sample],
    leg: &Leg,
    paces: &[Option<Pace>],
    values: &mut Values,
) -> Result<()> {
    let pace_of = |measure: usize| paces.get(measure).copied().flatten();
    let mut steps = leg.clone();
    // The steps right after the last of those may check it. The settings are read after all steps.
    let is_first = samples.iter().any(|sample| sampler.in_force.borrow()[sample.arm].is_none());
    let last =
        steps.iter().rposition(|(_, measure)| measure.and_then(pace_of).is_some()).unwrap_or(0);
    if !is_first
        && let Some(unneeded) =
            steps.iter().skip(last + 1).position(|(_, measure)| measure.is_some())
    {
        steps.truncate(last + 1 + unneeded);
    }
    let all_measures: Vec<_> =
        sampler.context.point.measures_by_step().map(|(step, _)| step).collect();
    for (step, measure) in steps {
        let Some((measure, pace)) = measure.and_then(|it| Some((it, pace_of(it)?))) else {
            for sample in samples.iter_mut() {
                if sampler.is_inert(step) {
                    survey::only_plan(sample, step)?
                } else {
                    sample.run(step).map(drop)?
                }
            }
            continue;
        };
        samples.iter_mut().try_for_each(|sample| survey::warm(sampler, sample, step))?;
        let mut pacer = sampler.pacer.borrow_mut();
        let aids = Aids {
            shares: &sampler.shares[measure],
            pacer: pacer.as_mut(),
            cores: sampler.cores[measure].as_ref(),
            is_rehearsal: sampler.is_rehearsal,
        };
        let run = |samples: &mut [Sample]| method::run(&pace, samples, step, aids);
        let extras: Vec<_> =
            (measure + 1..paces.len()).filter(|it| all_measures[*it] == step).collect();
        let (taken, read) = match extras.iter().any(|extra| paces[*extra].is_some()) {
            true => extras::around(sampler.context, samples, step, run)?,
            false => (run(samples)?, Vec::new()),
        };
        for (place, sample) in samples.iter().enumerate() {
            values[measure][sample.arm] = taken[place];
            for (extra, value) in extras.iter().zip(read.get(place).into_iter().flatten()) {
                values[*extra][sample.arm] = value.map(|value| Taken { value, speed: None });
            }
        }
    }
    Ok(())
}
