//! Suites, their summaries, and plans.

use crate::support::*;
use serde_json::json;

#[test]
fn summary_is_the_geometric_mean_and_a_failed_query_is_a_row() {
    let sandbox = Sandbox::new();
    sandbox
        .write("q/a.sql", "\u{feff}-- four times\r\nSELECT ${x * x};")
        .write("q/B.SQL", "SELECT 5")
        .write("q/broken.sql", "SELECT 1 / (2 - ${x})")
        .write("q/hangs.sql", "SELECT 1, pg_sleep(600 * (${x} - 1))")
        .write("q/.hidden.sql", "\\")
        .write("q/notes.txt", "\\");
    let spec =
        "[[step]]\nmeasure = 'm'\nqueries = 'q'\nmetric = 'result'\n[sampling]\ntimeout = '3s'";
    let report = sandbox.run(&two_arms(spec), "--pairs 7 --method alternate").exits(0).json();
    let summary = &report["summaries"][0];
    assert!((summary["change"].as_f64().unwrap() - 1.0).abs() < 1e-9, "{summary}");
    assert_eq!(
        json!([summary["measure"], summary["arm"], summary["verdict"], summary["queries"]]),
        json!(["m", "two", "withheld", 2])
    );
    assert_eq!(texts(&report["failures"], "measure"), ["m: broken", "m: hangs"]);

    let text = sandbox
        .pgduel("report 1")
        .exits(0)
        .prints("arm two, step 1 (m: broken): `SELECT 1 / (2 - 2)`: ERROR")
        .stdout;
    let rows = text.lines().filter_map(|line| Some(line.split_once('|')?.0.trim()));
    assert_eq!(rows.collect::<Vec<_>>(), ["query", "broken", "hangs", "a", "B"]);
    assert!(text.lines().nth(3).unwrap().starts_with("TIMED OUT"), "{text}");
    sandbox.pgduel("report 1 --fail-if-worse 500").exits(3).says("m: hangs, which timed out");
    sandbox
        .pgduel("report 1 --baseline two --fail-if-worse 500")
        .exits(1)
        .says("results are missing");
}

#[test]
fn third_arm_has_a_summary_against_the_second_too() {
    let spec = "[[arm]]\nname = 'three'\nvars.x = 3\n[[step]]\nmeasure = 'm'\nmetric = 'result'\n\
                queries = { a = 'SELECT ${x * x}', b = 'SELECT 5' }";
    let sandbox = Sandbox::new();
    let report = sandbox.run(&two_arms(spec), "--pairs 1 --method alternate").exits(0).json();
    assert_eq!(texts(&report["summaries"], "baseline"), ["one", "one", "two"]);
    sandbox.pgduel("report 1 --full").prints("The geometric mean of 2 queries: +50.0%");
}

#[test]
fn query_that_fails_late_loses_its_lucky_samples() {
    let sandbox = Sandbox::new();
    let late = format!(
        "CREATE TEMP TABLE c(n int); COPY c FROM PROGRAM '{}'; SELECT 1 / (n < 6)::int FROM c",
        sandbox.counter()
    );
    sandbox.write("q/late.sql", late).write("q/sound.sql", "SELECT ${x}");
    let spec = "[[step]]\nmeasure = 'm'\nqueries = 'q/*.sql'\nmetric = 'result'";
    let report = sandbox.run(&two_arms(spec), "--pairs 4 --method alternate").exits(0).json();
    assert_eq!(texts(&report["comparisons"], "measure"), ["m: sound"]);
    assert_eq!(report["comparisons"][0]["arm_samples"], json!([2.0, 2.0, 2.0, 2.0]));
    assert_eq!(report["summaries"][0]["withheld"]["code"], "query-failed");
}

#[test]
fn decided_query_stops_being_sampled_unless_it_writes() {
    // The last is even, then odd, so it takes all pairs and is never decided. It is not in the suite.
    let sandbox = Sandbox::new();
    let noisy = format!(
        "CREATE TEMP TABLE c(n int); COPY c FROM PROGRAM '{}'; SELECT 100 + 60 * ((n - 1) / 4 % 2) * (n % 2) FROM c",
        sandbox.counter()
    );
    let spec = format!(
        "[[setup]]\nsql = 'CREATE TABLE t()'\n[[step]]\nmeasure = 's'\nmetric = 'result'\n\
         queries = {{ reads = 'SELECT ${{x}}', writes = 'INSERT INTO t SELECT RETURNING ${{x}}' }}\n\
         [[step]]\nsql = 'SELECT count(*) FROM t'\nexpect = 1\n{}[sampling]\nmax_pairs = 32",
        step(&noisy, "metric = 'result'")
    );
    let report = sandbox.run(&two_arms(&spec), "--method alternate").exits(0).json();
    let pairs = |name| numbers(&comparison(&report, name)["arm_samples"]).len();
    assert_eq!(pairs("s: reads"), 8);
    assert!(pairs("m") > 8 && pairs("s: writes") == pairs("m"), "{report}");
}

