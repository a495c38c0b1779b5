//! `repeat = "auto"`, and how long sampling goes on.

use crate::support::*;
use serde_json::Value;

/// Its first call in a session takes a tenth of a second.
const COLD_IS_SLOW: &str = "CREATE FUNCTION f() RETURNS void LANGUAGE plpgsql AS $$BEGIN \
    IF coalesce(current_setting('test.warm', true), '') = '' THEN PERFORM set_config('test.warm', 'yes', false), pg_sleep(0.1); END IF; END$$";

fn repeats(report: &Value) -> Vec<u64> {
    report["comparisons"]
        .as_array()
        .unwrap()
        .iter()
        .map(|row| row["repeat"].as_u64().unwrap())
        .collect()
}

fn quick(sandbox: &Sandbox, statements: &[&str], options: &str) -> Value {
    let mut command = sandbox.command(&format!(
        "run --base {} --control --pairs 1 --format json {options}",
        installation()
    ));
    command.args(["--setup", "CREATE TABLE t(n int)", "--setup", COLD_IS_SLOW]);
    command.args(statements.iter().flat_map(|sql| ["--sql", sql]));
    Running::start(&mut command).finish().exits(0).json()
}

#[test]
fn quick_job_warms_and_repeats_only_what_is_short_and_changes_nothing() {
    let sandbox = Sandbox::new();
    let statements = [
        "SELECT f()",
        "INSERT INTO t VALUES (1)",
        "SELECT pg_sleep(0.3)",
        "SELECT 1 / (2 - count(*)) FROM t",
    ];
    let report = quick(&sandbox, &statements, "");
    let counts = repeats(&report);
    assert!(matches!(counts[..], [(5..), 1, 1, (5..)]), "{counts:?}");
    let whole = |report: &Value| {
        report["measurements"][0]["median"].as_f64().unwrap() * repeats(report)[0] as f64
    };
    assert!(report["measurements"][0]["median"].as_f64().unwrap() < 0.02, "{report}");

    let cold = quick(&sandbox, &statements[..1], "--repeat 1");
    assert!(repeats(&cold) == [1] && whole(&cold) >= 0.1, "{cold}");
}

#[test]
fn statement_that_leaves_its_repeats_nothing_to_do_runs_once() {
    let statements = [
        "CREATE TABLE g(a int[]); CREATE INDEX i ON g USING gin(a); INSERT INTO g VALUES ('{1}'); CREATE TEMP SEQUENCE s",
        "SELECT gin_clean_pending_list('i')",
        "SELECT nextval('s')",
        "DECLARE c CURSOR WITH HOLD FOR SELECT generate_series(1, 100)",
        "FETCH 10 FROM c",
        "BEGIN",
        "SELECT * FROM g FOR SHARE",
        "COMMIT",
        "SELECT random()",
    ];
    let counts = repeats(&quick(&Sandbox::new(), &statements, ""));
    assert!(matches!(counts[..], [1, 1, 1, 1, 1, 1, 1, 1, (5..)]), "{counts:?}");
}

#[test]
fn answers_are_compared_over_all_the_repeats_that_the_trial_has_counted() {
    let spec = step(
        "SELECT ${i} > 5 AND current_setting('work_mem') = '2MB'",
        "repeat = 'auto'\n[settings]\nwork_mem = '${x}MB'",
    );
    assert_eq!(
        withheld(&Sandbox::new().run(&two_arms(&spec), "--pairs 1").exits(0).json()),
        ["answers-differ"]
    );
}

#[test]
fn suite_is_repeated_unless_it_says_otherwise_or_follows_a_restart() {
    let suite =
        |name, keys| format!("[[step]]\nmeasure = '{name}'\nqueries.q = 'SELECT 1'\n{keys}\n");
    let restart = "[[step]]\nserver = 'stop'\n[[step]]\nserver = 'start'\n";
    let spec = [
        suite("a", ""),
        suite("b", "repeat = 3"),
        step("SELECT 1", "") + "\n",
        restart.into(),
        suite("c", ""),
    ]
    .concat();
    let counts = repeats(&Sandbox::new().run(&two_arms(&spec), "--pairs 1").exits(0).json());
    assert!(matches!(counts[..], [(5..), 3, 1, 1]), "{counts:?}");
}

