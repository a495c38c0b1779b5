//! Timeshare, each time beside `alternate`.

use crate::parts::{count, runs};
use crate::{Lab, as_asked, describe, deviation, large::agree, number, rows, verdict};
use std::process::{Child, Command};
use std::time::Instant;

const PGBENCH: &str = "[settings]\nfsync = 'off'\nshared_buffers = '256MB'\n\
     [[setup]]\nprogram = ['pgbench', '--initialize', '--quiet', '--scale=5']\n";
const AGGREGATE: &str =
    "sql = 'SELECT count(*), sum(aid::numeric * bid) FROM pgbench_accounts'\nrepeat = 8";

fn measured(name: &str, keys: &str) -> String {
    format!("[[step]]\nmeasure = '{name}'\n{keys}\n")
}

fn pgbench(name: &str, options: &str, seconds: u32) -> String {
    measured(name, &format!("pgbench = {{ {options}, clients = 4, seconds = {seconds} }}"))
}

pub(crate) fn noise(lab: &Lab) {
    let steps = [
        pgbench("select-only", "builtin = 'select-only'", 2),
        measured("pg_dump", "program = ['pg_dump']\nrepeat = 3"),
        measured("parallel aggregate", AGGREGATE),
        pgbench("tpcb-like", "builtin = 'tpcb-like'", 2),
    ];
    let spec = runs(1, &(PGBENCH.to_owned() + &steps.concat()));
    let [auto, alternate] = ["auto", "alternate"]
        .map(|method| lab.run_text(&spec, &format!("--pairs 10 --method {method}")));
    for (auto, alternate) in rows(&auto).iter().zip(rows(&alternate)) {
        let slowdown = &auto["cross_check"]["slowdown"];
        println!("  {}; turns slow it by {slowdown}", auto["measure"]);
        println!("    {}\n    {}", describe(alternate), describe(as_asked(auto)));
        let (own, other) = (deviation(as_asked(auto)), deviation(alternate));
        let is_met = own <= other / 5.0 || own < 0.01;
        verdict(
            format!("{:.2} of alternate's SD", own / other),
            is_met,
            "at most 0.2, or under 1%",
        );
    }
}

/// Nearly all of a transaction's time is the loop's.
pub(crate) fn more_work(lab: &Lab) {
    let script = "script = 'DO $$DECLARE s int = 0; BEGIN FOR n IN 1..${50_000 + x * 1_000} LOOP s = s # n; END LOOP; END$$'";
    let spec = runs(1, &pgbench("loop", script, 1));
    // Builds the server, which is not part of the two minutes.
    lab.run_text(&spec, "--pairs 1");
    let is_called = |_: &usize| {
        let start = Instant::now();
        let (report, seconds) = (lab.run_text(&spec, ""), start.elapsed().as_secs());
        let row = &rows(&report)[0];
        println!("  {}: {}, in {seconds} s", describe(row), row["verdict"]);
        row["verdict"] == "worse" && seconds <= 120
    };
    let called = (0..10).filter(is_called).count();
    verdict(
        format!("2% more work is worse in {called} of 10 runs"),
        called >= 9,
        "at least 9, in 2 minutes each",
    );
}

pub(crate) fn identical(lab: &Lab) {
    let short = |round: u32| {
        [
            ("counted pgbench", "program = ['pgbench', '-nS', '-c4', '-t500']"),
            ("pg_dump", "program = ['pg_dump']"),
            ("aggregate", &AGGREGATE.replace("= 8", "= 3")),
        ]
        .map(|(name, keys)| measured(&format!("{name} {round}"), keys))
        .concat()
    };
    let steps =
        [pgbench("select-only", "builtin = 'select-only'", 1), short(1), short(2), short(3)];
    let spec = runs(10, &(PGBENCH.replace("scale=5", "scale=2") + &steps.concat()));
    let report = lab.run_text(&spec, "--pairs 6 --method timeshare");
    println!("  timeshare was used for {}", count(&report, |row| row["method"] == "timeshare"));
    let excluding = count(&report, |row| number(row, "low") > 0.0 || number(row, "high") < 0.0);
    verdict(
        format!("{excluding} of {} intervals exclude zero", rows(&report).len()),
        excluding <= 9,
        "at most 9 of 100",
    );
}

