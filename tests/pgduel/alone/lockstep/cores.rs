//! The cores that the user sets hold wherever something is timed.

use crate::alone::methods::{BUSY, assert_alternates, block};
use crate::alone::timeshare::pgbench;
use crate::support::*;

fn cores_in(status: &str) -> String {
    status.split_once("Cpus_allowed_list:\t").unwrap().1.lines().next().unwrap().to_owned()
}

/// The first and the last of this process's.
fn two_cores() -> [String; 2] {
    let all = cores_in(&read("/proc/self/status"));
    [all.split(['-', ',']).next(), all.rsplit(['-', ',']).next()].map(|it| it.unwrap().to_owned())
}

fn spin_on(core: &str) -> Running {
    let mut spin = std::process::Command::new("taskset");
    Running::start(spin.args(["--cpu-list", core, "sh", "-c", "while :; do :; done"]))
}

/// Runs `steps` with `NOTE` in a block, and returns the report and the backend's cores at each of those.
fn noted(steps: &str, options: &str) -> (serde_json::Value, Vec<String>) {
    let sandbox = Sandbox::new();
    sandbox.shell("mkdir -m 777 notes");
    let note = format!(
        "EXECUTE format('COPY (SELECT pg_read_file(%L)) TO %L CSV', '/proc/self/status', '{}/' || to_char(t, 'YYYYMMDDHH24MISSUS') || pg_backend_pid());",
        sandbox.path("notes").display()
    );
    let report = sandbox.run(&two_arms(&steps.replace("NOTE", &note)), options).exits(0).json();
    let names = sandbox.shell("ls notes");
    let cores = names.lines().map(|name| cores_in(&read(sandbox.path("notes").join(name))));
    (report, cores.collect())
}

#[test]
fn cross_check_of_lockstep_keeps_to_the_servers_cores() {
    let [_, server] = two_cores();
    // Long enough that writing the note is no notable wait.
    let work = step(&block(&format!("NOTE {BUSY} {BUSY}")), "");
    let (report, cores) =
        noted(&work, &format!("--server-cores {server} --method lockstep --pairs 2"));
    let row = &report["comparisons"][0];
    assert_eq!([&row["method"], &row["cross_check"]["method"]], ["lockstep", "alternate"]);
    assert_eq!(numbers(&row["cross_check"]["arm_samples"]).len(), 1);
    // Those of three pairs, after the trial's.
    assert_eq!(cores[cores.len() - 6..], [&*server; 6]);
}

#[test]
fn timed_start_is_on_the_servers_cores() {
    let [_, server] = two_cores();
    let steps = format!(
        "[[step]]\nserver = 'crash'\n[[step]]\nmeasure = 'm'\nserver = 'start'\n[[step]]\nsql = '''{}'''",
        block("NOTE")
    );
    let (_, cores) = noted(&steps, &format!("--server-cores {server} --pairs 1"));
    assert_eq!(cores[cores.len() - 2..], [&*server; 2]);
}

#[test]
fn pgbench_has_a_thread_for_each_of_the_clients_cores() {
    let [first, last] = two_cores();
    let both = format!("{first},{last}");
    for (client, threads) in [(&first, 1), (&both, if first == last { 1 } else { 2 })] {
        let sandbox = Sandbox::new();
        sandbox.write("spec.toml", two_arms(&pgbench("SELECT 1", "clients = 4")));
        let run = sandbox.start(&format!("run spec.toml --pairs 1000 --client-cores {client}"));
        let line = wait_until("pgbench", || {
            let mut lines = sandbox.workers("state").into_iter().map(|(_, line)| line);
            lines.find(|line| line.contains("--jobs="))
        });
        run.stop(nix::sys::signal::Signal::SIGINT);
        assert!(line.contains(&format!("--jobs={threads} ")), "{line}");
    }
}

#[test]
fn whole_arms_get_no_verdict_on_cores_that_another_program_keeps_busy() {
    let [_, server] = two_cores();
    let spinning = spin_on(&server);
    let (report, _) =
        noted(&pgbench(&block(BUSY), "clients = 1"), &format!("--server-cores {server} --pairs 1"));
    spinning.stop(nix::sys::signal::Signal::SIGKILL);
    assert_eq!(
        (texts(&report["comparisons"], "method"), withheld(&report)),
        (vec!["timeshare"], vec!["cores-shared"])
    );
}

#[test]
fn work_that_ends_by_the_clock_is_noticed_though_other_load_ends_before_the_rehearsal() {
    let ([_, core], sandbox) = (two_cores(), Sandbox::new());
    let spin = block("WHILE clock_timestamp() < t + '500 ms' LOOP END LOOP;");
    sandbox.write("spec.toml", two_arms(&step(&spin, "")));
    let spinning = [(); 2].map(|()| spin_on(&core));
    let words = "run spec.toml --pairs 1 --method pacer --format json";
    let run = Running::start(&mut sandbox.command_under(&["taskset", "--cpu-list", &core], words));
    run.says("trial of turns");
    spinning.into_iter().for_each(|it| drop(it.stop(nix::sys::signal::Signal::SIGKILL)));
    assert_alternates(&run.finish().exits(0).json()["comparisons"][0], "it ends by the clock", 0.5);
}
