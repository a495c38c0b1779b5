//! The cross-check, on a host whose speed drifts.

use super::*;

/// Stays at one speed for some rounds, then moves to another within a quarter of it.
struct Host {
    random: fastrand::Rng,
    slowness: f64,
}

impl Host {
    fn new(seed: u64) -> Self {
        Self { random: fastrand::Rng::with_seed(seed), slowness: 1.0 }
    }

    /// Short turns have `short` as their true values, and cautious ones 1 and 1. Each has its SD of a pair.
    fn job(&mut self, pairs: Pairs, short: [f64; 2], deviations: [f64; 2]) -> Judgement {
        let values = |round: &Round| {
            if self.random.f64() < 0.1 {
                self.slowness = 1.0 + HOST_DRIFT * f64::from(self.random.u8(..2));
            }
            let (truth, deviation) =
                if round.cross_check { ([1.0; 2], deviations[1]) } else { (short, deviations[0]) };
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
    // Checked by longer turns and by alternate, with quiet and with noisy short turns.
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
fn bias_that_goes_unseen_lies_within_the_stated_bound() {
    let mut host = Host::new(6);
    let jobs = (0..300).map(|_| host.job(Pairs::Exactly(12), [1.0, 1.03], [0.012, 0.15]));
    let bounds: Vec<_> =
        jobs.filter(|job| !job.is_overruled).map(|job| job.bias_bound.unwrap()).collect();
    assert!(bounds.len() > 270 && bounds.iter().all(|bound| *bound > 0.03), "{bounds:?}");
}

#[test]
fn cross_check_takes_half_as_many_pairs_but_six_at_least_each_after_a_main_one() {
    for (pairs, expected) in [
        (Pairs::Exactly(16), "mmc".repeat(8)),
        (Pairs::AtMost(48), "mmcmcmc".repeat(2)),
        (Pairs::Exactly(6), "mc".repeat(6)),
    ] {
        let (judgement, rounds) = simulate(sampling(pairs), true, |_| 1.1);
        let kinds: String =
            rounds.iter().map(|round| if round.cross_check { 'c' } else { 'm' }).collect();
        assert_eq!((kinds, judgement.is_overruled), (expected, false));
    }
}

#[test]
fn timeshare_is_allowed_its_usual_slowdown_and_is_scaled_to_the_undisturbed_level() {
    let point = point(Metric::Time, sampling(Pairs::Exactly(12)));
    let pace = Pace { method: crate::plan::Method::Timeshare, ..Pace::ALTERNATE };
    for (slowdown, is_overruled) in [(1.2, false), (1.4, true)] {
        let (choices, rounds) =
            take(&point, Choice::new(pace, Some(Pace::ALTERNATE), ""), |round| {
                [3.0, 6.0].map(|it| if round.cross_check { it } else { it * slowdown })
            });
        let series = Series::all(&point, &choices, &rounds).remove(0);
        assert_eq!(series.judge([0, 1]).is_overruled, is_overruled);
        assert!(
            (series.main.by_arm[0][0] - 3.0).abs() + (series.main.by_arm[1][0] - 6.0).abs() < 1e-9
        );
    }
}

#[test]
fn overrule_by_a_slowdown_names_that_slowdown() {
    let mut checks = 0;
    let (judgement, _) = sample(sampling(Pairs::Exactly(12)), true, |round| {
        checks += usize::from(round.cross_check);
        [if !round.cross_check {
            1.2
        } else if checks <= 12 {
            1.0
        } else {
            1.1
        }; 2]
    });
    assert!(judgement.is_overruled && (judgement.slowdown.unwrap() - 0.2).abs() < 1e-9);
}

#[test]
fn overrule_keeps_its_evidence_and_stands_only_if_fresh_pairs_bear_it_out() {
    for (fresh, stands) in [(0.8, true), (1.1, false)] {
        let (mut random, mut checks) = (fastrand::Rng::with_seed(3), 0);
        let ratio = |round: &Round| {
            checks += usize::from(round.cross_check);
            let cautious = if checks <= 12 { 0.7 } else { fresh };
            noise(&mut random, 0.005) * if round.cross_check { cautious } else { 1.1 }
        };
        let (judgement, _) = simulate(sampling(Pairs::AtMost(48)), true, ratio);
        let ratio = |comparison: &Comparison| {
            ((1.0 + comparison.change.unwrap().value) * 10.0).round() / 10.0
        };
        assert_eq!(
            (judgement.is_overruled, ratio(judgement.standing()), checks),
            (stands, fresh, 24)
        );
        assert_eq!(
            (ratio(judgement.evidence.as_ref().unwrap()), judgement.standing().alpha),
            (0.7, 0.01)
        );
    }
}
