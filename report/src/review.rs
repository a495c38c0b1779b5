//! The jobs of one review, as one report. It names only what fresh pairs have confirmed.

use crate::{Comparison, Report, grouped, naming, reach::Unrun};
use indexmap::IndexSet;
use pgduel_model::event::{ChangedCode, Function, Warning};
use pgduel_model::plan::ReviewPhase;
use pgduel_model::stats::{GateOutcome, Verdict};
use pgduel_model::{Concern, job::Origin, job::State, results::JobRecord};
use serde::Serialize;
use std::sync::Arc;

/// A row with a higher p-value is not worth fresh pairs.
const SUSPECT_P_VALUE: f64 = 0.05;

#[derive(Default, Serialize)]
pub(crate) struct Review {
    /// The changed functions that no workload ran.
    pub unreached: Vec<Function>,
    /// Those that were called, though none of their changed statements ran.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub passed_by: Vec<Function>,
    /// Those that were chosen for timing.
    pub workloads: Vec<String>,
    /// The workloads that fail in an arm, but not in the baseline.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub broken: Vec<Unrun>,
    /// How many were tried, and how many of those run changed code.
    #[serde(skip)]
    pub tried: usize,
    #[serde(skip)]
    pub reaching: usize,
    #[serde(skip)]
    pub has_unreached_arm: bool,
    /// By arm.
    #[serde(skip)]
    pub changes: Vec<(String, Arc<ChangedCode>)>,
}

impl Comparison {
    fn is_row_of(&self, other: &Self) -> bool {
        let key = |it: &Self| {
            [&it.subject.place.host, &it.subject.measure, &it.subject.arm].map(String::clone)
        };
        key(self) == key(other)
    }

    pub(crate) fn seems_changed(&self) -> bool {
        !self.is_control
            && !self.is_unchanged
            && self.loss().abs() > self.margin
            && self.p_value.is_some_and(|p| p < SUSPECT_P_VALUE)
    }

    fn call_off(&mut self) {
        if self.is_called() {
            (self.verdict, self.holds_among_rows) = (Verdict::Unclear, None);
        }
        if self.gate == Some(GateOutcome::Tripped) {
            self.gate = Some(GateOutcome::Undecided);
        }
    }
}

impl Report {
    /// The measures that deserve fresh pairs, the likeliest losses first.
    pub fn suspects(&self) -> Vec<String> {
        let is_open = |row: &&Comparison| row.gate.is_some_and(|it| it != GateOutcome::Passed);
        let mut rows =
            Vec::from_iter(self.comparisons.iter().filter(|it| it.seems_changed() || is_open(it)));
        // Of the gains, only the largest has its place among the losses.
        rows.sort_by(|a, b| b.loss().abs().total_cmp(&a.loss().abs()));
        let best = rows.iter().position(|it| it.seems_changed() && it.loss() < 0.0);
        let mut ranked = Vec::from_iter(rows.into_iter().enumerate());
        ranked.sort_by_key(|(at, it)| (!it.seems_changed(), it.loss() < 0.0 && Some(*at) != best));
        let names =
            IndexSet::<_>::from_iter(ranked.into_iter().map(|(_, it)| it.subject.measure.clone()));
        names.into_iter().collect()
    }

    /// Those that a dry run has chosen.
    pub fn add_untimed(&mut self, workloads: impl Iterator<Item = String>) {
        if let Some(review) = &mut self.review {
            review.workloads.extend(workloads);
        }
    }

    pub fn has_broken_workloads(&self) -> bool {
        self.review.as_ref().is_some_and(|review| !review.broken.is_empty())
    }

    /// `records` are of one review, and its survey is among them.
    pub(crate) fn of_review(records: &[JobRecord], distrusted: &[(String, Warning)]) -> Self {
        let of = |phase| {
            let record =
                records.iter().find(|it| it.plan.review.is_some_and(|it| it.phase == phase));
            record.map(|record| Self::of_all(std::slice::from_ref(record), distrusted))
        };
        let mut survey = of(ReviewPhase::Survey).unwrap_or_default();
        let mut review = survey.sum_up(records);
        let mut report = match of(ReviewPhase::Screening) {
            None => survey,
            Some(mut screening) => {
                screening.confirm(of(ReviewPhase::Confirmation));
                for mut row in std::mem::take(&mut survey.reach) {
                    let timed =
                        screening.comparisons.iter().find(|it| it.subject.measure == row.measure);
                    row.place.params =
                        timed.map_or(row.place.params, |it| it.subject.place.params.clone());
                    screening.reach.push(row);
                }
                screening.absorb(survey);
                screening
            }
        };
        let timed = IndexSet::<_>::from_iter(
            report.comparisons.iter().map(|it| it.subject.measure.clone()),
        );
        report.reach.retain(|row| row.functions.tally.has_called() || timed.contains(&row.measure));
        review.workloads = timed.into_iter().collect();
        report.jobs =
            records.iter().filter(|_| records.len() > 1).map(|it| it.job.id.to_string()).collect();
        report.state = State::of_all(records.iter().map(|record| record.job.state()));
        report.imported = records.iter().all(|it| it.job.origin == Origin::Import);
        report.review = Some(review);
        if let Some(threshold) = report.gate.as_ref().map(|gate| gate.threshold) {
            report.conclude_gate(threshold);
        }
        report
    }

