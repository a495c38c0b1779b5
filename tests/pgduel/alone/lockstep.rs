//! Lockstep, the pacer and pinning, which only Linux has.

mod cores;

use super::memory::LARGE;
use super::methods::{BUSY, assert_alternates, assert_busier_arm_is_charged_more, block, row};
use super::timeshare::{pgbench, psql};
use crate::support::*;
use nix::sys::signal::Signal;

#[test]
fn busy_backends_run_in_lockstep_with_a_cross_check_and_other_measures_do_not() {
    let others = "[[step]]\nmeasure = 'nap'\nsql = 'SELECT pg_sleep(0.01)'\n";
    let spec = two_arms(&(step(&format!("BEGIN; {}; COMMIT", block(BUSY)), "repeat = 2") + others));
    let report = Sandbox::new().run(&spec, "--pairs 2 --control").exits(0).json();
    let rows = &report["comparisons"];
    assert_eq!(
        (texts(rows, "arm"), texts(rows, "method")),
        (["two", "control"].repeat(2), vec!["lockstep", "lockstep", "alternate", "alternate"])
    );
    let check = &rows[0]["cross_check"];
    assert!(check["method"] == "alternate" || check["slice_seconds"] == 0.064, "{check}");
    assert_eq!(numbers(&check["arm_samples"]).len(), 1);
    assert_busier_arm_is_charged_more(&rows[0]);
}

#[test]
fn statement_ends_neither_at_an_early_notice_nor_at_its_first_rows() {
    let early = row(&step(&block(&format!("RAISE NOTICE 'early'; {BUSY}")), ""), "");
    assert_eq!(early["method"], "lockstep");
    assert_busier_arm_is_charged_more(&early);
    // The last row fails, which only a client that reads them all can see.
    let rows = "SELECT repeat('x', 100), 1 / (400000 * ${x} - n + ${last}) FROM generate_series(1, 400000 * ${x}) n";
    let spec = two_arms(&format!("[params]\nlast = [1, 0]\n{}", step(rows, "")));
    let report = Sandbox::new().run(&spec, "--pairs 1").exits(1).says("division by zero").json();
    assert_eq!(texts(&report["points"], "state"), ["done", "failed"]);
}

#[test]
fn steps_run_with_over_a_thousand_descriptors_open() {
    let sandbox = Sandbox::new();
    let hog = r#"exec bash -c 'ulimit -n 4096; for n in {10..1100}; do eval "exec $n</dev/null"; done; exec "$@"' - "$@""#;
    sandbox.script("hog", hog).write("spec.toml", two_arms(&step(&block(BUSY), "")));
    let hog = sandbox.path("hog").display().to_string();
    // The servers inherit them too.
    let words = "run spec.toml --pairs 1 --setting max_files_per_process=3000 --format json";
    let mut command = sandbox.command_under(&[&hog], words);
    let report = Running::start(&mut command).finish().exits(0).json();
    assert_eq!(report["comparisons"][0]["method"], "lockstep");
}

fn status(pid: i32, key: &str) -> Option<String> {
    let text = std::fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    Some(text.lines().find_map(|line| line.strip_prefix(key))?.trim().to_owned())
}

/// Starts a job that goes on for long, and returns once one of its backends is stopped.
fn caught_in_lockstep(sandbox: &Sandbox, wrapper: &[&str]) -> (Running, i32) {
    sandbox.write("spec.toml", two_arms(&step(&block(BUSY), "")));
    let run = Running::start(
        &mut sandbox.command_under(wrapper, "run spec.toml --pairs 1000 --method lockstep"),
    );
    let is_stopped = |pid: &i32| status(*pid, "State:").is_some_and(|state| state.starts_with('T'));
    (
        run,
        wait_until("a stopped backend", || {
            sandbox.workers("state").into_iter().map(|(pid, _)| pid).find(is_stopped)
        }),
    )
}

#[test]
fn no_stopped_backend_outlives_pgduel() {
    for signal in [Signal::SIGINT, Signal::SIGKILL] {
        let sandbox = Sandbox::new();
        caught_in_lockstep(&sandbox, &[]).0.stop(signal);
        wait_until("the servers to be gone", || sandbox.workers("state").is_empty().then_some(()));
    }
}

#[test]
fn backends_stay_within_the_cpu_set_that_pgduel_was_given() {
    let own = status(std::process::id() as i32, "Cpus_allowed_list:").unwrap();
    let (first, last) =
        (own.split(['-', ',']).next().unwrap(), own.rsplit(['-', ',']).next().unwrap());
    for (allowed, expected) in [(&*own, last), (first, first)] {
        let sandbox = Sandbox::new();
        let (_run, _) = caught_in_lockstep(&sandbox, &["taskset", "-c", allowed]);
        let stopped_on = |(pid, _): (i32, String)| {
            let text = std::fs::read_to_string(format!("/proc/{pid}/status"))
                .ok()
                .filter(|text| text.contains("State:\tT"))?;
            Some(text.split_once("Cpus_allowed_list:\t")?.1.lines().next()?.to_owned())
        };
        assert_eq!(
            wait_until("a stopped backend", || sandbox
                .workers("state")
                .into_iter()
                .find_map(stopped_on)),
            expected
        );
    }
}

