//! The order in which the arms run, and in which their code lies.

use crate::Digest;
use crate::event::{Round, RoundKind};

/// The arms of one round, first to last.
///
/// Each block of `2 * arms` rounds takes a random permutation through all its rotations, each
/// followed by its reverse. So any two rounds in step put each arm once before and once after the
/// baseline, and a whole block puts each arm in each place equally often.
pub fn of_round(seed: u64, point: usize, round: usize, arms: usize) -> Vec<usize> {
    let block = round / (2 * arms);
    let mut order: Vec<usize> = (0..arms).collect();
    fastrand::Rng::with_seed(seed ^ ((point as u64) << 40) ^ ((block as u64) << 20))
        .shuffle(&mut order);
    order.rotate_left(round / 2 % arms);
    if round % 2 == 1 {
        order.reverse();
    }
    order
}

/// The number of a round's layouts. Each round has new ones, but for a cross-check right after short
/// turns: their times are compared, and the two never count in one series.
pub fn layout(earlier: &[Round], round: &Round) -> usize {
    let is_check = |round: &Round| round.kind == RoundKind::Check;
    let follows_turns = is_check(round) && earlier.last().is_some_and(|last| !is_check(last));
    earlier.len() - usize::from(follows_turns)
}

/// What the arms draw their layouts of one number from. By a hash, so that near seeds share none.
pub fn of_layout(seed: u64, point: usize, layout: usize) -> fastrand::Rng {
    let hash = Digest::of_value(&(seed, point, layout)).short();
    fastrand::Rng::with_seed(u64::from_str_radix(&hash, 16).expect("a hash is hexadecimal"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_two_rounds_of_a_series_share_layouts() {
        use RoundKind::{Check, Main};
        let rounds =
            [Main, Main, Check, Main, Check, Check].map(|kind| Round { kind, ..Round::default() });
        let layouts = [0, 1, 2, 3, 4, 5].map(|at| layout(&rounds[..at], &rounds[at]));
        assert_eq!(layouts, [0, 1, 1, 3, 3, 5]);
    }

    #[test]
    fn every_arm_runs_as_often_before_the_baseline_as_after() {
        for (arms, seed) in [(2, 1), (3, 2), (5, 3)] {
            let place = |round, arm| of_round(seed, 0, round, arms).iter().position(|a| *a == arm);
            for arm in 1..arms {
                for rounds in [2, 6, 12] {
                    let before = (0..rounds).filter(|&round| place(round, arm) < place(round, 0));
                    assert_eq!(before.count(), rounds / 2);
                }
                let first = (0..2 * arms).filter(|&round| place(round, arm) == Some(0));
                assert_eq!(first.count(), 2);
            }
        }
    }

    #[test]
    fn the_seed_decides_the_order() {
        let series = |seed| (0..48).map(|round| of_round(seed, 0, round, 2)).collect::<Vec<_>>();
        assert_eq!(series(7), series(7));
        assert_ne!(series(7), series(8));
    }
}
