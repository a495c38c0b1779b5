//! Folds a task's events into the results that count.

use crate::Concern;
use crate::event::{
    Binary, Choice, Conditions, Event, Fault, Filed, Fixtures, Host, Outcome, Overrule, Resume,
    Round, Ruling, Seconds, Unfinished, Warning, fingerprints,
};
use crate::job::{Job, State};
use crate::plan::Plan;
use std::collections::BTreeMap;

/// The kinds of event without which a point's results would be wrong.
const OF_POINTS: [&str; 4] = ["point-started", "chosen", "round", "point-ended"];

/// So many unfinished points, with so many values each, keep an assignment within one message.
const MAX_RESUMED_POINTS: usize = 4;
const MAX_RESUMED_VALUES: usize = 10_000;

/// All that is known of a job.
#[derive(Clone, Debug)]
pub struct JobRecord {
    pub job: Job,
    pub plan: Plan,
    /// Ordered by task, attempt and sequence.
    pub entries: Vec<Filed>,
}

const MISFIT: &str = "its record, its plan and its entries do not fit together";

/// For a job that comes from outside: checks what a report relies on, one entry at a time.
pub struct EntryCheck {
    job: Job,
    last: Option<(u32, u32, u64)>,
    /// Any agent that can be later than this pgduel tells its version.
    may_be_later: bool,
    has_unknown: bool,
}

impl EntryCheck {
    pub fn new(job: &Job, plan: &Plan) -> Result<Self, String> {
        let is_sound =
            job.name == plan.name && (1..=crate::limits::HOSTS).contains(&job.tasks.len());
        is_sound
            .then(|| Self { job: job.clone(), last: None, may_be_later: false, has_unknown: false })
            .ok_or(MISFIT.into())
    }

    pub fn see(&mut self, filed: &Filed) -> Result<(), String> {
        let place = Some((filed.task, filed.attempt, filed.sequence));
        self.may_be_later |=
            matches!(&filed.entry.event, Event::Started(host) if host.pgduel_version.is_some());
        self.has_unknown |= matches!(filed.entry.event, Event::Unknown { .. });
        let fits = std::mem::replace(&mut self.last, place) < place
            && self.job.has_attempt(filed.task, filed.attempt);
        fits.then_some(()).ok_or(MISFIT.into())
    }

    pub fn end(&self) -> Result<(), String> {
        (self.may_be_later || !self.has_unknown)
            .then_some(())
            .ok_or("one of its entries is damaged".into())
    }
}

impl JobRecord {
    /// One task's, with all that earlier releases left to be worked out by the reader.
    pub fn results(&self, task: usize) -> TaskResults {
        let mut results = TaskResults::of(&self.job, task, &self.entries);
        for (index, taken) in &mut results.points {
            if let Some(point) = self.plan.points.get(*index) {
                crate::stats::rule_as_stored(point, &mut taken.choices, &taken.rounds);
            }
        }
        let names = |error: &String| {
            let is_named =
                |arm: &usize| error.contains(&format!("arm {}", self.plan.arms[*arm].name));
            (0..self.plan.arms.len()).filter(is_named).collect()
        };
        results.failed_arms = results.failed_arms.or(results.error.as_ref().map(names));
        results
    }

    /// Whether it is done, and all its results can be read.
    pub fn is_complete(&self) -> bool {
        let tasks =
            (0..self.job.tasks.len()).map(|task| TaskResults::of(&self.job, task, &self.entries));
        self.job.state() == State::Done
            && tasks.flat_map(|it| it.points.into_values()).all(|point| !point.is_unreadable)
    }

    /// The plan and the patches.
    pub fn small_files(&self) -> std::collections::BTreeSet<crate::Digest> {
        self.plan.patch_digests().chain([self.job.plan]).collect()
    }
}

#[derive(Debug, Default)]
pub struct TaskResults {
    pub host: Option<Host>,
    pub binaries: Vec<Binary>,
    pub points: BTreeMap<usize, PointResults>,
    pub warnings: Vec<Warning>,
    pub conditions: Conditions,
    pub seconds: Seconds,
    /// Why the last attempt failed, in full.
    pub error: Option<String>,
    pub fault: Option<Fault>,
    pub failed_arms: Option<Vec<usize>>,
    /// By point, from earlier attempts. They count only once an agent has taken them up.
    pub unfinished: BTreeMap<usize, Unfinished>,
}

#[derive(Debug, Default)]
pub struct PointResults {
    pub fixtures: Fixtures,
    pub choices: Vec<Choice>,
    pub rounds: Vec<Round>,
    pub plans: Vec<crate::event::QueryPlans>,
    pub profiles: Vec<crate::profile::Profile>,
    pub reach: Vec<crate::event::Reach>,
    pub end: Option<Result<(), String>>,
    /// Some of its entries are in a form that this release cannot read.
    pub is_unreadable: bool,
}

impl PointResults {
    fn unfinished(&self, point: usize) -> Option<Unfinished> {
        let first = self.rounds.first().filter(|_| self.end.is_none() && !self.is_unreadable)?;
        let timelines = first.readings.iter().flat_map(|reading| &reading.timelines);
        let values = first.order.len() * self.choices.len() + timelines.flatten().count();
        let as_first_made = |choice: &Choice| {
            let cross_check = choice.overrule().map(|it| it.pace).or(choice.cross_check);
            let ruling = cross_check.map(|_| Ruling::default());
            Choice { cross_check, ruling, distrusts_turns: false, ..choice.clone() }
        };
        Some(Unfinished {
            point,
            fixtures: self.fixtures.made.clone(),
            choices: self.choices.iter().map(as_first_made).collect(),
            rounds: self.rounds.iter().take(MAX_RESUMED_VALUES / values.max(1)).cloned().collect(),
        })
    }
}

