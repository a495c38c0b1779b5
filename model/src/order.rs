//! The order in which the arms run.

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

/// The layout of a round. Each has its pairs in a row, so that order and folders balance within it.
/// The cross-check strides through them twice as fast.
pub fn layout(sampling: &crate::plan::Sampling, round: usize, cross_check: bool) -> Option<usize> {
    let pairs = sampling.pairs.most();
    let place = if cross_check { 2 * round % pairs } else { round };
    sampling.layouts.map(|layouts| place / (pairs / layouts))
}

#[cfg(test)]
mod tests {
    use super::of_round;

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
