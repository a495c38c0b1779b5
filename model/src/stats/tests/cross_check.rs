//! The cross-check, on a host whose speed drifts.

use super::*;

fn is_plain(round: &Round) -> bool {
    round.kind == RoundKind::Check
}

/// Stays at one speed for some rounds, then moves to another within a quarter of it.
struct Host {
    random: fastrand::Rng,
    slowness: f64,
}

impl Host {
    fn new(seed: u64) -> Self {
        Self { random: fastrand::Rng::with_seed(seed), slowness: 1.0 }
    }

    /// Short turns have `short` as their true values, and plain pairs 1 and 1. Each has its SD of a pair.
    fn job(&mut self, pairs: Pairs, short: [f64; 2], deviations: [f64; 2]) -> Judgement {
        let values = |round: &Round| {
            if self.random.f64() < 0.1 {
                self.slowness = 1.0 + HOST_DRIFT * f64::from(self.random.u8(..2));
            }
            let (truth, deviation) =
                if is_plain(round) { ([1.0; 2], deviations[1]) } else { (short, deviations[0]) };
            let common = self.slowness * normal(&mut self.random, 0.05).exp();
            truth.map(|value| {
                value * common * normal(&mut self.random, deviation / 2_f64.sqrt()).exp()
            })
        };
        sample(sampling(pairs), true, values).0
    }
}

#[test]
fn drift_alone_overrules_at_most_one_row_in_fifty_and_spoils_no_coverage() {
    let mut host = Host::new(2);
    // On a quiet and on a noisy host, with quiet and with noisy turns.
    for deviations in [[0.012, 0.04], [0.012, 0.15], [0.03, 0.04], [0.03, 0.15]] {
        for pairs in [Pairs::Exactly(12), Pairs::AtMost(48)] {
            let jobs: Vec<_> = (0..500).map(|_| host.job(pairs, [1.0; 2], deviations)).collect();
            let overruled = jobs.iter().filter(|job| job.is_overruled).count();
            let covered = jobs.iter().filter(|job| covers(job, 0.0)).count();
            println!("{deviations:?} {pairs:?}: {overruled} overruled, {covered} cover");
            assert!(
                overruled <= 10 && covered >= 465,
                "{deviations:?} {pairs:?}: {overruled}, {covered}"
            );
        }
    }
}

#[test]
fn turns_that_slow_both_arms_alike_are_kept_though_layouts_add_noise() {
    let mut host = Host::new(3);
    let jobs = (0..500).map(|_| host.job(Pairs::AtMost(48), [1.2; 2], [0.02, 0.15]));
    let overruled = jobs.filter(|job| job.is_overruled).count();
    println!("{overruled} overruled");
    assert!(overruled <= 10, "{overruled}");
}

#[test]
fn slight_slowdown_is_enough_where_turns_stay_very_noisy() {
    let mut host = Host::new(4);
    let jobs = (0..200).map(|_| host.job(Pairs::AtMost(48), [1.15, 1.02], [0.046, 0.186]));
    let overruled = jobs.filter(|job| job.is_overruled).count();
    println!("{overruled} of 200 overruled");
    assert!(overruled >= 190, "{overruled}");
}

#[test]
fn real_bias_is_caught_and_the_fresh_pairs_cover_the_truth() {
    let mut host = Host::new(5);
    // Arms that slow each other down, though the cross-check is noisy; and a bias in the ratio alone.
    for (short, deviations) in [([1.33, 1.07], [0.04, 0.2]), ([1.0, 0.9], [0.012, 0.04])] {
        let jobs: Vec<_> =
            (0..200).map(|_| host.job(Pairs::AtMost(48), short, deviations)).collect();
        let overruled: Vec<_> = jobs.iter().filter(|job| job.is_overruled).collect();
        let covered = overruled.iter().filter(|job| covers(job, 0.0)).count();
        println!("{short:?}: {} overruled, {covered} cover", overruled.len());
        assert!(
            overruled.len() >= 190 && covered * 100 >= overruled.len() * 93,
            "{}, {covered}",
            overruled.len()
        );
    }
}

#[test]
fn cross_check_takes_four_plain_pairs_each_after_a_main_one_where_nothing_is_amiss() {
    for (pairs, expected) in [
        (Pairs::Exactly(16), "mmc".repeat(4) + &"m".repeat(8)),
        (Pairs::AtMost(48), "mmc".repeat(4)),
        (Pairs::Exactly(6), "mmcmc".repeat(2)),
        (Pairs::Exactly(2), "mmc".into()),
    ] {
        let (judgement, rounds) = simulate(sampling(pairs), true, |_| 1.1);
        let kinds: String = rounds.iter().map(|it| if is_plain(it) { 'c' } else { 'm' }).collect();
        assert_eq!((kinds, judgement.is_overruled), (expected, false));
    }
}

