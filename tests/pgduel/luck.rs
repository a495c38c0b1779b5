//! Neither ANALYZE's sample nor a host's trouble passes for a change.

use crate::support::*;
use serde_json::{Value, json};

fn setup(more: &str) -> String {
    format!(
        "[fixture]\nshare = 'never'\n[[setup]]\nsql = '''CREATE TABLE t AS SELECT n, (1000 ^ (abs(hashint4(n) % 9973) / 9973.0)::float)::int AS k, \
         md5(n::text), ARRAY[n % 70] a, int4range(n, n + 9), to_tsvector('simple', 'w' || n % 50) FROM generate_series(1, 40000) n; \
         CREATE INDEX ON t (k); CREATE INDEX ON t (left(md5, 2)); {more} '''\n"
    )
}

fn run(spec: &str, options: &str) -> Value {
    Sandbox::new().run(spec, &format!("--pairs 1 --method alternate {options}")).exits(0).json()
}

#[test]
fn separate_fixtures_get_equal_statistics_also_across_versions() {
    let digest = "SELECT abs(sum(hashtext(concat(n_distinct::int, most_common_vals, histogram_bounds, most_common_elems)))) \
         FROM pg_stats WHERE schemaname = 'public'";
    let spec = setup("") + &step(digest, "metric = 'result'");
    let others = installations().into_iter().filter(|path| path.ends_with("/18"));
    for other in others.chain([installation()]) {
        let digests =
            medians_of(&run(&spec, &format!("--arm a={} --arm b={other}", installation())), "m");
        assert_eq!(digests[0], digests[1], "{other}");
    }
    for old in
        installations().into_iter().filter(|path| path.ends_with("/9.6") || path.ends_with("/10"))
    {
        let digests = medians_of(&run(&spec, &format!("--base {old} --control")), "m");
        assert_eq!(digests[0], digests[1], "{old}");
    }
}

#[test]
fn statistics_from_other_code_come_from_the_cache_only_beside_that_code() {
    let (sandbox, real) = (Sandbox::new(), installation());
    sandbox.altered_installation("other", "postgres", &format!("exec {real}/bin/postgres \"$@\""));
    let are_cached = |[a, b]: [&str; 2]| {
        let options = format!("--arm a={a} --arm b={b} --pairs 1 --method alternate");
        let report = sandbox.run(&(setup("") + &step("SELECT 1", "")), &options).exits(0).json();
        [0, 1].map(|arm| report["points"][0]["fixtures"][arm]["cached"] == true)
    };
    let jobs = [[&*real, "other"], [&real, "other"], ["other", &real]];
    assert_eq!(jobs.map(are_cached), [[false, false], [true, true], [false, true]]);
}

#[test]
fn plan_that_flips_by_itself_is_withheld_and_a_real_change_is_not() {
    // In so small a sample, it is chance which values seem common, and so are read without the index.
    let flips: Vec<_> =
        (1..=60).map(|k| format!("SELECT n FROM t WHERE k = {k} AND a[1] = 1")).collect();
    let steps = step(&flips.join(" UNION ALL "), "")
        + &step("SELECT k FROM t WHERE k = 999", "").replace("'m'", "'real'");
    let settings = "[settings]\ndefault_statistics_target = '${x}'\nenable_bitmapscan = '${2 - x}'\nenable_indexonlyscan = '${2 - x}'\n\
         cpu_index_tuple_cost = 0.5\n";
    let report = run(&two_arms(&format!("{settings}{}{steps}", setup(""))), "");
    assert_eq!(withheld(&report), ["analyze-differs", ""]);
    assert_eq!(comparison(&report, "real")["plan_differs"], true);
}

#[test]
fn versions_that_draw_other_numbers_get_no_verdict() {
    let spec = "[[setup]]\nsql = 'CREATE TABLE t AS SELECT random()'\n".to_owned()
        + &step("SELECT count(*) FROM t", "");
    // The generator changed in 12 and in 15.
    for other in installations() {
        let is_old = other.ends_with("/9.6") || other.ends_with("/10");
        let report = run(&spec, &format!("--arm a={} --arm b={other}", installation()));
        assert_eq!(withheld(&report), [if is_old { "random-differs" } else { "" }], "{other}");
    }
}

#[test]
fn samples_that_keep_creating_wal_get_no_verdict() {
    let sandbox = Sandbox::new();
    let more_each_time = format!(
        "CREATE TEMP TABLE c(n int); COPY c FROM PROGRAM '{}'; SELECT pg_logical_emit_message(false, '', repeat('x', (1e6 * 1.5 ^ n)::int)) FROM c",
        sandbox.counter()
    );
    let spec = "fixture.initdb = ['--wal-segsize=1']\n".to_owned()
        + &two_arms(&step(&more_each_time, "metric.notice = '(1)'\noptional = true"));
    let spec = spec + &step("SELECT 1", "metric = 'result'").replace("'m'", "'n'");
    let report = sandbox.run(&spec, "--pairs 1 --method alternate").exits(0).json();
    assert_eq!(withheld(&report), ["wal-created"]);
}

#[test]
fn profile_that_cannot_be_taken_costs_no_timing() {
    let report = run(&two_arms("[[step]]\nmeasure = 'm'\nserver = 'stop'"), "--profile");
    assert!(warns(&report, "no-profile") && report["comparisons"][0]["arm_samples"] != json!([]));
}