pub(crate) fn large_changes(lab: &Lab) {
    let arms = "[[arm]]\nname = 'a'\nvars = { protocol = 'extended', workers = 1 }\n\
                [[arm]]\nname = 'b'\nvars = { protocol = 'prepared', workers = 2 }\n";
    let steps = [
        pgbench(
            "prepared against extended",
            "builtin = 'select-only', protocol = '${protocol}'",
            1,
        ),
        "[[step]]\nsql = 'SET max_parallel_workers_per_gather = ${workers}'\n".into(),
        measured("2 workers against 1", AGGREGATE),
    ];
    let spec = [arms, PGBENCH, &steps.concat()].concat();
    let (auto, long) =
        (lab.run_text(&spec, "--pairs 8"), lab.run_text(&spec, "--pairs 40 --method alternate"));
    for (auto, long) in rows(&auto).iter().zip(rows(&long)) {
        agree(&auto["measure"].to_string(), [auto, long]);
        // The true ratio can drift between two jobs, and these pairs lie among the turns.
        println!("    its own cross-check: {}", describe(&auto["cross_check"]));
    }
}

/// The second arm waits twice as long, or as often.
pub(crate) fn waits(lab: &Lab) {
    let once = |name, script: &str| {
        measured(name, &format!("pgbench = {{ script = '''{script}''', seconds = 1 }}"))
    };
    let evict = "[[step]]\nsql = '''DO $$BEGIN EXECUTE format('COPY (SELECT) TO PROGRAM %L', \
                 'cat >/dev/null; dd iflag=nocache count=0 if=' || pg_relation_filepath('cold')); END$$'''\n";
    let steps = [
        once("\\sleep", "SELECT 1;\n\\sleep ${5 + 5 * x} ms"),
        once("pg_sleep", "SELECT pg_sleep(0.01 * ${1 + x})"),
        once(
            "fsync",
            "DO $$BEGIN FOR n IN 0..${9 + 10 * x} LOOP INSERT INTO log VALUES (n); COMMIT; END LOOP; END$$",
        ),
        measured(
            "--rate",
            "program = ['pgbench', '-nS', '--rate=${2000 - 1000 * x}', '-t', '500']",
        ),
        evict.into(),
        measured(
            "cold read",
            "program = ['psql', '-c', 'SELECT FROM cold LIMIT ${200_000 * (1 + x)} OFFSET 0']",
        ),
    ];
    let setup = "[[setup]]\nprogram = ['pgbench', '-iq']\n[[setup]]\n\
                 sql = 'CREATE TABLE log(n int); CREATE TABLE cold WITH (fillfactor = 10) AS SELECT generate_series(1, 400000)'\n";
    let spec = runs(1, &(setup.to_owned() + &steps.concat()));
    let [auto, alternate] = ["auto", "alternate"]
        .map(|method| lab.run_text(&spec, &format!("--pairs 6 --method {method}")));
    for (auto, alternate) in rows(&auto).iter().zip(rows(&alternate)) {
        agree(&format!("{}: {}", auto["measure"], auto["method_reason"]), [auto, alternate]);
    }
}

/// Twice the work, on a quiet host and beside a process that never leaves the server's core.
pub(crate) fn other_load(lab: &Lab) {
    let sql = "DO $$DECLARE s int = 0; BEGIN FOR n IN 1..${(1 + x) * 3_000_000} LOOP s = s # n; END LOOP; END$$";
    let script = sql.replace("3_000_000", "20_000");
    let steps = [
        measured("psql", &format!("program = ['psql', '-c', '{sql}']")),
        measured("pgbench", &format!("pgbench = {{ script = '{script}', seconds = 1 }}")),
    ];
    let spec = runs(1, &steps.concat());
    let run = || lab.run_text(&spec, "--pairs 12");
    let quiet = run();
    let spin = ["--cpu-list", "1", "sh", "-c", "while :; do :; done"];
    let busy = Busy(Command::new("taskset").args(spin).spawn().unwrap());
    let loaded = run();
    drop(busy);
    for (quiet, loaded) in rows(&quiet).iter().zip(rows(&loaded)) {
        let both = [quiet, loaded].map(as_asked);
        println!("  {}\n    {}\n    {}", quiet["measure"], describe(both[0]), describe(both[1]));
        println!("    cores {}, then {}: {}", quiet["cores"], loaded["cores"], loaded["verdict"]);
        // As a change of the time, also where the measure is a rate.
        let [quiet, loaded] = both.map(|row| number(row, "change").ln_1p().abs().exp());
        let points = 100.0 * (loaded - quiet);
        verdict(format!("{points:+.1} points"), points.abs() <= 5.0, "within 5");
    }
}

struct Busy(Child);

impl Drop for Busy {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).unwrap();
    }
}
