//! Damage is noticed and repaired; backups, pruning and the migration lose nothing.

use crate::{cleanup::gated_spec, fleet::quick_spec, support::*};
use nix::sys::signal::Signal;
use serde_json::json;

#[test]
fn damaged_store_is_read_whole_or_refused_and_then_repaired() {
    let (victim, mut random) = (Victim::new(), fastrand::Rng::with_seed(1));
    let fates: Vec<_> = (0..8).map(|_| victim.check(&victim.damage(&mut random))).collect();
    assert!(fates.contains(&Fate::Refused), "{fates:?}");

    victim.sandbox.shell("rm -rf state; cp -a whole state; truncate -s 5000 state/store/sled/db; rm state/store/jobs/17.*");
    let repair = victim
        .sandbox
        .pgduel("verify --repair")
        .exits(0)
        .prints("lost: job 17,")
        .prints("with 19 jobs");
    assert_eq!(
        victim.sandbox.shell(
            "wc -c <state/store/damaged-*/sled/db || cat state/store/damaged-*/sled/db | wc -c"
        ),
        "5000",
        "{}",
        repair.stdout
    );
}

#[test]
fn backup_of_a_live_store_keeps_jobs_keys_and_revocations() {
    let mut fleet = Fleet::new();
    let _agent = fleet.agent("a", "");
    let done = fleet.done(&fleet.submit(&quick_spec(), "--pairs 1"));
    fleet.enroll("user", "gone", &fleet.address);
    fleet.sandbox.pgduel("revoke user gone --dir hub").exits(0);
    fleet.submit(&gated_spec(&fleet.sandbox), "");
    fleet.sandbox.worker("a", "COPY");
    fleet.sandbox.pgduel("verify --dir hub").exits(0).prints("whole, with 2 jobs");
    fleet.sandbox.pgduel("backup all.tar --dir hub").exits(0);
    fleet.sandbox.pgduel("restore all.tar --dir hub").exits(2).says("has a store already");

    fleet.stop_coordinator(Signal::SIGKILL);
    fleet.sandbox.shell("rm -r hub; head -c -2048 all.tar >cut.tar; touch go");
    fleet.sandbox.pgduel("restore cut.tar --dir hub").exits(2).says("cut short");
    fleet.sandbox.pgduel("restore all.tar --dir hub").exits(0);
    fleet.start_coordinator();
    assert_eq!(fleet.json("report 1"), done);
    assert_eq!(fleet.done("2")["state"], "done");
    fleet.sandbox.pgduel("jobs --credentials gone.key").exits(1).says("revoked");
}

#[test]
fn pruning_spares_later_and_unfinished_jobs_and_reuses_no_id() {
    let fleet = Fleet::new();
    let (sandbox, spec) = (&fleet.sandbox, quick_spec());
    let [_waiting, ended] =
        [1, 2].map(|pairs| fleet.submit(&spec, &format!("--on any --pairs {pairs}")));
    fleet.json(&format!("cancel {ended}"));
    let prune = |options: &str| {
        sandbox.json(&format!("prune --dir hub --before {options}"))["jobs"].clone()
    };
    assert_eq!(
        [prune("2020-01-01"), prune("2999-01-01 -n"), prune("2999-01-01")],
        [json!([]), json!(["2"]), json!(["2"])]
    );
    assert_eq!(
        sandbox.shell(
            "ls hub/store/files hub/store/jobs | grep -c '^[0-9a-f]*$' || true; ls hub/store/jobs"
        ),
        "2"
    );
    assert_eq!(fleet.submit(&spec, "--on any"), "3");
    sandbox.pgduel("verify --dir hub").exits(0).prints("with 2 jobs");
    sandbox.pgduel("prune --dir hub --before yesterday").exits(2).says("such as 2026-01-31");
}

