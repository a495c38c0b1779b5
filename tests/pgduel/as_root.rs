//! What needs root on Linux: another user, small file systems, and network namespaces.

use crate::{
    cleanup::gated_spec, faults::assert_nothing_lost_or_doubled, fleet::quick_spec, support::*,
};
use std::process::Command;

/// Runs a shell command when dropped.
struct Undo(String);

impl Drop for Undo {
    fn drop(&mut self) {
        Command::new("sh").args(["-c", &self.0]).status().ok();
    }
}

fn mount(sandbox: &Sandbox, dir: &str, size: &str) -> Undo {
    sandbox
        .shell(&format!("mkdir {dir}; mount -t tmpfs -o size={size},mode=755 pgduel-test {dir}"));
    Undo(format!("umount -l '{0}'; rmdir '{0}' '{0}/..' 2>/dev/null", sandbox.path(dir).display()))
}

fn fill(sandbox: &Sandbox, dir: &str) {
    sandbox.shell(&format!("cat /dev/zero >{dir}/filler || true"));
}

#[test]
fn job_runs_unprivileged_and_cannot_read_the_agents_credentials() {
    let fleet = Fleet::new();
    let _agent = fleet.agent("a", "--run-as nobody");
    let key = fleet.sandbox.path("a.key").display().to_string();
    let whoami = "CREATE TABLE t(id int); COPY t FROM PROGRAM 'id -u'; TABLE t";
    let report =
        fleet.done(&fleet.submit(&two_arms(&step(whoami, "metric = 'result'")), "--pairs 1"));
    assert_eq!(
        report["measurements"][0]["median"].as_f64(),
        fleet.sandbox.shell("id -u nobody").parse().ok()
    );

    // Directly, and through a link that pgduel would follow when it copies the fixture.
    let plant =
        format!("[[setup]]\nsql = \"COPY (SELECT) TO PROGRAM 'cat; ln -s {key} planted'\"\n");
    for spec in [
        step(&format!("SELECT pg_read_file('{key}')"), ""),
        plant + &step("SELECT pg_read_file('planted')", ""),
    ] {
        let job = fleet.submit(&two_arms(&spec), "--pairs 1");
        fleet.user(&format!("watch {job}")).finish().exits(1).says("Permission denied");
    }
    fleet.sandbox.shell("chmod 644 a.key");
    fleet
        .sandbox
        .pgduel("agent --credentials a.key --dir other")
        .exits(1)
        .says("who can read a.key");
}

#[test]
fn other_processes_of_nobody_reach_neither_the_data_nor_the_server() {
    let sandbox = Sandbox::new();
    // As an earlier release left it.
    sandbox.shell("mkdir -p state/work; install -d -m 700 -o nobody state/work/$(id -u nobody)");
    let _run =
        sandbox.write("spec.toml", gated_spec(&sandbox)).start("run spec.toml --run-as nobody");
    let backend = sandbox.worker("state", "COPY");
    let socket = sandbox.shell("ls $(readlink state/work/sockets)/.s.PGSQL.???? | head -1");
    let (sockets, port) = socket.rsplit_once("/.s.PGSQL.").unwrap();
    let data = sandbox.shell("ls state/work/*/fixtures/*/data/PG_VERSION | head -1");
    let jobs_group = sandbox.shell(&format!("stat -c %g /proc/{backend}"));
    for attempt in [
        format!("cat {data}"),
        format!("cat /proc/{backend}/cwd/PG_VERSION"),
        format!("{}/bin/psql -h {sockets} -p {port} -U postgres -c SELECT", installations()[0]),
    ] {
        let with_group = |group: &str| {
            sandbox.shell(&format!(
                "setpriv --reuid nobody --regid {group} --clear-groups {attempt} 2>&1 && echo reached || true"
            ))
        };
        assert!(
            with_group(&jobs_group).ends_with("reached"),
            "{attempt}: {}",
            with_group(&jobs_group)
        );
        assert!(with_group("$(id -g nobody)").contains("Permission denied"), "{attempt}");
    }
}

