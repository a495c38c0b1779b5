//! Fixtures last between jobs, and processes on one machine keep out of each other's way.

use crate::{cleanup::gated_spec, support::*};
use nix::sys::signal::Signal;

/// Tells one making of the fixture from any other.
fn spec(more: &str) -> String {
    let setup =
        format!("[[setup]]\nsql = '''CREATE TABLE t AS SELECT pg_backend_pid(); {more} '''\n");
    two_arms(&(setup + &step("TABLE t", "metric = 'result'")))
}

fn mark(sandbox: &Sandbox, spec: &str, options: &str) -> f64 {
    let report = sandbox.run(spec, &format!("--pairs 1 {options}")).exits(0).json();
    report["measurements"][0]["median"].as_f64().unwrap()
}

fn fixtures(sandbox: &Sandbox) -> u64 {
    sandbox.json("gc --dry-run")[0]["entries"].as_u64().unwrap()
}

#[test]
fn fixture_is_reused_until_something_that_matters_differs() {
    let sandbox = Sandbox::new();
    let first = mark(&sandbox, &spec(""), "");
    assert_eq!(mark(&sandbox, &spec(""), "--setting shared_buffers=20MB"), first);
    sandbox.pgduel("report 2 --full").prints("from the cache");
    assert_ne!(mark(&sandbox, &spec(""), "--setting work_mem=1MB"), first);
    assert_ne!(mark(&sandbox, &spec("SELECT 1"), ""), first);
    assert_ne!(mark(&sandbox, &(spec("") + "[fixture]\ncache = false"), ""), first);
    assert_ne!(
        mark(&sandbox, &spec("SELECT now()"), ""),
        mark(&sandbox, &spec("SELECT now()"), "")
    );
    assert_eq!((mark(&sandbox, &spec(""), ""), fixtures(&sandbox)), (first, 3));

    sandbox.shell("rm state/work/*/fixtures/*/data/global/pg_filenode.map");
    let second = mark(&sandbox, &spec(""), "");
    assert_ne!(second, first);
    // Of the same size, and with its old time.
    sandbox.shell("for f in state/work/*/fixtures/*/data/postgresql.conf; do cp -p $f kept; sed s/off/on\\ / kept >$f; touch -r kept $f; done");
    assert_ne!(mark(&sandbox, &spec(""), ""), second);
}

#[test]
fn least_recently_used_fixture_gives_way_and_gc_frees_the_rest() {
    let sandbox = Sandbox::new();
    let [a, b, c] = ["SELECT 1", "SELECT 2", "SELECT 3"].map(spec);
    let first = mark(&sandbox, &a, "");
    let one = sandbox.json("gc -n")[0]["bytes"].as_u64().unwrap();
    let limit = format!("--cache-size {}B", one * 5 / 2);
    let marks = [&b, &a, &c, &a, &b].map(|spec| mark(&sandbox, spec, &limit));
    assert_eq!((marks[1], marks[3], fixtures(&sandbox)), (first, first, 2));
    assert_ne!(marks[0], marks[4]);

    sandbox.json(&format!("gc --keep {}B", one * 3 / 2));
    assert_eq!((fixtures(&sandbox), mark(&sandbox, &b, "")), (1, marks[4]));
    sandbox.pgduel("gc").exits(0).prints("freed");
    sandbox.pgduel("gc --dir mistyped").exits(0).says("mistyped does not exist");
    assert!(!sandbox.path("mistyped").exists());
    mark(&sandbox, &a, "--cache-size 0");
    assert_eq!(sandbox.shell("ls state/work/*/fixtures"), "");
    assert_eq!(sandbox.json("report 1")["state"], "done");
}

#[test]
fn fixture_that_was_cut_short_by_a_kill_is_never_used() {
    let sandbox = Sandbox::new();
    let slow = spec("SELECT pg_sleep(2); UPDATE t SET pg_backend_pid = 7");
    let run = sandbox.write("spec.toml", &slow).start("run spec.toml");
    sandbox.worker("state", "SELECT");
    run.stop(Signal::SIGKILL);
    assert_eq!(mark(&sandbox, &slow, ""), 7.0);
}

#[test]
fn processes_in_different_folders_do_not_work_during_each_others_timings() {
    let sandbox = Sandbox::new();
    sandbox.write("gated.toml", gated_spec(&sandbox)).write("quick.toml", spec(""));
    let start = |words| {
        Running::start(sandbox.command(words).env("PGDUEL_MACHINE_LOCK", sandbox.path("shared")))
    };
    let first = start("run gated.toml --dir a");
    sandbox.worker("a", "COPY");
    let second = start("run quick.toml --dir b --pairs 2");
    second.says("waiting for another pgduel on this machine");
    assert_eq!(sandbox.workers("b"), []);
    sandbox.write("go", "");
    [first, second].into_iter().for_each(|run| drop(run.finish().exits(0)));
}

#[test]
fn larger_point_grows_from_the_smaller_only_where_that_gives_the_same_catalog() {
    let tables = "[[setup]]\neach = 'CREATE TABLE t${i}(LIKE model)'\ncount = '${n}'\n";
    let count = step(
        "SELECT sum(substr(tablename, 2)::int) FROM pg_tables WHERE tablename ~ '^t[0-9]'",
        "metric = 'result'",
    );
    for (first, last, grows) in [
        ("CREATE TABLE model(a int)", "", true),
        ("CREATE TEMP TABLE model(a int)", "", false),
        ("CREATE TABLE model(a int)", "[[setup]]\nsql = 'VACUUM FULL pg_class'\n", false),
    ] {
        let sandbox = Sandbox::new();
        let spec =
            format!("params.n = [10, 300]\n[[setup]]\nsql = '{first}'\n{tables}{last}{count}");
        let report =
            sandbox.run(&spec, &format!("--base {} --pairs 1", installation())).exits(0).json();
        assert_eq!(
            [0, 1].map(|point| report["measurements"][point]["median"].as_f64()),
            [Some(55.0), Some(45150.0)]
        );
        assert_eq!(
            sandbox.pgduel("logs 1").stdout.contains("grows from the one with 10"),
            grows,
            "{spec}"
        );
    }
}