/// Returns the cores of a stopped backend and of a stopped pgbench, once there are such.
fn caught_in_timeshare(sandbox: &Sandbox, options: &str) -> (Running, [String; 2]) {
    sandbox.write("spec.toml", two_arms(&pgbench("SELECT 1", "clients = 2")));
    let run = sandbox.start(&format!("run spec.toml --pairs 1000 {options}"));
    let cores = ["[local]", "pgbench --"].map(|name| {
        let stopped_on = |(pid, line): (i32, String)| {
            let text = std::fs::read_to_string(format!("/proc/{pid}/status")).ok();
            let text = text.filter(|text| line.contains(name) && text.contains("State:\tT"))?;
            Some(text.split_once("Cpus_allowed_list:\t")?.1.lines().next()?.to_owned())
        };
        wait_until(name, || sandbox.workers("state").into_iter().find_map(stopped_on))
    });
    (run, cores)
}

#[test]
fn whole_arms_keep_to_the_given_cores_and_none_stays_stopped_after_pgduel() {
    let own = status(std::process::id() as i32, "Cpus_allowed_list:").unwrap();
    let (first, last) =
        (own.split(['-', ',']).next().unwrap(), own.rsplit(['-', ',']).next().unwrap());
    for (signal, [server, client]) in
        [(Signal::SIGINT, [last, first]), (Signal::SIGKILL, [first, last])]
    {
        let sandbox = Sandbox::new();
        let (run, cores) = caught_in_timeshare(
            &sandbox,
            &format!("--server-cores {server} --client-cores {client}"),
        );
        assert_eq!(cores, [server, client]);
        run.stop(signal);
        wait_until("the arms to be gone", || sandbox.workers("state").is_empty().then_some(()));
    }
    Sandbox::new()
        .pgduel("run grant-revoke --server-cores 1000")
        .exits(2)
        .says("pgduel may use only");
}

#[test]
fn fallback_is_pinned_too_and_the_report_says_what_few_cores_leave_untested() {
    let sandbox = Sandbox::new();
    let spec = two_arms(
        "[[step]]\nmeasure = 'm'\npgbench = { script = \"SELECT 1;\\n\\\\sleep 1 ms\", clients = 80, transactions = 1 }",
    );
    let report = sandbox.run(&spec, "--pairs 1").exits(0).json();
    let row = &report["comparisons"][0];
    assert!(row["method"] == "alternate" && row["cores"]["server"].is_array(), "{row}");
    assert!(notes(&report, "contention-untested"));
    assert!(sandbox.pgduel("report 1 --full").stdout.contains("server on "));
}

#[test]
fn calibrate_gives_the_noise_of_every_method() {
    let sandbox = Sandbox::new();
    let run = sandbox.pgduel(&format!(
        "calibrate --base {} --pairs 2 --set rows=300k --format json",
        installation()
    ));
    let calibration = run.json();
    assert_eq!(
        texts(&calibration["methods"], "method"),
        ["alternate", "interleave", "lockstep", "timeshare"]
    );
    assert_fields_kept("calibrate", [&calibration]);
    let noise = &calibration["methods"][0];
    assert!(noise["sd"].as_f64().unwrap() > 0.0 && noise["resolves"].as_f64().unwrap() > 0.0);
    assert!(calibration["conditions"]["other_load"].is_number());
    let known = calibration["known_answers"].as_array().unwrap();
    // Other tests may keep the cores too busy for timeshare.
    let unproven: Vec<_> = known.iter().filter(|it| it["right"] == false).collect();
    assert!(unproven.iter().all(|it| it["withheld"]["code"] == "cores-shared"), "{unproven:?}");
    run.exits(i32::from(!unproven.is_empty()));
    let taken_by = |asked| {
        known.iter().filter(|it| it["asked"] == asked).map(|it| &it["method"]).collect::<Vec<_>>()
    };
    assert_eq!(taken_by("lockstep"), ["lockstep", "alternate", "alternate", "alternate"]);
    assert_eq!(taken_by("timeshare"), ["timeshare", "alternate", "timeshare", "alternate"]);
}

#[test]
fn calibrate_fails_on_a_host_that_gets_a_known_answer_wrong() {
    let sandbox = Sandbox::new();
    let report = "echo 'number of transactions actually processed: 40/40'; echo 'tps = 100.0 (without initial connection time)'";
    sandbox.altered_installation("odd", "pgbench", report).write(
        "spec.toml",
        "arm = [{ name = 'a', source = 'odd' }]\n".to_owned() + &step("SELECT 1", ""),
    );
    let run = sandbox.pgduel("calibrate spec.toml --pairs 1 --method alternate").exits(1);
    let wrong: Vec<_> = run.stdout.lines().filter(|line| line.contains("WRONG")).collect();
    assert!(matches!(wrong[..], [only] if only.contains("pgbench")), "{}", run.stdout);
}

