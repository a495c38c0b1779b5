//! Reports of stored results, among them a Mac's.

mod claims;
mod formats;
mod large;
mod review;
mod withheld;

use super::*;
use pgduel_model::event::{
    Choice, Entry, Event, Filed, Fixtures, Outcome, Reading, Round, RoundKind,
};
use pgduel_model::job::{Attempt, Job, JobId, Origin, Task};
use pgduel_model::spec::{self, Anchor, Inputs, Overrides};
use serde_json::{Value, json};

const SPEC: &str = "name = 'grant-revoke'\n[params]\ntables = [20_000, 100_000]\ncatalog = ['clean', 'bloated']\n\
                    [settings]\nfsync = 'off'\n[[step]]\nmeasure = 'GRANT'\nsql = 'SELECT 1'\n";

struct Pinned;

impl Inputs for Pinned {
    fn source(&mut self, _: Option<(&str, Anchor)>) -> Result<Source, String> {
        Ok(Source::Archive {
            committed_at: None,
            digest: Digest::of(""),
            origin: "postgres#master".into(),
            commit: Some("3f2a91c0".repeat(5)),
        })
    }

    fn patches(&mut self, paths: &[(&str, Anchor)]) -> Result<spec::Patches, (usize, String)> {
        let (name, digest) = (paths[0].0.into(), Digest::of(paths[0].0));
        let applied = vec![plan::Patch { name, digest, part: None, diffs: Vec::new() }];
        Ok(spec::Patches { applied, ..Default::default() })
    }

    fn sql_file(&mut self, _: &str) -> Result<String, String> {
        Err("no files here".into())
    }
}

fn record(spec: &str) -> JobRecord {
    let overrides = Overrides {
        base: Some("base".into()),
        patches: vec!["v1.patch".into()],
        ..Overrides::default()
    };
    let plan = spec::plan("spec", spec, &overrides, &mut Pinned).unwrap();
    let (uid, name) = (Digest::of(""), plan.name.clone());
    let job = Job {
        is_background: false,
        id: JobId(7),
        uid,
        name,
        submitter: "user".into(),
        submitted_at: 0,
        plan: uid,
        seed: 1,
        origin: Origin::Submit,
        tasks: vec![],
    };
    JobRecord { job, plan, entries: vec![] }
}

/// A host's events, with a gain and a number of pages on the bloated catalog.
fn events(platform: (&str, &str), source: &str, gain: f64, pages: u64) -> Vec<Event> {
    let host = event::Host {
        pgduel_version: None,
        os: platform.0.into(),
        arch: platform.1.into(),
        os_version: platform.0.into(),
        cpu: "Some CPU".into(),
        cores: 8,
        memory_bytes: 16 << 30,
        file_system: "some-fs".into(),
    };
    let binary = |arm: &str| Binary {
        fixed_code: None,
        extensions: Vec::new(),
        version: "18.6".into(),
        binary_sha256: Digest::of(arm),
        fingerprint: Digest::of(arm),
        source_digest: Some(Digest::of_value(&(source, arm))),
        compiler: "cc 1.0".into(),
        cflags: "-O2".into(),
        configure: String::new(),
    };
    let mut events =
        vec![Event::Started(host), Event::Built(vec![binary("base"), binary("patched")])];
    for (point, (scale, gain, pages)) in
        [(1, 0.0, 500), (1, gain, pages), (5, 0.0, 500), (5, gain, pages)].into_iter().enumerate()
    {
        let made = vec![event::Fixture {
            arms: vec![0, 1],
            pg_class_pages: scale * pages,
            live_rows: 1,
            dead_rows: 1,
            cached: false,
            upkeep: Vec::new(),
        }];
        events.push(Event::PointStarted {
            point,
            fixtures: Fixtures { made, reason: "shared".into(), ..Fixtures::default() },
        });
        let choice = Choice::new(plan::Pace::ALTERNATE, None, "as asked");
        events.push(Event::Chosen { point, choices: vec![choice], plans: Vec::new() });
        events.extend((0..12).map(|round| {
            let seconds = scale as f64 * (0.4 + f64::from(round) / 100.0);
            let values = vec![seconds, seconds * (1.0 - gain + f64::from(round % 5 - 2) / 200.0)];
            Event::Round {
                point,
                round: Round {
                    order: vec![0, 1],
                    readings: vec![Reading { measure: 0, values, ..Reading::default() }],
                    ..Round::default()
                },
            }
        }));
        events.push(Event::PointEnded { point, error: None });
    }
    events
}

