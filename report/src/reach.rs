//! Which of a patch's code each measure runs.

use crate::{Place, Report, grouped, naming, number};
use pgduel_model::event::{self, ChangedCode, Tally};
use pgduel_model::plan::{Plan, Point};
use serde::{Serialize, Serializer};
use std::sync::Arc;

/// One call is a tiny part of a step that takes so long, unless it goes round a loop so often.
const LONG_STEP_SECONDS: f64 = 0.01;
const RUNS_OF_A_LOOP: f64 = 10_000.0;

#[derive(Serialize)]
pub(crate) struct Reach {
    #[serde(flatten)]
    pub place: Place,
    pub measure: String,
    pub arm: String,
    lines_changed: u64,
    pub lines_run: u64,
    pub functions: Functions,
    /// Files with a change that has no lines to count.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    uncounted: Vec<String>,
}

/// A workload that has failed in a review's survey.
#[derive(Clone, Serialize)]
pub(crate) struct Unrun {
    pub host: String,
    pub arm: String,
    pub measure: String,
    pub error: String,
}

pub(crate) struct Functions {
    pub changed: Arc<ChangedCode>,
    pub tally: Tally,
}

#[derive(Serialize)]
pub(crate) struct Called<'a> {
    #[serde(flatten)]
    pub function: &'a event::Function,
    #[serde(serialize_with = "whole_if_it_is")]
    pub calls: f64,
}

fn whole_if_it_is<S: Serializer>(calls: &f64, to: S) -> Result<S::Ok, S::Error> {
    let is_whole = (calls - calls.round()).abs() < 1e-6 && *calls > 0.5 || *calls == 0.0;
    if is_whole { to.serialize_u64(calls.round() as u64) } else { to.serialize_f64(*calls) }
}

impl Functions {
    pub(crate) fn all(&self) -> impl Iterator<Item = Called<'_>> {
        self.changed.functions.iter().enumerate().map(|(index, function)| {
            let own = self.tally.functions.iter().find(|it| it.function == index);
            Called { function, calls: own.map_or(0.0, |it| it.calls) }
        })
    }
}

impl Serialize for Functions {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.collect_seq(self.all())
    }
}

impl Reach {
    pub(crate) fn has_code(&self) -> bool {
        self.lines_changed > 0 || !self.functions.changed.functions.is_empty()
    }

    fn is_once_in_a_long_step(&self) -> bool {
        let tally = &self.functions.tally;
        let mut running = tally.functions.iter().filter(|it| it.runs > 0.0).peekable();
        running.peek().is_some()
            && running.all(|it| it.calls < 1.5)
            && tally.most_runs < RUNS_OF_A_LOOP
            && tally.seconds >= LONG_STEP_SECONDS
    }

    /// As in `3 of 4 changed lines; calls of first: 1000, second: 0`.
    pub(crate) fn text(&self) -> String {
        let mut called = Vec::from_iter(self.functions.all());
        called.sort_by(|a, b| b.calls.total_cmp(&a.calls));
        let one = |it: &Called| format!("{} {}", it.function.name, number::count(it.calls));
        let calls = naming::list(Vec::from_iter(called.iter().map(one)).iter().map(String::as_str));
        let calls = calls.map(|list| format!("; calls: {list}")).unwrap_or_default();
        format!("{} of {} changed lines{calls}", self.lines_run, self.lines_changed)
    }
}

impl Report {
    pub(crate) fn add_reach(
        &mut self,
        plan: &Plan,
        point: &Point,
        place: &Place,
        all: &[event::Reach],
    ) {
        let measures = Vec::from_iter(point.measures());
        for reach in all {
            let Some(arm) = plan.arms.get(reach.arm) else { continue };
            let changed = reach.changed.clone().map(Arc::new);
            for tally in &reach.measures {
                let Some(measure) = measures.get(tally.measure).map(|it| it.name.clone()) else {
                    continue;
                };
                if let Some(error) = &tally.error {
                    let (host, arm, error) = (place.host.clone(), arm.name.clone(), error.clone());
                    self.unrun.push(Unrun { host, arm, measure, error });
                } else if let Some(changed) = changed.clone() {
                    self.reach.push(Reach {
                        place: place.clone(),
                        measure,
                        arm: arm.name.clone(),
                        lines_changed: changed.lines,
                        lines_run: tally.lines_run,
                        uncounted: changed.uncounted.clone(),
                        functions: Functions { changed, tally: tally.clone() },
                    });
                }
            }
        }
    }

    /// "The patch", or whose it is.
    pub(crate) fn patch_of(&self, arm: &str) -> String {
        let has_more = self.hosts[0].arms.iter().filter(|it| !it.control).count() > 2;
        if has_more { format!("The patch of {arm}") } else { "The patch".into() }
    }

    /// Reach is counted at the smallest, and a larger one may run other code.
    fn size_if_there_are_others(&self, place: &Place) -> String {
        let size = place.params.iter().find(|(_, value)| value.integer().is_some()).map(|it| it.0);
        let found = self.varying(&place.params).find(|(name, _)| Some(*name) == size);
        found.map(|(name, value)| format!(" at {name}={value}")).unwrap_or_default()
    }

    /// Where a verdict says little of the patch, because that hardly ran.
    pub(crate) fn reach_sentences(&self) -> Vec<String> {
        let mut sentences = Vec::new();
        for (arm, rows) in grouped(&self.reach, |row| &row.arm) {
            // It must hold at every point and on every host.
            let measures = grouped(rows.iter().copied(), |row| &row.measure);
            let those = |holds: fn(&Reach) -> bool| {
                let all = measures
                    .iter()
                    .filter(|(_, rows)| rows.iter().all(|it| it.has_code() && holds(it)));
                naming::list(all.map(|(measure, _)| self.label(measure)))
            };
            let patch = self.patch_of(arm);
            let never = those(|row| !row.functions.tally.has_called());
            let passed_by =
                those(|row| row.functions.tally.has_called() && !row.functions.tally.has_reached());
            let once = those(Reach::is_once_in_a_long_step);
            let is_doubted =
                never.is_some() || passed_by.is_some() || once.is_some() || !rows[0].has_code();
            let at = self.size_if_there_are_others(&rows[0].place);
            sentences.extend(never.map(|names| format!("{patch} never ran in {names}{at}.")));
            sentences.extend(passed_by.map(|names| {
                format!("{patch} had its functions called in {names}{at}, but none of its changed statements ran.")
            }));
            sentences.extend(once.map(|names| {
                format!("{patch} ran only once in {names}{at}, so that mostly times other code.")
            }));
            sentences.extend(uncounted_sentence(&rows[0].functions.changed).filter(|_| is_doubted));
        }
        sentences
    }
}

pub(crate) fn uncounted_sentence(changed: &ChangedCode) -> Option<String> {
    let names = changed.uncounted.iter().map(|path| path.rsplit('/').next().unwrap_or(path));
    let files = naming::list(names)?;
    Some(format!(
        "Some of the change to {files} has no lines to count, such as types, macros or code that is not compiled."
    ))
}
