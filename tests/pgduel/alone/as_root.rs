//! A Linux host without what a Mac lacks, which takes a mount namespace.

use super::methods::{BUSY, assert_busier_arm_is_charged_more, block};
use super::timeshare::psql;
use crate::support::*;

#[test]
fn methods_of_a_mac_give_the_right_answers_without_scheduler_statistics_and_pinning() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "cores.c",
        "int sched_getaffinity(void) { return -1; }\nint sched_setaffinity(void) { return -1; }\n",
    );
    sandbox.shell("cc -shared -fPIC -o cores.so cores.c");
    sandbox.script(
        "mac",
        "mount --bind /dev/null /proc/$$/schedstat && LD_PRELOAD=$PWD/cores.so exec \"$@\"",
    );
    let measured = |name, sql: &str, keys| {
        format!("[[step]]\nmeasure = '{name}'\nsql = '''{sql} '''\n{keys}\n")
    };
    let steps = [
        measured("long", &block(&BUSY.repeat(3)), ""),
        // Long enough that the delays of a busy host do not outweigh it.
        measured("short", &block(&BUSY.replace("3_000_000", "200_000")), "repeat = 'auto'"),
        measured("sleep", "SELECT pg_sleep(0.03 * ${x * x})", ""),
        psql(&block(&BUSY.repeat(2))),
    ];
    sandbox.write("spec.toml", two_arms(&steps.concat()));
    let mut command = sandbox
        .command_under(&["unshare", "--mount", "./mac"], "run spec.toml --pairs 2 --format json");
    let report = Running::start(&mut command).finish().exits(0).json();
    assert_eq!(
        texts(&report["comparisons"], "method"),
        ["timeshare", "interleave", "alternate", "timeshare"],
        "{:?}",
        texts(&report["comparisons"], "method_reason")
    );
    for row in report["comparisons"].as_array().unwrap() {
        assert_busier_arm_is_charged_more(row);
        assert!(row["clock"] == "wall" && row.get("cores").is_none(), "{row}");
    }
}
