//! The costs of docs/scale.md, each against the by-hand way. Arguments choose parts by name; with none, all run.

#[allow(dead_code, unused_imports, reason = "the tests use the rest")]
#[path = "../tests/support/mod.rs"]
mod support;

use serde_json::Value;
use std::time::{Duration, Instant};
use support::{Running, Sandbox, project, read, tarball, texts};

/// usage: by-hand INSTALLATION (start | create | stop)
const BY_HAND: &str = r#"
set -e
[ "$(id -u)" != 0 ] || exec runuser -u nobody -- "$0" "$@"
bin=$1/bin; here=$(cd "$(dirname "$0")/usual" && pwd); cd "$here"
case $2 in
start)
  "$bin/initdb" -N -U postgres -A trust --no-locale data >/dev/null
  seq 100000 | sed 's/.*/CREATE TABLE t_&();/' >create.sql
  "$bin/pg_ctl" -s -D data -l log -o "-c listen_addresses= -k $here -c fsync=off -c autovacuum=off" start ;;
create) "$bin/psql" -Xq -h "$here" -U postgres -f create.sql ;;
stop) "$bin/pg_ctl" -s -D data -m immediate stop; mv data "old-$$" ;;
esac
"#;

const TABLES: &str = r#"
params.tables = 1
settings = { fsync = "off", autovacuum = "off" }
setup = [{ each = "CREATE TABLE t_${i}()", count = "${tables}" }]
step = [{ measure = "GRANT", sql = "GRANT SELECT ON ALL TABLES IN SCHEMA public TO PUBLIC" }]
"#;

struct Job {
    report: Value,
    log: Vec<String>,
    peak_megabytes: f64,
}

impl Job {
    fn run(sandbox: &Sandbox, words: &str) -> Self {
        let running = Running::start(
            &mut sandbox.command(&format!("run {words} --base {} --format json", base())),
        );
        let (status, mut peak_megabytes) = (format!("/proc/{}/status", running.pid()), 0.0);
        // A process that has exited no longer has this line.
        while let Some((_, rest)) = read(&status).split_once("VmHWM:") {
            peak_megabytes = first_number(rest) / 1024.0;
            std::thread::sleep(Duration::from_millis(200));
        }
        let report = running.finish().exits(0).json();
        let log = sandbox.json(&format!("logs {}", report["job"].as_str().unwrap()));
        Self {
            log: texts(&log, "line").into_iter().map(str::to_owned).collect(),
            report,
            peak_megabytes,
        }
    }

    fn seconds(&self, phase: &str) -> f64 {
        self.report["hosts"][0]["seconds"][phase].as_f64().unwrap()
    }

    fn after(&self, text: &str) -> &str {
        self.log
            .iter()
            .find_map(|line| line.split_once(text))
            .unwrap_or_else(|| panic!("no {text} in {:?}", self.log))
            .1
    }
}

/// `create` and `reset` can do without a build, if they are given an installation.
fn base() -> String {
    std::env::var("PGDUEL_BENCH_BASE").unwrap_or_else(|_| tarball())
}

fn first_number(text: &str) -> f64 {
    text.trim_start()
        .split(|c: char| !c.is_ascii_digit() && c != '.')
        .next()
        .unwrap()
        .parse()
        .unwrap()
}

fn timed(sandbox: &Sandbox, script: &str) -> f64 {
    sandbox.shell("sync");
    let start = Instant::now();
    sandbox.shell(script);
    start.elapsed().as_secs_f64()
}

fn verdict(figure: String, is_met: bool, target: &str) {
    println!("  => {figure} (target: {target}) {}", if is_met { "met" } else { "MISSED" });
}

fn second_arm(job: &Job, most: f64) {
    let [scratch, incremental] =
        ["from scratch in ", "incrementally in "].map(|text| first_number(job.after(text)));
    let share = 100.0 * incremental / scratch;
    verdict(
        format!("the second arm builds in {incremental} s, {share:.1}% of {scratch} s"),
        share <= most,
        &format!("at most {most}%"),
    );
}

fn meson(sandbox: &Sandbox) {
    let patch = project("examples/patches/one-scan-grant.patch");
    let words = format!("grant-revoke --meson --patch {patch} --set tables=50 --pairs 1");
    second_arm(&Job::run(sandbox, &words), 10.0);
}