    /// Of a survey.
    fn sum_up(&mut self, records: &[JobRecord]) -> Review {
        let mut review = Review::default();
        for (arm, rows) in grouped(&self.reach, |row| &row.arm) {
            let all = rows.iter().flat_map(|row| row.functions.all());
            let (ran, others): (Vec<_>, Vec<_>) = all.partition(|it| it.calls > 0.0);
            let ran = IndexSet::<_>::from_iter(ran.into_iter().map(|it| it.function));
            let others = IndexSet::<_>::from_iter(others.into_iter().map(|it| it.function));
            review.unreached.extend(others.difference(&ran).map(|it| (*it).clone()));
            let changed = &rows[0].functions.changed;
            let calls = || rows.iter().flat_map(|row| &row.functions.tally.functions);
            let entered =
                IndexSet::<_>::from_iter(calls().filter(|it| it.runs > 0.0).map(|it| it.function));
            let passed_by = changed.functions.iter().enumerate();
            let passed_by = passed_by.filter(|(at, it)| ran.contains(it) && !entered.contains(at));
            review.passed_by.extend(passed_by.map(|(_, it)| it.clone()));
            review.has_unreached_arm |= !changed.is_empty()
                && changed.uncounted.is_empty()
                && !rows.iter().any(|row| row.functions.tally.has_called());
            review.changes.push((arm.clone(), rows[0].functions.changed.clone()));
        }
        let reaching = self.reach.iter().filter(|row| row.functions.tally.has_called());
        review.reaching = IndexSet::<_>::from_iter(reaching.map(|row| &row.measure)).len();
        let points = records.iter().filter(|it| it.plan.is_survey()).flat_map(|it| &it.plan.points);
        review.tried = points.map(|point| point.measures().count()).sum();

        let baseline = self.hosts.first().map(|host| host.arms[0].name.clone()).unwrap_or_default();
        let is_broken = |it: &&Unrun| {
            let is_alike = |other: &Unrun| (&other.host, &other.measure) == (&it.host, &it.measure);
            !self.unrun.iter().any(|other| other.arm == baseline && is_alike(other))
        };
        let (broken, others): (Vec<_>, Vec<_>) = self.unrun.iter().partition(is_broken);
        if let Some(names) = naming::list(others.iter().map(|it| &*it.measure)) {
            let error = others[0].error.lines().next().unwrap_or_default();
            let finding = format!(
                "These workloads could not run here, and are left out: {names}. The first gave: {error}"
            );
            self.notes.push(Concern::WorkloadFailed.warning(finding));
        }
        review.broken = broken.into_iter().cloned().collect();
        // There can be thousands, and nothing was timed.
        (self.workload, self.spec) = Default::default();
        review
    }

    /// Of a screening. Its own verdicts only say where to look.
    fn confirm(&mut self, confirmation: Option<Self>) {
        let mut fresh = confirmation.unwrap_or_default();
        for row in &mut self.comparisons {
            let is_usable = |it: &Comparison| it.is_row_of(row) && it.p_value.is_some();
            let Some(place) = fresh.comparisons.iter().position(is_usable) else {
                row.call_off();
                continue;
            };
            let mut again = fresh.comparisons.swap_remove(place);
            let agrees = again.loss() * row.loss() > 0.0 && again.loss().abs() > again.margin;
            if !agrees || again.holds_among_rows != Some(true) {
                again.call_off();
            }
            again.subject.place = row.subject.place.clone();
            *row = again;
        }
        for row in &mut self.measurements {
            let key =
                |it: &crate::Subject| [&it.place.host, &it.measure, &it.arm].map(String::clone);
            if let Some(again) =
                fresh.measurements.iter().find(|it| key(&it.subject) == key(&row.subject))
            {
                (row.samples, row.median) = (again.samples.clone(), again.median);
            }
        }
        self.between.iter_mut().for_each(Comparison::call_off);
        self.absorb(fresh);
    }

    /// Takes in what another job of the review has to say besides its rows.
    fn absorb(&mut self, other: Self) {
        for (own, more) in [(&mut self.warnings, other.warnings), (&mut self.notes, other.notes)] {
            let new = Vec::from_iter(
                more.into_iter().filter(|it| own.iter().all(|own| own.code != it.code)),
            );
            own.extend(new);
        }
        for (own, other) in self.hosts.iter_mut().zip(other.hosts) {
            own.seconds += other.seconds;
            own.error = own.error.take().or(other.error);
        }
        self.error = self.error.take().or(other.error);
        self.is_untrusted |= other.is_untrusted;
    }
}
