mod claims;
mod cross_check;

use super::compare::Rules;
use super::*;
use crate::event::{Choice, Reading, Round, RoundKind};
use crate::plan::{Action, Better, Measure, Metric, Pace, Pairs, Point, Sampling, Step, Workload};

fn values(count: usize, shift: usize) -> Vec<f64> {
    let value =
        |i: usize| ((i * 7919 + shift) % 1009) as f64 / 1009.0 + 0.5 + (i * i % 17) as f64 / 1000.0;
    (1..=count).map(value).collect()
}

fn assert_close(estimate: Estimate, expected: [f64; 3]) {
    let (low, high) = estimate.interval.unwrap();
    for (found, expected) in [estimate.value, low, high].into_iter().zip(expected) {
        assert!((found - expected).abs() < 1e-8, "{estimate:?} against {expected}");
    }
}

pub(super) fn sampling(pairs: Pairs) -> Sampling {
    Sampling {
        pairs,
        looks: crate::plan::Look::planned(pairs),
        margin: 0.02,
        method: None,
        timeout_seconds: 1.0,
        time_seconds: None,
        slice_seconds: None,
        layouts: None,
        gate: None,
        rows: None,
    }
}

fn compare(baseline: &[f64], arm: &[f64], pairs: Pairs) -> Comparison {
    Comparison::new([baseline, arm], &[], &Rules::new(&sampling(pairs), Better::Lower))
}

/// The expected bounds enclose the shifts that SciPy 1.17's exact `wilcoxon` does not reject.
#[test]
fn interval_agrees_with_scipy() {
    for (count, pairs, alpha, expected) in [
        (6, Pairs::Exactly(6), 0.05, [0.020073105, -0.297933512, 0.656464971]),
        (8, Pairs::AtMost(32), 0.01, [0.141167613, -0.465611959, 1.089053088]),
        (12, Pairs::AtMost(48), 0.01, [0.007278089, -0.239997634, 0.375143863]),
        (12, Pairs::Exactly(12), 0.05, [0.007278089, -0.183050420, 0.266363856]),
        (24, Pairs::AtMost(48), 0.015, [0.050745860, -0.168521931, 0.354361486]),
        (48, Pairs::AtMost(48), 0.025, [0.026049478, -0.147493798, 0.246464798]),
    ] {
        let baseline: Vec<_> = values(count, 500).into_iter().rev().collect();
        // As stored without looks, which gives three.
        let rules = Rules::new(&Sampling { looks: Vec::new(), ..sampling(pairs) }, Better::Lower);
        let comparison = Comparison::new([&baseline, &values(count, 1)], &[], &rules);
        assert_eq!(comparison.alpha, alpha);
        assert_close(comparison.change.unwrap(), expected);
    }
}

/// Likewise from `mannwhitneyu`: exact, but asymptotic for the last row.
#[test]
fn exponent_agrees_with_scipy() {
    for (m, n, expected) in [
        (4, 4, [1.031021364, 0.288166837, 2.210879997]),
        (12, 24, [1.525208085, 1.164225191, 1.839777525]),
        (48, 48, [1.546372674, 1.363550042, 1.722534870]),
        (64, 64, [1.554180823, 1.400504114, 1.706016319]),
    ] {
        let tripled: Vec<_> = values(n, 500).iter().map(|value| 3.0 * value).collect();
        assert_close(exponent((100, &values(m, 1)), (200, &tripled)).unwrap(), expected);
    }
    assert_eq!(exponent((0, &[1.0]), (2, &[1.0])), None);
    assert_eq!(
        exponent((1, &[1.0; 3]), (2, &[2.0; 3])),
        Some(Estimate { value: 1.0, interval: None })
    );
}

#[test]
fn verdict_follows_the_interval_and_the_direction() {
    let verdict = |factors: [f64; 2], better| {
        Comparison::new(
            [&[1.0; 6], &factors.repeat(3)],
            &[],
            &Rules::new(&sampling(Pairs::Exactly(6)), better),
        )
        .verdict
    };
    assert_eq!(verdict([1.005, 1.015], Better::Lower), Verdict::Same);
    assert_eq!(verdict([1.01, 1.03], Better::Lower), Verdict::Worse);
    assert_eq!(verdict([1.01, 1.03], Better::Higher), Verdict::Better);
    assert_eq!(verdict([0.8, 0.9], Better::Lower), Verdict::Better);
    assert_eq!(verdict([0.99, 1.03], Better::Lower), Verdict::Unclear);
}

