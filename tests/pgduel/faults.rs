//! Kills, broken links and cancels, with real processes.

use crate::{cleanup::gated_spec, support::*};
use nix::sys::signal::Signal;
use serde_json::Value;

/// Submits `gated_spec`, and returns the report once agent `a` hangs in the second point.
fn held_at_the_gate(fleet: &Fleet) -> Value {
    fleet.submit(&gated_spec(&fleet.sandbox), "--on any");
    fleet.sandbox.worker("a", "COPY");
    fleet.report_when("1", |report| report["points"][0]["state"] == "done")
}

/// Every point has its two pairs, and the first still has those that it had before the fault.
pub(crate) fn assert_nothing_lost_or_doubled(before: &Value, after: &Value) {
    assert_eq!(after["comparisons"][0], before["comparisons"][0]);
    let counts =
        after["measurements"].as_array().unwrap().iter().map(|row| numbers(&row["samples"]).len());
    assert_eq!(counts.collect::<Vec<_>>(), [2; 4]);
}

fn attempts(fleet: &Fleet) -> usize {
    texts(&fleet.json("logs 1"), "line")
        .iter()
        .filter(|line| line.starts_with("attempt") && line.contains(" started"))
        .count()
}

#[test]
fn agent_goes_on_while_the_coordinator_is_dead_and_delivers_even_after_its_own_kill() {
    for kills_agent_too in [false, true] {
        let mut fleet = Fleet::new();
        let mut agent = fleet.agent("a", "");
        let before = held_at_the_gate(&fleet);
        let watcher = fleet.user("watch 1 --format json");
        watcher.says("a: ");
        fleet.stop_coordinator(Signal::SIGKILL);
        fleet.sandbox.write("go", "");
        wait_until("the last entry", || {
            read(fleet.sandbox.path("a/agents/a/outbox")).contains("\"ended\"").then_some(())
        });
        if kills_agent_too {
            agent.stop(Signal::SIGKILL);
            agent = fleet.sandbox.start("agent --dir a --credentials a.key");
        }
        fleet.start_coordinator();
        assert_nothing_lost_or_doubled(&before, &watcher.finish().exits(0).json());
        assert_eq!(attempts(&fleet), 1);
        agent.stop(Signal::SIGTERM).exits(0);
    }
}

#[test]
fn killed_agent_leaves_no_server_and_resumes_from_its_finished_points() {
    let fleet = Fleet::new();
    let agent = fleet.agent("a", "");
    let before = held_at_the_gate(&fleet);
    let old = fleet.sandbox.workers("a");
    agent.stop(Signal::SIGKILL);
    let _agent = fleet.agent("a", "");
    wait_until("the old server to be gone", || {
        fleet
            .sandbox
            .workers("a")
            .iter()
            .all(|(pid, _)| old.iter().all(|(other, _)| other != pid))
            .then_some(())
    });
    fleet.sandbox.write("go", "");
    assert_nothing_lost_or_doubled(&before, &fleet.done("1"));
    assert_eq!(attempts(&fleet), 2);
    fleet.user("logs 1").finish().prints("attempt 1 was lost");
}

#[test]
fn task_of_a_dead_agent_starts_from_nothing_on_another_host() {
    let fleet = Fleet::start(Sandbox::new(), "1s");
    let agent = fleet.agent("a", "");
    let before = held_at_the_gate(&fleet);
    agent.stop(Signal::SIGKILL);
    fleet.sandbox.write("go", "");
    let _agent = fleet.agent("b", "");
    let after = fleet.done("1");
    assert_eq!(texts(&after["comparisons"], "host"), ["b", "b"]);
    assert_ne!(after["comparisons"][0]["arm_samples"], before["comparisons"][0]["arm_samples"]);
}

#[test]
fn task_that_keeps_losing_its_agent_fails_after_three_attempts() {
    let fleet = Fleet::new();
    fleet.submit(&two_arms(&step("SELECT pg_sleep(600)", "")), "--on any");
    for attempt in 1..=3 {
        let agent = fleet.agent("a", "");
        wait_until("the attempt to start", || (attempts(&fleet) == attempt).then_some(()));
        agent.stop(Signal::SIGKILL);
    }
    let _agent = fleet.agent("a", "");
    fleet.user("watch 1").finish().exits(1).says("gave up after 3 attempts");
}

#[test]
fn link_that_drops_or_hangs_loses_nothing() {
    for fault in [Proxy::cut, Proxy::hang] {
        let fleet = Fleet::start(Sandbox::new(), "1s");
        let proxy = Proxy::to(&fleet.address);
        fleet.enroll("agent", "a", &proxy.address);
        let agent = fleet.agent("a", "");
        let before = held_at_the_gate(&fleet);
        fault(&proxy);
        fleet.sandbox.write("go", "");
        agent.says("trying again");
        assert_nothing_lost_or_doubled(&before, &fleet.done("1"));
        assert_eq!(attempts(&fleet), 1);
    }
}

#[test]
fn cancel_stops_a_build_a_fixture_and_a_statement() {
    let fleet = Fleet::new();
    let _agent = fleet.agent("a", "");
    fleet.sandbox.small_source("pg", "sleep 600");
    let in_setup = two_arms(&format!(
        "[[setup]]\nsql = 'DO $$BEGIN LOOP END LOOP; END$$'\n{}",
        step("SELECT 1", "")
    ));
    for (spec, options, worker) in [
        (step("SELECT 1", ""), "--base pg", "sleep 600"),
        (in_setup, "", "] DO"),
        (gated_spec(&fleet.sandbox), "", "COPY"),
    ] {
        let job = fleet.submit(&spec, options);
        fleet.sandbox.worker("a", worker);
        assert_eq!(fleet.json(&format!("cancel {job}"))["state"], "cancelled");
        fleet.user(&format!("watch {job}")).finish().exits(1);
        wait_until("the agent to be idle", || {
            (fleet.json("agents")[0]["state"] == "idle").then_some(())
        });
        wait_until("its processes to be gone", || {
            fleet.sandbox.workers("a").is_empty().then_some(())
        });
    }
    let before = fleet.json("report 3");
    fleet.sandbox.write("go", "");
    assert_nothing_lost_or_doubled(&before, &fleet.json("resume 3 --wait"));
}
