//! pgbench's counts, weights, options and percentiles.

use crate::support::*;

#[test]
fn sleep_in_one_transaction_of_twenty_moves_p99_and_not_p50_on_any_version() {
    let spec = "[[step]]\nmeasure = 'm'\npgbench = { transactions = 300, clients = 2, threads = 2, latency = [50, 99, 99.9], \
        scripts = [{ script = 'SELECT', weight = 19 }, { script = 'SELECT pg_sleep(0.05 * ${x - 1})' }] }";
    let sandbox = Sandbox::new();
    for installation in installations() {
        let report = sandbox
            .run(&two_arms(spec), &format!("--base {installation} --pairs 1"))
            .exits(0)
            .json();
        let [p50, p99] = ["m: p50", "m: p99"].map(|name| medians_of(&report, name));
        assert!(
            p50[1] < 0.05 && p99[1] >= 0.05 && p99[0] < p99[1],
            "{installation}: {p50:?} {p99:?}"
        );
        assert_eq!(comparison(&report, "m: p99")["method"], "alternate");
        assert_eq!(withheld(&report), ["", "", "", "few-transactions"]);
    }
}

#[test]
fn timed_run_is_lengthened_until_its_percentile_has_transactions_enough() {
    // At most 200 a second, so that two lie beyond p99.
    let spec = "[[step]]\nmeasure = 'm'\npgbench = { seconds = 1, latency = [99], script = 'SELECT pg_sleep(0.005)' }";
    let sandbox = Sandbox::new();
    let report = sandbox.run(&two_arms(spec), "--pairs 1").exits(0).json();
    assert_eq!(withheld(&report), ["", ""]);
    sandbox.pgduel("logs 1").prints("pgbench gets more time");
}

#[test]
fn later_sample_that_stalls_is_kept_though_it_has_few_transactions() {
    let sandbox = Sandbox::new();
    // The fourth sample is in the second pair.
    let spec = format!(
        "[[step]]\nsql = \"CREATE TABLE sample(n int); COPY sample FROM PROGRAM '{}'\"\n[[step]]\nmeasure = 'm'\n\
         pgbench = {{ seconds = 1, latency = [50], script = 'SELECT pg_sleep((n = 4)::int) FROM sample' }}",
        sandbox.counter()
    );
    let report = sandbox.run(&two_arms(&spec), "--pairs 2 --method alternate").exits(0).json();
    let row = comparison(&report, "m");
    let second_pair = ["baseline_samples", "arm_samples"].map(|side| numbers(&row[side])[1]);
    assert!(second_pair.iter().any(|tps| *tps <= 1.0), "{row}");
    assert_eq!(withheld(&report)[1], "few-transactions");
}

#[test]
fn options_reach_pgbench_and_a_timed_runs_counters_are_for_one_transaction() {
    let spec = |args: &str| {
        two_arms(&format!(
            "[[setup]]\nsql = 'CREATE TABLE t(n int)'\n[[step]]\nmeasure = 'm'\ncounters = [{{ name = 'sum', sql = 'SELECT coalesce(sum(n), 0) FROM t' }}]\n\
             pgbench = {{ script = 'INSERT INTO t VALUES (:n)', seconds = 1, args = {args} }}"
        ))
    };
    let sandbox = Sandbox::new();
    let report = sandbox.run(&spec("['-D', 'n=${x}', '-CR50']"), "--pairs 1").exits(0).json();
    assert_eq!(medians_of(&report, "m: sum"), [1.0, 2.0]);
    assert!(medians_of(&report, "m").iter().all(|tps| *tps < 100.0), "{report}");
    sandbox
        .run(&spec("['--aggregate-interval=1']"), "")
        .exits(2)
        .says("cannot hold --aggregate-interval");
    sandbox
        .run(&(spec("[]") + "\n[sampling]\ntimeout = '1s'"), "")
        .exits(2)
        .says("pgbench would run for 1 s");
}
