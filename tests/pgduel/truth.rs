//! The server that is measured is the one that the report describes.

use crate::support::*;
use nix::sys::signal::Signal;
use serde_json::{Value, json};

const WORK_MEM: &str = "SELECT setting FROM pg_settings WHERE name = 'work_mem'";

fn result(sql: &str) -> String {
    step(sql, "metric = 'result'")
}

fn setup(sql: &str) -> String {
    format!("[[setup]]\nsql = '''{sql} '''\n")
}

fn medians(report: &Value) -> Vec<f64> {
    let rows = report["measurements"].as_array().unwrap();
    rows.iter().map(|row| row["median"].as_f64().unwrap()).collect()
}

/// The messages of the warnings with this code.
fn warned(report: &Value, code: &str) -> String {
    let all =
        texts(&report["warnings"], "code").into_iter().zip(texts(&report["warnings"], "message"));
    all.filter(|(own, _)| *own == code).map(|(_, message)| message).collect()
}

fn once(sandbox: &Sandbox, spec: &str) -> Value {
    sandbox.run(&two_arms(spec), "--pairs 1 --method alternate").exits(0).json()
}

#[test]
fn setting_that_was_asked_for_is_in_force_or_the_job_is_refused() {
    let sandbox = Sandbox::new();
    let asked = "[settings]\nwork_mem = '${x}MB'\n'my.size' = '${x}'\n";
    let both = format!("SELECT ({WORK_MEM})::int + current_setting('my.size')::int");
    let by_role = setup(
        "ALTER ROLE postgres SET work_mem = '9MB'; ALTER DATABASE postgres SET my.size = 9; CREATE TABLE t(n int)",
    );
    let by_program = format!("[[step]]\nprogram = ['psql', '-c', \"INSERT INTO t {both}\"]\n");
    let report = once(
        &sandbox,
        &format!("{asked}{by_role}{by_program}{}", result(&format!("{both} + n FROM t"))),
    );
    assert_eq!(medians(&report), [2050.0, 4100.0]);

    let options = format!("--base {} --pairs 1 --setting work_mem=1MB", installation());
    for (steps, code) in [
        ("{ sql = 'SET work_mem = 9000' }, { measure = 'm', sql = 'SELECT' }", 2),
        ("{ measure = 'm', sql = 'BEGIN; SET LOCAL work_mem = 9000; COMMIT' }", 2),
        (
            "{ measure = 'm', pgbench = { script = 'SET work_mem = 9000; SELECT 1', seconds = 1 } }",
            2,
        ),
        ("{ measure = 'm', sql = \"SELECT set_config('work' || '_mem', '9MB', false)\" }", 1),
        (
            "{ sql = 'ALTER ROLE postgres SET work_mem = 9000' }, { measure = 'm', program = ['psql', '-V'] }",
            1,
        ),
    ] {
        sandbox
            .run(&format!("step = [{steps}]"), &options)
            .exits(code)
            .says("work_mem")
            .says("in one place only");
    }
    sandbox
        .run(&step("CREATE TABLE t(work_mem int); UPDATE t\nSET work_mem = 1", ""), &options)
        .exits(0);

    let added = setup("ALTER SYSTEM SET geqo = off; ALTER ROLE postgres SET seq_page_cost = 2");
    let report = once(&sandbox, &format!("{asked}{added}{}", result(&both)));
    let expected =
        json!({ "geqo": "off", "my.size": "2", "seq_page_cost": "2", "work_mem": "2MB" });
    assert_eq!(report["points"][0]["settings"]["two"], expected);
}

#[test]
fn setting_without_its_feature_or_module_is_refused() {
    let sandbox = Sandbox::new();
    let run = |options: &str| {
        sandbox.run(
            &step("SELECT", ""),
            &format!("--base {} --pairs 1 --method alternate {options}", installation()),
        )
    };
    let loaded = "--setting shared_preload_libraries=auto_explain";
    run("--vary auto_explain.log_analyze=off,on")
        .exits(1)
        .says("the module auto_explain is not loaded");
    run(&format!("{loaded} --vary auto_explain.log_analyse=off,on"))
        .exits(1)
        .says("did you mean `auto_explain.log_analyze`");
    run("--vary auto_explian.log_analyze=off,on").exits(1).says("no loaded module knows it");
    run(&format!("{loaded} --vary auto_explain.log_analyze=off,on")).exits(0);
    run("--vary plpgsql.check_asserts=off,on").exits(0);
    run("--setting jit_provider=missing --vary jit=off,on").exits(1).says("no JIT compiler");
    run("--setting jit_provider=missing --setting jit=off").exits(0);
}

