//! However a job ends, no server is left, and finished points are kept.

use crate::support::*;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

/// The first point is quick. The second hangs until the file `go` exists.
pub(crate) fn gated_spec(sandbox: &Sandbox) -> String {
    let gate = sandbox.path("go");
    let wait = format!(
        "[[step]]\nwhen.n = 2\nsql = \"COPY (SELECT) TO PROGRAM 'cat; until [ -e {} ]; do sleep 0.1; done'\"\n",
        gate.display()
    );
    two_arms(&format!(
        "[params]\nn = [1, 2]\n[sampling]\npairs = 2\n{wait}{}",
        step("SELECT random() + 1", "metric = 'result'")
    ))
}

#[test]
fn ctrl_c_leaves_no_server_and_the_job_resumes_from_its_finished_points() {
    let sandbox = Sandbox::new();
    let run = sandbox.write("spec.toml", gated_spec(&sandbox)).start("run spec.toml --format json");
    sandbox.worker("state", "COPY");
    run.says("point 1/2 (n=1) is done");
    assert!(run.says("  m, two: ").ends_with("%, unclear"));
    let cancelled = run.stop(Signal::SIGINT).exits(130).says("pgduel resume 1").json();
    assert_eq!(sandbox.workers("state"), []);
    assert_eq!(texts(&cancelled["points"], "state"), ["done", "cancelled"]);

    let resumed = sandbox.write("go", "").json("resume 1");
    assert_eq!(texts(&resumed["points"], "state"), ["done", "done"]);
    assert_eq!(resumed["comparisons"][0], cancelled["comparisons"][0]);
}

#[test]
fn timeout_fails_the_point_and_leaves_no_server() {
    let sandbox = Sandbox::new();
    let spec = two_arms(&format!(
        "[sampling]\ntimeout = '1s'\n{}",
        step("DO $$BEGIN LOOP END LOOP; END$$", "")
    ));
    sandbox
        .run(&spec, "")
        .exits(1)
        .says("step 1 (m): `DO $$BEGIN LOOP END LOOP; END$$`: timed out");
    assert_eq!(sandbox.workers("state"), []);
}

#[test]
fn next_start_cleans_up_after_kill_9() {
    let sandbox = Sandbox::new();
    let run = sandbox.write("spec.toml", gated_spec(&sandbox)).start("run spec.toml");
    let backend = sandbox.worker("state", "COPY");
    // Stopped, they cannot react to their parent's death, as on a system with no signal for that.
    let postmaster = sandbox.worker("state", "bin/postgres -D");
    let sockets = std::fs::read_link(sandbox.path("state/work/sockets")).unwrap();
    for pid in [backend, postmaster] {
        kill(Pid::from_raw(pid), Signal::SIGSTOP).unwrap();
    }
    run.stop(Signal::SIGKILL);

    sandbox.write("go", "").run(&two_arms(&step("SELECT 1", "")), "--pairs 1").exits(0);
    assert_eq!((sandbox.workers("state"), sockets.exists()), (vec![], false));
    let killed = sandbox.json("report 1");
    assert_eq!(
        (killed["state"].as_str(), texts(&killed["points"], "state")[0]),
        (Some("failed"), "done")
    );
    assert_eq!(sandbox.json("resume 1")["comparisons"][0], killed["comparisons"][0]);
}

#[test]
fn server_of_a_shell_ends_with_kill_9_or_else_at_the_next_start() {
    let sandbox = Sandbox::new();
    let script = "pg_basebackup -c fast -D copy && pg_ctl -D copy -w -l log -o \"-k $PGHOST -p 6000 -h ''\" start && sleep 603";
    sandbox.write("shell.toml", format!("[[step]]\nmeasure = 'm'\nshell = '''{script}'''"));
    let start = || {
        let run = sandbox.start(&format!("run shell.toml --base {}", installation()));
        wait_until("the shell's server", || {
            sandbox.workers("state").iter().any(|(_, line)| line == "sleep 603").then_some(())
        });
        run
    };
    start().stop(Signal::SIGKILL);
    wait_until("all servers to end", || sandbox.workers("state").is_empty().then_some(()));

    let run = start();
    let lifeline = format!(
        "ps -A -o ppid,pid,args | awk '$1 == {} && /end-marked/ {{ print $2 }}'",
        run.pid()
    );
    kill(Pid::from_raw(sandbox.shell(&lifeline).parse().unwrap()), Signal::SIGKILL).unwrap();
    run.stop(Signal::SIGKILL);
    sandbox.worker("state", "-D copy");
    sandbox.run(&two_arms(&step("SELECT 1", "")), "--pairs 1").exits(0);
    assert_eq!(sandbox.workers("state"), []);
}

#[test]
fn ctrl_c_ends_every_process_of_a_build() {
    let sandbox = Sandbox::new();
    let run = sandbox
        .small_source("source", "sleep 601 & sleep 602")
        .start("run grant-revoke --base source");
    sandbox.worker("state", "sleep 601");
    run.stop(Signal::SIGINT).exits(130);
    wait_until("the build to be gone", || sandbox.workers("state").is_empty().then_some(()));
}

#[test]
fn resume_keeps_the_finished_pairs_of_an_unfinished_point_however_often_it_is_stopped() {
    let sandbox = Sandbox::new();
    // Each sample gives its number, and the fifth and the eighth hang.
    let count = format!(
        "CREATE TEMP TABLE sample(n int); COPY sample FROM PROGRAM '{}';\
         SELECT pg_sleep(600) FROM sample WHERE n IN (5, 8); TABLE sample",
        sandbox.counter()
    );
    sandbox.write("spec.toml", two_arms(&step(&count, "metric = 'result'")));
    for (command, hanging) in [("run spec.toml --pairs 4 --method alternate", 5), ("resume 1", 8)] {
        let run = sandbox.start(command);
        wait_until("a sample to hang", || {
            (read(sandbox.path("counter")).len() == hanging).then_some(())
        });
        run.stop(Signal::SIGINT);
        assert!(sandbox.json("report 1")["hosts"][0]["conditions"]["other_load"].is_number());
    }
    let report = sandbox.json("resume 1");
    let [one, two] =
        ["baseline_samples", "arm_samples"].map(|key| numbers(&report["comparisons"][0][key]));
    let firsts: Vec<_> = one.iter().zip(two).map(|(one, two)| one.min(two)).collect();
    assert_eq!(firsts, [1.0, 3.0, 6.0, 9.0]);
    assert!(
        notes(&report, "pairs-kept")
            && report["notes"].to_string().contains("kept the 3 of its pairs")
    );
}
