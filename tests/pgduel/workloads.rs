//! Programs, pgbench, memory, `expect`, and jobs without a spec.

use crate::support::*;
use serde_json::{Value, json};

fn once(sandbox: &Sandbox, spec: &str) -> Finished {
    sandbox.run(&two_arms(spec), "--pairs 1")
}

fn medians(report: &Value) -> Vec<f64> {
    report["measurements"]
        .as_array()
        .unwrap()
        .iter()
        .map(|row| row["median"].as_f64().unwrap())
        .collect()
}

#[test]
fn program_is_timed_on_the_samples_server_and_its_words_stay_words() {
    let spec = r#"
        [[setup]]
        program = ["psql", "-c", "CREATE TABLE t(a text)"]
        [[step]]
        measure = "psql"
        program = ["psql", "-c", "INSERT INTO t VALUES ('$(id) `x` ${x}/${i}')", "-c", "SELECT pg_sleep(0.1)"]
        repeat = 2
        [[step]]
        sql = "SELECT string_agg(a, '; ') FROM t"
        expect = "$(id) `x` ${x}/1; $(id) `x` ${x}/2"
    "#;
    let report = Sandbox::new().run(&two_arms(spec), "--pairs 1 --method lockstep").exits(0).json();
    assert!(medians(&report).iter().all(|seconds| *seconds >= 0.1), "{report}");
    assert_eq!(report["comparisons"][0]["method"], "alternate");
    assert!(notes(&report, "method-refused"));
}

#[test]
fn program_that_fails_or_hangs_fails_the_point() {
    let sandbox = Sandbox::new();
    for (program, message) in [
        (
            "['pg_dump', '-t', 'absent']",
            "step 1 (m): pg_dump failed (exit status: 1):\npg_dump: error: no matching tables",
        ),
        ("['psql', '-c', 'SELEC', '-c', 'SELECT']", "psql met an error: ERROR:  syntax error"),
        ("['pg_dunp']", "there is no program"),
        ("['psql', '-c', 'SELECT pg_sleep(600)']\n[sampling]\ntimeout = '1s'", "timed out"),
    ] {
        once(&sandbox, &format!("[[step]]\nmeasure = 'm'\nprogram = {program}"))
            .exits(1)
            .says(message);
        assert_eq!(sandbox.workers("state"), []);
    }
}

#[test]
fn pgbench_gives_its_rate_and_never_hides_an_aborted_client_on_any_version() {
    let sandbox = Sandbox::new();
    sandbox.write("slow.sql", "\u{feff}\\set n 1\r\nSELECT pg_sleep(0.05 * :n);");
    let run = |installation: &str, options: &str| {
        let spec =
            format!("[[step]]\nmeasure = 'm'\npgbench = {{ {options}, clients = 2, seconds = 1 }}");
        sandbox.run(&spec, &format!("--base {installation} --pairs 1"))
    };
    for installation in installations() {
        let report = run(&installation, "file = 'slow.sql'").exits(0).json();
        let row = &report["measurements"][0];
        assert!(medians(&report)[0] <= 41.0, "{row}");
        assert_eq!((&row["unit"], &row["better"]), (&json!("tps"), &json!("higher")));
        run(&installation, "script = 'SELECT 1 / (random() < 0.9)::int'")
            .exits(1)
            .says("division by zero");
    }
}

#[test]
fn failed_transactions_of_pgbench_fail_the_point() {
    let raise = "DO $$BEGIN IF random() < 0.5 THEN RAISE serialization_failure; END IF; END$$";
    let spec = format!("[[step]]\nmeasure = 'm'\npgbench = {{ script = '{raise}', seconds = 1 }}");
    once(&Sandbox::new(), &spec).exits(1).says("transactions failed");
}

#[test]
fn peak_memory_sees_what_a_statement_has_freed_by_its_end() {
    let sql = "SELECT length(v), pg_sleep(0.5) FROM (SELECT repeat('x', ${x * 100M} + (random() * 0)::int) v OFFSET 0) s";
    let report = once(&Sandbox::new(), &step(sql, "metric = 'peak-memory'")).exits(0).json();
    let bytes = medians(&report);
    assert!((95e6..105e6).contains(&(bytes[1] - bytes[0])), "{bytes:?}");
    assert_eq!(report["measurements"][0]["unit"], "bytes");
}

