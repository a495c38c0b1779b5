//! Agents that come and go, as under Slurm.

use crate::{cleanup::gated_spec, support::*};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::json;

#[test]
fn idle_agent_exits_but_not_in_a_task_and_fails_if_it_is_cut_off() {
    let mut fleet = Fleet::new();
    fleet.submit(
        &two_arms(&step("SELECT pg_sleep(2)", "")),
        "--on any --pairs 1 --method alternate",
    );
    let ended = fleet.agent("a", "--idle-exit 3s --format json").finish();
    assert_eq!(
        ended.exits(0).says("no task came for 3s").json(),
        json!({ "tasks": 1, "failed": 0 })
    );
    assert_eq!(fleet.json("report 1")["state"], "done");

    fleet.stop_coordinator(Signal::SIGTERM);
    let cut_off = fleet.sandbox.pgduel("agent --dir a --credentials a.key --idle-exit 1s");
    cut_off.exits(1).says("the coordinator cannot be reached");
}

#[test]
fn task_is_handed_back_even_if_its_processes_die_before_the_agent_is_signalled() {
    for (victim, signal, options) in [
        ("] DO", Signal::SIGTERM, "--on any"),
        ("] DO", Signal::SIGKILL, "--on any"),
        ("sleep 600", Signal::SIGTERM, "--on any --base pg"),
    ] {
        let fleet = Fleet::new();
        let agent = fleet.agent("a", "--once");
        fleet.sandbox.small_source("pg", "exec sleep 600");
        let spec = two_arms(&step("DO $$BEGIN PERFORM pg_sleep(600); END$$", ""));
        fleet.submit(&spec, options);
        kill(Pid::from_raw(fleet.sandbox.worker("a", victim)), signal).unwrap();
        // The agent ends the others only once it has seen the failure.
        wait_until("the failure", || fleet.sandbox.workers("a").is_empty().then_some(()));
        agent.stop(Signal::SIGTERM).exits(0);
        let report = fleet.json("report 1");
        assert_eq!(report["state"], "queued", "{victim}, {signal}");
        assert!(!texts(&report["points"], "state").contains(&"failed"));
    }
}

/// The batch script, with what Slurm would give it.
fn batch_job(fleet: &Fleet, node: &str) -> Running {
    let mut script = fleet.sandbox.in_place_of_pgduel(project("slurm/agent.sbatch"));
    script.arg(fleet.sandbox.path(""));
    script.env("PGDUEL_SCRATCH", fleet.sandbox.path("scratch")).env("PGDUEL_IDLE_EXIT", "3s");
    Running::start(script.env("SLURMD_NODENAME", node))
}

#[test]
fn batch_script_drains_the_queue_hands_back_on_sigterm_and_clears_its_scratch() {
    let fleet = Fleet::new();
    let left = || fleet.sandbox.shell("mkdir -p scratch; ls scratch");
    assert_eq!(left(), "");
    batch_job(&fleet, "n1").finish().exits(2).says("n1.key");

    fleet.enroll("agent", "n1", &fleet.address);
    for _ in 0..2 {
        fleet.submit(&gated_spec(&fleet.sandbox), "--on any");
    }
    let first = batch_job(&fleet, "n1");
    fleet.report_when("1", |report| report["points"][0]["state"] == "done");
    first.stop(Signal::SIGTERM).exits(0);
    assert_eq!((texts(&fleet.json("jobs"), "state"), &*left()), (vec!["queued"; 2], ""));

    fleet.sandbox.write("go", "");
    batch_job(&fleet, "n1").finish().exits(0).says("no task came");
    assert_eq!((texts(&fleet.json("jobs"), "state"), &*left()), (vec!["done"; 2], ""));
}

#[test]
fn batch_script_gives_up_a_node_on_which_tasks_keep_failing() {
    let fleet = Fleet::new();
    fleet.enroll("agent", "n1", &fleet.address);
    for _ in 0..3 {
        fleet.submit(&two_arms(&step("SELECT 1 / 0", "")), "--on any");
    }
    batch_job(&fleet, "n1").finish().exits(1).says("two tasks in a row");
    assert_eq!(texts(&fleet.json("jobs"), "state"), ["queued", "failed", "failed"]);
}
