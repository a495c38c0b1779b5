//! Standbys, subscribers and foreign servers, and the waits for them.

use crate::support::*;
use nix::sys::signal::Signal;

pub(crate) const STANDBY: &str = "[[server]]\nname = 'replica'\nstandby_of = 'primary'\n";

const SUBSCRIBER: &str = r#"
    [[server]]
    name = "sub"
    [[setup]]
    sql = "CREATE TABLE t(n int PRIMARY KEY); INSERT INTO t VALUES (0); CREATE PUBLICATION p FOR TABLE t"
    [[setup]]
    on = "sub"
    sql = "CREATE TABLE t(n int PRIMARY KEY); CREATE SUBSCRIPTION s CONNECTION 'service=primary' PUBLICATION p"
"#;

fn expecting(on: &str, sql: &str, value: &str) -> String {
    format!("[[step]]\non = '{on}'\nsql = '''{sql} '''\nexpect = '{value}'\n")
}

#[test]
fn built_ins_run_from_the_oldest_version_that_has_their_feature() {
    let sandbox = Sandbox::new();
    for installation in installations() {
        let run = |job| sandbox.json(&format!("run {job} --base {installation} --pairs 1"));
        let report = run("standby-replay --set rows=1000");
        assert_eq!(texts(&report["measurements"], "measure"), ["replay", "query under load"]);
        if major_version(&installation) >= 10 {
            let report = run("logical-apply --set rows=1000 --set updates=10");
            assert_eq!(texts(&report["measurements"], "measure"), ["apply"]);
        }
    }
    assert_eq!(sandbox.workers("state"), []);
}

#[test]
fn no_follower_ever_shows_another_arms_rows_also_from_the_cache() {
    let mut spec = format!(
        "[settings]\nsynchronous_commit = 'off'\n{STANDBY}{SUBSCRIBER}\
         [[server]]\nname = 'second'\nstandby_of = 'replica'\n[[server]]\nname = 'of-sub'\nstandby_of = 'sub'\n\
         [[step]]\nsql = 'INSERT INTO t VALUES (${{x}})'\ncatch_up = ['replica', 'second', 'of-sub']\n"
    );
    for server in ["replica", "second", "sub", "of-sub"] {
        spec += &expecting(server, "SELECT string_agg(n::text, ' ' ORDER BY n) FROM t", "0 ${x}");
    }
    spec += &step("SELECT sum(n) FROM t", "on = 'second'\nmetric = 'result'\nrepeat = 2");
    let sandbox = Sandbox::new();
    for is_cached in [false, true] {
        // Under this method all arms are up at once.
        let report = sandbox.run(&two_arms(&spec), "--pairs 2 --method interleave").exits(0).json();
        assert_eq!(report["comparisons"][0]["method"], "interleave");
        assert_eq!(medians_of(&report, "m"), [1.0, 2.0]);
        assert_eq!(report["points"][0]["fixtures"][0]["cached"], is_cached);
        assert_eq!(report["points"][0]["settings"]["one"]["wal_level"], "logical");
    }
}

#[test]
fn catch_up_waits_for_a_late_standby_and_each_server_stops_by_itself() {
    let spec = format!(
        "{STANDBY}settings.recovery_min_apply_delay = '300ms'\n\
         [[setup]]\nsql = 'CREATE TABLE t(n int)'\ncatch_up = 'replica'\n[[setup]]\non = 'replica'\nsql = 'TABLE t'\n\
         [[step]]\nmeasure = 'late'\nsql = 'INSERT INTO t VALUES (1)'\ncatch_up = 'replica'\n\
         [[step]]\nserver = 'stop'\non = 'replica'\n[[step]]\nsql = 'INSERT INTO t VALUES (2)'\n\
         [[step]]\nserver = 'start'\non = 'replica'\n\
         [[step]]\nmeasure = 'seen'\non = 'replica'\nuntil = 'SELECT sum(n) = 3 FROM t'\ncounters = ['wal-bytes']\n{}",
        expecting("replica", "SELECT sum(n) FROM t", "3")
    );
    let report =
        Sandbox::new().run(&spec, &format!("--base {} --pairs 1", installation())).exits(0).json();
    assert!(medians_of(&report, "late")[0] > 0.29, "{report}");
    assert_eq!(
        report["workload"]["servers"][0],
        "replica, a standby of primary, recovery_min_apply_delay=300ms"
    );
    assert_eq!(
        report["workload"]["steps"][4]["text"],
        "on replica, wait until SELECT sum(n) = 3 FROM t"
    );
}

