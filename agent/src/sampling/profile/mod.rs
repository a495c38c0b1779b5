//! Extra samples under a profiler. They come last, and nothing that goes wrong here costs the timings.

mod stacks;
mod tool;

use crate::host::{self, Profiler};
use crate::machine::Use;
use crate::pass::{Bench, Habits, Leg, Lineup};
use anyhow::{Result, ensure};
use pgduel_model::Concern;
use pgduel_model::event::Event;
use pgduel_model::profile::{Profile, Stacks};
use pgduel_model::{order, plan::Step};
use std::{collections::BTreeMap, time::Duration, time::Instant};
use tool::Recording;

/// For each arm and measure. A share of 5% is then known to about 0.3 points.
const WANTED_STACKS: f64 = 5000.0;
/// Odd, so that it does not beat with a timer.
const HIGHEST_RATE: f64 = 1997.0;
const USUAL_ROUNDS: f64 = 6.0;
/// A short step gets more rounds until it has so many, or until the time is up.
const FEWEST_STACKS: f64 = 500.0;
const MAX_ROUNDS: f64 = 50.0;
const LONGEST: Duration = Duration::from_secs(60);

pub(super) fn take(bench: &mut Bench, habits: &Habits) -> Result<()> {
    let context = bench.context;
    context.journal.stage(format!("{}: profiling", context.label));
    match context.lock_machine(Use::Timing).and_then(|_lock| profiles(bench, habits)) {
        Ok(profiles) => profiles.into_iter().for_each(|profile| {
            context.journal.record(Event::Profile { point: context.index, profile })
        }),
        Err(error) => {
            context.task.cancel.check()?;
            let message = format!("There is no profile, but the timings stand: {error:#}");
            context.journal.warn(Concern::NoProfile.warning(message));
        }
    }
    Ok(())
}

fn profiles(bench: &mut Bench, habits: &Habits) -> Result<Vec<Profile>> {
    let context = bench.context;
    let has_client = |step: &Step| step.measure.is_some() && step.has_client();
    ensure!(
        host::PROFILER == Profiler::Perf
            || !context.point.workloads[0].steps.iter().any(has_client),
        "`sample` cannot follow the backends of a program or of pgbench"
    );
    let mut all = BTreeMap::new();
    bench.legs(habits).iter().try_for_each(|leg| add_leg(bench, habits, leg, &mut all))?;
    Ok(all.iter().map(|((arm, measure), stacks)| Profile::new(*measure, *arm, stacks)).collect())
}

/// `all` is by arm and measure.
fn add_leg(
    bench: &mut Bench,
    habits: &Habits,
    leg: &Leg,
    all: &mut BTreeMap<(usize, usize), Stacks>,
) -> Result<()> {
    let context = bench.context;
    // Each with its measure, if it can be profiled, and its seconds.
    let (steps, _): (Vec<_>, _) =
        bench.pass(Lineup { arms: &[0], ..Lineup::default() }, |bench, samples| {
            let timed = |&(step, measure): &(usize, Option<usize>)| {
                let (start, sample) = (Instant::now(), &mut samples[0]);
                let measure = measure.filter(|_| {
                    sample.is_running(step)
                        && sample.steps[step].server_verb().is_none()
                        && sample.steps[step].load_name().is_none()
                });
                let last = *habits.steps[step].repeats(&sample.steps[step]).end();
                bench.repeat(sample, step, 1..=last)?;
                Ok((step, measure, start.elapsed().as_secs_f64()))
            };
            leg.iter().map(timed).collect::<Result<_>>()
        })?;
    let measured = || steps.iter().filter_map(|(_, measure, seconds)| measure.and(Some(*seconds)));
    ensure!(
        measured().count() > 0,
        "a server cannot be profiled as it stops or starts, nor can a step in the background"
    );
    let shortest = measured().fold(f64::MAX, f64::min);
    let rounds_for = |stacks: f64| (stacks / HIGHEST_RATE / shortest).ceil();
    let rounds = rounds_for(WANTED_STACKS)
        .clamp(1.0, USUAL_ROUNDS)
        .max(rounds_for(FEWEST_STACKS).min(MAX_ROUNDS));
    let start = Instant::now();
    for round in (0..rounds as usize).take_while(|round| *round == 0 || start.elapsed() < LONGEST) {
        for arm in order::of_round(context.task.seed, context.index, round, context.arms.len()) {
            bench.pass(Lineup { arms: &[arm], ..Lineup::default() }, |bench, samples| {
                let sample = &mut samples[0];
                for &(step, measure, seconds) in &steps {
                    let Some(measure) = measure else {
                        bench.run(habits, sample, step)?;
                        continue;
                    };
                    bench.warm(habits, sample, step)?;
                    let rate = (WANTED_STACKS / rounds / seconds).clamp(1.0, HIGHEST_RATE);
                    let pids =
                        &[vec![sample.on(step, |it| Ok(it.pid()))?], sample.server_leaders()]
                            .concat();
                    let timeout = context.point.sampling.timeout_seconds;
                    let recording =
                        Recording::start(context.workspace, pids, rate as u32, timeout)?;
                    bench.repeat(sample, step, habits.steps[step].repeats(&sample.steps[step]))?;
                    recording.finish(all.entry((arm, measure)).or_default())?;
                }
                Ok(())
            })?;
        }
    }
    Ok(())
}
