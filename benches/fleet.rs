//! Does the coordinator slow down or swell as its store grows? Two coordinators, one with ten times
//! the other's store and each with 200 agent processes, are timed alternately. See docs/fleet.md.

#[allow(dead_code, unused_imports, reason = "the tests use the rest")]
#[path = "../tests/support/mod.rs"]
mod support;

use pgduel_model::{Digest, stats::median};
use pgduel_proto::wire::{JobRef, ListRequest, SubmitRequest};
use serde_json::{Value, json};
use std::fmt::Write;
use std::time::Instant;
use support::{Fleet, Running, Sandbox};

const JOBS: [u64; 2] = [1000, 10_000];
const AGENTS: usize = 200;
const REPEATS: usize = 200;

/// Copies of one real job of 100 samples, and the hash of its plan.
fn export(original: &str, jobs: u64) -> (String, String) {
    let lines: Vec<_> = original.lines().collect();
    let (plan, mut job, entries): (_, Value, _) =
        (lines[1], serde_json::from_str(lines[2]).unwrap(), lines[3..].join("\n"));
    let mut text =
        format!("{}\n{plan}\n", json!({ "pgduel-export": { "format": 1, "jobs": jobs } }));
    for id in 1..=jobs {
        job["job"]["record"]["id"] = id.into();
        job["job"]["record"]["uid"] = Digest::of_value(&id).to_string().into();
        writeln!(text, "{job}\n{entries}").unwrap();
    }
    (text, job["job"]["record"]["plan"].as_str().unwrap().to_owned())
}

fn peak_megabytes(process: &Running) -> f64 {
    let status = support::read(format!("/proc/{}/status", process.pid()));
    let line = status.lines().find(|line| line.starts_with("VmHWM")).unwrap();
    line.split_whitespace().nth(1).unwrap().parse::<f64>().unwrap() * 1024.0 / 1e6
}

/// The milliseconds of a submit, a list and a fetch of one job's samples, then of `pgduel report`.
async fn time_once(
    fleet: &Fleet,
    client: &mut pgduel_proto::JobsClient,
    plan: &str,
    job: u64,
) -> [f64; 4] {
    let mut start = Instant::now();
    let mut lap = || std::mem::replace(&mut start, Instant::now()).elapsed().as_secs_f64() * 1e3;
    // No agent matches, so that no benchmark runs meanwhile.
    let request = SubmitRequest {
        plan_sha256: plan.into(),
        selectors: vec!["os=none".into()],
        ..Default::default()
    };
    let submitted = client.submit(request).await.unwrap().into_inner();
    let submit = lap();
    client.cancel(submitted).await.unwrap();
    lap();
    assert_eq!(
        client.list(ListRequest { limit: 100, before: 0 }).await.unwrap().into_inner().jobs.len(),
        100
    );
    let list = lap();
    let mut documents = client.get(JobRef { job }).await.unwrap().into_inner();
    while documents.message().await.unwrap().is_some() {}
    let get = lap();
    assert!(
        fleet
            .sandbox
            .command(&format!("report {job} --credentials me.key"))
            .output()
            .unwrap()
            .status
            .success()
    );
    [submit, list, get, lap()]
}

#[tokio::main]
async fn main() {
    let seed = Sandbox::new();
    seed.run(&support::two_arms(&support::step("SELECT 1", "")), "--pairs 50 --method alternate")
        .exits(0);
    let original = seed.pgduel("export").exits(0).stdout;
    let sides = JOBS.map(|jobs| {
        let (fleet, (text, plan)) = (Fleet::new(), export(&original, jobs));
        fleet.sandbox.write("all.jsonl", text).pgduel("import all.jsonl --dir hub").exits(0);
        let agents: Vec<_> =
            (0..AGENTS).map(|number| fleet.agent(&format!("agent{number}"), "")).collect();
        assert_eq!(support::texts(&fleet.json("agents"), "state"), ["idle"; AGENTS]);
        (agents, fleet, plan)
    });
    let mut clients = sides.each_ref().map(|(_, fleet, _)| fleet.connect("me").jobs());
    let (mut times, mut random) = ([Vec::new(), Vec::new()], fastrand::Rng::with_seed(1));
    for repeat in 0..2 * REPEATS {
        let side = repeat.div_ceil(2) % 2;
        let (_, fleet, plan) = &sides[side];
        times[side]
            .push(time_once(fleet, &mut clients[side], plan, random.u64(1..=JOBS[side])).await);
    }
    println!(
        "median of {REPEATS}, with {AGENTS} agents: {} jobs | {} jobs | ratio (target: at most 2)",
        JOBS[0], JOBS[1]
    );
    for (index, name) in
        ["Submit", "List, 100 jobs", "Get, one job", "pgduel report"].into_iter().enumerate()
    {
        let [small, large] = times
            .each_ref()
            .map(|times| median(&times.iter().map(|lap| lap[index]).collect::<Vec<_>>()).unwrap());
        println!("{name:<16} {small:7.2} ms | {large:7.2} ms | {:.2}", large / small);
    }
    let [small, large] = sides.each_ref().map(|(_, fleet, _)| peak_megabytes(fleet.coordinator()));
    println!("peak memory      {small:7.0} MB | {large:7.0} MB (target: under 300)");
}