fn linux() -> Vec<Event> {
    events(("linux", "x86_64"), "same", 0.12, 22_000)
}

/// Adds a task with these attempts, each an agent and its events.
fn add(record: &mut JobRecord, state: State, attempts: Vec<(&str, Vec<Event>)>) {
    let mut task = Task { state, ..Task::new(Default::default()) };
    task.error = (state == State::Failed).then(|| "make failed".into());
    for (attempt, (agent, events)) in (0..).zip(attempts) {
        task.attempts.push(Attempt {
            agent: agent.into(),
            host_id: Digest::of(agent),
            open: false,
        });
        let task = record.job.tasks.len() as u32;
        let entry = |event| Entry::new(0, Seconds { total: 1.0, ..Seconds::default() }, event);
        record.entries.extend((0..).zip(events).map(|(sequence, event)| Filed {
            task,
            attempt,
            sequence,
            entry: entry(event),
        }));
    }
    record.job.tasks.push(task);
}

fn as_json(record: &JobRecord) -> Value {
    serde_json::to_value(Report::of(record)).unwrap()
}

fn column<'a>(list: &'a Value, key: &str) -> Vec<&'a Value> {
    list.as_array().unwrap().iter().map(|item| &item[key]).collect()
}

#[test]
fn hosts_stand_side_by_side_and_a_failed_one_hides_no_other() {
    let mut record = record(SPEC);
    add(&mut record, State::Done, vec![("tux", linux())]);
    add(
        &mut record,
        State::Done,
        vec![("mini", events(("macos", "aarch64"), "same", 0.04, 30_000))],
    );
    let failure = Event::Ended(Outcome::Failed("make failed\nx.c:1: error: no".into()));
    add(&mut record, State::Failed, vec![("old", vec![linux().remove(0), failure])]);
    let report = as_json(&record);
    assert_eq!(column(&report["cross_host"], "agreement"), ["agree", "differ", "agree", "differ"]);
    assert_eq!(column(&report["warnings"], "code"), ["host-fixtures-differ"; 2]);
    insta::assert_snapshot!(Report::of(&record).render_with(Format::Text, true));
}

#[test]
fn hosts_with_other_sources_are_not_compared() {
    let mut record = record(SPEC);
    add(&mut record, State::Done, vec![("tux", linux())]);
    add(
        &mut record,
        State::Done,
        vec![("mini", events(("macos", "aarch64"), "other", 0.04, 30_000))],
    );
    let report = as_json(&record);
    assert_eq!(column(&report["cross_host"], "agreement"), ["unknown"; 4]);
    assert_eq!(column(&report["warnings"], "code"), ["sources-differ"]);
    assert!(!Report::of(&record).render(Format::Text).contains("Across hosts"));
}

#[test]
fn pairs_of_a_point_come_from_one_attempt_and_one_host() {
    // Up to the middle of the second point, and from the start of it.
    let first = || linux()[..24].to_vec();
    let second = || [&linux()[..2], &linux()[17..]].concat();
    let counts = |agents: [&str; 2]| {
        let mut record = record(SPEC);
        add(&mut record, State::Done, vec![(agents[0], first()), (agents[1], second())]);
        let report = Report::of(&record);
        assert_eq!(report.hosts[0].seconds.total, 2.0);
        report.measurements.iter().map(|row| row.samples.len()).collect::<Vec<_>>()
    };
    assert_eq!(counts(["a", "a"]), [12; 8]);
    assert_eq!(counts(["a", "b"]), [12; 6]);
}

#[test]
fn report_of_a_running_job_gives_no_interval_before_a_look() {
    let mut record = record(SPEC);
    add(&mut record, State::Running, vec![("tux", linux()[..26].to_vec())]);
    add(&mut record, State::Queued, vec![]);
    add(&mut record, State::Queued, vec![]);
    let report = as_json(&record);
    assert_eq!(column(&report["hosts"], "name"), ["tux", "any", "any (2)"]);
    assert_eq!(column(&report["points"], "state")[..4], ["done", "running", "queued", "queued"]);
    assert_eq!(column(&report["comparisons"], "verdict"), ["same", "unclear"]);
    assert_eq!(report["comparisons"][1]["low"], json!(null));
}

#[test]
fn text_stays_ascii_within_72_columns_whatever_the_names() {
    for (long, agent) in
        [("größe\u{202e}".to_owned(), "a".to_owned()), ("x".repeat(150), "h".repeat(64))]
    {
        let mut record = record(
            &SPEC.replace("GRANT", &long).replace("clean", &long).replace("grant-revoke", &long),
        );
        for host in 0..5 {
            add(&mut record, State::Done, vec![(&format!("{agent}{host}"), linux())]);
        }
        let text = Report::of(&record).render(Format::Text);
        assert_eq!(text.lines().find(|line| !line.is_ascii() || line.len() > 72), None);
        assert!(text.contains("-12.1%"), "{text}");
    }
}