#[test]
fn wait_that_fails_shows_why_from_the_followers_log() {
    let conflict = "[[step]]\non = 'sub'\nsql = 'INSERT INTO t VALUES (1)'\n[[step]]\nsql = 'INSERT INTO t VALUES (1)'\n";
    let sandbox = Sandbox::new();
    let run = |rest: &str| {
        let spec = format!(
            "[sampling]\ntimeout = '10s'\n{SUBSCRIBER}{conflict}[[step]]\nmeasure = 'm'\n{rest}"
        );
        sandbox.run(&spec, &format!("--base {} --pairs 1", installation())).exits(1)
    };
    run("catch_up = 'sub'").says("sub has not caught up: timed out").says("duplicate key value");
    run("catch_up = 'primary'").says("primary is no standby and has no enabled subscription");
    run("until = 'SELECT 7'").says("it must give true or false, but gives \"7\"");
    assert_eq!(sandbox.workers("state"), []);
}

#[test]
fn synchronous_subscriber_is_waited_for_only_by_the_steps() {
    let state = "SELECT count(*) FROM pg_stat_replication WHERE sync_state = 'sync'";
    let spec = format!(
        "[[server]]\nname = 'primary'\nsettings.synchronous_standby_names = 's'\n{SUBSCRIBER}\
         [[step]]\nsql = 'INSERT INTO t VALUES (5)'\n{}{}",
        expecting("primary", state, "1"),
        step("SELECT sum(n) FROM t", "on = 'sub'\nmetric = 'result'")
    );
    let report =
        Sandbox::new().run(&spec, &format!("--base {} --pairs 1", installation())).exits(0).json();
    assert_eq!(medians_of(&report, "m"), [5.0]);
}

#[test]
fn standby_never_gets_a_fixture_that_was_made_with_larger_tables() {
    let spec = STANDBY.to_owned()
        + &step("SHOW max_locks_per_transaction", "on = 'replica'\nmetric = 'result'");
    let options =
        format!("--base {} --pairs 1 --vary max_locks_per_transaction=256,32", installation());
    assert_eq!(
        medians_of(&Sandbox::new().run(&spec, &options).exits(0).json(), "m"),
        [256.0, 32.0]
    );
}

#[test]
fn separate_fixtures_get_equal_statistics_on_every_server() {
    let table = "CREATE TABLE t AS SELECT n * n % 9973 AS n FROM generate_series(1, 40000) n";
    let digest = "SELECT hashtext(histogram_bounds::text) FROM pg_stats WHERE tablename = 't'";
    let spec = format!(
        "[fixture]\nshare = 'never'\n[[server]]\nname = 'other'\n[[server]]\nname = 'copy'\nstandby_of = 'other'\n\
         [[setup]]\non = 'other'\nsql = '{table}'\n{}",
        step(digest, "on = 'copy'\nmetric = 'result'")
    );
    let report = Sandbox::new().run(&two_arms(&spec), "--pairs 1").exits(0).json();
    let digests = medians_of(&report, "m");
    assert_eq!(digests[0], digests[1]);
}

