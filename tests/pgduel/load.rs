//! Steps in the background, idle sessions, and numbers from other people's drivers.

use crate::support::*;

fn once(sandbox: &Sandbox, spec: &str) -> Finished {
    sandbox.run(spec, &format!("--base {} --pairs 1", installation()))
}

#[test]
fn every_kind_of_load_goes_on_until_it_is_stopped_and_no_longer() {
    let insert = "INSERT INTO t SELECT FROM pg_sleep(0.01)";
    let kinds = [
        format!("sql = '{insert}'"),
        format!("pgbench = {{ script = '{insert}', transactions = 1 }}"),
        format!("program = ['psql', '-c', '{insert}']"),
        format!("shell = 'psql -c \"{insert}\"'"),
    ];
    let mut spec = "[[setup]]\nsql = 'CREATE TABLE t()'\n".to_owned();
    for (number, kind) in kinds.iter().enumerate() {
        for measure in [String::new(), format!("measure = 'load {number}'")] {
            spec += &format!(
                "[[step]]\nbackground = 'load'\n{kind}\n{measure}\n[[step]]\nuntil = 'SELECT count(*) >= 3 FROM t'\n\
                 [[step]]\nstop = 'load'\n[[step]]\nsql = 'DELETE FROM t; SELECT pg_sleep(0.05); SELECT count(*) FROM t'\nexpect = 0\n"
            );
        }
    }
    let sandbox = Sandbox::new();
    for installation in installations() {
        let report =
            sandbox.run(&spec, &format!("--base {installation} --pairs 1")).exits(0).json();
        let values = [0, 1, 2, 3].map(|number| medians_of(&report, &format!("load {number}"))[0]);
        let seconds = [values[0], values[1].recip(), values[2], values[3]];
        assert!(seconds.iter().all(|seconds| *seconds >= 0.0099), "{values:?}");
    }
    assert_eq!(sandbox.workers("state"), []);
}

#[test]
fn stop_ends_a_long_statement_and_a_measured_load_counts_the_repeat_that_was_blocked() {
    let spec = "[[setup]]\nsql = 'CREATE TABLE t()'\n\
        [[step]]\nbackground = 'lock'\nsql = 'BEGIN; LOCK t; SELECT pg_sleep(600)'\n\
        [[step]]\nuntil = \"SELECT count(*) = 1 FROM pg_locks WHERE relation = 't'::regclass\"\n[[step]]\nstop = 'lock'\n\
        [[step]]\nsql = 'BEGIN; LOCK t NOWAIT'\n[[step]]\nmeasure = 'm'\nbackground = 'reader'\nsql = 'TABLE t; SELECT pg_sleep(CASE ${i} WHEN 1 THEN 0 ELSE 0.2 END)'\n\
        [[step]]\nuntil = 'SELECT bool_or(NOT granted) FROM pg_locks'\n[[step]]\nsql = 'SELECT pg_sleep(0.3); COMMIT'";
    let report = once(&Sandbox::new(), spec).exits(0).json();
    assert!(medians_of(&report, "m")[0] >= 0.2, "{report}");
}

#[test]
fn load_or_session_that_dies_fails_the_point() {
    let sandbox = Sandbox::new();
    let end_others = "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE query = 'LISTEN c'; SELECT pg_sleep(600)";
    let one_client = "background = 'l'\npgbench = { script = 'SELECT 1 / (nextval($$s$$) - 9), pg_sleep(0.01)', clients = 2 }";
    let long_after = "DO $$BEGIN WHILE (SELECT last_value FROM s) < 30 LOOP PERFORM pg_sleep(0.01); END LOOP; END$$";
    for (load, sql, cause) in [
        (
            "background = 'l'\nsql = 'SELECT 1 / (5 - ${i})'",
            "SELECT pg_sleep(600)",
            "the background step `l` has failed: `SELECT 1 / (5 - 5)`",
        ),
        (
            "background = 'l'\nshell = 'echo lost; exit 3'",
            "SELECT pg_sleep(600)",
            "`l` has failed: the shell failed (exit status: 3):\nlost",
        ),
        (
            "background = 'l'\npgbench.script = 'SELECT 1 / 0'",
            "SELECT pg_sleep(600)",
            "division by zero",
        ),
        (
            "background = 'l'\npgbench.script = 'DO $$BEGIN RAISE serialization_failure; END$$'",
            "SELECT pg_sleep(1)",
            "serialization_failure",
        ),
        (one_client, long_after, "aborted"),
        ("sessions = 2\nsql = 'LISTEN c'", end_others, "one of the `sessions` has ended"),
        (
            "sessions = 3\nsql = 'SELECT 1 / (${i} - 2)'",
            "SELECT",
            "session 2: `SELECT 1 / (2 - 2)`",
        ),
    ] {
        let spec =
            format!("[[setup]]\nsql = 'CREATE SEQUENCE s'\n[[step]]\n{load}\n{}", step(sql, ""));
        once(&sandbox, &spec).exits(1).says(cause);
        assert_eq!(sandbox.workers("state"), []);
    }
}

