//! Servers are private, and their failures are never samples.

use crate::support::*;
use serde_json::json;

#[test]
fn built_in_benchmarks_run_on_every_version() {
    let sandbox = Sandbox::new();
    let arms: String = installations()
        .iter()
        .enumerate()
        .map(|(index, path)| format!(" --arm v{index}={path}"))
        .collect();
    for (name, measures) in [
        ("grant-revoke", vec!["GRANT", "REVOKE"]),
        ("vacuum-scan", vec!["VACUUM"]),
        ("create-tables", vec!["create"]),
    ] {
        let report = sandbox.json(&format!("run {name} --set tables=400 --pairs 1{arms}"));
        let mut measured = texts(&report["measurements"], "measure");
        assert_eq!(
            measured.len(),
            measures.len() * installations().len() * texts(&report["points"], "state").len()
        );
        measured.dedup();
        assert_eq!(measured[..measures.len()], measures);
    }
    let points = &sandbox.json("report 1")["points"];
    let pages = |point: usize| points[point]["fixtures"][0]["pg_class_pages"].as_u64().unwrap();
    assert!(pages(1) > 3 * pages(0), "{points}");
}

#[test]
fn the_other_built_in_benchmarks_run() {
    let sandbox = Sandbox::on_disk();
    for (job, measures) in [
        ("drop-tables --set tables=20", vec!["DROP", "COMMIT"]),
        ("first-query --set partitions=20", vec!["first", "warm", "warm planning"]),
        ("backend-memory --set tables=20", vec!["fresh", "touched"]),
        ("information-schema --set tables=20", vec!["tables", "columns", "keys", "pg_dump"]),
        ("pgbench-partitions --set partitions=2 --set seconds=1", vec!["select-only"]),
        ("recovery --set rows=100", vec!["recovery", "shutdown"]),
        ("cold-scan --set rows=100", vec!["scan", "lookups"]),
        (
            "wal-volume --set rows=100",
            vec!["INSERT", "UPDATE", "DELETE", "VACUUM", "INSERT: wal-bytes"],
        ),
        (
            "oltp --set scale=1 --set seconds=1 --set clients=1",
            vec!["throughput", "counted", "throughput: wal-bytes", "counted: p50"],
        ),
        ("idle-connections --set sessions=120 --set lookups=10", vec!["lookups"]),
        ("notify --set listeners=0,3", vec!["NOTIFY"; 2]),
        ("round-trips --set delay=1ms --set rows=3", vec!["20 statements", "20 in a pipeline"]),
        ("analytics --set loans=1000", vec!["query: totals", "query: monthly"]),
    ] {
        let report = sandbox.json(&format!("run {job} --base {} --pairs 1", installation()));
        assert!(texts(&report["measurements"], "measure").starts_with(&measures), "{report}");
        assert!(report.get("failures").is_none(), "{report}");
    }
}

#[test]
fn server_has_no_port_and_ignores_the_callers_environment() {
    let sandbox = Sandbox::new();
    let private = "SELECT count(*) FROM pg_settings WHERE (name, setting) IN (('listen_addresses', ''), ('lc_messages', 'C'), \
                   ('DateStyle', 'ISO, MDY'), ('work_mem', '4096'), ('server_encoding', 'UTF8')) \
                   OR name = 'port' AND setting IN ('5432', '5433')";
    sandbox
        .write("spec.toml", two_arms(&step(private, "metric = 'result'")))
        .write(".psqlrc", "\\q");
    let mut command = sandbox.command("run spec.toml --pairs 1 --format json");
    command.envs([
        ("PGPORT", "1"),
        ("PGDATA", "/none"),
        ("PGHOST", "/none"),
        ("PGUSER", "x"),
        ("PGDATESTYLE", "German"),
    ]);
    command
        .envs([("PGOPTIONS", "-c work_mem=1GB"), ("LC_ALL", "de_DE.UTF-8")])
        .env("HOME", sandbox.path(""));
    assert_eq!(
        Running::start(&mut command).finish().exits(0).json()["measurements"][0]["median"],
        6.0
    );
}

#[test]
fn sql_error_names_the_arm_and_the_step_and_spares_the_other_points() {
    let spec = two_arms(&format!("[params]\nn = [2, 3]\n{}", step("SELECT 1 / (${n} - ${x})", "")));
    let run = Sandbox::new()
        .run(&spec, "--pairs 2")
        .exits(1)
        .says("arm two, step 1 (m): `SELECT 1 / (2 - 2)`: ERROR: division by zero");
    let report = run.json();
    assert_eq!(
        (&report["state"], texts(&report["points"], "state")),
        (&json!("failed"), vec!["failed", "done"])
    );
    assert_eq!(report["comparisons"].as_array().unwrap().len(), 1);
    assert_eq!(report["comparisons"][0]["params"]["n"], 3);
}

#[test]
fn crash_fails_the_point_with_the_servers_log() {
    let crash = "DO $$BEGIN EXECUTE format('COPY (SELECT) TO PROGRAM %L', 'kill -SEGV ' || pg_backend_pid()); END$$";
    let report = Sandbox::new()
        .run(&two_arms(&step(crash, "")), "--pairs 2")
        .exits(1)
        .says("terminated by signal 11")
        .json();
    assert_eq!(report["measurements"], json!([]));
}

#[test]
fn failed_start_shows_the_servers_log() {
    let run = Sandbox::new().run(&two_arms(&step("SELECT 1", "")), "--setting wrok_mem=1MB");
    run.exits(1)
        .says("the server did not start")
        .says("unrecognized configuration parameter \"wrok_mem\"");
}

#[test]
fn setup_that_would_be_lost_or_fails_is_an_error() {
    let sandbox = Sandbox::new();
    for (sql, message) in [
        ("BEGIN; CREATE TABLE t()", "leaves a transaction open"),
        ("SELECT nonsense", "setup 1: `SELECT nonsense`: ERROR"),
    ] {
        sandbox
            .run(&two_arms(&format!("[[setup]]\nsql = '{sql}'\n{}", step("SELECT 1", ""))), "")
            .exits(1)
            .says(message);
    }
}
