//! How long a task has yet to run, going by what this point has taken.

use pgduel_model::event::{Choice, Progress, Round, RoundKind};
use pgduel_model::plan::{Metric, Point};
use pgduel_model::stats;
use std::time::Instant;

pub(crate) struct Forecast<'a> {
    point: &'a Point,
    /// The size of each later point, as a multiple of this one's.
    later: Vec<f64>,
    started: Instant,
    /// With the number of rounds that were kept from an earlier attempt.
    sampling_since: Option<(Instant, usize)>,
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
    /// The least and the most, for the likely numbers of rounds.
    fn left(&self, done: usize, [fewest, most]: [usize; 2], later: &[f64]) -> [f64; 2] {
        [(fewest, 0.0), (most, 0.5)].map(|(rounds, exponent)| {
            let growth: f64 = later
                .iter()
                .map(|size| {
                    self.timed_share * size + (1.0 - self.timed_share) * size.powf(exponent)
                })
                .sum();
            self.round * rounds.saturating_sub(done) as f64
                + growth * (self.preparation + self.round * rounds as f64)
        })
    }
}

impl<'a> Forecast<'a> {
    pub(crate) fn new(point: &'a Point, later: impl Iterator<Item = &'a Point>) -> Self {
        let size = |point: &Point| point.size().max(1) as f64;
        Self {
            point,
            later: later.map(|later| size(later) / size(point)).collect(),
            started: Instant::now(),
            sampling_since: None,
        }
    }

    pub(super) fn progress(
        &mut self,
        label: &str,
        choices: &[Choice],
        rounds: &[Round],
    ) -> Progress {
        let done = rounds.iter().filter(|round| round.kind == RoundKind::Main).count();
        let (since, kept) = *self.sampling_since.get_or_insert((Instant::now(), done));
        let left = (done > kept).then(|| {
            let round = since.elapsed().as_secs_f64() / (done - kept) as f64;
            let timed_share = (self.timed_seconds(rounds) / done as f64 / round).min(1.0);
            let costs =
                Costs { preparation: (since - self.started).as_secs_f64(), round, timed_share };
            costs.left(done, stats::likely_rounds(self.point, choices, rounds), &self.later)
        });
        Progress {
            stage: format!("{label}: sampling"),
            done: done as u64,
            total: self.point.sampling.pairs.most() as u64,
            eta_seconds: left.map(|[least, most]| (least * most).sqrt() as u64),
            eta_range: left.map(|range| range.map(|seconds| seconds as u64)),
            ..Progress::default()
        }
    }

    fn timed_seconds(&self, rounds: &[Round]) -> f64 {
        let steps = &self.point.workloads[0].steps;
        let repeats: Vec<_> = self
            .point
            .measures_by_step()
            .map(|(step, it)| if it.metric == Metric::Time { steps[step].repeat } else { 0 })
            .collect();
        let readings = rounds.iter().flat_map(|round| &round.readings);
        readings
            .map(|reading| repeats[reading.measure] as f64 * reading.values.iter().sum::<f64>())
            .sum()
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn fixed_costs_of_a_small_point_are_not_multiplied_by_the_size() {
        let small = super::Costs { preparation: 2.0, round: 1.0, timed_share: 0.001 };
        assert_eq!(small.left(3, [8, 16], &[]), [5.0, 13.0]);
        assert_eq!(small.left(3, [8, 8], &[1000.0]).map(f64::round), [25.0, 331.0]);
    }
}
