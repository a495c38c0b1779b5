//! Guesses how long a task has yet to run: all pairs, with later points in proportion to their size.

use pgduel_model::event::Progress;
use pgduel_model::plan::Point;
use std::time::Instant;

pub(crate) struct Forecast {
    most_rounds: usize,
    /// The size of all later points, as a multiple of this one's.
    later: f64,
    started: Instant,
    /// With the number of rounds that were kept from an earlier attempt.
    sampling_since: Option<(Instant, usize)>,
}

impl Forecast {
    pub(crate) fn new<'a>(point: &Point, later: impl Iterator<Item = &'a Point>) -> Self {
        let size = |point: &Point| point.size().max(1) as f64;
        let later = later.map(size).sum::<f64>() / size(point);
        Self {
            most_rounds: point.sampling.pairs.most(),
            later,
            started: Instant::now(),
            sampling_since: None,
        }
    }

    pub(super) fn progress(&mut self, label: &str, rounds: usize) -> Progress {
        let (since, kept) = *self.sampling_since.get_or_insert((Instant::now(), rounds));
        let each = since.elapsed().as_secs_f64() / (rounds - kept) as f64;
        let left_here = each * self.most_rounds.saturating_sub(rounds) as f64;
        let left = left_here + self.later * (self.started.elapsed().as_secs_f64() + left_here);
        Progress {
            stage: format!("{label}: sampling"),
            done: rounds as u64,
            total: self.most_rounds as u64,
            eta_seconds: (rounds > kept).then_some(left as u64),
            ..Progress::default()
        }
    }
}