#[test]
fn small_change_between_binaries_brings_up_layouts_and_a_moving_control_discredits_the_run() {
    let report = |gain, is_control| {
        let mut record = record(SPEC);
        record.plan.arms[1].is_control = is_control;
        add(
            &mut record,
            State::Done,
            vec![("tux", events(("linux", "x86_64"), "same", gain, 500))],
        );
        Report::of(&record)
    };
    let codes = |report: Report| {
        [report.warnings, report.notes].concat().into_iter().map(|it| it.code).collect::<Vec<_>>()
    };
    assert_eq!(codes(report(0.12, false)), [""; 0]);
    assert_eq!(codes(report(0.02, false)), ["layout"]);
    assert_eq!(codes(report(0.0, true)), [""; 0]);
    assert!(report(0.12, true).render(Format::Text).contains("THIS RUN CANNOT BE TRUSTED"));
}

#[test]
fn layouts_rule_out_their_note_only_if_they_cover_all_code_that_differs() {
    let warns = |fixed: [&str; 2]| {
        let mut events = events(("linux", "x86_64"), "same", 0.02, 500);
        for (number, event) in events.iter_mut().enumerate() {
            match event {
                Event::Built(binaries) => (binaries.iter_mut().zip(fixed))
                    .for_each(|(binary, code)| binary.fixed_code = Some(Digest::of(code))),
                Event::Round { round, .. } => round.layout = Some(number),
                _ => {}
            }
        }
        let mut record = record(SPEC);
        add(&mut record, State::Done, vec![("tux", events)]);
        Report::of(&record).notes.iter().any(|note| note.code == "layout")
    };
    assert_eq!([warns(["a", "a"]), warns(["a", "b"])], [false, true]);
}

#[test]
fn overruled_turns_give_no_result_until_a_fresh_pair_has_come() {
    let mut events = linux()[..16].to_vec();
    let Event::Chosen { choices, .. } = &events[3] else { panic!("the fourth is the choice") };
    let cross_check = Some(plan::Pace::ALTERNATE);
    let distrustful = Choice { distrusts_turns: true, cross_check, ..choices[0].clone() };
    events.push(Event::Chosen { point: 0, choices: vec![distrustful], plans: Vec::new() });
    let mut record = record(SPEC);
    add(&mut record, State::Cancelled, vec![("tux", events)]);
    assert_eq!(as_json(&record)["comparisons"], json!([]));
}

#[test]
fn cautious_result_stands_where_the_cross_check_disagrees() {
    let slices = |seconds| plan::Pace {
        method: plan::Method::Lockstep,
        slice_seconds: Some(seconds),
        repeats_a_turn: None,
    };
    let mut events = linux()[..17].to_vec();
    events[3] = Event::Chosen {
        plans: Vec::new(),
        point: 0,
        // As the first release has stored it.
        choices: vec![Choice {
            ruling: None,
            ..Choice::new(slices(0.004), Some(slices(0.064)), "busy")
        }],
    };
    let readings = vec![Reading { measure: 0, values: vec![1.0, 0.82], ..Reading::default() }];
    events.extend(vec![
        Event::Round {
            point: 0,
            round: Round {
                order: vec![0, 1],
                kind: RoundKind::Check,
                readings,
                ..Round::default()
            }
        };
        12
    ]);
    let mut record = record(SPEC);
    add(&mut record, State::Running, vec![("tux", events)]);
    let report = as_json(&record);
    let row = &report["comparisons"][0];
    assert_eq!(
        (&row["verdict"], &row["slice_seconds"], &row["cross_check"]["agrees"]),
        (&json!("better"), &json!(0.064), &json!(false))
    );
    assert_eq!(
        (&row["arm_samples"], &row["cross_check"]["overruled"]["slice_seconds"]),
        (&json!(vec![0.82; 12]), &json!(0.004))
    );
    assert_eq!(row["method_reason"], "the cross-check overruled short turns");
    assert_eq!(column(&report["notes"], "code"), ["cross-check-disagrees"]);
    assert!(
        Report::of(&record)
            .render_with(Format::Text, true)
            .contains("| -0.1% | -18.0% | -18.0..-18.0 | overrules"),
        "{}",
        Report::of(&record).render(Format::Text)
    );
}
