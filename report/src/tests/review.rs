//! A review names only what fresh pairs bear out.

use super::*;
use pgduel_model::event::{Calls, ChangedCode, Function, Reach, Tally};
use plan::{Pace, Review, ReviewPhase};

const NAMES: [&str; 5] = ["a/loss", "a/chance", "a/unconfirmed", "b/gain", "b/same"];

fn job(phase: ReviewPhase, names: &[&str], events: impl IntoIterator<Item = Event>) -> JobRecord {
    let step = |name| format!("[[step]]\nmeasure = '{name}'\nsql = 'SELECT 1'\n");
    let mut record = record(&String::from_iter(names.iter().map(step)));
    (record.job.id, record.plan.review) = (JobId(1 + phase as u64), Some(Review { id: 1, phase }));
    record.plan.set_gate(0.05, 1).unwrap();
    let mut all = linux()[..3].to_vec();
    all.extend(events.into_iter().chain([Event::PointEnded { point: 0, error: None }]));
    add(&mut record, State::Done, vec![("host", all)]);
    record
}

/// Every workload calls the first of the changed functions, if there is any, and the last may fail in some arms.
fn survey(functions: &[&str], failing: &[usize]) -> JobRecord {
    let function = |name: &&str| Function { file: "x.c".into(), name: (*name).into() };
    let changed =
        ChangedCode { functions: functions.iter().map(function).collect(), ..Default::default() };
    let reach = |arm: usize| {
        let tally = |measure| Tally {
            measure,
            functions: functions
                .iter()
                .take(1)
                .map(|_| Calls { function: 0, calls: 9.0, runs: 9.0 })
                .collect(),
            error: (measure == 4 && failing.contains(&arm)).then(|| "ERROR: no".into()),
            ..Tally::default()
        };
        let changed = (arm == 1).then(|| changed.clone());
        Event::Reach {
            point: 0,
            reach: Reach { arm, changed, measures: (0..5).map(tally).collect() },
        }
    };
    job(ReviewPhase::Survey, &NAMES, [0, 1].map(reach))
}

fn timed(phase: ReviewPhase, ratios: &[(&str, f64)]) -> JobRecord {
    let choices = vec![Choice::new(Pace::ALTERNATE, None, "as asked"); ratios.len()];
    let round = |pair: u8| {
        let reading = |(measure, (_, ratio)): (usize, &(_, f64))| {
            let values = vec![1.0, ratio + f64::from(pair * 5 % 16) / 1000.0 - 0.0075];
            Reading { measure, values, ..Reading::default() }
        };
        let readings = ratios.iter().enumerate().map(reading).collect();
        Event::Round { point: 0, round: Round { order: vec![0, 1], readings, ..Round::default() } }
    };
    let events = [Event::Chosen { point: 0, choices, plans: Vec::new() }]
        .into_iter()
        .chain((0..16).map(round));
    job(phase, &Vec::from_iter(ratios.iter().map(|it| it.0)), events)
}

fn screening() -> JobRecord {
    timed(
        ReviewPhase::Screening,
        &Vec::from_iter(NAMES.into_iter().zip([1.3, 1.23, 1.1, 0.8, 1.0])),
    )
}

fn json_of(records: &[JobRecord]) -> Value {
    serde_json::to_value(Report::joined(records).unwrap()).unwrap()
}

#[test]
fn only_a_change_that_fresh_pairs_repeat_is_named_and_by_their_figure() {
    assert_eq!(
        Report::of(&screening()).suspects(),
        ["a/loss", "a/chance", "b/gain", "a/unconfirmed"]
    );
    let fresh =
        timed(ReviewPhase::Confirmation, &[("a/loss", 1.25), ("a/chance", 1.0), ("b/gain", 0.8)]);
    let records = [survey(&["ran", "idle"], &[]), screening(), fresh];
    let report = json_of(&records);
    let verdicts =
        Value::from_iter((0..5).map(|row| report["comparisons"][row]["verdict"].clone()));
    assert_eq!(verdicts, json!(["worse", "same", "unclear", "better", "same"]));
    assert_eq!(report["unreached"], json!([{ "file": "x.c", "name": "idle" }]));
    let text = Report::joined(&records).unwrap().render(Format::Text).replace('\n', " ");
    for part in [
        "The gate has tripped. Worse by more than 5%: a/loss, +25.0%",
        "patched is worse in a/loss (+25.0%), and better in b/gain (-20.0%). That is left open for 1 workload.",
        "No loss above 0.4% in these 2 workloads: a/chance, b/same.",
        "Changed functions that nothing ran: idle.",
    ] {
        assert!(text.contains(part), "{part} is not in {text}");
    }
}

#[test]
fn job_that_is_read_alone_says_that_it_is_only_a_part() {
    let text = |record| Report::of(&record).render(Format::Text).replace('\n', " ");
    assert!(text(survey(&["ran"], &[])).contains("This job only counts reach."));
    assert!(text(screening()).contains("its changes are unconfirmed"));
    let whole = Report::joined(&[survey(&["ran"], &[]), screening()]).unwrap();
    assert!(!whole.render(Format::Text).contains("This job"));
}

#[test]
fn screening_alone_neither_trips_nor_clears_a_gate() {
    let gate = json_of(&[survey(&["ran"], &[]), screening()])["gate"].take();
    assert_eq!([&gate["tripped"], &gate["cleared"]], [false; 2]);
}

#[test]
fn gate_clears_without_a_timing_only_if_no_code_has_changed() {
    assert_eq!(
        [&[][..], &["ran"]].map(|it| json_of(&[survey(it, &[])])["gate"]["cleared"] == true),
        [true, false]
    );
}

#[test]
fn gate_stays_open_for_an_arm_that_nothing_runs_whatever_was_timed() {
    let cleared = |survey| {
        json_of(&[survey, timed(ReviewPhase::Screening, &[("b/same", 1.0)])])["gate"]["cleared"]
            == true
    };
    let mut idle = survey(&["ran"], &[]);
    for filed in &mut idle.entries {
        if let Event::Reach { reach, .. } = &mut filed.entry.event {
            reach.measures.iter_mut().for_each(|tally| tally.functions.clear());
        }
    }
    assert_eq!([survey(&["ran"], &[]), idle].map(cleared), [true, false]);
}

#[test]
fn workload_that_fails_only_with_the_patch_is_its_fault() {
    let is_broken = |arms| Report::of(&survey(&["ran"], arms)).has_broken_workloads();
    assert_eq!([&[][..], &[1], &[0, 1]].map(is_broken), [false, true, false]);
}

#[test]
fn jobs_of_two_reviews_are_not_joined() {
    let mut other = screening();
    other.plan.review = Some(Review { id: 2, phase: ReviewPhase::Screening });
    assert!(
        Report::joined(&[survey(&[], &[]), other])
            .is_err_and(|it| it.contains("no part of the review"))
    );
}
