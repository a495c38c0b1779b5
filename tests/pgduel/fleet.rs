//! One submission, many hosts.

use crate::support::*;
use nix::sys::signal::Signal;
use serde_json::json;

pub(crate) fn quick_spec() -> String {
    two_arms(&format!("[sampling]\npairs = 6\n{}", step("SELECT ${x}", "metric = 'result'")))
}

#[test]
fn one_submission_goes_to_every_agent_and_gives_one_report() {
    let fleet = Fleet::new();
    fleet.sandbox.write("spec.toml", quick_spec());
    fleet.user("submit spec.toml").finish().exits(1).says("no agent is connected");
    let _agents = [fleet.agent("a", "--label disk=ssd"), fleet.agent("b", "")];
    let agents = fleet.json("agents");
    assert_eq!(
        (texts(&agents, "name"), texts(&agents, "state")),
        (vec!["a", "b"], vec!["idle"; 2])
    );
    assert_eq!(
        (&agents[0]["os"], &agents[0]["labels"]),
        (&json!(std::env::consts::OS), &json!({ "disk": "ssd" }))
    );

    let report = fleet.json("submit spec.toml --wait");
    assert_eq!(texts(&report["comparisons"], "host"), ["a", "b"]);
    assert_eq!(report["cross_host"][0]["agreement"], "agree");
    fleet
        .sandbox
        .pgduel("report 1 --dir hub")
        .exits(0)
        .prints("Across hosts")
        .prints("+100% worse");
}

#[test]
fn unmatched_task_says_why_and_holds_up_no_other() {
    let fleet = Fleet::new();
    let once = fleet.agent("a", "--once --label disk=ssd");
    let stuck = fleet.submit(&quick_spec(), "--on os=plan9");
    let [first, second] =
        ["--on disk=ssd,name=a", "--on any"].map(|on| fleet.submit(&quick_spec(), on));
    fleet.done(&first);
    once.finish().exits(0);
    assert_eq!(texts(&fleet.json("jobs"), "state"), ["queued", "done", "queued"]);

    let watcher = fleet.user(&format!("watch {stuck}"));
    watcher.says("waiting: no connected agent matches os=plan9");
    watcher.stop(Signal::SIGINT).exits(130);
    let _agent = fleet.agent("b", "");
    assert_eq!(fleet.done(&second)["hosts"][0]["name"], "b");
    assert_eq!(fleet.json(&format!("report {stuck}"))["state"], "queued");
    fleet.user("submit spec.toml --on name=b --on name=b").finish().exits(2).says("two name b");
    fleet
        .user(&format!("submit spec.toml{}", " --on any".repeat(257)))
        .finish()
        .exits(2)
        .says("the limit is 256");
}

#[test]
fn inputs_travel_as_submitted_and_a_failed_build_is_not_retried() {
    let fleet = Fleet::new();
    let sandbox = &fleet.sandbox;
    // Larger than one gRPC message, even compressed.
    let mut random = fastrand::Rng::with_seed(1);
    sandbox
        .write("pg/noise", (0..5 << 20).map(|_| random.u8(..)).collect::<Vec<_>>())
        .write("four.patch", SMALL_PATCH);
    sandbox.small_source("pg", "echo error: $(cat src/backend/x.c) $(wc -c <noise); exit 1");
    sandbox.shell("cd pg; git init -q -b master; git add .; git commit -qm first; echo dirty >>src/backend/x.c");
    let jobs = ["pg#master", "pg"].map(|source| {
        fleet.submit(
            &step("SELECT 1", ""),
            &format!("--base {source} --instrument four.patch --on any"),
        )
    });
    sandbox.shell("rm -rf pg four.patch state");

    let _agent = fleet.agent("a", "");
    for (job, seen) in jobs.iter().zip(["four 5 6 7 5242880", "four 5 6 7 dirty 5242880"]) {
        fleet.user(&format!("watch {job}")).finish().exits(1).says(seen);
        assert_eq!(
            fleet.user(&format!("logs {job}")).finish().stdout.matches("attempt").count(),
            1
        );
    }
}

#[test]
fn failed_host_does_not_hide_the_others() {
    let fleet = Fleet::new();
    let _agents = [fleet.agent("good", ""), fleet.agent("bad", "")];
    let fails_on_bad =
        step("SELECT 1 / (current_setting('data_directory') NOT LIKE '%/bad/%')::int", "");
    let job = fleet.submit(&two_arms(&fails_on_bad), "--pairs 1");
    let report = fleet.user(&format!("watch {job} --format json")).finish().exits(1).json();
    assert_eq!(
        (texts(&report["hosts"], "state"), texts(&report["comparisons"], "host")),
        (vec!["failed", "done"], vec!["good"])
    );
}

#[test]
fn run_shares_the_store_of_a_running_coordinator() {
    let fleet = Fleet::new();
    let _agent = fleet.agent("a", "");
    assert_eq!(
        fleet.sandbox.run(&quick_spec(), "--dir hub").exits(0).json()["hosts"][0]["name"],
        "local"
    );
    assert_eq!(texts(&fleet.json("jobs"), "state"), ["done"]);
}

#[test]
fn without_a_coordinator_commands_exit_1() {
    let mut fleet = Fleet::new();
    fleet.stop_coordinator(Signal::SIGTERM);
    fleet.sandbox.write("spec.toml", quick_spec());
    fleet.user("jobs").finish().exits(1).says("no connection to the coordinator");
    for words in ["agents", "submit spec.toml"] {
        fleet
            .sandbox
            .pgduel(&format!("{words} --dir hub"))
            .exits(1)
            .says("no coordinator is running");
    }
}
