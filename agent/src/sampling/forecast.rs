//! What a point has taken so far, and so how long the task has yet to run. Waiting for the machine does not count.

use super::allowance::Allowance;
use crate::journal::Journal;
use pgduel_model::event::{Choice, Progress, Round};
use pgduel_model::plan::{Measure, Metric, Plan, Point};
use pgduel_model::stats;

/// The mean of so many is taken for the next round's length. It has both kinds of a cross-check.
const RECENT_ROUNDS: usize = 3;

/// With shorter samples the trial is soon over, and most of a round is not its steps.
const GUESSED_FROM_SECONDS: f64 = 2.0;

#[derive(Clone)]
pub(crate) struct Forecast<'a> {
    journal: &'a Journal,
    point: &'a Point,
    /// The size of each later point, as a multiple of this one's.
    later: Vec<f64>,
    /// Of the job's `time`, when the point began.
    time_left: Option<f64>,
    /// The point's part of that.
    share: f64,
    /// By the task's clock: when the point began, and its trial.
    starts: [f64; 2],
    /// The seconds of each that this attempt has taken.
    rounds: Vec<f64>,
}

/// What this point has taken, in seconds.
struct Costs {
    /// The fixture and the trial.
    preparation: f64,
    round: f64,
    /// The share of a round that is timed work, which grows with the size. Starting servers does not.
    timed_share: f64,
}

impl Costs {
    /// The least and the most, for the likely numbers of further rounds.
    fn left(&self, done: usize, [fewest, most]: [usize; 2], later: &[f64]) -> [f64; 2] {
        [(fewest, 0.0), (most, 0.5)].map(|(rounds, exponent)| {
            let growth: f64 = later
                .iter()
                .map(|size| {
                    self.timed_share * size + (1.0 - self.timed_share) * size.powf(exponent)
                })
                .sum();
            self.round * rounds as f64
                + growth * (self.preparation + self.round * (done + rounds) as f64)
        })
    }
}

impl<'a> Forecast<'a> {
    /// Earlier points have sampled for `spent` seconds.
    pub(crate) fn new(
        journal: &'a Journal,
        plan: &Plan,
        point: &'a Point,
        later: impl Iterator<Item = &'a Point> + Clone,
        spent: f64,
    ) -> Self {
        let size = |point: &Point| point.size().max(1) as f64;
        Self {
            journal,
            point,
            share: plan.weight(point)
                / later.clone().chain([point]).map(|it| plan.weight(it)).sum::<f64>(),
            later: later.map(|later| size(later) / size(point)).collect(),
            time_left: point.sampling.time_seconds.map(|time| time - spent),
            starts: [journal.seconds(), f64::INFINITY],
            rounds: Vec::new(),
        }
    }

    /// Gives the point's share of the job's `time`. What it leaves goes to the later ones.
    pub(super) fn begin_trial(&mut self) -> Option<f64> {
        self.starts[1] = self.journal.seconds();
        self.time_left.map(|left| left * self.share)
    }

    /// On the trial and the rounds.
    pub(crate) fn spent(&self) -> f64 {
        (self.journal.seconds() - self.starts[1]).max(0.0)
    }

    /// That, and the length of a round.
    pub(super) fn pace(&self) -> [f64; 2] {
        let recent = &self.rounds[self.rounds.len().saturating_sub(RECENT_ROUNDS)..];
        [self.spent(), recent.iter().sum::<f64>() / recent.len().max(1) as f64]
    }

    pub(super) fn timing<T>(&mut self, round: impl FnOnce() -> T) -> T {
        let (start, outcome) = (self.journal.seconds(), round());
        self.rounds.push(self.journal.seconds() - start);
        outcome
    }

    /// Before the first round has ended, from the length of one arm's sample, and how many such the trial has left.
    pub(super) fn guess(&self, sample: f64, left: usize) -> Option<[u64; 2]> {
        let (sampling, trial) = (&self.point.sampling, sample * left as f64);
        let costs = Costs {
            preparation: self.journal.seconds() - self.starts[0] + trial,
            round: sample * self.point.workloads.len() as f64,
            timed_share: 1.0,
        };
        let fewest = sampling.all_looks()[0].pairs;
        let range = costs.left(0, [fewest, sampling.pairs.most().min(2 * fewest)], &self.later);
        (sample >= GUESSED_FROM_SECONDS && self.time_left.is_none())
            .then(|| range.map(|it| (it + trial) as u64))
    }

    pub(super) fn progress(
        &self,
        label: &str,
        choices: &[Choice],
        rounds: &[Round],
        allowance: Allowance,
        sample: f64,
    ) -> Progress {
        let [spent, round] = self.pace();
        let further =
            stats::rounds_left(self.point, choices, rounds, allowance.spare(spent) / round);
        let left = (round > 0.0).then(|| {
            let costs = Costs {
                preparation: self.journal.seconds()
                    - self.starts[0]
                    - self.rounds.iter().sum::<f64>(),
                round,
                timed_share: (self.timed_seconds(choices, rounds) / rounds.len() as f64 / round)
                    .min(1.0),
            };
            let fixtures = (self.starts[1] - self.starts[0]) * self.later.iter().sum::<f64>();
            let most = self.time_left.map_or(f64::MAX, |left| left - spent + fixtures);
            costs.left(rounds.len(), further, &self.later).map(|it| it.min(most).max(0.0))
        });
        let left = left.map(|range| range.map(|seconds| seconds as u64));
        Progress {
            done: rounds.len() as u64,
            total: (rounds.len() + further[1].max(1)) as u64,
            ..Progress::within(format!("{label}: sampling"), left.or_else(|| self.guess(sample, 0)))
        }
    }

    /// A count that the trial has chosen makes up for any size.
    fn timed_seconds(&self, choices: &[Choice], rounds: &[Round]) -> f64 {
        let steps = &self.point.workloads[0].steps;
        let repeats = |((step, measure), choice): ((usize, &Measure), &Choice)| {
            if measure.metric == Metric::Time && choice.repeat.is_none() {
                steps[step].repeat
            } else {
                0
            }
        };
        let repeats: Vec<_> = self.point.measures_by_step().zip(choices).map(repeats).collect();
        let readings = rounds.iter().flat_map(|round| &round.readings);
        readings.map(|it| repeats[it.measure] as f64 * it.values.iter().sum::<f64>()).sum()
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn fixed_costs_of_a_small_point_are_not_multiplied_by_the_size() {
        let small = super::Costs { preparation: 2.0, round: 1.0, timed_share: 0.001 };
        assert_eq!(small.left(3, [5, 13], &[]), [5.0, 13.0]);
        assert_eq!(small.left(3, [5, 5], &[1000.0]).map(f64::round), [25.0, 331.0]);
    }
}