#[test]
fn there_is_no_interval_before_a_look_or_under_six_pairs() {
    for (count, pairs) in [(5, Pairs::Exactly(5)), (7, Pairs::AtMost(48)), (19, Pairs::Exactly(20))]
    {
        let comparison = compare(&vec![1.0; count], &vec![2.0; count], pairs);
        assert_eq!(comparison.change, Some(Estimate { value: 1.0, interval: None }));
        assert_eq!(comparison.verdict, Verdict::Unclear);
    }
    assert_eq!(compare(&[1.0; 23], &[2.0; 23], Pairs::AtMost(48)).pairs, 16);
}

/// `ratio` gives a pair's ratio from its round.
fn simulate(
    sampling: Sampling,
    cross_check: bool,
    mut ratio: impl FnMut(&Round) -> f64,
) -> (Judgement, Vec<Round>) {
    sample(sampling, cross_check, |round| [1.0, ratio(round)])
}

/// Samples as an agent would.
fn sample(
    sampling: Sampling,
    cross_check: bool,
    values: impl FnMut(&Round) -> [f64; 2],
) -> (Judgement, Vec<Round>) {
    sample_as(Metric::Time, sampling, cross_check, values)
}

fn sample_as(
    metric: Metric,
    sampling: Sampling,
    cross_check: bool,
    values: impl FnMut(&Round) -> [f64; 2],
) -> (Judgement, Vec<Round>) {
    let turns = Pace { method: crate::plan::Method::Interleave, ..Pace::ALTERNATE };
    let point = point(metric, sampling);
    let (choices, rounds) =
        take(&point, Choice::new(turns, cross_check.then_some(Pace::ALTERNATE), ""), values);
    (Series::all(&point, &choices, &rounds)[0].judge([0, 1]), rounds)
}

fn point(metric: Metric, sampling: Sampling) -> Point {
    let measure = Measure {
        member: None,
        name: "m".into(),
        metric,
        unit: "s".into(),
        better: Better::Lower,
        optional: false,
    };
    let step = Step { measure: Some(measure), ..Step::new(1, Action::Sql(Vec::new())) };
    let workloads = vec![Workload { steps: vec![step], ..Workload::default() }; 2];
    Point {
        between: Vec::new(),
        params: Default::default(),
        setup: vec![],
        workloads,
        sampling,
        needs: Default::default(),
        increments: vec![],
    }
}

fn take(
    point: &Point,
    choice: Choice,
    values: impl FnMut(&Round) -> [f64; 2],
) -> (Vec<Choice>, Vec<Round>) {
    take_narrowing(point, choice, false, values)
}

fn take_narrowing(
    point: &Point,
    choice: Choice,
    may_narrow: bool,
    mut values: impl FnMut(&Round) -> [f64; 2],
) -> (Vec<Choice>, Vec<Round>) {
    take_each(point, vec![choice], may_narrow, |round, _| values(round))
}

/// `values` also gets the index of the measure.
fn take_each(
    point: &Point,
    mut choices: Vec<Choice>,
    may_narrow: bool,
    mut values: impl FnMut(&Round, usize) -> [f64; 2],
) -> (Vec<Choice>, Vec<Round>) {
    let mut rounds = Vec::new();
    while let Some(due) = next_round(point, &choices, &rounds, may_narrow) {
        let mut round = due.round(point, 0, 0);
        for measure in (0..choices.len()).filter(|it| due.paces[*it].is_some()) {
            let values = values(&round, measure).into();
            round.readings.push(Reading { measure, values, ..Reading::default() });
        }
        rounds.push(round);
        rule(point, &mut choices, &rounds);
    }
    (choices, rounds)
}

/// The ratio of two samples, each with one-sided heavy-tailed noise.
fn noise(random: &mut fastrand::Rng, size: f64) -> f64 {
    ((1.0 - random.f64()) / (1.0 - random.f64())).powf(size)
}

