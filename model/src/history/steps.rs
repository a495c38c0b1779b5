//! A curve's steps: those that fresh duels have confirmed, and those that its values only suggest.

use super::{Curve, Mark, Purpose, Reading, Revision, Row};
use crate::stats::{LAYOUT_SHIFT, change_points};
use crate::{job::JobId, plan::Better};

/// Several candidates in a series then raise a false alarm in under 1% of series.
const TO_CONFIRM: f64 = 0.01;
/// A bracket only decides whether to look closer.
const TO_NARROW: f64 = 0.1;

/// It lies after the commit `after`, and has happened by the commit `by`.
#[derive(Clone)]
pub struct Step<'a> {
    pub after: &'a Revision,
    pub by: &'a Revision,
    pub change: f64,
    pub interval: Option<(f64, f64)>,
    pub is_confirmed: bool,
    /// The duel that gave these numbers, if one did.
    pub job: Option<JobId>,
}

impl Step<'_> {
    pub fn is_loss(&self, better: Better) -> bool {
        better.loss(self.change) > 0.0
    }

    fn overlaps(&self, other: &Self) -> bool {
        self.after.position < other.by.position
            && other.after.position < self.by.position
            && (self.change > 0.0) == (other.change > 0.0)
    }
}

pub(super) struct Candidate<'a> {
    pub step: Step<'a>,
    /// The position of its likeliest commit.
    likeliest: u64,
}

impl<'a> Curve<'a> {
    /// The SD of the commits' values, which is mostly the luck of their layouts.
    pub fn scatter(&self) -> f64 {
        crate::stats::scatter(&self.builds().1)
    }

    /// Commits with the same binaries share one measurement, so each run of them counts once.
    /// Gives each run's first and last commit, and its value in logs.
    fn builds(&self) -> (Vec<[&'a Revision; 2]>, Vec<f64>) {
        let has_log = |it: &&Reading| it.change.is_some_and(|change| change.ln_1p().is_finite());
        let readings: Vec<_> = self.readings.iter().filter(has_log).collect();
        readings
            .chunk_by(|a, b| a.measured_by == b.measured_by)
            .filter_map(|run| {
                Some(([run[0].commit(), run.last()?.commit()], run[0].change?.ln_1p()))
            })
            .unzip()
    }

    /// Those that no confirmed step explains.
    pub(super) fn candidates(&self) -> Vec<Candidate<'a>> {
        let (runs, values) = self.builds();
        let candidates = change_points(&values).into_iter().map(|found| Candidate {
            likeliest: runs[found.likeliest][0].position,
            step: Step {
                after: runs[found.places.start() - 1][1],
                by: runs[*found.places.end()][0],
                change: found.size.exp_m1(),
                interval: None,
                is_confirmed: false,
                job: None,
            },
        });
        let confirmed = self.confirmed();
        candidates.filter(|it| !confirmed.iter().any(|step| step.overlaps(&it.step))).collect()
    }

    fn confirmed(&self) -> Vec<Step<'a>> {
        let position = |reading: Option<&Reading>| reading.map_or(0, |it| it.commit().position);
        let own = position(self.readings.first()) + 1..=position(self.readings.last());
        let duels = self.duels.iter().filter(|it| own.contains(&it.commits[1].position));
        duels.filter_map(|duel| self.confirmed_by(duel)).collect()
    }

    pub(super) fn row_of(&self, duel: &'a Mark) -> Option<&'a Row> {
        duel.row(self.params, self.measure)
    }

    fn measured_by(&self, duel: &'a Mark, is_confirmed: bool) -> Option<Step<'a>> {
        let (&Row { change, interval, .. }, [after, by]) = (self.row_of(duel)?, &duel.commits);
        Some(Step { after, by, change, interval, is_confirmed, job: Some(duel.job) })
    }

    fn confirmed_by(&self, duel: &'a Mark) -> Option<Step<'a>> {
        let Purpose::Confirm { is_rise } = duel.purpose else { return None };
        let row = self.row_of(duel)?;
        let (low, high) = row.interval?;
        let is_beyond_layout =
            row.is_on_layouts || low == high || low > LAYOUT_SHIFT || high < -LAYOUT_SHIFT;
        let holds = row.p_value? <= TO_CONFIRM && (row.change > 0.0) == is_rise && is_beyond_layout;
        self.measured_by(duel, true).filter(|_| holds)
    }

    /// What its test leaves of a candidate. A bracket that is too noisy to tell has not refuted it.
    pub(super) fn left_by(&self, test: &'a Mark, candidate: &Candidate) -> Option<Step<'a>> {
        let Purpose::Bracket { is_rise } = test.purpose else { return self.confirmed_by(test) };
        let row = self.row_of(test)?;
        let (low, high) = row.interval?;
        let is_likely = row.p_value? <= TO_NARROW || (low..=high).contains(&candidate.step.change);
        self.measured_by(test, false).filter(|_| is_likely && (row.change > 0.0) == is_rise)
    }

    /// The first duel that has put a candidate to the test. More commits hardly move it, so it is not tested again.
    pub(super) fn test_of(&self, candidate: &Candidate) -> Option<&'a Mark> {
        let tests_it = |duel: &&&Mark| {
            let is_alike = matches!(duel.purpose, Purpose::Bracket { is_rise } | Purpose::Confirm { is_rise } if is_rise == (candidate.step.change > 0.0));
            is_alike
                && self.row_of(duel).is_some()
                && (duel.commits[0].position + 1..=duel.commits[1].position)
                    .contains(&candidate.likeliest)
        };
        self.duels.iter().find(tests_it).copied()
    }

    /// Oldest first. A candidate that its test has refuted is left out.
    pub fn steps(&self) -> Vec<Step<'a>> {
        let mut steps = self.confirmed();
        for candidate in self.candidates() {
            let step = match self.test_of(&candidate) {
                Some(test) => self.left_by(test, &candidate),
                None => Some(candidate.step),
            };
            steps.extend(step.filter(|step| !steps.iter().any(|other| other.overlaps(step))));
        }
        steps.sort_by_key(|step| step.by.position);
        steps
    }
}
