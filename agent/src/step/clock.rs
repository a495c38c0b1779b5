//! An arm's own time: the wall clock, without the time that the arm was stopped.

use std::ops::Range;
use std::time::{Duration, Instant};

#[derive(Default)]
pub(crate) struct Clock {
    /// In order.
    pauses: Vec<Range<Instant>>,
}

impl Clock {
    pub(crate) fn paused(&mut self, pause: Range<Instant>) {
        self.pauses.push(pause);
    }

    pub(super) fn seconds(&self, Range { start, end }: Range<Instant>) -> f64 {
        let recent = self.pauses.iter().rev().take_while(|pause| pause.end > start);
        let overlap =
            |it: &Range<Instant>| it.end.min(end).saturating_duration_since(it.start.max(start));
        (end - start - recent.map(overlap).sum::<Duration>()).as_secs_f64()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_part_of_a_pause_within_the_span_is_left_out() {
        let origin = Instant::now();
        let span = |from, to| origin + Duration::from_secs(from)..origin + Duration::from_secs(to);
        let clock = Clock { pauses: vec![span(1, 3), span(5, 9), span(20, 30)] };
        let seconds =
            [span(0, 10), span(2, 6), span(6, 8), span(10, 25)].map(|it| clock.seconds(it));
        assert_eq!(seconds, [4.0, 2.0, 0.0, 10.0]);
    }
}
