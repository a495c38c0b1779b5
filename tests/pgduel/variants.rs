//! More than two arms, arms by a setting, and a `run` that has to wait.

use crate::support::*;
use serde_json::json;

#[test]
fn three_arms_are_compared_with_each_other_and_the_table_turns() {
    let sandbox = Sandbox::new();
    let spec = two_arms(&format!(
        "[[arm]]\nname = 'three'\nvars.x = 8\n{}",
        step("SELECT ${x}", "metric = 'result'")
    ));
    let report = sandbox.run(&spec, "--pairs 6 --method alternate").exits(0).json();
    let changes = |report: &serde_json::Value, key: &str| -> Vec<_> {
        let row = |row: &serde_json::Value| {
            format!("{} to {}: {:.3}", row["baseline"], row["arm"], row["change"].as_f64().unwrap())
                .replace('"', "")
        };
        report[key].as_array().unwrap().iter().map(row).collect()
    };
    assert_eq!(changes(&report, "between"), ["two to three: 3.000"]);
    let turned = sandbox.json("report 1 --baseline three");
    assert_eq!(changes(&turned, "comparisons"), ["three to two: -0.750", "three to one: -0.875"]);
    assert_eq!(changes(&turned, "between"), ["one to two: 1.000"]);
    sandbox.pgduel("report 1 --full").prints("m: three against two");
    sandbox.pgduel("report 1 --baseline thre").exits(2).says("did you mean `three`");
}

#[test]
fn setting_makes_arms_or_points() {
    let sandbox = Sandbox::new();
    let spec = step("SELECT setting FROM pg_settings WHERE name = 'work_mem'", "metric = 'result'");
    let run = |options: &str| {
        sandbox
            .run(&spec, &format!("--base {} --pairs 1 {options}", installation()))
            .exits(0)
            .json()
    };
    let varied = run("--vary work_mem=4MB,64MB");
    assert_eq!(texts(&varied["measurements"], "arm"), ["work_mem-4MB", "work_mem-64MB"]);
    assert_eq!(
        varied["points"][0]["fixtures"][0]["arms"],
        json!(["work_mem-4MB", "work_mem-64MB"])
    );
    let swept = run("--set wm=4MB,64MB --setting work_mem=${wm}");
    assert!(notes(&swept, "nothing-compared"));
    assert_eq!([&varied, &swept].map(|report| medians_of(report, "m")), [[4096.0, 65536.0]; 2]);
}

#[test]
fn run_that_waits_says_for_what_and_is_listed() {
    let sandbox = Sandbox::new();
    sandbox
        .write("slow.toml", two_arms(&step("SELECT pg_sleep(600)", "")))
        .write("next.toml", two_arms(&step("SELECT", "")));
    let slow = sandbox.start("run slow.toml");
    slow.says("job 1");
    let next = sandbox.start("run next.toml --pairs 1");
    next.says("(job 1, slow, process ");
    assert_eq!(texts(&sandbox.json("jobs"), "name"), ["slow", "next"]);
    sandbox.pgduel("jobs").prints("waiting: for another `pgduel run`");
    drop(slow);
    next.finish().exits(0);
    assert_eq!(texts(&sandbox.json("jobs"), "job"), ["2", "1"]);
}

#[test]
fn arms_of_a_setting_share_a_fixture_only_where_they_make_the_same() {
    let sandbox = Sandbox::new();
    let spec = format!(
        "[[setup]]\nsql = '''CREATE TABLE t AS SELECT ARRAY[n, n % 100] a, clock_timestamp() FROM generate_series(1, 40000) n;
         CREATE INDEX i ON t USING gin (a)'''\n{}",
        step("SELECT pg_relation_size('i')", "metric = 'result'")
    );
    for (vary, fixtures) in [
        ("maintenance_work_mem=1MB,256MB", 2),
        ("log_lock_waits=off,on", 1),
        ("default_statistics_target=100,101", 2),
    ] {
        let report = sandbox
            .run(&spec, &format!("--base {} --pairs 1 --vary {vary}", installation()))
            .exits(0)
            .json();
        assert_eq!(report["points"][0]["fixtures"].as_array().unwrap().len(), fixtures, "{vary}");
        let sizes = medians_of(&report, "m");
        assert_eq!(sizes[0] != sizes[1], vary.starts_with("maintenance"), "{vary}: {sizes:?}");
    }
}
