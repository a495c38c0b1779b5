//! Agents of earlier and later releases, played by the test. `scripts/compatibility` runs a real one.

use crate::{access::Link, fleet::quick_spec, support::*};
use pgduel_model::event::{Event, Host};
use pgduel_proto::wire::{self, from_agent};

#[tokio::test]
async fn job_waits_for_an_agent_with_its_features_and_says_so() {
    let fleet = Fleet::new();
    fleet.enroll("agent", "old", &fleet.address);
    let mut old = Link::open(&fleet, "old").await.unwrap();
    let spec = quick_spec() + "\n[fixture]\ninitdb = ['--data-checksums']";
    let demanding = fleet.submit(&spec, "--on any --pairs 1 --method alternate");
    let plain = fleet.submit(&quick_spec(), "--on any");
    assert_eq!(old.take_task().await.lease.unwrap().job.to_string(), plain);
    fleet.user(&format!("watch {demanding}")).says("it needs `initdb`, which agent old lacks");

    let _new = fleet.agent("new", "");
    let report = fleet.done(&demanding);
    let version = fleet.sandbox.pgduel("--version").stdout;
    for recorded in [&report["pgduel_version"], &report["hosts"][0]["pgduel_version"]] {
        assert_eq!(format!("pgduel {}\n", recorded.as_str().unwrap()), version);
    }

    let progress = wire::Progress { stage: "typed".into(), ..Default::default() };
    old.sender.send(from_agent::Message::Progress(progress.clone()).into()).unwrap();
    let mut jobs = fleet.connect("me").jobs();
    let mut watch =
        jobs.watch(wire::JobRef { job: plain.parse().unwrap() }).await.unwrap().into_inner();
    let task = loop {
        let task = watch.message().await.unwrap().unwrap().tasks.remove(0);
        if task.typed_progress.is_some() {
            break task;
        }
    };
    assert_eq!((task.typed_state(), task.progress()), (wire::State::Running, progress.into()));
    let agents = jobs.agents(wire::Empty {}).await.unwrap().into_inner().agents;
    assert_eq!(
        (agents[0].features.iter().map(String::as_str).collect(), agents[1].typed_state()),
        (
            std::collections::BTreeSet::from_iter(pgduel_model::plan::FEATURES.iter().copied()),
            wire::AgentState::Busy
        )
    );
    assert_eq!(agents[0].host.as_ref().unwrap().os, std::env::consts::OS);
}

#[tokio::test]
async fn later_agents_entries_are_kept_as_they_came_and_never_misread() {
    let fleet = Fleet::new();
    fleet.enroll("agent", "later", &fleet.address);
    let mut later = Link::open(&fleet, "later").await.unwrap();
    let job = fleet.submit(&quick_spec(), "--on any");
    let lease = later.take_task().await.lease;
    let host = Host { pgduel_version: Some("9.0".into()), ..Host::default() };
    let entries = [
        &*pgduel_proto::to_json(&Event::Started(host)),
        r#"{"log":"known"},"novel": [1.50, 2]"#,
        r#"{"counted":{"point":0,"buffers":24}}"#,
        r#"{"chosen":{"point":0,"choices":[{"pace":{"method":"novel"},"cross_check":null,"reason":""}]}}"#,
        r#"{"round":{"point":0,"round":{"order":[0,1],"readings":[{"measure":0,"values":[1.0,2.0]}]}}}"#,
        r#"{"ended":{"novel":"why"}},"fault":"novel""#,
    ]
    .map(|rest| format!(r#"{{"at":1,"spent":{{"build":0,"fixture":0,"reset":0,"measure":0,"total":1}},"event":{rest}}}"#));
    assert_eq!(later.send(lease, 0, entries.to_vec()).await.unwrap(), Some(6));

    let report = fleet.json(&format!("report {job}"));
    assert!(report["error"].as_str().unwrap().contains(r#"{"novel":"why"}"#), "{report}");
    assert_eq!(texts(&report["warnings"], "code"), ["unknown-entries"; 2]);
    assert_eq!(report["comparisons"], serde_json::json!([]));

    let export = fleet.user(&format!("export {job}")).finish().exits(0).stdout;
    assert!(entries.iter().all(|entry| export.contains(entry)), "{export}");
    let elsewhere = Sandbox::new();
    elsewhere.write("job.jsonl", &export).pgduel("import job.jsonl").exits(0);
    let again = elsewhere.pgduel("export 1").exits(0).stdout;
    assert!(entries.iter().all(|entry| again.contains(entry)), "{again}");
}

#[test]
fn unreadable_round_passes_no_gate_and_from_a_first_release_counts_as_damage() {
    let sandbox = Sandbox::new();
    let spec =
        two_arms(&format!("[params]\nn = [1, 2]\n{}", step("SELECT 7", "metric = 'result'")));
    sandbox.run(&spec, "--pairs 8 --method alternate --fail-if-worse 5").exits(0);
    let spoil = |export: String| export.replacen(r#""values":["#, r#""values":[null,"#, 1);
    sandbox.write("later.jsonl", spoil(sandbox.pgduel("export 1").stdout));
    sandbox.pgduel("import later.jsonl --dir other").exits(0);
    let gated =
        sandbox.pgduel("report 1 --dir other --fail-if-worse 5 --format json").exits(1).json();
    assert_eq!(texts(&gated["points"], "state"), ["failed", "done"]);
    assert_eq!(gated["gate"]["message"], "The gate has not tripped, but results are missing.");

    sandbox.write("first.jsonl", spoil(read(project("tests/data/format-1/export.jsonl"))));
    sandbox.pgduel("import first.jsonl --dir other").exits(2).says("is damaged");
}

#[test]
fn failure_is_the_hosts_or_the_jobs() {
    let fleet = Fleet::new();
    let _agent = fleet.agent("a", "");
    let absent = quick_spec().replace(&installation(), "/absent/postgres");
    for (spec, fault) in [(absent, "host"), (two_arms(&step("SELECT 1 / 0", "")), "job")] {
        let job = fleet.submit(&spec, "");
        let report = fleet.report_when(&job, |report| report["state"] == "failed");
        assert_eq!(report["hosts"][0]["fault"], fault, "{report}");
    }
}
