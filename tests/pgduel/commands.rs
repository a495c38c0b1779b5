//! The commands around a job, their output and their exit codes.

use crate::support::*;
use nix::sys::signal::Signal;
use serde_json::json;

#[test]
fn every_listed_benchmark_can_be_copied_and_checked() {
    let sandbox = Sandbox::new();
    let list = sandbox.json("list");
    assert_eq!(texts(&list, "name").len(), 18);
    for name in texts(&list, "name") {
        sandbox.write("copy.toml", sandbox.pgduel(&format!("show {name}")).exits(0).stdout);
        let check = |spec: &str| {
            let plan = sandbox.json(&format!("check {spec} --base {}", installation()));
            [plan["name"].clone(), plan["points"].clone(), plan["preflight"]["seconds"].clone()]
        };
        assert_eq!(check("copy.toml"), check(name));
    }
}

#[test]
fn bad_input_exits_2_and_names_the_cause() {
    let sandbox = Sandbox::new();
    sandbox
        .write("typo.toml", "[[step]]\nmesure = 'm'\n")
        .write("big.toml", "#".repeat((1 << 20) + 1))
        .write("latin.toml", b"\n# \xe9");
    for (words, cause) in [
        ("run typo.toml", "typo.toml:2:1: unknown key `mesure`; did you mean `measure`?"),
        ("run grant-revok", "did you mean `grant-revoke`?"),
        ("run missing.toml", "cannot read missing.toml"),
        ("run big.toml", "over the limit of 1 MiB"),
        ("run latin.toml", "latin.toml:2: this is not UTF-8"),
        ("run grant-revoke --base nowhere", "nowhere does not exist"),
        ("run grant-revoke --pairs 1001", "from 1 to 1000"),
        ("run grant-revoke --run-as root", "does not run as root"),
        ("report 7", "there is no job 7"),
        ("logs seven", "there is no job seven"),
    ] {
        assert_eq!(sandbox.pgduel(words).exits(2).says(cause).stdout, "");
    }
}

#[test]
fn enrolling_where_no_store_is_draws_a_warning() {
    let sandbox = Sandbox::new();
    let enroll = |name| {
        sandbox.pgduel(&format!("enroll user {name} --url localhost:1 --out {name}")).exits(0)
    };
    enroll("first").says("this starts a new fleet");
    assert!(!enroll("second").stderr.contains("warning"));
}

#[test]
fn finished_job_is_listed_logged_and_reported_again() {
    let sandbox = Sandbox::new();
    let report = sandbox
        .run(&two_arms(&step("SELECT ${x}", "metric = 'result'")), "--pairs 6")
        .exits(0)
        .says("sampling")
        .json();
    assert_eq!(sandbox.json("report 1"), report);
    let jobs = sandbox.json("jobs");
    assert_eq!((&jobs[0]["job"], &jobs[0]["state"]), (&json!("1"), &json!("done")));
    sandbox.pgduel("logs 1").exits(0).prints("local: the point is done");
    sandbox.pgduel("report 1").exits(0).prints("+100% |   +100..+100 | worse");

    let seconds = |phase: &str| report["hosts"][0]["seconds"][phase].as_f64().unwrap();
    let phases = ["build", "fixture", "reset", "measure"].map(seconds);
    assert!(
        phases.iter().all(|phase| *phase > 0.0) && phases.iter().sum::<f64>() <= seconds("total"),
        "{phases:?}"
    );
}

#[test]
fn with_no_arm_the_newest_installation_is_measured_alone() {
    let sandbox = Sandbox::new();
    // It claims a version that no real installation can beat.
    sandbox
        .script("new/bin/postgres", "echo 'postgres (PostgreSQL) 99.1'")
        .script("new/bin/initdb", "");
    let path = format!("{}:/usr/bin:/bin", sandbox.path("new/bin").display());
    Running::start(sandbox.command("check grant-revoke").env("PATH", path))
        .finish()
        .exits(0)
        .prints("/new\n");

    let report = sandbox.run(&step("SELECT 1", ""), "--pairs 2").exits(0).json();
    assert_eq!(
        (texts(&report["measurements"], "arm"), &report["comparisons"]),
        (vec!["installed"], &json!([]))
    );
}

#[test]
fn running_job_can_be_read_and_a_second_run_waits() {
    let sandbox = Sandbox::new();
    sandbox
        .write("slow.toml", two_arms(&step("SELECT pg_sleep(600)", "")))
        .write("quick.toml", two_arms(&step("SELECT 1", "")));
    // Too long for a socket's path.
    let dir = "d".repeat(110);
    let first = sandbox.start(&format!("run slow.toml --dir {dir}"));
    sandbox.worker(&dir, "SELECT");
    let second = sandbox.start(&format!("run quick.toml --pairs 1 --dir {dir}"));
    second.says("waiting for another `pgduel run`");
    assert_eq!(sandbox.json(&format!("report 1 --dir {dir}"))["state"], "running");
    first.stop(Signal::SIGINT).exits(130);
    second.finish().exits(0);
    assert_eq!(texts(&sandbox.json(&format!("jobs --dir {dir}")), "state"), ["done", "cancelled"]);
}

#[test]
fn version_names_the_commit_and_manuals_follow_the_help() {
    let sandbox = Sandbox::new();
    let head = sandbox.shell(&format!(
        "git -c safe.directory='*' -C '{}' rev-parse --short=12 HEAD || echo unknown",
        project("")
    ));
    sandbox
        .pgduel("--version")
        .exits(0)
        .prints(&format!("pgduel {} ({head}", env!("CARGO_PKG_VERSION")));
    sandbox.pgduel("man-pages man").exits(0);
    assert!(read(sandbox.path("man/pgduel-agent.1")).contains(r"idle\-exit"));
    sandbox.write("complete", sandbox.pgduel("completions bash").exits(0).stdout);
    let offer = "bash -c '. ./complete; COMP_WORDS=(pgduel sub); COMP_CWORD=1; _pgduel pgduel sub pgduel; echo $COMPREPLY'";
    assert_eq!(sandbox.shell(offer), "submit");
}