#[test]
fn precise_turns_that_slow_both_arms_alike_stand_at_the_undisturbed_level() {
    let point = point(Metric::Time, sampling(Pairs::Exactly(12)));
    let pace = Pace { method: crate::plan::Method::Timeshare, ..Pace::ALTERNATE };
    let (choices, rounds) = take(&point, Choice::new(pace, Some(Pace::ALTERNATE), ""), |round| {
        [3.0, 6.0].map(|it| if is_plain(round) { it } else { it * 1.4 })
    });
    let series = Series::all(&point, &choices, &rounds).remove(0);
    assert!(!series.judge([0, 1]).is_overruled);
    assert!((series.main.by_arm[0][0] - 3.0).abs() + (series.main.by_arm[1][0] - 6.0).abs() < 1e-9);
}

#[test]
fn overrule_keeps_its_evidence_and_is_never_taken_back() {
    for fresh in [0.8, 1.1] {
        let (mut random, mut checks) = (fastrand::Rng::with_seed(3), 0);
        let ratio = |round: &Round| {
            checks += usize::from(is_plain(round));
            let plain = if checks <= 16 { 0.7 } else { fresh };
            noise(&mut random, 0.005) * if is_plain(round) { plain } else { 1.1 }
        };
        let (judgement, _) = simulate(sampling(Pairs::AtMost(48)), true, ratio);
        let ratio = |it: &Comparison| ((1.0 + it.change.unwrap().value) * 10.0).round() / 10.0;
        assert_eq!(
            (judgement.is_overruled, ratio(judgement.standing()), checks),
            (true, fresh, 24)
        );
        assert_eq!(ratio(judgement.evidence.as_ref().unwrap()), 0.7);
    }
}

#[test]
fn verdict_is_withheld_while_the_ruling_is_open() {
    let point = point(Metric::Time, sampling(Pairs::AtMost(48)));
    let choice = Choice::new(Pace::ALTERNATE, Some(Pace::ALTERNATE), "");
    let (_, rounds) =
        take(&point, choice.clone(), |round| [1.0, if is_plain(round) { 0.7 } else { 1.1 }]);
    let row = Series::all(&point, &[choice], &rounds[..14])[0].judge([0, 1]).main;
    assert_eq!(row.withheld.unwrap().code, "cross-check-doubts");
}

#[test]
fn doubt_about_one_step_of_several_costs_the_others_no_pairs() {
    let mut point = point(Metric::Time, sampling(Pairs::AtMost(48)));
    point.workloads.iter_mut().for_each(|it| it.steps = vec![it.steps[0].clone(); 3]);
    let choices = vec![Choice::new(Pace::ALTERNATE, Some(Pace::ALTERNATE), ""); 3];
    let mut random = fastrand::Rng::with_seed(1);
    let (choices, rounds) = take_each(&point, choices, true, |round, measure| {
        let ratio = if is_plain(round) && measure == 0 { 0.7 } else { 1.1 };
        [1.0, ratio * noise(&mut random, 0.002)]
    });
    assert_eq!(Vec::from_iter(choices.iter().map(Choice::is_overruled)), [true, false, false]);
    let samples_of_last = rounds.iter().flat_map(|it| &it.readings).filter(|it| it.measure == 2);
    assert_eq!(samples_of_last.count(), 8 + 4);
}

#[test]
fn count_is_never_due_without_the_measure_of_its_step() {
    let mut point = point(Metric::Time, sampling(Pairs::AtMost(48)));
    let count = Measure::new("buffers".into(), Metric::Counter(crate::plan::Counter::Buffers), "");
    point.workloads.iter_mut().for_each(|it| it.steps[0].extras.push(count.clone()));
    let choices = [Some(Pace::ALTERNATE), None].map(|it| Choice::new(Pace::ALTERNATE, it, ""));
    let mut random = fastrand::Rng::with_seed(1);
    let (choices, rounds) = take_each(&point, choices.into(), true, |round, measure| {
        let time = noise(&mut random, 0.005) * if is_plain(round) { 0.7 } else { 1.1 };
        [1.0, [time, 2.0][measure]]
    });
    assert!(rounds.iter().all(|round| round.readings[0].measure == 0));
    let verdict = |series: &Series| series.judge([0, 1]).standing().verdict;
    let verdicts: Vec<_> = Series::all(&point, &choices, &rounds).iter().map(verdict).collect();
    assert_eq!(verdicts, [Verdict::Better, Verdict::Worse]);
}
