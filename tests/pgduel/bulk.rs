//! `each` gives what running its statements in some order would.

use crate::support::*;

/// The result of a query after a setup, and the job's log.
fn after(setup: &str, query: &str) -> (f64, String) {
    let sandbox = Sandbox::new();
    let spec = format!("{setup}\n{}", step(query, "metric = 'result'"));
    let report =
        sandbox.run(&spec, &format!("--base {} --pairs 1", installation())).exits(0).json();
    (report["measurements"][0]["median"].as_f64().unwrap(), sandbox.pgduel("logs 1").stdout)
}

fn stages(first: &str, each: &str, count: u32) -> String {
    format!("[[setup]]\nsql = '''{first} '''\n[[setup]]\neach = '''{each} '''\ncount = {count}\n")
}

#[test]
fn statements_that_a_batch_cannot_hold_are_taken_in_smaller_ones() {
    let setup = "[settings]\nmax_locks_per_transaction = 10\nmax_connections = 5\n\
                 [[setup]]\neach = 'CREATE TABLE t_${i}(a serial PRIMARY KEY, b text UNIQUE) -- note'\ncount = 210\n\
                 [[setup]]\neach = 'VACUUM t_${i}'\ncount = 30\n";
    assert_eq!(after(setup, "SELECT count(*) FROM pg_tables WHERE schemaname = 'public'").0, 210.0);
}

#[test]
fn statements_that_contend_or_depend_on_each_other_all_take_effect_once() {
    for (first, each, query) in [
        (
            "CREATE TABLE t()",
            "CREATE ROLE r${i}; GRANT SELECT ON t TO r${i}",
            "SELECT cardinality(relacl) - 1 FROM pg_class WHERE relname = 't'",
        ),
        (
            "CREATE ROLE r",
            "CREATE TABLE t${i}(); GRANT SELECT ON t${i} TO r",
            "SELECT count(*) FROM pg_shdepend WHERE refobjid = 'r'::regrole",
        ),
        (
            "CREATE TABLE p(a int) PARTITION BY LIST (a)",
            "CREATE TABLE t${i} PARTITION OF p FOR VALUES IN (${i})",
            "SELECT count(*) FROM pg_inherits",
        ),
        (
            "CREATE TABLE t AS SELECT 0 n",
            "INSERT INTO t SELECT max(n) + 1 FROM t",
            "SELECT max(n) FROM t",
        ),
        (
            "CREATE TABLE t0()",
            "CREATE TABLE t${i}(LIKE t${i - 1})",
            "SELECT count(*) - 1 FROM pg_tables WHERE schemaname = 'public'",
        ),
        (
            "CREATE TABLE t(n int)",
            "DO $$BEGIN INSERT INTO t VALUES (${i}); COMMIT; END$$",
            "TABLE t ORDER BY n OFFSET 399",
        ),
    ] {
        let (result, log) = after(&stages(first, each, 400), query);
        assert_eq!(result, 400.0, "{each}\n{log}");
    }
}

#[test]
fn other_connections_get_the_setups_session_or_are_not_used() {
    let count = "SELECT count(*) FROM pg_tables WHERE schemaname = 's' AND tableowner = 'r'";
    let start = "CREATE ROLE r SUPERUSER; CREATE SCHEMA s; SET search_path = s";
    for (more, each, how) in [
        ("", "CREATE TABLE t${i}(); ALTER TABLE t${i} OWNER TO r", " connections"),
        ("; SET ROLE r", "CREATE TABLE t${i}()", "because the setup has changed its session"),
    ] {
        let (result, log) = after(&stages(&format!("{start}{more}"), each, 100), count);
        assert!(result == 100.0 && log.contains(how), "{result}\n{log}");
    }
    let each = "INSERT INTO t VALUES (current_setting('my.n', true)::int)";
    assert_eq!(
        after(&stages("CREATE TABLE t(n int); SET my.n = 2", each, 50), "SELECT sum(n) FROM t").0,
        100.0
    );
}