fn normal(random: &mut fastrand::Rng, deviation: f64) -> f64 {
    deviation
        * (-2.0 * (1.0 - random.f64()).ln()).sqrt()
        * (std::f64::consts::TAU * random.f64()).cos()
}

fn covers(judgement: &Judgement, change: f64) -> bool {
    let (low, high) = judgement.standing().change.unwrap().interval.unwrap();
    low <= change && change <= high
}

#[test]
fn intervals_cover_the_truth_at_their_stated_rate() {
    let mut random = fastrand::Rng::with_seed(1);
    for (pairs, change) in
        [(Pairs::Exactly(12), 0.0), (Pairs::AtMost(48), 0.0), (Pairs::AtMost(48), -0.06)]
    {
        let mut job =
            || simulate(sampling(pairs), false, |_| (1.0 + change) * noise(&mut random, 0.1)).0;
        let covered = (0..2000).filter(|_| covers(&job(), change)).count();
        assert!((1885..=1970).contains(&covered), "{pairs:?} at {change}: {covered} of 2000");
    }
}

#[test]
fn only_a_plain_change_stops_at_the_first_of_six_looks() {
    for (ratios, verdict, pairs) in [
        ([1.09, 1.11], Verdict::Worse, 8),
        ([1.01, 1.2], Verdict::Worse, 12),
        ([1.01, 1.0101], Verdict::Same, 12),
    ] {
        let mut ratios = ratios.into_iter().cycle();
        let row = simulate(sampling(Pairs::AtMost(48)), false, |_| ratios.next().unwrap()).0.main;
        assert_eq!((row.verdict, row.pairs), (verdict, pairs));
    }
}

#[test]
fn stored_pairs_that_share_a_layout_count_as_one() {
    let mut random = fastrand::Rng::with_seed(4);
    let rules = Rules::new(&sampling(Pairs::Exactly(32)), Better::Lower);
    let mut covered = |layouts: &[Option<usize>]| {
        let mut covers_zero = || {
            let biases: Vec<_> = (0..8).map(|_| noise(&mut random, 0.02)).collect();
            let arm: Vec<_> =
                (0..32).map(|it| biases[it / 4] * noise(&mut random, 0.005)).collect();
            let change = Comparison::new([&[1.0; 32], &arm], layouts, &rules).change.unwrap();
            change.interval.is_some_and(|(low, high)| low <= 0.0 && 0.0 <= high)
        };
        (0..200).filter(|_| covers_zero()).count()
    };
    let in_fours: Vec<_> = (0..32).map(|pair| Some(pair / 4)).collect();
    assert!(covered(&[]) < 150 && covered(&in_fours) >= 184);
}

#[test]
fn narrowing_ends_at_the_margin_or_a_fifth_of_the_change_and_spoils_no_coverage() {
    let (mut random, point) =
        (fastrand::Rng::with_seed(9), point(Metric::Time, sampling(Pairs::AtMost(48))));
    for (change, deviation) in [(0.05, 0.015), (0.5, 0.05)] {
        let mut job = |may_narrow| {
            let values = |_: &Round| [1.0, (1.0 + change) * normal(&mut random, deviation).exp()];
            let (choices, rounds) =
                take_narrowing(&point, Choice::new(Pace::ALTERNATE, None, ""), may_narrow, values);
            Series::all(&point, &choices, &rounds)[0].judge([0, 1])
        };
        let [plain, narrowed] = [false, true].map(|it| Vec::from_iter((0..300).map(|_| job(it))));
        let wide = |all: &[Judgement]| {
            let is_wide = |it: Estimate| {
                it.interval.is_some_and(|(low, high)| high - low > (it.value / 5.0).max(0.02))
            };
            all.iter().filter(|it| it.main.pairs < 48 && is_wide(it.main.change.unwrap())).count()
        };
        assert!(wide(&plain) > 200 && wide(&narrowed) == 0, "{}", wide(&plain));
        assert!(narrowed.iter().filter(|it| it.main.pairs < 48).count() > 250);
        assert!(narrowed.iter().filter(|it| covers(it, change)).count() >= 285);
    }
}
