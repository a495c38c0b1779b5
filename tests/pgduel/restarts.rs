//! The server's life as steps.

use crate::support::*;

fn server(verb: &str) -> String {
    format!("[[step]]\nserver = '{verb}'\nmeasure = '{verb}'\n")
}

fn expecting(sql: &str, value: u32) -> String {
    format!("[[step]]\nsql = '{sql}'\nexpect = {value}\n")
}

#[test]
fn crash_needs_recovery_and_a_stop_does_not_on_any_version() {
    let tables =
        "[[step]]\nsql = 'CREATE TABLE kept AS SELECT; CREATE UNLOGGED TABLE lost AS SELECT'\n";
    let spec = [
        tables,
        &server("stop"),
        "[[step]]\nshell = 'pg_controldata | grep \"state: *shut down\"'\n[[step]]\nserver = 'start'\n",
        &expecting("SELECT count(*) FROM lost", 1),
        "[[step]]\nconnection = 'open'\nsql = 'BEGIN; DELETE FROM kept'\n",
        &server("crash"),
        &server("start"),
        &expecting("SELECT 10 * (SELECT count(*) FROM kept) + count(*) FROM lost", 10),
        "[[step]]\nconnection = 'open'\nsql = 'SELECT'\n[[step]]\nserver = 'stop'",
    ];
    let sandbox = Sandbox::new();
    for installation in installations() {
        let report = sandbox
            .run(&spec.concat(), &format!("--base {installation} --pairs 1"))
            .exits(0)
            .json();
        assert_eq!(texts(&report["measurements"], "measure"), ["stop", "crash", "start"]);
        assert_eq!(report["points"][0]["cluster"]["base"]["autovacuum"], "off");
        assert_eq!(sandbox.workers("state"), []);
    }
}

#[test]
fn steps_around_a_restart_still_take_turns() {
    let query = |name| {
        format!(
            "[[step]]\nmeasure = '{name}'\nsql = 'SELECT ${{x}}'\nmetric = 'result'\nrepeat = 3\n"
        )
    };
    let spec = [query("before"), server("crash"), server("start"), query("after")].concat();
    let report =
        Sandbox::new().run(&two_arms(&spec), "--pairs 2 --method interleave").exits(0).json();
    assert_eq!(
        texts(&report["comparisons"], "method"),
        ["interleave", "alternate", "alternate", "interleave"]
    );
    assert_eq!(medians_of(&report, "after"), [1.0, 2.0]);
}

#[test]
fn cold_start_reads_from_the_disk_or_gets_no_verdict() {
    let setup = "[[setup]]\nsql = 'CREATE TABLE t WITH (fillfactor = 10) AS SELECT generate_series(1, 60000)'\n";
    let spec = [setup, &server("cold-start"), &step("SELECT count(*) FROM t", "")].concat();
    let options = format!("--base {} --pairs 1", installation());
    let report = Sandbox::on_disk().run(&spec, &options).exits(0).json();
    let read = report["points"][0]["cluster"]["base"]["cold_reads"].as_str().unwrap();
    let bytes = pgduel_model::bytes::parse(read.split(" at ").next().unwrap()).unwrap();
    assert!(bytes > 20_000_000, "{report}");

    if std::env::consts::OS == "linux" {
        let in_memory = Sandbox::within("/dev/shm").run(&two_arms(&spec), "--pairs 1").exits(0);
        assert_eq!(withheld(&in_memory.json()), ["not-cold"; 2]);
    }
}

#[test]
fn step_that_finds_the_server_in_the_wrong_state_is_refused() {
    let sandbox = Sandbox::new();
    for (steps, cause) in [
        (server("start"), "the server is running here"),
        (server("stop") + &server("crash"), "already stopped"),
        (server("stop") + &step("SELECT", ""), "the server is stopped here"),
        (server("stop") + "counters = ['cpu']", "do not go with `server`"),
        (server("restart"), "unknown server `restart`"),
    ] {
        sandbox.run(&two_arms(&steps), "").exits(2).says(cause);
    }
}
