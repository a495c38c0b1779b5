//! Runs the steps on an arm's probes, and counts the changed code within each measured one.

use super::collector::Collector;
use crate::build::{Counts, Probe, Reader};
use crate::machine::Use;
use crate::pass::{Bench, Habits, Lineup};
use crate::postgres::SqlError;
use crate::{arm::Arm, context::PointContext, fault, fixture::Fixtures};
use anyhow::Result;
use indexmap::IndexSet;
use pgduel_model::event::{Calls, ChangedCode, Event, Fault, Function, Reach, Tally};
use pgduel_model::{Concern, limits};
use std::collections::BTreeMap;
use std::time::Instant;

/// Of tallies and their functions together, which keeps an entry small.
const ITEMS_IN_AN_ENTRY: usize = 3000;
const ERROR_BYTES: usize = 400;

/// For the patched arms, at the job's smallest size. What goes wrong costs no timing.
pub(super) fn take(bench: &Bench, habits: &Habits) -> Result<()> {
    let PointContext { task, journal, arms, point, .. } = *bench.context;
    if task.plan.points.iter().any(|other| other.size() < point.size()) {
        return Ok(());
    }
    for arm in (0..arms.len()).filter(|arm| arms[*arm].probes.is_some()) {
        if let Err(error) = task.unless_stopping(count(bench, habits, arm))? {
            let finding = format!("The reach of arm {} is unknown: {error:#}", arms[arm].name);
            journal.warn(Concern::NoReach.warning(finding));
        }
    }
    Ok(())
}

/// All that the first job of a review does with a point. It also finds the steps that fail.
pub(crate) fn survey(context: &PointContext, fixtures: &Fixtures) -> Result<()> {
    let _lock = context.lock_machine(Use::Work)?;
    let bench = Bench::new(context, fixtures, &|_, _| None);
    let mut habits = Habits::unknown(context.point);
    habits.steps.iter_mut().for_each(|habit| habit.auto = None);
    // What a patch to the baseline can run, the baseline can too.
    let mut is_vouched_for = false;
    let mut has_failures = false;
    for arm in (1..context.arms.len()).filter(|it| !context.task.plan.arms[*it].is_control) {
        has_failures |= count(&bench, &habits, arm)?;
        is_vouched_for |= context.arms[arm].probes.is_some();
    }
    if has_failures || !is_vouched_for { count(&bench, &habits, 0).map(drop) } else { Ok(()) }
}

/// True if a step has failed.
fn count(bench: &Bench, habits: &Habits, arm: usize) -> Result<bool> {
    let context = bench.context;
    let probes = context.arms[arm].probes.as_ref();
    let (mut sum, all) = (Sum::default(), probes.map_or(&[][..], |it| &it.all));
    if all.iter().all(|probe| probe.arm != arm) && context.task.plan.is_survey() {
        pass(bench, habits, (arm, None), &mut sum)?;
    }
    all.iter().try_for_each(|probe| pass(bench, habits, (probe.arm, Some(probe)), &mut sum))?;
    for measure in
        bench.steps().into_iter().filter_map(|(step, it)| it.filter(|_| is_counted(context, step)))
    {
        sum.tally(measure);
    }
    let changed = probes.map(|it| ChangedCode {
        lines: sum.lines,
        functions: sum.functions.into_iter().collect(),
        uncounted: IndexSet::<_>::from_iter(it.uncounted.iter().cloned().chain(sum.uncounted))
            .into_iter()
            .collect(),
    });
    let has_failures = sum.tallies.values().any(|tally| tally.error.is_some());
    let mut tallies = sum.tallies.into_values().peekable();
    while tallies.peek().is_some() {
        let mut items = 0;
        let mut has_room = |tally: &Tally| {
            items += 1 + tally.functions.len();
            items <= ITEMS_IN_AN_ENTRY + 1 + tally.functions.len()
        };
        let measures = std::iter::from_fn(|| tallies.next_if(&mut has_room)).collect();
        let reach = Reach { arm, changed: changed.clone(), measures };
        context.journal.record(Event::Reach { point: context.index, reach });
    }
    Ok(has_failures)
}

/// A step in the background has no stretch of its own.
fn is_counted(context: &PointContext, step: usize) -> bool {
    context.point.workloads[0].steps[step].load_name().is_none()
}

/// Over all of an arm's probes.
#[derive(Default)]
struct Sum {
    lines: u64,
    functions: IndexSet<Function>,
    /// So many of those were known before the probe at hand. Their calls are an earlier one's to tell.
    earlier: usize,
    uncounted: Vec<String>,
    tallies: BTreeMap<usize, Tally>,
}

impl Sum {
    fn tally(&mut self, measure: usize) -> &mut Tally {
        self.tallies.entry(measure).or_insert(Tally { measure, ..Tally::default() })
    }

    fn begin(&mut self, reader: &Reader) {
        self.earlier = self.functions.len();
        self.uncounted.extend(reader.uncounted().cloned());
        self.lines += reader.blank.lines.len() as u64;
        self.functions.extend(reader.functions(&reader.blank).into_iter().map(|(it, ..)| it));
    }