#[test]
fn migration_survives_a_kill_at_any_moment() {
    let sandbox = Sandbox::new();
    let unpack = format!(
        "rm -rf state; mkdir state; tar xzof '{}' -C state",
        project("tests/data/format-1/store.tar.gz")
    );
    sandbox.shell(&unpack);
    let start = std::time::Instant::now();
    let (whole, length) = (sandbox.pgduel("export").exits(0).stdout, start.elapsed());
    let mut landed = 0;
    for tenths in 0..10 {
        sandbox.shell(&unpack);
        let migrating = sandbox.start("jobs");
        std::thread::sleep(length * tenths / 12);
        let is_killed = migrating.stop(Signal::SIGKILL).code.is_none();
        landed += usize::from(is_killed && read(sandbox.path("state/store/format")).trim() == "1");
        assert_eq!(sandbox.pgduel("export").exits(0).stdout, whole);
        sandbox.pgduel("verify").exits(0);
    }
    assert!(landed > 0, "every migration had ended before its kill");
}

#[test]
fn reading_creates_nothing() {
    let sandbox = Sandbox::new();
    for words in [
        "export",
        "report 1",
        "logs 1",
        "show 1",
        "cancel 1",
        "revoke user a",
        "verify",
        "backup all.tar",
        "prune --before 2020-01-01",
    ] {
        sandbox.pgduel(words).exits(2).says("holds no store");
    }
    sandbox.pgduel("jobs").exits(0).says("holds no store");
    sandbox
        .pgduel("enroll user a --url localhost:99999 --out a.key")
        .exits(2)
        .says("is not a coordinator's URL");
    assert!(!sandbox.path("state").exists());
    sandbox
        .pgduel("enroll user a --url localhost:1 --out a.key")
        .exits(0)
        .says("a new certificate authority");
}

#[test]
fn damage_under_a_running_coordinator_is_noticed_after_its_end() {
    let mut fleet = Fleet::new();
    fleet.submit(&quick_spec(), "--on any");
    // sled ignores what it does not read again, so it closes in order.
    fleet.sandbox.shell("sleep 2; dd if=/dev/zero of=hub/store/sled/db bs=1000 seek=1 count=1 conv=notrunc 2>/dev/null");
    fleet.stop_coordinator(Signal::SIGTERM);
    fleet.sandbox.pgduel("jobs --dir hub").exits(1).says("Nothing has been changed");
}

#[test]
fn repair_keeps_what_a_resumed_job_has_measured_and_names_a_lost_input() {
    let mut fleet = Fleet::new();
    let agent = fleet.agent("a", "");
    let spec = gated_spec(&fleet.sandbox);
    fleet.submit(&spec, "--on any");
    fleet.sandbox.worker("a", "COPY");
    fleet.user("cancel 1").finish().exits(0);
    fleet.report_when("1", |report| report["state"] == "cancelled");
    wait_until("the copy", || {
        fleet.sandbox.path("hub/store/jobs/1.jsonl.gz").exists().then_some(())
    });
    wait_until("the server's end", || fleet.sandbox.workers("a").is_empty().then_some(()));
    fleet.user("resume 1").finish().exits(0);
    fleet.sandbox.worker("a", "COPY");
    fleet.sandbox.write("rows.csv", "1\n");
    fleet.submit(
        &format!("{spec}\n[[setup]]\nshell = 'cat rows.csv'\nfiles = ['rows.csv']"),
        "--on any",
    );
    fleet.stop_coordinator(Signal::SIGKILL);
    agent.stop(Signal::SIGTERM);

    let sandbox = &fleet.sandbox;
    sandbox
        .shell(&format!("rm hub/store/ledger hub/store/files/{}", pgduel_model::Digest::of("1\n")));
    sandbox.pgduel("verify --repair --dir hub").exits(0).prints("a data file of job 2");
    assert_eq!(texts(&sandbox.json("jobs --dir hub"), "state"), ["queued", "queued"]);
    sandbox.pgduel("logs 1 --dir hub").exits(0).prints("attempt 2");
}
