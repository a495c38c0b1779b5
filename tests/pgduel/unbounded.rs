//! What would grow, or last, for ever.

use crate::support::*;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

#[test]
fn setup_ends_at_its_timeout() {
    let sandbox = Sandbox::new();
    for stage in [
        "sql = 'SELECT pg_sleep(600)'",
        "shell = 'sleep 600'",
        "each = 'SELECT pg_sleep(600)'\ncount = 9",
    ] {
        let spec =
            two_arms(&format!("[[setup]]\n{stage}\ntimeout = '500ms'\n{}", step("SELECT", "")));
        sandbox.run(&spec, "").exits(1).says("setup 1").says("timed out after 500ms");
        assert_eq!(sandbox.workers("state"), []);
    }
}

#[test]
fn servers_log_stays_small() {
    let sandbox = Sandbox::new();
    let flood = "DO $$BEGIN FOR n IN 1..40 LOOP RAISE LOG '%', repeat('x', 1000000); END LOOP; PERFORM pg_sleep(2); END$$";
    sandbox
        .run(
            &step(flood, "metric = 'result'\noptional = true"),
            &format!("--base {} --pairs 1", installation()),
        )
        .exits(0);
    assert!(sandbox.path("state/work/logs/server-0.log").metadata().unwrap().len() < 33 << 20);
}

#[test]
fn killed_postmaster_leaves_no_shared_memory() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "spec.toml",
        step("DO $$BEGIN PERFORM pg_sleep(2); END$$", "metric = 'peak-memory'"),
    );
    let run = sandbox.start(&format!("run spec.toml --base {} --pairs 1", installation()));
    sandbox.worker("state", "] DO");
    let lock = sandbox.shell("cat state/work/*/scratch/point/data-*/postmaster.pid");
    let (postmaster, segment) = (
        lock.lines().next().unwrap(),
        lock.lines().nth(6).unwrap().split_whitespace().nth(1).unwrap(),
    );
    let is_there = || {
        sandbox.shell("ipcs -m").lines().any(|line| line.split_whitespace().nth(1) == Some(segment))
    };
    assert!(is_there());
    kill(Pid::from_raw(postmaster.parse().unwrap()), Signal::SIGKILL).unwrap();
    run.finish().exits(1);
    assert!(!is_there());
}

#[test]
fn sweep_that_exceeds_the_cache_keeps_what_fits_for_its_rerun() {
    let sandbox = Sandbox::new();
    let spec = format!(
        "[params]\nn = [1, 2, 3]\n[[setup]]\nsql = 'CREATE TABLE t AS SELECT ${{n}}'\n{}",
        step("SELECT 1", "metric = 'result'")
    );
    let run = || {
        sandbox
            .run(&spec, &format!("--base {} --pairs 1 --cache-size 100MB", installation()))
            .exits(0)
            .json()
    };
    let points = [run(), run()][1]["points"].clone();
    assert_eq!([0, 1, 2].map(|point| &points[point]["fixtures"][0]["cached"]), [true, true, false]);
}

#[test]
fn spec_that_would_swell_is_refused_before_it_does() {
    let sandbox = Sandbox::new();
    let (large, many) =
        (format!("[params]\na = '{}'\n", "x".repeat(400_000)), "${a}".repeat(100_000));
    let settings: String = (0..20_000).map(|number| format!("s{number} = '${{a}}'\n")).collect();
    let points = format!("n = {:?}\n", Vec::from_iter(0..1000));
    for rest in [step(&many, ""), format!("[settings]\n{settings}"), points] {
        sandbox
            .write("spec.toml", format!("{large}{rest}"))
            .pgduel("check spec.toml")
            .exits(2)
            .says("over the limit of 16 MiB");
    }
}

#[test]
fn report_that_cannot_be_written_out_still_takes_ctrl_c() {
    let sandbox = Sandbox::new();
    let spec = format!(
        "[params]\na = '{}'\n{}",
        "x".repeat(100_000),
        step("SELECT 1", "metric = 'result'")
    );
    sandbox.run(&spec, &format!("--base {} --pairs 1", installation())).exits(0);
    let mut report = sandbox
        .command("report 1 --format json")
        .stdout(std::process::Stdio::piped())
        .spawn()
        .unwrap();
    std::io::Read::read_exact(report.stdout.as_mut().unwrap(), &mut [0]).unwrap();
    kill(Pid::from_raw(report.id() as i32), Signal::SIGINT).unwrap();
    assert_eq!(wait_until("its exit", || report.try_wait().unwrap()).code(), Some(130));
    report.wait().unwrap();
}