#[test]
fn step_that_writes_gets_one_count_for_all_arms_and_no_number_twice() {
    let write = "INSERT INTO t SELECT ${i} FROM generate_series(1, ${x * x * 1000}) LIMIT 1 OFFSET ${x * x * 1000 - 1} RETURNING n";
    let spec = format!(
        "[settings]\nfsync = 'off'\n[[setup]]\nsql = 'CREATE TABLE t(n int PRIMARY KEY)'\n{}\n\
         [[step]]\nmeasure = 'rows'\nsql = 'SELECT count(*) FROM t'\nmetric = 'result'\nunit = 'rows'\nexpect = {{ same = true }}",
        step(write, "repeat = 'auto'\nexpect = { same = true }")
    );
    let report = Sandbox::new().run(&two_arms(&spec), "--pairs 2").exits(0).json();
    let count = repeats(&report)[0];
    assert!(count > 2);
    assert_eq!(medians_of(&report, "rows"), [(count + count.div_ceil(10)) as f64; 2]);
}

#[test]
fn what_cannot_be_meant_is_refused() {
    let (sandbox, psql) = (Sandbox::new(), "[[step]]\nmeasure = 'm'\nprogram = ['psql', '-l']\n");
    for (spec, options, cause) in [
        (format!("{psql}repeat = 'auto'"), "", "is for SQL with a `measure`"),
        (step("SELECT", "repeat = 'often'"), "", "must be \"auto\" or an integer"),
        (psql.to_owned(), "--repeat 3", "this job has none"),
        (step("SELECT", "[sampling]\npairs = 8\ntime = '1m'"), "", "`pairs` or `time`, not both"),
        (step("SELECT", ""), "--pairs 8 --time 1m", "cannot be used with"),
    ] {
        sandbox.run(&two_arms(&spec), options).exits(2).says(cause);
    }
}

#[test]
fn every_point_gets_a_pair_however_short_the_time() {
    let spec = format!("[params]\nn = [1, 2]\n{}", step("SELECT pg_sleep(0.3)", ""));
    let run = Sandbox::new()
        .run(&two_arms(&spec), "--time 1s --method alternate --answers-may-differ")
        .exits(0);
    let report = run.json();
    let pairs = report["comparisons"]
        .as_array()
        .unwrap()
        .iter()
        .map(|row| numbers(&row["arm_samples"]).len());
    assert_eq!((Vec::from_iter(pairs), notes(&report, "few-pairs")), (vec![1, 1], true));
    run.says("point 2/2 (n=2): sampling");
}

#[test]
fn progress_counts_the_cross_check_and_goes_on_during_a_long_round() {
    let sandbox = Sandbox::new();
    let sandbox = sandbox.write("spec.toml", two_arms(&step("SELECT 1", "repeat = 'auto'")));
    sandbox.pgduel("run spec.toml --pairs 2").exits(0).says("sampling 0/3");
    sandbox.write("spec.toml", two_arms(&step("SELECT pg_sleep(300)", "")));
    let run = sandbox.start("run spec.toml");
    run.says("trial of one (for ");
    run.stop(nix::sys::signal::Signal::SIGINT);
    // Three samples of the trial are left at most, and six pairs.
    let run = sandbox
        .write("spec.toml", two_arms(&step("SELECT pg_sleep(2)", "")))
        .start("run spec.toml --pairs 6");
    let seconds: u32 = run.says("trial of two ETA ").trim_end_matches('s').parse().unwrap();
    assert!((30..60).contains(&seconds), "{seconds}");
}