#[test]
fn plans_that_differ_are_marked_and_shown_side_by_side() {
    let sandbox = Sandbox::new();
    sandbox.write("q/lookup.sql", "SELECT * FROM t WHERE n = 7").write("q/none.sql", "SELECT 1");
    sandbox.write("q/copy.sql", "COPY (SELECT * FROM t WHERE n = 7) TO STDOUT");
    let spec = format!(
        "arm = [{{ name = 'on', source = '{}' }}, {{ name = 'off', settings = {{ enable_indexonlyscan = false }} }}]\n\
         setup = [{{ sql = 'CREATE TABLE t(n int PRIMARY KEY)' }}]\nstep = [{{ measure = 'm', queries = 'q/' }}]",
        installation()
    );
    let report = sandbox.run(&spec, "--pairs 1").exits(0).json();
    assert_eq!(
        ["m: lookup", "m: none", "m: copy"].map(|name| &comparison(&report, name)["plan_differs"]),
        [true, false, true]
    );
    let text = sandbox.pgduel("report 1").exits(0).prints("unclear *").stdout;
    assert!(
        text.lines().any(|line| line.contains("Index Only Scan") && line.contains("| Index Scan")),
        "{text}"
    );
}

#[test]
fn queries_need_no_spec_and_a_bad_file_is_named() {
    let sandbox = Sandbox::new();
    let run = || {
        sandbox
            .pgduel(&format!("run --base {} --queries q --pairs 1 --format json", installation()))
    };
    run().exits(2).says("no file matches q");
    sandbox.write("q/1a.sql", "SELECT 1");
    assert_eq!(texts(&run().exits(0).json()["measurements"], "measure"), ["query: 1a"]);
    sandbox.write("r/1a.sql", "SELECT 2");
    sandbox
        .pgduel(&format!("check --base {} --queries q --queries r", installation()))
        .exits(2)
        .says("q/1a.sql and r/1a.sql would both be the query `1a`");
    sandbox.write("q/2b.sql", "SELECT 'a");
    run().exits(2).says("q/2b.sql: the SQL ends inside quotes");
}

#[test]
fn each_query_meets_the_fixtures_data_and_the_sessions_settings() {
    // Each gives 3 rows and 5 for the setting, and then spoils one of them.
    let seen = "SELECT count(*) * current_setting('random_page_cost')::float FROM t";
    let spec = format!(
        "[[setup]]\nsql = 'CREATE TABLE t AS SELECT generate_series(1, 3) n'\n[[step]]\nsql = 'SET random_page_cost = 5'\n\
         [[step]]\nmeasure = 'm'\nmetric = 'result'\n[step.queries]\n\
         a = \"CREATE TEMP TABLE was AS {seen}; DELETE FROM t; TABLE was\"\nb = \"{seen}\"\n\
         c = \"{seen} HAVING set_config('random_page' || '_cost', '5', false) > '' AND set_config('seq_page_cost', '9', false) > ''\"\n\
         d = \"CREATE TEMP TABLE was AS {seen}; SET random_page_cost = 1; TABLE was\"\n\
         e = \"{seen} HAVING current_setting('seq_page_cost') = '1'\""
    );
    for method in ["alternate", "auto"] {
        let report = Sandbox::new()
            .run(&two_arms(&spec), &format!("--pairs 1 --method {method}"))
            .exits(0)
            .json();
        let values =
            ["a", "b", "c", "d", "e"].map(|name| medians_of(&report, &format!("m: {name}")));
        assert_eq!(values, [[15.0; 2]; 5], "{method}");
    }
}

#[test]
fn prepared_statement_shows_the_plan_that_is_mostly_timed() {
    let plan = |repeat: u32| {
        let spec = format!(
            "[[setup]]\nsql = 'CREATE TABLE t AS SELECT generate_series(1, 9) n'\n[[step]]\nsql = 'PREPARE p AS SELECT FROM t WHERE n = $1'\n{}",
            step("EXECUTE p(7)", &format!("repeat = {repeat}"))
        );
        Sandbox::new().run(&two_arms(&spec), "--pairs 1 --method alternate").exits(0).json()["plans"].to_string()
    };
    assert!(plan(3).contains("n = 7") && plan(50).contains("n = $1"));
}
