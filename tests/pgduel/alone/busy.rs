//! Arms with standbys, load and idle sessions take turns where that is valid, and waits end on time.

use super::methods::{BUSY, assert_alternates, assert_busier_arm_is_charged_more, block, row};
use super::timeshare::pgbench;
use crate::replication::STANDBY;
use crate::support::*;

const TABLE: &str = "[settings]\nfsync = 'off'\n[[setup]]\nsql = 'CREATE TABLE t(n int)'\n";

#[test]
fn whole_arms_take_turns_with_their_standby_their_load_and_their_idle_sessions() {
    let load = "[[step]]\nbackground = 'load'\npgbench.script = 'INSERT INTO t VALUES (1)'\n";
    let idle = "[[step]]\nsessions = 50\nsql = 'SELECT'\n";
    let write =
        step("INSERT INTO t SELECT generate_series(1, ${x * x * 200k})", "catch_up = 'replica'");
    for rest in [format!("{idle}{load}{}", step(&block(BUSY), "on = 'replica'")), write] {
        let row = row(&format!("{TABLE}{STANDBY}{rest}"), "");
        assert_eq!(row["method"], "timeshare", "{row}");
        assert_busier_arm_is_charged_more(&row);
    }
}

#[test]
fn whatever_goes_on_beside_a_stopped_arm_alternates() {
    let busy = step(&block(BUSY), "");
    let late = format!("{STANDBY}settings.recovery_min_apply_delay = '200ms'\n");
    let paced = "pgbench = { script = 'SELECT', args = ['--rate=50'] }";
    for (spec, reason) in [
        (
            format!(
                "[[step]]\nsessions = 30\nsql = 'LISTEN c'\n{}",
                pgbench("NOTIFY other", "clients = 1")
            ),
            "idle sessions do part of the work",
        ),
        (format!("[[step]]\nbackground = 'l'\n{paced}\n{busy}"), "in the background sleeps"),
        (
            format!("[[step]]\nbackground = 'l'\nshell = 'sleep 1'\n{busy}"),
            "a program runs in the background",
        ),
        (
            format!(
                "{STANDBY}[[step]]\nbackground = 'l'\non = 'replica'\nsql = 'SELECT pg_sleep(0.01)'\n{busy}"
            ),
            "sleeps or waits",
        ),
        (
            format!("{late}{}", step("INSERT INTO t VALUES (1)", "catch_up = 'replica'")),
            "sleeps or waits",
        ),
    ] {
        assert_alternates(&row(&format!("{TABLE}{spec}"), ""), reason, 0.0);
    }
}

#[test]
fn arm_stands_still_while_another_runs_an_unmeasured_step() {
    // The load adds a row every 10 ms, and both arms together sleep for two seconds.
    let spec = format!(
        "{TABLE}[[step]]\nbackground = 'l'\nsql = 'INSERT INTO t SELECT 1 FROM pg_sleep(0.01)'\n[[step]]\nsql = 'SELECT pg_sleep(1)'\n\
         [[step]]\nstop = 'l'\n{}",
        step("SELECT count(*) FROM t", "metric = 'result'\nrepeat = 2")
    );
    let row = row(&spec, "--method interleave");
    let counts = ["baseline_samples", "arm_samples"].map(|key| row[key][0].as_f64().unwrap());
    assert!(row["method"] == "interleave" && counts.iter().all(|it| *it < 140.0), "{row}");
}

#[test]
fn lags_of_two_followers_do_not_add_up() {
    let follower = |name| format!("[[server]]\nname = '{name}'\ndelay = '200ms'\n");
    let subscribe = |name| {
        format!(
            "[[setup]]\non = '{name}'\nsql = \"CREATE SUBSCRIPTION {name} CONNECTION 'service=primary' PUBLICATION p\"\n"
        )
    };
    let spec = format!(
        "{}{}[[setup]]\nsql = 'CREATE PUBLICATION p'\n{}{}[[step]]\nmeasure = 'm'\ncatch_up = ['a', 'b']\nrepeat = 3",
        follower("a"),
        follower("b"),
        subscribe("a"),
        subscribe("b")
    );
    let report =
        Sandbox::new().run(&spec, &format!("--base {} --pairs 1", installation())).exits(0).json();
    assert!((0.095..0.19).contains(&medians_of(&report, "m")[0]), "{report}");
}

#[test]
fn subscriber_is_seen_to_catch_up_long_before_its_next_flush() {
    let job = format!(
        "run logical-apply --base {} --set rows=10 --set updates=1 --pairs 6",
        installation()
    );
    let report = Sandbox::new().json(&job);
    assert!(medians_of(&report, "apply")[0] < 0.05, "{report}");
}