#[test]
fn auto_takes_turns_while_the_arms_fit_and_then_a_pacer_with_the_plain_result_beside_it() {
    let sandbox = Sandbox::new();
    let read = "[[step]]\nsql = 'SELECT count(*) FROM t'\n";
    let spec = two_arms(&format!("{LARGE}{read}{}", step(&block(BUSY), "repeat = 3")));
    let row = |memory| {
        sandbox.run(&spec, &format!("--pairs 1 --memory {memory}")).exits(0).json()["comparisons"]
            [0]
        .take()
    };
    assert_eq!(row("200MB")["method"], "lockstep");
    let paced = row("100MB");
    assert_eq!(paced["method"], "pacer", "{paced}");
    assert!(paced["method_reason"].as_str().unwrap().contains("do not fit"));
    assert_busier_arm_is_charged_more(&paced);
    assert_ne!(numbers(&paced["plain"]["arm_samples"]), numbers(&paced["arm_samples"]));
    assert!(sandbox.pgduel("report 2 --full").stdout.contains("without the pacer"));
    assert_eq!(sandbox.workers("state"), []);
}

#[test]
fn pacer_runs_the_steps_in_miniature_where_it_can_roll_them_back() {
    let setup = "[params]\nn = 2_000_000\n[[setup]]\nsql = 'CREATE TABLE t(k int PRIMARY KEY); CREATE TABLE size AS SELECT ${n} n'\n";
    let work = block(
        "INSERT INTO t VALUES (1); FOR n IN 1..${x * x} * (TABLE size) LOOP s := s # n; END LOOP;",
    );
    for (first, said) in [
        ("SELECT", "the pacer runs the steps at n="),
        ("BEGIN; COMMIT", "a fixed query, because its steps end a transaction"),
        ("VACUUM t", "VACUUM cannot run inside a transaction block"),
    ] {
        let sandbox = Sandbox::new();
        let spec = two_arms(&format!(
            "{setup}[settings]\nfsync = 'off'\n[[step]]\nsql = '{first}'\n{}",
            step(&work, "")
        ));
        let report = sandbox.run(&spec, "--pairs 1 --method pacer").exits(0).json();
        assert_eq!(report["comparisons"][0]["method"], "pacer", "{report}");
        assert_busier_arm_is_charged_more(&report["comparisons"][0]);
        let log = sandbox.pgduel("logs 1").stdout;
        assert!(log.contains(said), "{log}");
    }
}

#[test]
fn rounds_that_keep_reading_from_the_disk_get_no_verdict() {
    let sandbox = Sandbox::on_disk();
    sandbox.shell("head -c 50000000 /dev/zero >file; sync file");
    // From the fifth on, samples count.
    let read = format!(
        "[ $({}) -lt 5 ] || dd if={} of=/dev/null bs=1M iflag=direct",
        sandbox.counter(),
        sandbox.path("file").display()
    );
    let late = format!("[[step]]\nsql = \"COPY (SELECT WHERE false) TO PROGRAM '{read}'\"\n");
    let sum = step("SELECT sum(n) FROM t", "metric = 'result'\nrepeat = 2");
    let spec = two_arms(&format!("{}{late}{sum}[sampling]\nslice = '1s'", super::memory::LARGE));
    let report = sandbox.run(&spec, "--pairs 1 --method interleave --memory 200MB").exits(0).json();
    assert_eq!(withheld(&report), ["disk-reads"]);
}

#[test]
fn work_that_ends_by_the_clock_is_not_paced() {
    let spin = block("WHILE clock_timestamp() < t + '200 ms' LOOP END LOOP;");
    let row = row(&step(&spin, ""), "--method pacer");
    assert_eq!(row["method"], "alternate", "{row}");
    assert!(row["warnings"].as_str().unwrap().contains("method-refused"), "{row}");
}

#[test]
fn cold_read_alternates_though_the_kernel_reads_ahead() {
    use std::{io::Write, os::unix::fs::PermissionsExt};
    // The sandbox may be in memory.
    let mut file = tempfile::Builder::new()
        .permissions(PermissionsExt::from_mode(0o644))
        .tempfile_in("/var/tmp")
        .unwrap();
    file.write_all(&b"a line of text\n".repeat(2_000_000)).unwrap();
    file.as_file().sync_all().unwrap();
    let path = file.path().display();
    let evict = format!(
        "[[step]]\nsql = \"COPY (SELECT WHERE false) TO PROGRAM 'dd iflag=nocache count=0 if={path}'\"\n"
    );
    let read = psql(&format!("SELECT length(pg_read_binary_file('{path}'))"));
    assert_alternates(&row(&(evict + &read), ""), "reads from the disk", 0.0);
}
