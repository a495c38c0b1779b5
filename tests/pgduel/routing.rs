//! A sick host, and a sweep that is spread.

use crate::support::*;

#[test]
fn task_leaves_a_host_whose_compiler_is_broken() {
    let fleet = Fleet::new();
    let sandbox = &fleet.sandbox;
    sandbox.script(
        "broken-cc",
        "[ \"$1\" = --version ] || { echo 'cc: error: cannot execute cc1' >&2; exit 1; }",
    );
    sandbox.small_source("pg", "for word; do case $word in CC=*) ${word#CC=} -E - </dev/null || exit;; esac; done; echo 'error: as far as it goes'; exit 1");
    fleet.enroll("agent", "a", &fleet.address);
    let sick = Running::start(
        sandbox.command("agent --dir a --credentials a.key").env("CC", sandbox.path("broken-cc")),
    );
    sick.says("connected as");
    let _sound = fleet.agent("b", "");
    for _ in 0..3 {
        let job = fleet.submit(&step("SELECT", ""), "--on any --base pg");
        let report = fleet
            .user(&format!("watch {job} --format json"))
            .finish()
            .exits(1)
            .says("as far as it goes")
            .json();
        assert_eq!([&report["hosts"][0]["name"], &report["hosts"][0]["fault"]], ["b", "job"]);
    }
    fleet
        .user("agents")
        .finish()
        .prints("a: other agents are preferred for")
        .prints("cannot execute cc1");
    fleet.user("logs 1").finish().prints("a: failed: ");
}

#[test]
fn eight_points_on_four_agents_give_each_two() {
    let fleet = Fleet::new();
    let _agents = ["a", "b", "c", "d", "e"]
        .map(|name| fleet.agent(name, if name == "e" { "" } else { "--label pool=x" }));
    let spec = two_arms(&format!(
        "[params]\nn = [1, 2, 3, 4, 5, 6, 7, 8]\n{}",
        step("SELECT ${n * x}", "metric = 'result'")
    ));
    let job = fleet.submit(&spec, "--spread --on pool=x --pairs 1 --method alternate");
    let report = fleet.done(&job);
    fleet.user(&format!("report {job} --full")).finish().prints("n=1,2,3,4,5,6,7,8");
    let mut hosts = texts(&report["comparisons"], "host");
    hosts.sort_unstable();
    assert_eq!(hosts.concat(), "aabbccdd");
    let mut sizes: Vec<_> = report["points"]
        .as_array()
        .unwrap()
        .iter()
        .map(|point| point["params"]["n"].as_u64().unwrap())
        .collect();
    sizes.sort_unstable();
    assert_eq!(sizes, Vec::from_iter(1..=8));
    assert!(
        report["scaling"]
            .as_array()
            .unwrap()
            .iter()
            .all(|curve| curve["from"].as_u64().unwrap() + curve["to"].as_u64().unwrap() == 9)
    );
}
