//! Values and reports on which a plain signed-rank interval would claim too much.

use super::*;

fn judged(metric: Metric, values: impl FnMut(&Round) -> [f64; 2]) -> Comparison {
    sample_as(metric, sampling(Pairs::AtMost(48)), false, values).0.main
}

#[test]
fn values_without_a_ratio_are_judged_by_their_differences() {
    for (values, verdict, difference, pairs) in [
        ([0.0, 5000.0], Verdict::Worse, 5000.0, 8),
        ([0.0, 0.0], Verdict::Same, 0.0, 12),
        ([-2.0, -3.0], Verdict::Better, -1.0, 8),
    ] {
        let row = judged(Metric::Time, |_| values);
        let expected = Estimate { value: difference, interval: Some((difference, difference)) };
        assert_eq!(
            (row.change, row.difference, row.verdict, row.pairs),
            (None, Some(expected), verdict, pairs)
        );
    }
    let mut random = fastrand::Rng::with_seed(1);
    let mut is_called = || {
        let row = judged(Metric::Time, |_| [(); 2].map(|()| normal(&mut random, 1.0)));
        row.verdict != Verdict::Unclear
    };
    assert!((0..500).filter(|_| is_called()).count() <= 30);
}

#[test]
fn rare_large_loss_that_was_sampled_is_never_called_the_same() {
    let mut random = fastrand::Rng::with_seed(2);
    let mut same = 0;
    for _ in 0..500 {
        let mut doubled = 0;
        let row = judged(Metric::Time, |_| {
            let is_doubled = random.f64() < 0.1;
            doubled += usize::from(is_doubled);
            [1.0, normal(&mut random, 0.005).exp() * if is_doubled { 2.0 } else { 1.0 }]
        });
        same += usize::from(row.verdict == Verdict::Same);
        // One in 48 makes about the margin.
        assert!(row.verdict != Verdict::Same || doubled <= row.pairs / 48, "{doubled} of {row:?}");
        assert!(row.verdict != Verdict::Unclear || doubled > 8, "{row:?}");
        assert_eq!(row.verdict == Verdict::Withheld, row.tail.is_some());
    }
    // 12 pairs miss it altogether in 28% of runs.
    println!("same in {same} of 500");
    assert!(same <= 170, "{same}");
}

#[test]
fn interval_of_rounded_readings_covers_the_truth() {
    let mut random = fastrand::Rng::with_seed(3);
    let timer = || Metric::Notice(String::new());
    let row = judged(timer(), |_| [9.7_f64, 10.3].map(f64::round));
    assert_eq!((row.verdict, row.rounding, row.pairs), (Verdict::Unclear, Some(1.0), 12));
    for _ in 0..300 {
        let (step, truth) =
            (random.choice([0.1, 1.0, 4.0]).unwrap(), [(); 2].map(|()| 8.0 + 4.0 * random.f64()));
        let mut values = |_: &Round| {
            truth.map(|it| ((it + normal(&mut random, 0.03 * step)) / step).round() * step)
        };
        let row = judged(timer(), &mut values);
        let (low, high) = row.change.unwrap().interval.unwrap();
        // A clock that always reads the same cannot show that it moves by more than its last digit.
        let is_hidden = step == 4.0 && row.rounding == Some(1.0);
        assert!(
            is_hidden || (low..=high).contains(&(truth[1] / truth[0] - 1.0)),
            "{truth:?} {step} {row:?}"
        );
    }
    assert_eq!(quantum([&[10.0, 9.975], &[10.0, 10.025]], 40), 1.0);
}

#[test]
fn fifty_rows_of_no_change_seldom_make_a_claim_and_one_real_change_does() {
    let mut random = fastrand::Rng::with_seed(4);
    let mut p_value = |ratio: f64| {
        judged(Metric::Time, |_| [1.0, ratio * normal(&mut random, 0.05).exp()]).p_value.unwrap()
    };
    let (mut by_row, mut headlines, mut condemned, mut found) = (0, 0, 0, 0);
    for _ in 0..200 {
        let mut rows: Vec<_> = (0..50).map(|_| p_value(1.0)).collect();
        by_row += usize::from(rows.iter().any(|p| *p <= 0.05));
        headlines += usize::from(discovery_limit(rows.clone()).is_some());
        condemned += usize::from(holm_limit(rows.clone(), 50).is_some());
        rows[0] = p_value(1.2);
        found += usize::from(Some(rows[0]) <= discovery_limit(rows));
    }
    println!("{by_row} {headlines} {condemned} {found}");
    assert!(by_row > 140 && headlines <= 14 && condemned <= 14 && found >= 195);
}

#[test]
fn exponents_range_covers_the_truth_under_drift() {
    let mut random = fastrand::Rng::with_seed(5);
    let mut covered = [0, 0];
    for _ in 0..500 {
        let drift = (1.0 + HOST_DRIFT).powf(2.0 * random.f64() - 1.0);
        let [small, large] =
            [1.0, 2.0 * drift].map(|it| [(); 12].map(|()| it * normal(&mut random, 0.05).exp()));
        let plain = exponent((100, &small), (200, &large)).unwrap();
        for (count, estimate) in covered.iter_mut().zip([plain, with_drift(plain, [100, 200])]) {
            *count += usize::from(
                estimate.interval.is_some_and(|(low, high)| (low..=high).contains(&1.0)),
            );
        }
    }
    println!("{covered:?}");
    assert!(covered[0] < 250 && covered[1] >= 475, "{covered:?}");
}

#[test]
fn pairs_that_follow_each_other_are_noticed() {
    let mut random = fastrand::Rng::with_seed(6);
    let mut noticed = |correlation: f64| {
        let mut job = || {
            let mut last = 0.0;
            let rows = [(); 4].map(|()| {
                [(); 48].map(|()| {
                    last = correlation * last + normal(&mut random, 0.02);
                    last.exp()
                })
            });
            significance::notable_correlation(rows.iter().map(|row| [&[1.0; 48][..], row]))
                .is_some()
        };
        (0..200).filter(|_| job()).count()
    };
    assert!(noticed(0.0) <= 4 && noticed(0.3) >= 150);
}

#[test]
fn interval_is_widened_for_pairs_that_follow_each_other() {
    let mut random = fastrand::Rng::with_seed(7);
    let mut is_called = || {
        let mut last = 0.0;
        let values = |_: &Round| {
            last = 0.7 * last + normal(&mut random, 0.1);
            [1.0, f64::exp(last)]
        };
        sample_as(Metric::Time, sampling(Pairs::Exactly(48)), false, values).0.main.is_called()
    };
    // Taken as independent, such pairs give a false verdict two times in five.
    let called = (0..300).filter(|_| is_called()).count();
    assert!(called <= 45, "{called}");
}

#[test]
fn change_is_sampled_until_it_holds_among_all_rows() {
    let pairs = |rows| {
        let mut random = fastrand::Rng::with_seed(8);
        let mut run = || {
            let sampling = Sampling { rows: Some(rows), ..sampling(Pairs::AtMost(48)) };
            sample_as(Metric::Time, sampling, false, |_| {
                [1.0, 1.05 * normal(&mut random, 0.05).exp()]
            })
            .0
            .main
        };
        let all: Vec<_> = (0..100).map(|_| run()).collect();
        assert!(
            all.iter().all(|it| it.pairs == 48 || it.p_value.unwrap() * rows as f64 <= 0.0501),
            "{all:?}"
        );
        all.iter().map(|it| it.pairs).sum::<usize>()
    };
    assert!(pairs(100) > pairs(1));
}