#[test]
fn setting_of_the_setups_session_draws_a_warning_also_from_the_cache() {
    let sandbox = Sandbox::new();
    let warning = |sql| warned(&once(&sandbox, &(setup(sql) + &result(WORK_MEM))), "setup-setting");
    for _ in 0..2 {
        assert!(warning("SET work_mem = '77MB'; SET my.n = 1").contains("work_mem, my.n,"));
    }
    assert_eq!(warning("SET work_mem = '77MB'; SET my.n = 1; RESET ALL"), "");
}

#[test]
fn quoted_setting_hint_and_scale_reach_the_server_as_meant() {
    let sandbox = Sandbox::new();
    let spec = r#"
        setup = [{ program = ["pgbench", "-iq", "-s3", "-Idtg"] }, { sql = "CREATE TABLE seen(scale int)" }]
        step = [
          { pgbench = { script = "INSERT INTO seen VALUES (:scale)", seconds = 1 } },
          { sql = "SELECT min(scale) FROM seen", expect = 3 },
          { sql = "SHOW search_path", expect = "a,public" },
          { sql = "-- why\n/*+ hint */ SELECT current_query() /* tag */;", expect = "/*+ hint */ SELECT current_query() /* tag */" },
          { measure = "m", sql = "SHOW work_mem", expect = "8MB" },
        ]
    "#;
    let options = format!(
        "--base {} --pairs 1 --setting search_path='a,public' --setting work_mem='8MB'",
        installation()
    );
    sandbox.run(spec, &options).exits(0);
    let unscaled =
        "step = [{ measure = 'm', pgbench = { script = 'SELECT :scale', seconds = 1 } }]";
    sandbox.run(unscaled, &options).exits(1).says("uses :scale, but there is no pgbench_branches");
}

#[test]
fn every_arm_has_the_baselines_checksums_unless_initdb_is_told_otherwise() {
    let sandbox = Sandbox::new();
    let (old, new) = (installation(), base_18());
    let read = result("SELECT 1 + current_setting('data_checksums')::bool::int");
    let state = |initdb: &str, arms: String| {
        let spec = format!("fixture.initdb = [{initdb}]\n{read}");
        let report =
            sandbox.run(&spec, &format!("{arms} --pairs 1 --method alternate")).exits(0).json();
        let (values, cluster) = (medians(&report), &report["points"][0]["cluster"]);
        assert_eq!(values[0], values[1]);
        assert_eq!(cluster["b"]["data_checksums"], if values[1] == 2.0 { "on" } else { "off" });
        values[0] == 2.0
    };
    let is_on_by_default =
        sandbox.shell(&format!("{old}/bin/initdb --help")).contains("--no-data-checksums");
    let (old_first, new_first) =
        (format!("--arm a={old} --arm b={new}"), format!("--arm b={old} --base {new}"));
    assert_eq!(
        [state("", old_first.clone()), state("", new_first.clone())],
        [is_on_by_default, true]
    );
    assert!(state("'--data-checksums'", old_first));
    assert!(!state("'--no-data-checksums', '--wal-segsize=2'", new_first));
    sandbox.pgduel("report 4 --full").prints("data_checksums=off").prints("--wal-segsize=2");
}

#[test]
fn file_that_the_setup_reads_is_read_anew() {
    let sandbox = Sandbox::new();
    let copy = format!("CREATE TABLE t(n int); COPY t FROM'{}'", sandbox.path("n.txt").display());
    let with_files = setup(&format!("{copy}; COPY t FROM 'none.txt'")) + "files = ['none.txt']\n";
    sandbox.write("none.txt", "");
    for stage in [setup(&copy), with_files] {
        for number in [1.0, 2.0] {
            let report = once(
                sandbox.write("n.txt", number.to_string()),
                &(stage.clone() + &result("TABLE t")),
            );
            assert_eq!(medians(&report), [number; 2]);
        }
    }
}

