//! The library, and the parts of `review` that need no build. The rest is in `builds/reach.rs`.

use crate::support::*;
use serde_json::json;

#[test]
fn every_workload_runs_on_18_and_gives_one_answer() {
    let sandbox = Sandbox::new();
    let report = sandbox
        .json(&format!("run library --base {} --control --pairs 1 --method alternate", base_18()));
    assert!(report["comparisons"].as_array().unwrap().len() > 500);
    let rows = report["comparisons"].as_array().unwrap().iter();
    let doubted = Vec::from_iter(rows.filter(|row| row["withheld"]["code"] == "answers-differ"));
    assert_eq!(doubted.first(), None);
}

#[test]
fn fleet_tries_what_a_version_can_run_and_leaves_out_what_fails() {
    let (fleet, source) = (Fleet::new(), installation());
    let _agent = fleet.agent("a", "");
    let arms = format!(
        "--base {source} --control --setting restrict_nonsystem_relation_kind=foreign-table"
    );
    let report = fleet.json(&format!("review --all --dry-run {arms}"));
    assert_eq!((&report["hosts"][0]["name"], &report["comparisons"]), (&json!("a"), &json!([])));
    assert!(notes(&report, "workload-failed"), "{}", report["notes"]);

    let chosen = report["workloads"].as_array().unwrap();
    let library = fleet.sandbox.json("list --library");
    let written = library
        .as_array()
        .unwrap()
        .iter()
        .filter(|it| !it["name"].as_str().unwrap().starts_with("calls/"));
    let (fitting, newer): (Vec<_>, Vec<_>) =
        written.partition(|it| it["since"].as_u64() <= Some(major_version(&source).into()));
    assert!(newer.iter().all(|it| !chosen.contains(&it["name"])));
    let left_out = fitting.iter().filter(|it| !chosen.contains(&it["name"])).count();
    assert!((1..30).contains(&left_out), "{left_out}");
}

#[test]
fn workload_is_an_ordinary_spec() {
    let sandbox = Sandbox::new();
    for name in ["calls/dcbrt", "scans/one-row"] {
        let spec =
            sandbox.pgduel(&format!("show {name}")).exits(0).prints("from PostgreSQL 10 on").stdout;
        let report =
            sandbox.run(&spec, &format!("--base {} --pairs 1", installation())).exits(0).json();
        assert_eq!(texts(&report["measurements"], "measure"), [name]);
    }
    sandbox.pgduel("show scans/one-rwo").exits(2).says("did you mean `scans/one-row`");
}

#[test]
fn review_without_a_patch_is_refused_before_any_job() {
    let (sandbox, base) = (Sandbox::new(), format!("--base {}", installation()));
    for (options, cause) in [
        (String::new(), "a review needs a patch"),
        (base.clone(), "needs an arm to compare"),
        (format!("{base} --vary work_mem=1MB,2MB"), "give --all"),
        (format!("{base} --no-reach"), "--no-reach needs --all"),
        (format!("{base} --all --set rows=1"), "--set is not for a review"),
    ] {
        sandbox.pgduel(&format!("review {options}")).exits(2).says(cause);
    }
    assert_eq!(sandbox.json("jobs"), json!([]));
}