#[test]
fn seeded_or_unshared_data_comes_out_the_same_in_every_arm() {
    let sandbox = Sandbox::new();
    let read = step("SELECT string_agg(n::text, ',') FROM t", "expect.same = true");
    let insert = |first, value| {
        stages(
            &format!("CREATE TABLE t(n float); {first}"),
            &format!("INSERT INTO t VALUES ({value})"),
            3000,
        )
    };
    sandbox
        .run(
            &two_arms(&format!("[fixture]\nshare = 'never'\n{}{read}", insert("", "${i}"))),
            "--pairs 1",
        )
        .exits(0);
    let seeded = || after(&insert("SET seed = 0.5", "random()"), "SELECT max(n) FROM t").0;
    assert_eq!(seeded(), seeded());
}

#[test]
fn mistake_in_a_late_batch_fails_the_point() {
    let spec = stages("SELECT 1", "SELECT 1 / (${i} - 777)", 1000) + &step("SELECT 1", "");
    Sandbox::new().run(&two_arms(&spec), "").exits(1).says("setup 2: ERROR: division by zero");
}

#[test]
fn every_kind_of_relation_is_made_on_every_version_that_has_it() {
    let sandbox = Sandbox::new();
    for installation in installations() {
        let is_old =
            sandbox.shell(&format!("{installation}/bin/postgres --version")).contains(" 9.");
        let kinds = if is_old { "table,foreign" } else { "table,foreign,partition" };
        let report = sandbox.json(&format!(
            "run vacuum-scan --base {installation} --set tables=1001 --set kind={kinds} --pairs 1"
        ));
        let rows = |point: &serde_json::Value| point["fixtures"][0]["live_rows"].as_u64().unwrap();
        let rows: Vec<_> = report["points"].as_array().unwrap().iter().map(rows).collect();
        assert!(
            rows[0] > 1001 && rows == [rows[0], rows[0], rows[0] + 2][..rows.len()],
            "{rows:?}"
        );
    }
    sandbox.json(&format!("run grant-revoke --base {} --set tables=20 --set kind=foreign,partition --set catalog=clean --pairs 1", installation()));
}

#[test]
fn setup_may_copy_to_the_client_and_hears_of_an_error_halfway() {
    let spec = |rows: &str| {
        let setup =
            format!("[[setup]]\nsql = 'CREATE TABLE t AS SELECT 7 n; COPY ({rows}) TO STDOUT'\n");
        two_arms(&(setup + &step("TABLE t", "metric = 'result'")))
    };
    let (sandbox, options) = (Sandbox::new(), "--pairs 1 --method alternate");
    let report = sandbox.run(&spec("TABLE t"), options).exits(0).json();
    assert_eq!(numbers(&report["comparisons"][0]["arm_samples"]), [7.0]);
    sandbox
        .run(&spec("SELECT 1 / (9999 - n) FROM generate_series(1, 9999) n"), options)
        .exits(1)
        .says("division by zero");
    let late = "CREATE TABLE p(n int PRIMARY KEY); CREATE TABLE t(n int REFERENCES p); \
                COPY p FROM PROGRAM $$true --to stdout$$ /* not from stdin */; \
                COPY (INSERT INTO t VALUES (1) RETURNING n) TO /* the client */ stdout";
    for (sql, cause) in
        [(late, "violates foreign key"), ("COPY pg_am FROM STDIN", "sends no COPY data")]
    {
        let spec = two_arms(&format!("[[setup]]\nsql = '{sql}'\n{}", step("SELECT 1", "")));
        sandbox.run(&spec, options).exits(1).says(cause);
    }
}

#[test]
fn random_rows_do_not_depend_on_how_the_work_is_divided() {
    let setup =
        stages("CREATE TABLE t(i int, r float)", "INSERT INTO t VALUES (${i}, random())", 500)
            + "[[setup]]\nsql = 'INSERT INTO t VALUES (1000, random())'\n";
    let sum = |settings: &str| {
        after(&format!("[settings]\n{settings}\n{setup}"), "SELECT sum(i * r::numeric) FROM t")
    };
    let (one, all) = (sum("max_connections = 3\nsuperuser_reserved_connections = 0"), sum(""));
    assert!(one.1.contains("on 1 connections") && one.0 == all.0, "{one:?} {all:?}");
}
