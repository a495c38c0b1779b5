//! A verdict that something speaks against is withheld, and the gate obeys.

use super::claims::{LOCKSTEP, chosen, codes, job, round};
use super::*;
use plan::Pace;

/// Of 12 pairs, whose ratios spread by 0.1% around these.
fn rounds(cross_check: bool, ratio: impl Fn(u8) -> f64) -> impl Iterator<Item = Event> {
    (0..12).map(move |pair| {
        round(0, cross_check, [1.0, ratio(pair) + f64::from(pair * 5 % 12) / 12_000.0])
    })
}

fn plainly(ratio: impl Fn(u8) -> f64) -> JobRecord {
    let end = Event::PointEnded { point: 0, error: None };
    job(
        1,
        [chosen(0, Pace::ALTERNATE, None, false)]
            .into_iter()
            .chain(rounds(false, ratio))
            .chain([end]),
    )
}

/// The first row's verdict or the code that withholds it, and whether a gate at 5% has tripped and cleared.
fn outcome(mut record: JobRecord) -> Value {
    record.plan.set_gate(0.05, 1).unwrap();
    let report = as_json(&record);
    let row = &report["comparisons"][0];
    assert_eq!(row["verdict"] == "withheld", row["withheld"].is_object());
    json!([
        row["withheld"].get("code").unwrap_or(&row["verdict"]),
        report["gate"]["tripped"],
        report["gate"]["cleared"]
    ])
}

#[test]
fn gate_clears_only_where_the_totals_agree() {
    for typical in [0.8, 1.0, 1.03] {
        let spiked = plainly(|pair| if pair == 5 { 100.0 } else { typical });
        assert_eq!(outcome(spiked), json!(["rare-samples", false, false]), "{typical}");
        assert_eq!(outcome(plainly(|_| typical))[2], true);
    }
    assert_eq!(
        outcome(plainly(|pair| [0.2, 1.9, 1.0][usize::from(pair % 3)])),
        json!(["unclear", false, false])
    );
}

#[test]
fn one_delayed_sample_leaves_a_row_unclear_and_the_gate_clear() {
    let record = || plainly(|pair| if pair == 5 { 1.35 } else { 1.0 });
    assert_eq!(outcome(record()), json!(["unclear", false, true]));
    assert!(codes(&record()).contains(&"totals-differ".to_owned()));
}

#[test]
fn control_that_differs_withholds_every_other_verdict() {
    let mut record = plainly(|_| 1.2);
    let control =
        plan::Arm { name: "control".into(), is_control: true, ..record.plan.arms[0].clone() };
    record.plan.arms.push(control);
    record.plan.points[0].workloads.extend_from_within(..1);
    for filed in &mut record.entries {
        if let Event::Round { round, .. } = &mut filed.entry.event {
            round.readings[0].values.extend_from_within(1..);
        }
    }
    assert_eq!(outcome(record), json!(["control-differs", false, false]));
}

#[test]
fn turns_without_a_ruling_and_a_pacer_that_is_contradicted_give_no_verdict() {
    let choices = vec![Choice::new(LOCKSTEP, Some(Pace::ALTERNATE), "")];
    let unruled = [Event::Chosen { point: 0, choices, plans: Vec::new() }];
    let record = job(1, unruled.into_iter().chain(rounds(false, |_| 1.025)));
    assert_eq!(outcome(record), json!(["cross-check-doubts", false, false]));

    let mut paced = plainly(|_| 1.2);
    for filed in &mut paced.entries {
        if let Event::Round { round, .. } = &mut filed.entry.event {
            round.readings[0].plain = vec![1.0, round.readings[0].values[1] - 0.4];
        }
    }
    assert_eq!(outcome(paced), json!(["pacer-doubts", false, false]));
}

fn built(change: impl Fn(&mut Binary)) -> JobRecord {
    let mut events = linux();
    if let Event::Built(binaries) = &mut events[1] {
        change(&mut binaries[1]);
    }
    let mut record = record(SPEC);
    add(&mut record, State::Done, vec![("tux", events)]);
    record
}

#[test]
fn patch_that_leaves_the_server_as_it_was_changes_nothing() {
    let record = built(|binary| binary.fingerprint = Digest::of("base"));
    assert_eq!(codes(&record), ["same-binary"]);
    assert_eq!(column(&as_json(&record)["comparisons"], "verdict"), ["same"; 4]);
    assert!(
        Report::of(&record)
            .render(Format::Text)
            .lines()
            .nth(3)
            .unwrap()
            .starts_with("Nothing has changed")
    );
    assert_eq!(outcome(record), json!(["same", false, true]));
}

#[test]
fn what_leaves_the_verdict_standing_is_only_named() {
    assert_eq!(codes(&built(|binary| binary.compiler = "cc 2.0".into())), ["builds-differ"]);
    assert_eq!(codes(&plainly(|_| -1.0)), ["no-ratio"]);
    let few = [chosen(0, Pace::ALTERNATE, None, false), round(0, false, [1.0, 2.0])];
    assert_eq!(codes(&job(1, few.into_iter())), ["few-pairs"]);

    let mut events = linux();
    if let Event::PointStarted { fixtures, .. } = &mut events[2] {
        fixtures.made.push(event::Fixture { pg_class_pages: 9, ..fixtures.made[0].clone() });
    }
    let stacks = [(vec!["[unknown]".to_owned()], 1000)].into_iter().collect();
    events.extend([0, 1].map(|arm| Event::Profile {
        point: 0,
        profile: pgduel_model::profile::Profile::new(0, arm, &stacks),
    }));
    let mut record = record(SPEC);
    add(&mut record, State::Done, vec![("tux", events)]);
    assert_eq!(codes(&record), ["profile-unnamed", "fixtures-differ"]);
}