#[test]
fn full_disk_is_pruned_and_is_not_blamed_on_a_backup() {
    let sandbox = Sandbox::new();
    let _mounted = [mount(&sandbox, "hub", "32m"), mount(&sandbox, "small", "32m")];
    let mut fleet = Fleet::start(sandbox, "10m");
    for pairs in [1, 2] {
        let job = fleet.submit(&quick_spec(), &format!("--on any --pairs {pairs}"));
        fleet.json(&format!("cancel {job}"));
    }
    fleet.sandbox.pgduel("backup all.tar --dir hub").exits(0);
    // The next command must then check a copy of the database.
    fleet.stop_coordinator(nix::sys::signal::Signal::SIGKILL);
    let sandbox = &fleet.sandbox;
    fill(sandbox, "hub");
    assert_eq!(
        sandbox.json("prune --before 2999-01-01 --dir hub")["jobs"],
        serde_json::json!(["1", "2"])
    );
    sandbox.pgduel("verify --dir hub").exits(0).prints("whole, with 0 jobs");

    fill(sandbox, "small");
    for more_room in ["0", "8K", "16K"] {
        sandbox.shell(&format!("truncate -s -{more_room} small/filler"));
        sandbox.pgduel("restore all.tar --dir small").exits(1).says("is full");
    }
    sandbox.shell("rm small/filler");
    assert_eq!(sandbox.json("restore all.tar --dir small")["jobs"], 2);
}

#[test]
fn memory_limit_of_a_cgroup_below_the_root_is_seen() {
    // In a mount namespace, so that the machine's own cgroups stay as they are.
    const LIMITED: &str = r#"
        mount -t tmpfs pgduel-test /mnt; mkdir -p /mnt/slice/job /mnt/proc; cd /mnt; touch cgroup.controllers
        echo 1073741824 >slice/memory.max; echo max >slice/job/memory.max
        for group in slice slice/job; do echo 0 >$group/memory.current; echo 'anon 0' >$group/memory.stat; done
        echo 0::/slice/job >proc/cgroup; echo '1 1 0:1 / /mnt rw - cgroup2 cgroup2 rw' >proc/mountinfo
        for file in cgroup mountinfo; do mount --bind proc/$file /proc/$$/$file; done
        cd - >/dev/null; exec "$@"
    "#;
    let sandbox = Sandbox::new();
    sandbox
        .script("limited", LIMITED)
        .write("spec.toml", format!("needs.memory = '2GB'\n{}", step("SELECT 1", "")));
    let mut check = sandbox.command_under(&["unshare", "--mount", "./limited"], "check spec.toml");
    Running::start(&mut check).finish().exits(1).says("memory: needs 2.2 GB, has 1 GB");
}

#[test]
fn folder_that_the_account_cannot_reach_is_explained() {
    let sandbox = Sandbox::new();
    sandbox.write("spec.toml", quick_spec()).shell("mkdir -m 700 private; mkdir -m 750 staff");
    let run_in = |dir: &str| {
        // With root's group among the supplementary ones, as after sudo or a login.
        let wrapper = ["setpriv", "--groups", "0"];
        let words = format!("run spec.toml --pairs 1 --dir {dir}");
        Running::start(&mut sandbox.command_under(&wrapper, &words)).finish()
    };
    run_in("private/state").exits(1).says("who cannot enter");
    run_in("staff/state").exits(1).says("who cannot enter");
    run_in("private").exits(0).says("the mode 701");
}

#[test]
fn full_disk_of_the_coordinator_delays_results_but_loses_none() {
    let sandbox = Sandbox::new();
    let _mounted = mount(&sandbox, "hub", "32m");
    let fleet = Fleet::start(sandbox, "1s");
    let agent = fleet.agent("a", "");
    fleet.submit(&gated_spec(&fleet.sandbox), "");
    fleet.sandbox.worker("a", "COPY");
    let before = fleet.json("report 1");
    fill(&fleet.sandbox, "hub");
    fleet.sandbox.write("go", "");
    agent.says("the coordinator's disk is full");
    agent.says("job 1: done");
    fleet.user("submit spec.toml --on any").finish().exits(1).says("disk is full");
    assert_eq!(fleet.json("report 1")["state"], "running");
    fleet.sandbox.shell("rm hub/filler");
    assert_nothing_lost_or_doubled(&before, &fleet.done("1"));
}

