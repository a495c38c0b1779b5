//! Counters and EXPLAIN's fields, against known answers.

use crate::support::*;
use serde_json::json;

const TABLE: &str = "[[setup]]\nsql = 'CREATE TABLE t(n int); CREATE TABLE pages WITH (fillfactor = 10) AS \
    SELECT n, repeat($$x$$, 500) FROM generate_series(1, 48) n'\n";

#[test]
fn twice_the_rows_write_twice_the_wal_and_24_more_pages_are_exactly_that_on_any_version() {
    let insert = "[[step]]\nmeasure = 'insert'\nsql = 'INSERT INTO t SELECT generate_series(1, ${x} * 20000)'\ncounters = ['wal-bytes', 'cpu']\n";
    let scan = "SELECT n FROM pages LIMIT ${x * 24}";
    let spec = format!(
        "{TABLE}{insert}[[step]]\nsql = '{scan}'\n{}",
        step(scan, "counters = ['buffers']\nrepeat = 3")
    );
    let sandbox = Sandbox::new();
    for installation in installations() {
        let pairs = if installation == installations()[0] { 4 } else { 1 };
        let report = sandbox
            .run(
                &two_arms(&spec),
                &format!("--base {installation} --pairs {pairs} --method alternate"),
            )
            .exits(0)
            .json();
        let wal = medians_of(&report, "insert: wal-bytes");
        assert!((1.99..2.01).contains(&(wal[1] / wal[0])), "{installation}: {wal:?}");
        assert!(
            medians_of(&report, "insert: cpu").iter().all(|seconds| *seconds > 0.001),
            "{report}"
        );
        // On 18 the scan takes one page more, as EXPLAIN confirms.
        assert!(
            matches!(medians_of(&report, "m: buffers")[..], [24.0, 48.0] | [25.0, 49.0]),
            "{report}"
        );
    }
    let report = sandbox.json("report 1");
    let row = comparison(&report, "m: buffers");
    assert_eq!(
        json!([row["difference"], row["exact"], row["verdict"]]),
        json!([24.0, true, "worse"])
    );
    assert_eq!(row["change"], 24.0 / medians_of(&report, "m: buffers")[0]);
    sandbox.pgduel("report 1").prints("exactly +24");
}

#[test]
fn counters_follow_workers_clients_and_turns() {
    let sort = "SET work_mem = '64kB'; SELECT n FROM generate_series(1, 50000 * ${x}) n ORDER BY -n OFFSET 1e6";
    let spec = format!(
        "{TABLE}{}[[step]]\nmeasure = 'first'\nconnection = 'fresh'\nsql = 'SELECT'\ncounters = ['reads']\n\
         [[step]]\nmeasure = 'bench'\npgbench = {{ script = 'INSERT INTO t SELECT generate_series(1, ${{x}})', transactions = 50, clients = 2 }}\n\
         counters = [{{ name = 'rows', sql = 'SELECT count(*) FROM t' }}, 'wal-records']",
        step(sort, "counters = ['temp-bytes']")
    );
    let report = Sandbox::new().run(&two_arms(&spec), "--pairs 1").exits(0).json();
    let temporary = medians_of(&report, "m: temp-bytes");
    assert!((1.8..2.2).contains(&(temporary[1] / temporary[0])), "{temporary:?}");
    assert_eq!(medians_of(&report, "first: reads"), [0.0; 2]);
    assert_eq!(medians_of(&report, "bench: rows"), [100.0, 200.0]);
    let records = medians_of(&report, "bench: wal-records");
    assert!(
        (200.0..205.0).contains(&records[0]) && (300.0..305.0).contains(&records[1]),
        "{records:?}"
    );
}

#[test]
fn counter_that_cannot_be_read_is_refused_by_name() {
    let sandbox = Sandbox::new();
    let checkpoint = step("INSERT INTO t SELECT generate_series(1, 100000); CHECKPOINT", "");
    for installation in installations() {
        let run = sandbox.run(
            &format!("{TABLE}{checkpoint}"),
            &format!("--base {installation} --pairs 1 --counter writes"),
        );
        let report = run.json();
        let version = report["hosts"][0]["arms"][0]["version"].as_str().unwrap();
        if version.split('.').next().unwrap().parse::<u32>().unwrap() >= 16 {
            assert!((443.0..470.0).contains(&medians_of(&report, "m: writes")[0]), "{report}");
        } else {
            let refusal = "the counter `m: writes` needs PostgreSQL 16";
            run.exits(1).says(refusal);
            let check = format!("check spec.toml --base {installation} --counter writes");
            sandbox.pgduel(&check).exits(2).says(refusal);
        }
    }
    let open = format!("[[step]]\nsql = 'BEGIN'\n{}", step("SELECT", "counters = ['buffers']"));
    sandbox.run(&two_arms(&open), "--pairs 1").exits(1).says("only between transactions");
    sandbox.run(&two_arms(&checkpoint), "--counter bufers").exits(2).says("did you mean `buffers`");
}