    fn add(&mut self, measure: usize, reader: &Reader, counts: &Counts) {
        let each = 1.0 / self.tally(measure).repeats as f64;
        for (function, calls, runs) in reader.functions(counts).into_iter().filter(|it| it.1 > 0) {
            let function = self.functions.insert_full(function).0;
            let [calls, runs] = [calls, runs.unwrap_or(calls)].map(|it| it as f64 * each);
            let calls = if function < self.earlier { 0.0 } else { calls };
            let known = &mut self.tally(measure).functions;
            match known.iter_mut().find(|it| it.function == function) {
                Some(known) => (known.calls, known.runs) = (known.calls + calls, known.runs + runs),
                None => known.push(Calls { function, calls, runs }),
            }
        }
        let tally = self.tally(measure);
        tally.lines_run += counts.lines.values().filter(|runs| **runs > 0).count() as u64;
        let most = counts.lines.values().max().map_or(0.0, |runs| *runs as f64 * each);
        tally.most_runs = tally.most_runs.max(most);
        tally.runs_nearby += counts.nearby as f64 * each;
    }
}

/// Without a probe, the arm's steps are only tried.
fn pass(
    trial: &Bench,
    habits: &Habits,
    (arm, probe): (usize, Option<&Probe>),
    sum: &mut Sum,
) -> Result<()> {
    let context = &PointContext { probe, label: trial.context.label.clone(), ..*trial.context };
    let mut bench = Bench::new(context, trial.fixtures, &|_, _| None);
    bench.failures.clone_from(&trial.failures);
    let reader = probe.map(|probe| Reader::new(probe, context.workspace)).transpose()?;
    reader.iter().for_each(|reader| sum.begin(reader));
    let verb = if probe.is_some() { "counting reach in" } else { "trying" };
    let (stage, began) =
        (format!("{}: {verb} {}", context.label, context.arms[arm].name), Instant::now());
    for leg in bench.legs(habits) {
        let (mut next, mut walk) =
            (0, Walk { habits, reader: reader.as_ref(), collector: None, sum, since: began });
        // A survey goes on with a new server after a step that has ended the old one.
        while next < leg.len() {
            walk.collector = reader.as_ref().map(Reader::new_roll).transpose()?.map(Collector::new);
            let first = next;
            let ended = bench.pass(Lineup { arms: &[arm], ..Lineup::default() }, |bench, arms| {
                walk.since = Instant::now();
                while let Some(&(step, measure)) = leg.get(next) {
                    context.journal.count(&stage, next as u64, leg.len() as u64, began);
                    next += 1;
                    let Err(error) = walk.step(bench, &mut arms[0], step, measure) else {
                        continue;
                    };
                    // One that is not measured cleans up after the step before, or else prepares the next.
                    let cleaned = leg[..next - 1].last().and_then(|(_, measure)| *measure);
                    let owner = measure.or(cleaned).or(leg[next..].iter().find_map(|(_, it)| *it));
                    let is_own = context.task.plan.is_survey() && fault::of(&error) == Fault::Job;
                    if let Some(owner) = owner.filter(|_| is_own) {
                        let text = limits::clip(&error.root_cause().to_string(), ERROR_BYTES);
                        walk.sum.tally(owner).error.get_or_insert(text);
                    }
                    if !is_own || !SqlError::is_refusal(&error) {
                        return Err(error);
                    }
                }
                Ok(())
            });
            context.task.cancel.check()?;
            match ended {
                Err(error)
                    if context.task.plan.is_survey()
                        && next > first
                        && fault::of(&error) == Fault::Job =>
                {
                    context.journal.log(format!("{stage}: {error:#}"));
                }
                ended => drop(ended?),
            }
        }
    }
    Ok(())
}

struct Walk<'a> {
    habits: &'a Habits,
    reader: Option<&'a Reader<'a>>,
    collector: Option<Collector>,
    sum: &'a mut Sum,
    /// The end of the last measured step.
    since: Instant,
}

impl Walk<'_> {
    fn step(
        &mut self,
        bench: &mut Bench,
        arm: &mut Arm,
        step: usize,
        measure: Option<usize>,
    ) -> Result<()> {
        // Counting takes time that a sample does not.
        arm.allow_again();
        let Some(measure) = measure.filter(|_| is_counted(bench.context, step)) else {
            return bench.run(self.habits, arm, step);
        };
        bench.warm(self.habits, arm, step)?;
        // Opening the step's connection is no part of it.
        arm.prepare(step)?;
        let seconds_before = self.since.elapsed().as_secs_f64();
        self.collector.iter_mut().try_for_each(|it| it.collect(arm))?;
        self.reader.iter().try_for_each(|it| it.clear())?;
        let (range, start) = (self.habits.steps[step].repeats(&arm.steps[step]), Instant::now());
        let repeats = range.end() + 1 - range.start();
        bench.repeat(arm, step, range)?;
        let (tally, seconds) =
            (self.sum.tally(measure), start.elapsed().as_secs_f64() / repeats as f64);
        (tally.repeats, tally.seconds_before) = (repeats, seconds_before);
        tally.seconds = tally.seconds.max(seconds);
        self.collector.iter_mut().try_for_each(|it| it.collect(arm))?;
        if let Some(reader) = self.reader {
            self.sum.add(measure, reader, &reader.read()?);
        }
        self.since = Instant::now();
        Ok(())
    }
}
