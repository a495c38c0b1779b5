//! A job without a spec meets its tables, its settings and its backend as a user's own session would.

use crate::support::*;
use serde_json::{Value, json};

const TABLE: &str = "CREATE TABLE t AS SELECT n, md5(n::text) FROM generate_series(1, 60000) n; CREATE INDEX ON t (n)";
const LOOKUP: &str = "SELECT n FROM t WHERE n = 7";

fn quick(sandbox: &Sandbox, base: &str, options: &str, words: &[&str]) -> Value {
    let mut command =
        sandbox.command(&format!("run --base {base} --pairs 1 --format json {options}"));
    Running::start(command.args(words)).finish().exits(0).json()
}

fn buffers(report: &Value) -> Vec<f64> {
    let rows = report["measurements"].as_array().unwrap().iter();
    let counted = rows.filter(|row| row["measure"].as_str().unwrap().ends_with("buffers"));
    counted.map(|row| row["median"].as_f64().unwrap()).collect()
}

#[test]
fn loaded_table_is_analyzed_and_vacuumed_and_the_first_statement_is_warm() {
    let sandbox = Sandbox::new();
    let words = ["--setup", TABLE, "--sql", LOOKUP, "--sql", LOOKUP];
    let report = quick(&sandbox, &installation(), "--counter buffers", &words);
    assert_eq!(buffers(&report), [3.0; 2]);
    assert_eq!(report["workload"]["upkeep"], json!(["VACUUM public.t", "ANALYZE public.t"]));
    let function = format!(
        "{TABLE}; CREATE FUNCTION f() RETURNS int LANGUAGE plpgsql AS 'BEGIN RETURN ({LOOKUP}); END'"
    );
    let words = ["--setup", &function, "--sql", "SELECT f()", "--sql", "SELECT f()"];
    assert_eq!(buffers(&quick(&sandbox, &installation(), "--counter buffers", &words)), [3.0; 2]);
    let is_untouched = "SELECT 1 / (count(*) + pg_relation_size('t', 'vm') = 0)::int FROM pg_stats WHERE tablename = 't'";
    quick(&sandbox, &installation(), "--no-analyze", &["--setup", TABLE, "--sql", is_untouched]);
}

#[test]
fn index_whose_function_relies_on_the_search_path_is_analyzed() {
    let setup = "CREATE FUNCTION g(int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS 'BEGIN RETURN $1; END'; \
        CREATE FUNCTION f(int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS 'BEGIN RETURN g($1); END'; \
        CREATE TABLE t AS SELECT 1 n; CREATE INDEX ON t (f(n))";
    // Later versions refuse such an index themselves.
    for base in installations().iter().filter(|it| major_version(it) < 17) {
        let report = quick(&Sandbox::new(), base, "", &["--setup", setup, "--sql", "TABLE t"]);
        assert_eq!(report["workload"]["upkeep"][1], "ANALYZE public.t");
    }
}

#[test]
fn table_is_not_vacuumed_before_a_measured_vacuum_or_with_dead_rows() {
    let sandbox = Sandbox::new();
    let has_no_map = "SELECT 1 / (pg_relation_size('t', 'vm') = 0)::int";
    for base in installations() {
        for words in [
            ["--setup", TABLE, "--sql", &format!("{has_no_map}; VACUUM t")],
            ["--setup", &format!("{TABLE}; DELETE FROM t WHERE n < 9"), "--sql", has_no_map],
        ] {
            let report =
                quick(&sandbox, &base, "--vary work_mem=1MB,2MB --method alternate", &words);
            assert_eq!(report["workload"]["upkeep"], json!(["ANALYZE public.t"]), "{base}");
        }
    }
}

#[test]
fn what_the_setup_sets_reaches_the_steps_unless_it_is_a_dumps_own() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "load.sql",
        "SET check_function_bodies = false;\nSET client_min_messages = warning;\nSET row_security = off;\n\
         CREATE SCHEMA \"my app\";\nSET search_path = \"my app\", public;\nSET app.tenant = 'a\\b c';\nSET work_mem = '9MB';\nLOAD 'plpgsql';",
    );
    let setup = "CREATE TABLE t(); LOAD 'auto_explain'; SET enable_seqscan = off; CREATE ROLE r SUPERUSER; SET ROLE r";
    let check = r"SELECT 1 / (current_setting('app.tenant') = 'a\b c' AND current_setting('row_security')::bool AND current_user = 'r'
        AND current_setting('work_mem') = '2MB' AND NOT current_setting('enable_seqscan')::bool AND to_regclass('t') IS NOT NULL
        AND current_setting('plpgsql.check_asserts')::bool AND current_setting('auto_explain.log_format') = 'text')::int";
    let options = "--setup-file load.sql --setting work_mem=2MB";
    let report = quick(&sandbox, &installation(), options, &["--setup", setup, "--sql", check]);
    assert_eq!(report["points"][0]["settings"]["base"]["search_path"], "\"my app\", public");
    assert!(!warns(&report, "setup-setting"));
}

#[test]
fn single_file_of_queries_has_a_measure_for_each() {
    let sandbox = Sandbox::new();
    for (text, expected) in [
        (
            "\u{feff}-- first\r\nSELECT 1;\r\nWITH w AS (SELECT 2) TABLE w",
            &["query: all 1", "query: all 2"][..],
        ),
        ("SET work_mem = 64; SELECT 1", &["query: all"]),
        ("SELECT 1 n INTO t; TABLE t", &["query: all"]),
    ] {
        let report =
            quick(sandbox.write("all.sql", text), &installation(), "--queries all.sql", &[]);
        assert_eq!(texts(&report["measurements"], "measure"), expected);
    }
}