#[test]
fn sessions_are_numbered_keep_their_locks_and_take_their_notifications() {
    // A listener that reads nothing would keep these in the queue.
    let spec = "[[step]]\nsessions = 110\nsql = 'SELECT pg_advisory_lock(${i})'\n[[step]]\nsessions = 1\nsql = 'LISTEN c'\n\
        [[step]]\nsql = \"SELECT count(pg_notify('c', repeat('x', 7000) || n)) FROM generate_series(1, 2000) n\"\n\
        until = \"SELECT bool_and(wait_event = 'ClientRead') FROM pg_stat_activity WHERE query = 'LISTEN c'\"\n";
    let locks = step(
        "SELECT sum(objid::int) FROM pg_locks WHERE locktype = 'advisory'",
        "metric = 'result'\ncounters = ['wal-bytes']",
    );
    let report = once(&Sandbox::new(), &(spec.to_owned() + &locks)).exits(0).json();
    assert_eq!(medians_of(&report, "m"), [110.0 * 111.0 / 2.0]);
    assert_eq!(report["points"][0]["settings"]["base"]["max_connections"], "211");
}

#[test]
fn numbers_are_read_from_what_a_shell_or_a_program_prints() {
    let spec = r#"
        [[step]]
        measure = "driver"
        shell = "echo qps: ${x}00.5; seq 20000; echo '95th percentile: ${x}.25' >&2"
        metric = { output = 'qps: ([\d.]+)' }
        better = "higher"
        outputs = [{ name = "p95", pattern = 'percentile: ([\d.]+)', unit = "ms" }]
        [[step]]
        measure = "psql"
        program = ["psql", "-Atc", "SELECT 7 * ${x} * ${i}"]
        repeat = 3
        outputs = [{ name = "rows", pattern = '^(\d+)$', better = "higher" }]
    "#;
    let sandbox = Sandbox::new();
    let report = sandbox.run(&two_arms(spec), "--pairs 1").exits(0).json();
    for (measure, values, better) in [
        ("driver", [100.5, 200.5], "higher"),
        ("driver: p95", [1.25, 2.25], "lower"),
        ("psql: rows", [14.0, 28.0], "higher"),
    ] {
        assert_eq!(medians_of(&report, measure), values);
        let row = comparison(&report, measure);
        assert!(row["better"] == better && row["method"] == "alternate", "{row}");
    }
    let other = spec.replace("echo qps", "echo tps");
    sandbox
        .run(&two_arms(&other), "--pairs 1")
        .exits(1)
        .says("nothing in its output matches 'qps: ");
}

#[test]
fn planted_stall_of_one_second_shows_in_worst_and_is_drawn_on_any_version() {
    // The fiftieth transaction stalls in the second arm.
    let script =
        "SELECT pg_sleep(CASE WHEN nextval($$s$$) = 50 AND ${x} = 2 THEN 1.1 ELSE 0.005 END)";
    let spec = format!(
        "arm = [{{ name = 'one', vars.x = 1 }}, {{ name = 'two', vars.x = 2 }}]\n[[setup]]\nsql = 'CREATE SEQUENCE s'\n\
         [[step]]\nmeasure = 'm'\npgbench = {{ script = '{script}', transactions = 250, timeline = '1s' }}"
    );
    let sandbox = Sandbox::new();
    for installation in installations() {
        let report = sandbox
            .run(&spec, &format!("--base {installation} --pairs 1 --out page.html"))
            .exits(0)
            .json();
        let worst = medians_of(&report, "m: worst");
        assert!(worst[0] > 0.0 && worst[0] <= 200.0 && worst[1] == 0.0, "{worst:?}");
        assert!(numbers(&report["timelines"][1]["samples"][0]).len() >= 2, "{report}");
        let page = read(sandbox.path("page.html"));
        let chart =
            page.split("<h2>Timeline").nth(1).and_then(|it| it.split("</figure>").next()).unwrap();
        assert_eq!(chart.matches("<polyline").count(), 2);
    }
    let [own, turned] = ["", "--baseline two"].map(|it| sandbox.json(&format!("report 1 {it}")));
    assert_eq!(turned["timelines"][0], own["timelines"][1]);
}

#[test]
fn mistakes_about_load_are_refused_at_once() {
    let (sandbox, measured) = (Sandbox::new(), step("SELECT", ""));
    let load = "[[step]]\nbackground = 'load'\nsql = 'SELECT'\n";
    for (spec, cause) in [
        (format!("{load}[[step]]\nstop = 'lode'\n{measured}"), "no background step `lode` runs here"),
        (format!("{load}{load}{measured}"), "`load` runs already"),
        (format!("{load}measure = 'm'"), "no later step runs beside it"),
        (format!("{load}repeat = 2\n{measured}"), "`repeat` does not go with `background`"),
        (format!("{load}[[step]]\nserver = 'crash'\nmeasure = 'm'"), "`load` runs on this server"),
        (format!("{load}{measured}counters = ['cpu']"), "would count the background step's work too"),
        (format!("[[step]]\nsql = 'SELECT'\nsessions = 1\n{measured}counters = ['reads']"), "what the idle sessions report"),
        (format!("{measured}sessions = 3"), "`measure` does not go with `sessions`"),
        (format!("[[step]]\nsql = 'SELECT'\nsessions = '1M'\n{measured}"), "from 0 to 100000"),
        (format!("{measured}metric.output = '(1)'"), "only a program or a shell has output"),
        ("[[step]]\nmeasure = 'm'\npgbench = { script = 'SELECT', seconds = 1, timeline = '2s' }".into(), "must hold from 1 to"),
    ] {
        sandbox.run(&two_arms(&spec), "").exits(2).says(cause);
    }
}