#[test]
fn separate_fixtures_get_the_same_random_rows() {
    let each = "[[setup]]\neach = 'CREATE TABLE t${i} AS SELECT random() r'\ncount = 30\n";
    let fill = setup("CREATE TABLE t AS SELECT random() r FROM generate_series(1, 1000)");
    let read = result("SELECT sum(t.r + t29.r * t3.r) FROM t, t29, t3");
    let report = once(&Sandbox::new(), &format!("[fixture]\nshare = 'never'\n{each}{fill}{read}"));
    assert_eq!(medians(&report)[0], medians(&report)[1]);
}

#[test]
fn no_sample_that_counts_creates_a_wal_segment_or_meets_autovacuum() {
    let sandbox = Sandbox::new();
    let spec = setup("CREATE TABLE before(n int)")
        + &result(
            "INSERT INTO before SELECT count(*) FROM pg_ls_waldir();
             SELECT pg_logical_emit_message(false, '', repeat('x', 40000000));
             SELECT 1 + count(*) - min(n) + current_setting('autovacuum')::bool::int * 100 FROM pg_ls_waldir(), before",
        );
    let report = once(&sandbox, &spec);
    assert_eq!((medians(&report), &*warned(&report, "autovacuum-on")), (vec![1.0; 2], ""));
    let report = once(&sandbox, &format!("[settings]\nautovacuum = 'on'\n{spec}"));
    assert_eq!(
        (medians(&report), &report["points"][0]["cluster"]["one"]["autovacuum"]),
        (vec![101.0; 2], &json!("on"))
    );
    assert_ne!(warned(&report, "autovacuum-on"), "");
}

#[test]
fn sample_whose_postmaster_was_killed_or_told_to_stop_does_not_count() {
    for signal in ["KILL", "TERM"] {
        let kill = format!(
            "COPY (SELECT) TO PROGRAM 'cat; kill -{signal} $(head -1 postmaster.pid); sleep 0.2'"
        );
        let run = Sandbox::new()
            .run(&two_arms(&step(&kill, "")), "--pairs 1 --method alternate")
            .exits(1);
        assert_eq!(run.json()["measurements"], json!([]));
    }
}

/// Each sample notes its start in the file `starts`, and then waits for the file `go`.
fn waiting_step(sandbox: &Sandbox) -> String {
    sandbox.shell("mkdir -m 777 open");
    let open = sandbox.path("open").display().to_string();
    let wait = format!("cat; echo >>{open}/starts; until [ -e {open}/go ]; do sleep 0.05; done");
    step(&format!("COPY (SELECT) TO PROGRAM '{wait}'"), "")
}

#[test]
fn round_during_which_pgduel_was_suspended_is_taken_again() {
    let sandbox = Sandbox::new();
    sandbox.write("spec.toml", two_arms(&waiting_step(&sandbox)));
    let run = sandbox.start("run spec.toml --pairs 1 --method alternate --format json");
    sandbox.worker("state", "COPY");
    [Signal::SIGSTOP, Signal::SIGCONT].into_iter().for_each(|signal| run.signal(signal));
    sandbox.write("open/go", "");
    let report = run.finish().exits(0).json();
    assert!(notes(&report, "suspended"));
    assert_eq!(
        (
            read(sandbox.path("open/starts")).len(),
            numbers(&report["measurements"][0]["samples"]).len()
        ),
        (4, 1)
    );
}

#[test]
fn installation_that_is_replaced_during_a_job_fails_it() {
    let sandbox = Sandbox::new();
    let real = installation();
    sandbox.shell(&format!("mkdir -p pg/bin; ln -s {real}/bin/* pg/bin"));
    sandbox.write("spec.toml", waiting_step(&sandbox) + "[[step]]\nprogram = ['psql', '-V']");
    let run = sandbox.start("run spec.toml --base pg --pairs 2 --format json");
    sandbox.worker("state", "COPY");
    sandbox.shell(&format!("ln -sf {real}/bin/pg_dump pg/bin/psql; touch open/go"));
    let run = run
        .finish()
        .exits(1)
        .says("installation of arm base was replaced")
        .says("bin/psql has changed");
    assert_eq!(run.json()["measurements"], json!([]));
}