#[test]
fn named_connection_is_another_session_that_lasts_the_sample() {
    let spec = "[[step]]\nconnection = 'b'\nsql = 'BEGIN; CREATE TABLE t()'\n\
                [[step]]\nsql = \"SELECT to_regclass('t') IS NULL\"\nexpect = true\n\
                [[step]]\nmeasure = 'm'\nconnection = 'b'\nfile = 'count.sql'\nmetric = 'result'";
    let sandbox = Sandbox::new();
    let report =
        once(sandbox.write("count.sql", "SELECT count(*) + ${x} FROM t"), spec).exits(0).json();
    assert_eq!(medians(&report), [1.0, 2.0]);
}

#[test]
fn wrong_answer_fails_the_point() {
    let sandbox = Sandbox::new();
    let rows = "SELECT n, n = 9 AND ${x} = 2 FROM generate_series(1, 9) n";
    for (sql, expect, message) in [
        ("SELECT 41 + ${x}", "42", "arm two, step 1 (m): expected \"42\", but got \"43\""),
        ("SELECT 9007199254740993", "9007199254740992", "but got"),
        ("SELECT 1 WHERE false", "1", "but got no row"),
        (rows, "{ same = true }", "its rows differ from those of an earlier sample"),
    ] {
        once(&sandbox, &step(sql, &format!("expect = {expect}"))).exits(1).says(message);
    }
    let reordered = "SELECT n FROM generate_series(1, 9) n ORDER BY n * (2 * ${x} - 3)";
    once(
        &sandbox,
        &(step(reordered, "expect.same = true") + "[[step]]\nsql = 'SELECT 1.50'\nexpect = 1.5"),
    )
    .exits(0);
}

#[test]
fn quick_question_needs_no_spec() {
    let sandbox = Sandbox::new();
    let mut command = sandbox.command(&format!(
        "run --base {} --pairs 1 --set rows=10,2k --format json",
        installation()
    ));
    command.args(["--setup", "CREATE TABLE \"t'\\\" AS SELECT generate_series(1, ${rows})"]);
    command.args(["--sql", "TABLE \"t'\\\"", "--sql", "-- a note\nSELECT ${rows}"]);
    let report = Running::start(&mut command).finish().exits(0).json();
    assert_eq!(
        texts(&report["measurements"], "measure")[2..],
        ["1. TABLE \"t'\\\"", "2. -- a note SELECT {rows}"]
    );
    assert_eq!(report["points"][1]["params"], json!({ "rows": 2000 }));
    sandbox
        .pgduel("run --sql SELECT(${rows}+o) --set rows=1 --set o=1,2")
        .exits(2)
        .says("no such param");
    sandbox.pgduel("run grant-revoke --sql x").exits(2).says("cannot be used with");
    sandbox.pgduel("run --sql \\timing").exits(2).says("psql command");
}

#[test]
fn profiler_that_is_not_permitted_costs_no_timing() {
    let sandbox = Sandbox::new();
    let refusal = "echo 'Access is limited.' >&2; exit 255";
    sandbox.script("perf", refusal).script("sample", refusal);
    sandbox.write("spec.toml", two_arms(&step("SELECT ${x}", "metric = 'result'")));
    let path = format!("{}:{}", sandbox.path("").display(), std::env::var("PATH").unwrap());
    let mut command = sandbox.command("run spec.toml --pairs 2 --profile --format json");
    let run = Running::start(command.env("PATH", path)).finish().exits(0);
    let report = run.prints("Access is limited.").prints("ermit it with").json();
    assert_eq!(report["comparisons"][0]["arm_samples"], json!([2.0, 2.0]));
}

#[test]
fn statement_that_times_out_is_named() {
    let spec = step("SELECT 1; SELECT pg_sleep(600)", "")
        + "[sampling]\ntimeout = '1s'\nmethod = 'alternate'";
    once(&Sandbox::new(), &spec).exits(1).says("SELECT pg_sleep(600)`: timed out");
}