#[test]
fn reads_and_writes_are_blocks_though_an_operation_takes_many() {
    // The view now says what it would on a server that combines its writes.
    let spec = "[[setup]]\nsql = '''CREATE TABLE t AS SELECT generate_series(1, 100000) n; SET allow_system_table_mods = on; \
        ALTER VIEW pg_stat_io RENAME TO single; \
        CREATE VIEW pg_catalog.pg_stat_io AS SELECT object, writes / 16 AS writes, write_bytes FROM single'''\n\
        [[step]]\nmeasure = 'scan'\nsql = 'SELECT count(*) FROM t'\ncounters = ['reads']\n"
        .to_owned()
        + &step("DELETE FROM t; CHECKPOINT", "counters = ['writes']");
    let report =
        Sandbox::new().run(&spec, &format!("--base {} --pairs 1", base_18())).exits(0).json();
    for measure in ["scan: reads", "m: writes"] {
        assert!((443.0..500.0).contains(&medians_of(&report, measure)[0]), "{report}");
    }
}

#[test]
fn counter_that_a_step_spoils_is_refused_or_doubted() {
    let sandbox = Sandbox::new();
    let run = |spec: &str| sandbox.run(spec, &format!("--base {} --pairs 1", installation()));
    let before = "[[step]]\nsql = 'CREATE DATABASE other'\n";
    for (sql, counter) in [
        ("DROP DATABASE other", "buffers"),
        ("SELECT pg_stat_reset()", "temp-bytes"),
        ("SELECT pg_stat_reset_shared($$wal$$)", "wal-records"),
    ] {
        let spec = before.to_owned() + &step(sql, &format!("counters = ['{counter}']"));
        run(&spec).exits(1).says(&format!("the counter `m: {counter}` is lost"));
    }
    let connect = "SELECT dblink_connect(format($$host=%s port=%s user=postgres$$, current_setting($$unix_socket_directories$$), current_setting($$port$$)))";
    let linked = step(&format!("CREATE EXTENSION dblink; {connect}"), "counters = ['wal-bytes']");
    run(&format!("{linked}\n[sampling]\ntimeout = '5s'")).exits(1).says("another client stays");

    let is_doubted = |keys: &str| {
        let spec = format!("[[step]]\nmeasure = 'm'\n{keys}\ncounters = ['cpu']");
        withheld(
            &Sandbox::new().run(&two_arms(&spec), "--pairs 1 --method alternate").exits(0).json(),
        ) == ["", "cpu-in-ticks"]
    };
    assert_eq!(is_doubted("program = ['psql', '-c', 'SELECT']"), std::env::consts::OS == "linux");
    assert!(!is_doubted("sql = 'SELECT'"));
}

#[test]
fn any_number_of_explain_is_a_measure() {
    let sql = "SELECT count(*) FROM pages WHERE n > 10 * ${x}";
    let spec = TABLE.to_owned() + &step(sql, "metric.explain = 'Rows Removed by Filter'");
    let report = Sandbox::new().run(&two_arms(&spec), "--pairs 1").exits(0).json();
    assert_eq!(medians_of(&report, "m"), [10.0, 20.0]);
    let spec = step("SELECT 1", "metric.explain = 'Serialization.Time'");
    for base in installations().iter().filter(|it| major_version(it) >= 17) {
        let report = Sandbox::new().run(&spec, &format!("--base {base} --pairs 1")).exits(0).json();
        assert_eq!(report["measurements"][0]["unit"], "s");
    }
}

#[test]
fn quick_job_finds_its_tables_in_the_buffers_and_a_spec_does_not() {
    let sandbox = Sandbox::new();
    // Over a quarter of the buffers, where a scan would keep to a ring.
    let setup = "CREATE TABLE t AS SELECT generate_series(1, 200000) n; CREATE INDEX ON t (n); VACUUM ANALYZE t";
    let sql = "SELECT (SELECT sum(n) FROM t), (SELECT max(n) FROM t WHERE n < 100000)";
    let options = format!(
        "--base {} --pairs 1 --counter reads --setting shared_buffers=16MB",
        installation()
    );
    let mut quick = sandbox.command(&format!("run {options} --format json"));
    let loaded =
        Running::start(quick.args(["--setup", setup, "--sql", sql])).finish().exits(0).json();
    let as_written = sandbox
        .run(&format!("[[setup]]\nsql = '{setup}'\n{}", step(sql, "")), &options)
        .exits(0)
        .json();
    let reads =
        [loaded, as_written].map(|report| report["measurements"][1]["median"].as_f64().unwrap());
    // What is left is the catalog's.
    assert!(reads[0] < 100.0 && reads[1] > 885.0, "{reads:?}");
}

#[test]
fn hint_bits_are_settled_in_every_database() {
    let spec = "fixture.initdb = ['--data-checksums']\n\
        [[setup]]\nshell = 'createdb other && psql other -c \"CREATE TABLE t AS SELECT generate_series(1, 100000)\"'\n\
        [[step]]\nmeasure = 'm'\nprogram = ['psql', 'other', '-c', 'SELECT count(*) FROM t']\ncounters = ['wal-bytes']";
    let report =
        Sandbox::new().run(spec, &format!("--base {} --pairs 1", installation())).exits(0).json();
    // Setting them would log each of 443 pages.
    assert!(medians_of(&report, "m: wal-bytes")[0] < 100_000.0, "{report}");
}