impl TaskResults {
    /// Whether all the code in which the first two arms differ has had layouts in this series.
    pub fn is_on_layouts(&self, series: &crate::stats::Series) -> bool {
        let agree = |[a, b]: &[Binary; 2]| a.fixed_code == b.fixed_code;
        series.main.count_layouts().is_some() && self.binaries.first_chunk().is_some_and(agree)
    }

    pub fn of(job: &Job, task: usize, entries: &[Filed]) -> Self {
        let attempts = &job.tasks[task].attempts;
        let mut results = Self::default();
        for (number, attempt) in attempts.iter().enumerate() {
            let own =
                |filed: &&Filed| (filed.task as usize, filed.attempt as usize) == (task, number);
            let entries: Vec<_> = entries.iter().filter(own).map(|filed| &filed.entry).collect();
            results.seconds += entries.last().map(|entry| entry.spent).unwrap_or_default();
            // Timings from another machine say nothing about this one.
            if attempts.last().is_some_and(|last| last.host_id == attempt.host_id) {
                for latest in results.points.iter().filter_map(|(index, it)| it.unfinished(*index))
                {
                    // An attempt may end before it has sent all that it took up.
                    let known = results.unfinished.get(&latest.point);
                    if known.is_none_or(|known| !known.rounds.starts_with(&latest.rounds)) {
                        results.unfinished.insert(latest.point, latest);
                    }
                }
                results.points.retain(|_, point| point.end == Some(Ok(())));
                results.error = None;
                results.fault = entries.last().and_then(|entry| entry.fault);
                results.failed_arms = entries.last().and_then(|entry| entry.arms.clone());
                entries.iter().for_each(|entry| results.apply(&entry.event));
            }
        }
        for point in results.points.values_mut().filter(|point| point.is_unreadable) {
            let cause =
                "this pgduel cannot read its results. Upgrade it; or else they are damaged.";
            *point = PointResults {
                end: Some(Err(cause.into())),
                is_unreadable: true,
                ..Default::default()
            };
        }
        results
    }

    fn point(&mut self, index: usize) -> &mut PointResults {
        self.points.entry(index).or_default()
    }

    fn apply(&mut self, event: &Event) {
        match event {
            Event::Started(host) => self.host = Some(host.clone()),
            Event::Built(binaries) => {
                if fingerprints(binaries) != fingerprints(&self.binaries) {
                    self.points.clear();
                    self.unfinished.clear();
                }
                self.binaries = binaries.clone();
            }
            Event::PointStarted { point, fixtures } => {
                let fresh = PointResults { fixtures: fixtures.clone(), ..Default::default() };
                self.points.insert(*point, fresh);
            }
            Event::Chosen { point, choices, plans } => {
                let point = self.point(*point);
                point.plans.extend_from_slice(plans);
                let (earlier, after_rounds) =
                    (std::mem::replace(&mut point.choices, choices.clone()), point.rounds.len());
                for (choice, earlier) in
                    point.choices.iter_mut().zip(earlier).filter(|(it, _)| it.distrusts_turns)
                {
                    let first = earlier.cross_check.map(|pace| Overrule { pace, after_rounds });
                    let overrule = earlier.overrule().or(first);
                    choice.ruling = Some(Ruling { overrule, ..Ruling::default() });
                }
            }
            Event::Conditions(conditions) => self.conditions = self.conditions.worst(conditions),
            Event::Round { point, round } => self.point(*point).rounds.push(round.clone()),
            Event::Profile { point, profile } => self.point(*point).profiles.push(profile.clone()),
            Event::Reach { point, reach } => self.point(*point).reach.push(reach.clone()),
            Event::PointEnded { point, error } => {
                self.unfinished.remove(point);
                self.point(*point).end = Some(error.clone().map_or(Ok(()), Err));
            }
            Event::Warning(warning) if !self.warnings.contains(warning) => {
                self.warnings.push(warning.clone());
            }
            Event::Ended(Outcome::Failed(error)) => self.error = Some(error.clone()),
            Event::Unknown { kind, point } => {
                // The rest of the point would give a number, but not the right one.
                match (OF_POINTS.contains(&&**kind), point) {
                    (false, _) => {}
                    (true, Some(point)) => self.point(*point).is_unreadable = true,
                    (true, None) => self.points.values_mut().for_each(|it| it.is_unreadable = true),
                }
                let finding = format!(
                    "This report leaves out entries of the kind `{kind}`, which it cannot read."
                );
                self.apply(&Event::Warning(Concern::UnknownEntries.warning(finding)));
            }
            Event::Warning(_) | Event::Log(_) | Event::Ended(_) => {}
        }
    }

    pub fn resume(&self) -> Resume {
        let finished = self.points.iter().filter(|(_, point)| point.end == Some(Ok(())));
        Resume {
            finished_points: finished.map(|(index, _)| *index).collect(),
            fingerprints: fingerprints(&self.binaries),
            unfinished: self.unfinished.values().rev().take(MAX_RESUMED_POINTS).cloned().collect(),
            only_points: Vec::new(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{CoreList, Cores, plan::Pace};

    #[test]
    fn unfinished_point_keeps_its_cores() {
        let cores = Cores { server: CoreList::from_iter([1]), client: CoreList::from_iter([0]) };
        let choices = vec![Choice { cores: Some(cores), ..Choice::new(Pace::ALTERNATE, None, "") }];
        let point = PointResults { choices, rounds: vec![Round::default()], ..Default::default() };
        assert_eq!(point.unfinished(0).unwrap().choices, point.choices);
    }
}