#[test]
fn job_with_everything_runs_on_a_fleet_and_again_from_its_export() {
    let spec = format!(
        "[network]\ndelay = '1ms'\ntls = true\n{STANDBY}delay = '1ms'\n[[setup]]\nsql = 'CREATE TABLE t(n int)'\n\
         [[step]]\nsessions = 2\nsql = 'LISTEN c${{i}}'\n\
         [[step]]\nmeasure = 'load'\nbackground = 'load'\npgbench = {{ script = 'SELECT', timeline = '50ms' }}\n\
         [[step]]\nsql = 'INSERT INTO t SELECT ${{x}} FROM pg_sleep(0.3)'\ncatch_up = 'replica'\n{}",
        step("TABLE t", "on = 'replica'\nmetric = 'result'")
    );
    let fleet = Fleet::new();
    let _agent = fleet.agent("node", "");
    let job = fleet.submit(&two_arms(&spec), "--pairs 1");
    let first = fleet.done(&job);
    fleet.sandbox.write("job.jsonl", fleet.user(&format!("export {job}")).finish().exits(0).stdout);
    for report in [first, fleet.sandbox.json("run job.jsonl")] {
        assert_eq!(medians_of(&report, "m"), [1.0, 2.0]);
        assert_eq!(texts(&report["timelines"], "arm"), ["one", "two"]);
    }
}

#[test]
fn kill_9_leaves_no_server_and_no_client_and_the_job_resumes() {
    let sandbox = Sandbox::new();
    let gate = sandbox.path("go");
    let spec = format!(
        "[network]\ndelay = '1ms'\n{STANDBY}{SUBSCRIBER}[[step]]\nsessions = 3\nsql = 'SELECT'\n\
         [[step]]\nbackground = 'a'\npgbench.script = 'SELECT pg_sleep(0.1)'\n[[step]]\nbackground = 'b'\nshell = 'sleep 604'\n\
         [[step]]\nmeasure = 'm'\nshell = 'until [ -e {} ]; do sleep 0.11; done'",
        gate.display()
    );
    let run = sandbox
        .write("spec.toml", spec)
        .start(&format!("run spec.toml --base {} --pairs 1", installation()));
    sandbox.worker("state", "sleep 0.11");
    for running in ["sleep 604", "pgbench", "walreceiver", "logical replication"] {
        sandbox.worker("state", running);
    }
    run.stop(Signal::SIGKILL);
    wait_until("all to end", || sandbox.workers("state").is_empty().then_some(()));
    // The next start marks it as failed.
    sandbox.write("go", "").pgduel("jobs").exits(0);
    assert_eq!(sandbox.json("resume 1")["state"], "done");
}

#[test]
fn mistakes_about_servers_are_refused_at_once() {
    let (sandbox, measured) = (Sandbox::new(), step("SELECT", ""));
    for (spec, cause) in [
        (
            format!("{STANDBY}{measured}on = 'replika'"),
            "there is no server `replika`; did you mean",
        ),
        (format!("{measured}catch_up = 'replica'"), "add one with [[server]]"),
        (format!("{STANDBY}{STANDBY}{measured}"), "two servers are named `replica`"),
        (
            format!("[[server]]\nname = 'a'\nstandby_of = 'a'\n{measured}"),
            "no server `a` before this one",
        ),
        (format!("[[server]]\nname = '../a'\n{measured}"), "not a valid name"),
        (format!("{STANDBY}settings.hot_standby = 'off'\n{measured}"), "needs `hot_standby`"),
        (format!("{STANDBY}settings.work_mem = '1MB'\n{measured}"), "would undo the work_mem"),
        (
            format!("{STANDBY}[[step]]\nserver = 'stop'\ncatch_up = 'replica'\n{measured}"),
            "needs primary, which is stopped",
        ),
        (
            format!("{STANDBY}{measured}catch_up = 'replica'\ncounters = ['buffers']"),
            "Wait in a step of its own",
        ),
        (format!("{measured}until = 'SELECT true; SELECT false'"), "`until` is one query"),
    ] {
        sandbox.run(&two_arms(&spec), "--setting work_mem=2MB").exits(2).says(cause);
    }
}
