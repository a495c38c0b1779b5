//! A point's rounds, regrouped by measure. Agents and reports judge them with the same code.

use super::{Comparison, compare::looks};
use crate::event::Round;
use crate::plan::{Measure, Method, Point};

/// One measure's samples at one point.
pub struct Series<'a> {
    point: &'a Point,
    pub measure: &'a Measure,
    pub method: Method,
    /// By arm, then by round.
    pub samples: Vec<Vec<f64>>,
}

impl<'a> Series<'a> {
    /// The series of every measure that has samples.
    pub fn all(point: &'a Point, rounds: &[Round]) -> Vec<Self> {
        let arms = point.workloads.len();
        let series = |(index, measure)| {
            let readings: Vec<_> = (rounds.iter().flat_map(|round| &round.readings))
                .filter(|reading| reading.measure == index && reading.values.len() == arms)
                .collect();
            let of_arm = |arm: usize| readings.iter().map(|reading| reading.values[arm]).collect();
            let samples = (0..arms).map(of_arm).collect();
            Some(Self { point, measure, method: readings.first()?.method, samples })
        };
        point.measures().enumerate().filter_map(series).collect()
    }

    pub fn compare(&self, arm: usize) -> Comparison {
        let Self { point, measure, samples, .. } = self;
        Comparison::new(&samples[0], &samples[arm], measure.better, &point.sampling)
    }
}

/// Whether a point needs no more rounds.
pub fn is_settled(point: &Point, rounds: &[Round]) -> bool {
    let decided =
        |series: &Series| (1..series.samples.len()).all(|arm| series.compare(arm).is_decided());
    let at_a_look = looks(point.sampling.pairs).iter().any(|(pairs, _)| *pairs == rounds.len());
    rounds.len() >= point.sampling.pairs.most()
        || at_a_look && Series::all(point, rounds).iter().all(decided)
}
