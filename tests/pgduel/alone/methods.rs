//! Workloads with known answers get a method that is valid for them.

use crate::support::*;
use serde_json::Value;

/// CPU-bound for well over the 50 ms that timeshare needs, and four times as long in the second arm.
pub(crate) const BUSY: &str = "FOR n IN 1..${x * x * 3_000_000} LOOP s := s # n; END LOOP;";

/// Arms that take turns end together, so if each were charged the other's turns too, their times would be equal.
/// The host may be busy, so the exact ratio is for the benchmarks to check.
#[track_caller]
pub(crate) fn assert_busier_arm_is_charged_more(row: &Value) {
    assert!(row["change"].as_f64().unwrap() > 1.0, "{row}");
}

pub(crate) fn block(body: &str) -> String {
    format!("DO $$DECLARE s int = 0; t timestamptz = clock_timestamp(); BEGIN {body} END$$")
}

/// The comparison of the measure `m`, after one pair.
pub(crate) fn row(spec: &str, options: &str) -> Value {
    let mut report =
        Sandbox::new().run(&two_arms(spec), &format!("--pairs 1 {options}")).exits(0).json();
    let mut row = report["comparisons"][0].take();
    assert!(row["method"].is_string(), "there is no row: {report}");
    let codes = ["warnings", "notes"].map(|list| texts(&report[list], "code").join(" ")).join(" ");
    row["warnings"] = format!("{codes} {}", row["withheld"]["code"]).into();
    row
}

pub(crate) fn assert_alternates(row: &Value, reason: &str, at_least: f64) {
    assert_eq!(row["method"], "alternate", "{row}");
    assert!(row["method_reason"].as_str().unwrap().contains(reason), "{row}");
    assert!(row["baseline_samples"][0].as_f64().unwrap() >= at_least, "{row}");
}

#[test]
fn sleep_is_measured_in_full_even_if_lockstep_is_asked_for() {
    let spec = step("SELECT pg_sleep(0.2)", "");
    assert_alternates(&row(&spec, ""), "sleeps or waits", 0.2);
    for (method, warning) in [("lockstep", "method-refused"), ("interleave", "method-doubtful")] {
        let row = row(&spec, &format!("--method {method}"));
        assert!(
            row["warnings"].as_str().unwrap().contains(warning)
                && row["arm_samples"][0].as_f64().unwrap() >= 0.2,
            "{row}"
        );
    }
}

#[test]
fn one_short_sleep_in_one_arms_loop_is_noticed() {
    // A tenth of the time so far, whatever the machine's speed.
    let sleep = "IF ${x} = 2 THEN PERFORM pg_sleep_for((clock_timestamp() - t) / 10); END IF;";
    assert_alternates(
        &row(&step(&block(&format!("{BUSY} {sleep}")), ""), ""),
        "sleeps or waits",
        0.0,
    );
}

#[test]
fn lock_wait_alternates() {
    let holder = "[[setup]]\nsql = 'CREATE TABLE held()'\n[[step]]\nconnection = 'holder'\nsql = 'BEGIN; LOCK held'\n\
                  [[step]]\nsql = 'SET lock_timeout = 150'\n";
    let wait = step(&block("LOCK held; EXCEPTION WHEN lock_not_available THEN NULL;"), "");
    assert_alternates(&row(&(holder.to_owned() + &wait), ""), "sleeps or waits", 0.15);
}

#[test]
fn servers_own_timers_are_never_stopped() {
    let spin = "WHILE clock_timestamp() < t + '100 ms' LOOP END LOOP;";
    let timer =
        block(&format!("{spin} RAISE NOTICE 'took %', extract(epoch FROM clock_timestamp() - t);"));
    let notice = step(&timer, "metric.notice = 'took (.*)'");
    let explain = step(
        "SELECT count(*) FROM generate_series(1, 100000)",
        "metric.explain = 'Execution Time'",
    );
    for spec in [notice, explain] {
        let row = row(&spec, "--method lockstep");
        assert_ne!(row["method"], "lockstep");
        assert!(
            row["warnings"].as_str().unwrap().contains("method-refused")
                && row["arm_samples"][0].as_f64().unwrap() > 0.0,
            "{row}"
        );
    }
}

#[test]
fn work_that_ends_by_the_clock_is_measured_in_full() {
    let spec = step(&block("WHILE clock_timestamp() < t + '200 ms' LOOP END LOOP;"), "");
    for options in ["", "--method timeshare"] {
        assert_alternates(&row(&spec, options), "it ends by the clock", 0.2);
    }
}

#[test]
fn sub_millisecond_statement_keeps_its_round_trip_and_its_order() {
    let counted = "[[setup]]\nsql = 'CREATE SEQUENCE s'\n".to_owned()
        + &step("SELECT 1 / (nextval('s') = ${i})::int", "repeat = 2001");
    assert_ne!(row(&counted, "")["method"], "lockstep");
    let row = row(&(counted + "metric = 'result'"), "--method interleave");
    assert_eq!(
        (row["method"].as_str(), row["arm_samples"][0].as_f64()),
        (Some("interleave"), Some(1.0))
    );
}

#[test]
fn buffers_that_no_arm_touches_do_not_rule_out_turns() {
    let mut system = sysinfo::System::new().unwrap();
    system.refresh_memory();
    let row = row(
        &step(&block(BUSY), ""),
        &format!("--setting shared_buffers={}MB", (system.total_memory() / 2) >> 20),
    );
    assert_ne!(row["method"], "alternate", "{row}");
    assert_ne!(row["method"], "pacer", "{row}");
}

#[test]
fn arms_rotate_among_the_data_folders() {
    let folder =
        step("SELECT right(current_setting('data_directory'), 2)::int + 1", "metric = 'result'");
    let report = Sandbox::new()
        .run(&two_arms(&folder), "--method interleave --control --pairs 3")
        .exits(0)
        .json();
    for measurement in report["measurements"].as_array().unwrap() {
        let mut folders = numbers(&measurement["samples"]);
        folders.sort_by(f64::total_cmp);
        assert_eq!(folders, [1.0, 2.0, 3.0]);
    }
}