/// Needs a folder in which nothing has been built.
fn rerun(sandbox: &Sandbox) {
    let patch = read(project("examples/patches/one-scan-grant.patch"));
    let [first, second] =
        [("v1", patch.clone()), ("v2", patch.replacen("\n+\t", "\n+\t/* v2 */ ", 1))].map(
            |(name, text)| {
                Job::run(
                    sandbox.write(name, text),
                    &format!("grant-revoke --patch {name} --pairs 1 --method alternate"),
                )
            },
        );
    second_arm(&first, 8.0);
    let [first, second] = [first, second].map(|job| job.seconds("build") + job.seconds("fixture"));
    let share = 100.0 * second / first;
    verdict(
        format!("the next version takes {second:.1} s to prepare, {share:.1}% of {first:.0} s"),
        share <= 10.0,
        "at most 10%",
    );
}

fn create(sandbox: &Sandbox) {
    sandbox.write(
        "create.toml",
        TABLES.replace("GRANT SELECT ON ALL TABLES IN SCHEMA public TO PUBLIC", "SELECT 1"),
    );
    let run = |size| {
        let job = Job::run(sandbox, &format!("create.toml --set tables={size} --pairs 1"));
        // Kept until the end, since ext4 is slow to reuse inodes that were just freed.
        sandbox.shell("mv state/work/*/fixtures $(mktemp -d old-XXXXXX)");
        let seconds = first_number(job.after("setup 1 took "));
        println!(
            "  {size} tables: {seconds} s, {:.1} s with initdb and the snapshot; peak memory {:.0} MB",
            job.seconds("fixture"),
            job.peak_megabytes
        );
        (seconds, job)
    };
    let installation =
        run("10").1.log.iter().find_map(|line| support::built_at(line)).unwrap_or_else(base);
    sandbox.script("by-hand", BY_HAND).shell("mkdir -m 777 usual");
    // Alternately, since one run of either can be off by a quarter.
    let round = |_| {
        sandbox.shell(&format!("./by-hand {installation} start"));
        let usual = timed(sandbox, &format!("./by-hand {installation} create"));
        sandbox.shell(&format!("./by-hand {installation} stop; sync"));
        println!("  100k tables through psql: {usual:.2} s");
        (usual, run("100k").0)
    };
    let (usual, small): (Vec<_>, Vec<_>) = (0..3).map(round).unzip();
    let [usual, small] = [usual, small].map(|all| pgduel_model::stats::median(&all).unwrap());
    let (large, job) = run("1M");
    verdict(
        format!("psql takes {usual:.1} s, {:.2} times as long", usual / small),
        usual / small >= 2.2,
        "at least 2.2",
    );
    let growth = large / small / 10.0;
    verdict(format!("the time per table grows {growth:.2} times"), growth <= 1.3, "at most 1.3");
    verdict(
        format!("pgduel's memory peaks at {:.0} MB", job.peak_megabytes),
        job.peak_megabytes < 150.0,
        "under 150 MB",
    );
}

fn reset(sandbox: &Sandbox) {
    sandbox.write("reset.toml", TABLES).json("gc");
    let job = Job::run(sandbox, "reset.toml --set tables=200k --pairs 6");
    let own = first_number(job.after("a reset took "));
    let usual = timed(sandbox, "cp -a state/work/*/fixtures/*/data copy; rm -r copy");
    let share = 100.0 * own / usual;
    verdict(
        format!("a reset takes {own:.2} s, {share:.1}% of {usual:.1} s"),
        share <= 15.0,
        "at most 15%",
    );
}

fn main() {
    let sandbox = Sandbox::new();
    let chosen: Vec<_> =
        std::env::args().skip(1).filter(|argument| argument != "--bench").collect();
    let parts =
        [("rerun", rerun as fn(&Sandbox)), ("meson", meson), ("create", create), ("reset", reset)];
    assert!(
        chosen.iter().all(|name| parts.iter().any(|(known, _)| known == name)),
        "the parts are rerun, meson, create and reset"
    );
    for (name, part) in parts {
        if chosen.is_empty() || chosen.iter().any(|wanted| wanted == name) {
            println!("{name}");
            part(&sandbox);
        }
    }
}