#[test]
fn run_waits_out_a_full_disk_and_loses_nothing() {
    let sandbox = Sandbox::new();
    let _mounted = mount(&sandbox, "state", "400m");
    let then_write = "[[step]]\nsql = 'CREATE TABLE t AS SELECT generate_series(1, 100000)'\n";
    let run = sandbox
        .write("spec.toml", gated_spec(&sandbox) + then_write)
        .start("run spec.toml --format json");
    sandbox.worker("state", "COPY");
    let before = sandbox.json("report 1");
    fill(&sandbox, "state");
    sandbox.write("go", "");
    run.says("waiting, because the coordinator's disk is full");
    sandbox.shell("rm state/filler");
    assert_nothing_lost_or_doubled(&before, &run.finish().exits(0).json());
}

#[test]
fn import_is_refused_before_the_disk_is_full() {
    let sandbox = Sandbox::new();
    let _mounted = mount(&sandbox, "small", "32m");
    sandbox.run(&quick_spec(), "--pairs 1").exits(0);
    let export = sandbox.pgduel("export").stdout;
    let padded = export.replace("{\"log\":\"", &format!("{{\"log\":\"{}", "x".repeat(2_000_000)));
    sandbox
        .write("large.jsonl", padded)
        .pgduel("import large.jsonl --dir small")
        .exits(1)
        .says("disk is full");
    sandbox.write("job.jsonl", export).pgduel("import job.jsonl --dir small").exits(0);
    sandbox.pgduel("verify --dir small").exits(0).prints("with 1 jobs");
}

#[test]
fn disk_that_fills_during_a_setup_fails_that_point_and_caches_nothing() {
    let sandbox = Sandbox::new();
    let _mounted = mount(&sandbox, "state", "200m");
    let setup = "[params]\nn = [1, 2]\n[[setup]]\nsql = 'CREATE TABLE t WITH (fillfactor = 10) AS SELECT generate_series(0, ${(2 - n) * 1M})'\n";
    let run = sandbox.run(&two_arms(&format!("{setup}{}", step("TABLE t", ""))), "--pairs 1");
    let report = run.exits(1).says("could not extend file").json();
    assert_eq!(texts(&report["points"], "state"), ["failed", "done"]);
    assert_eq!(sandbox.json("gc -n")[0]["entries"], 1);
}

#[test]
fn job_survives_a_partition_between_network_namespaces() {
    let sandbox = Sandbox::new();
    let [hub, far] =
        ["hub", "far"].map(|side| format!("pgduel-test-{}-{side}", std::process::id()));
    let _namespaces = Undo(format!("ip netns delete {hub}; ip netns delete {far}"));
    sandbox.shell(&format!(
        "ip netns add {hub}; ip netns add {far}
         ip link add wire netns {hub} type veth peer name wire netns {far}
         ip -n {hub} address add 192.0.2.1/30 dev wire; ip -n {hub} link set wire up
         ip -n {far} address add 192.0.2.2/30 dev wire; ip -n {far} link set wire up"
    ));
    let start = |side: &str, words| {
        Running::start(&mut sandbox.command_under(&["ip", "netns", "exec", side], words))
    };
    let coordinator = start(&hub, "coordinator --dir hub --listen 192.0.2.1:7878 --lease 1s");
    coordinator.says("listening");
    sandbox.pgduel("enroll agent a --dir hub --url 192.0.2.1:7878 --out a.key").exits(0);
    let agent = start(&far, "agent --dir a --credentials a.key");
    sandbox
        .write("spec.toml", gated_spec(&sandbox))
        .pgduel("submit spec.toml --dir hub --on any")
        .exits(0);
    sandbox.worker("a", "COPY");
    let before = sandbox.json("report 1 --dir hub");

    sandbox.shell(&format!("ip -n {hub} link set wire down; touch go"));
    agent.says("job 1: done");
    wait_until("the lease to run out", || {
        (sandbox.json("report 1 --dir hub")["state"] == "queued").then_some(())
    });
    sandbox.shell(&format!("ip -n {hub} link set wire up"));
    assert_nothing_lost_or_doubled(&before, &sandbox.json("watch 1 --dir hub"));
}
