//! A report claims no more than its samples can show.

use super::*;
use plan::{Method, Pace};

pub(super) const LOCKSTEP: Pace =
    Pace { method: Method::Lockstep, slice_seconds: Some(0.004), repeats_a_turn: None };

pub(super) fn round(point: usize, cross_check: bool, values: [f64; 2]) -> Event {
    let kind = if cross_check { RoundKind::Check } else { RoundKind::Main };
    let readings = vec![Reading { measure: 0, values: values.into(), ..Reading::default() }];
    Event::Round { point, round: Round { order: vec![0, 1], kind, readings, ..Round::default() } }
}

pub(super) fn chosen(
    point: usize,
    pace: Pace,
    cross_check: Option<Pace>,
    distrusts_turns: bool,
) -> Event {
    // As earlier releases have stored it.
    let choice = Choice { distrusts_turns, ruling: None, ..Choice::new(pace, cross_check, "") };
    Event::Chosen { point, choices: vec![choice], plans: Vec::new() }
}

/// A job of 12 pairs at each of so many points.
pub(super) fn job(points: usize, events: impl Iterator<Item = Event>) -> JobRecord {
    let sizes: Vec<_> = (1..=points).collect();
    let mut record = record(&format!(
        "params.n = {sizes:?}\nsampling.pairs = 12\nstep = [{{ measure = 'm', sql = 'TABLE t' }}]"
    ));
    add(&mut record, State::Done, vec![("tux", events.collect())]);
    record
}

pub(super) fn codes(record: &JobRecord) -> Vec<String> {
    let Report { warnings, notes, .. } = Report::of(record);
    [warnings, notes].concat().into_iter().map(|warning| warning.code).collect()
}

#[test]
fn fifty_rows_of_identical_arms_seldom_make_a_headline_or_condemn_the_run() {
    let mut random = fastrand::Rng::with_seed(1);
    let (mut headlines, mut condemned, mut noted) = (0, 0, 0);
    for _ in 0..60 {
        let mut point = |point| {
            let rounds =
                [(); 12].map(|()| round(point, false, [(); 2].map(|()| 1.0 + random.f64() / 8.0)));
            [chosen(point, Pace::ALTERNATE, None, false)].into_iter().chain(rounds)
        };
        let mut record = job(50, (0..50).flat_map(&mut point));
        let html = Report::of(&record).render(Format::Html);
        headlines += usize::from(html.contains("worse by") || html.contains("better by"));
        noted += usize::from(html.contains("better?") || html.contains("worse?"));
        record.plan.arms[1].is_control = true;
        condemned += usize::from(Report::of(&record).is_untrusted);
    }
    assert!(headlines <= 6 && condemned <= 6 && noted >= 40, "{headlines} {condemned} {noted}");
}

#[test]
fn cross_check_that_could_not_have_disagreed_does_not_agree() {
    for (spread, agrees, bound) in [(0.001, json!(true), 0.003), (0.1, json!(null), 0.357)] {
        let pair = |number: u8| {
            let cautious = 0.95 + spread * (f64::from(number) - 2.5);
            [
                round(0, false, [1.0, 0.95]),
                round(0, false, [1.0, 0.95]),
                round(0, true, [1.0, cautious]),
            ]
        };
        let events = [chosen(0, LOCKSTEP, Some(Pace::ALTERNATE), false)]
            .into_iter()
            .chain((0..6).flat_map(pair));
        let record = job(1, events);
        let check = &as_json(&record)["comparisons"][0]["cross_check"];
        assert_eq!(check["agrees"], agrees);
        assert!((check["bias_bound"].as_f64().unwrap() - bound).abs() < 0.001, "{check}");
    }
}

#[test]
fn stored_overrule_that_its_fresh_pairs_do_not_bear_out_is_withdrawn() {
    let rounds = |cross_check, seconds: f64, spread: f64| {
        (0..12).map(move |it| {
            round(
                0,
                cross_check,
                [seconds, seconds * (0.936 + spread * f64::from(it * 5 % 12 - 6))],
            )
        })
    };
    let events =
        [chosen(0, LOCKSTEP, Some(Pace { slice_seconds: Some(0.064), ..LOCKSTEP }), false)]
            .into_iter()
            .chain(rounds(false, 1.0, 0.001))
            .chain(rounds(true, 0.8, 0.005))
            .chain([chosen(0, LOCKSTEP, Some(Pace::ALTERNATE), true)])
            .chain(rounds(true, 1.0, 0.02));
    let record = job(1, events);
    let (row, codes) = (&as_json(&record)["comparisons"][0], codes(&record));
    assert_eq!(
        (&row["slice_seconds"], &row["cross_check"]["withdrawn"]),
        (&json!(0.004), &json!(true))
    );
    assert_eq!(row["cross_check"]["evidence"]["baseline_samples"], json!(vec![0.8; 12]));
    assert_eq!(codes, ["cross-check-withdrawn"]);
}

#[test]
fn exponent_never_sets_cpu_time_against_wall_time() {
    let exponent = |check: Pace| {
        let small = (0..12).map(|_| round(0, false, [1.0; 2]));
        let large = (0..12).flat_map(|_| [round(1, false, [1.0; 2]), round(1, true, [2.0; 2])]);
        let events =
            [chosen(0, Pace::ALTERNATE, None, false), chosen(1, LOCKSTEP, Some(check), false)];
        let record = job(2, events.into_iter().chain(small).chain(large));
        (as_json(&record)["scaling"][0]["exponent"].as_f64(), codes(&record))
    };
    assert_eq!(exponent(Pace::ALTERNATE), (Some(1.0), vec![]));
    assert_eq!(exponent(LOCKSTEP), (None, vec!["clocks-differ".into()]));
}
