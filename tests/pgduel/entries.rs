//! What agents report, also where this release cannot read it.

use crate::{access::Link, fleet::quick_spec, support::*};
use pgduel_model::event::{Event, Host};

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
    assert_eq!(gated["gate"]["message"], "The gate is undecided. Some results are missing.");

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
        let version = fleet.sandbox.pgduel("--version").stdout;
        for recorded in [&report["pgduel_version"], &report["hosts"][0]["pgduel_version"]] {
            assert_eq!(format!("pgduel {}\n", recorded.as_str().unwrap()), version);
        }
    }
}

#[test]
fn export_with_a_key_that_this_release_lacks_is_not_repeated() {
    let sandbox = Sandbox::new();
    sandbox.run(&quick_spec(), "--pairs 1 --method alternate").exits(0);
    let export = sandbox.pgduel("export 1").stdout;
    let line: serde_json::Value = serde_json::from_str(export.lines().nth(1).unwrap()).unwrap();
    let plan = line["file"]["text"].as_str().unwrap();
    let with_key = |key: &str| {
        let changed = plan.replacen('{', &format!(r#"{{"{key}":["x"],"#), 1);
        let [old, new] = [plan, &changed].map(|it| pgduel_model::Digest::of(it).to_string());
        let [old_text, new_text] = [plan, &changed].map(|it| pgduel_proto::to_json(&it));
        sandbox.write("job.jsonl", export.replace(&old, &new).replace(&old_text, &new_text));
        sandbox.pgduel("check job.jsonl")
    };
    with_key("novel").exits(2).says("uses `novel`, which this pgduel lacks");
    with_key("requires").exits(0);
}
