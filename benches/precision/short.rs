//! Short statements, with no option but the arms and the work.

use crate::parts::count;
use crate::{Lab, describe, number, rows, support, verdict};
use serde_json::Value;
use std::time::Instant;

const TABLE: &str = "CREATE TABLE t AS SELECT n, md5(n::text) s FROM generate_series(1, 40000) n; CREATE INDEX ON t(n); ANALYZE t";

/// On one installation, whose arms have 100 and 100 + `more` as their var `percent`. Also gives the seconds.
fn run(lab: &Lab, more: u32, steps: &str) -> (Value, f64) {
    let arms = format!(
        "arm = [{{ name = 'a', vars.percent = 100 }}, {{ name = 'b', vars.percent = {} }}]",
        100 + more
    );
    lab.sandbox.write("short.toml", format!("{arms}\nsetup = [{{ sql = '{TABLE}' }}]\n{steps}"));
    let start = Instant::now();
    let report = lab.json(&format!("run short.toml --base {}", support::installation()));
    (report, start.elapsed().as_secs_f64())
}

fn steps(statements: &[&str]) -> String {
    let step = |(number, sql)| {
        format!("[[step]]\nmeasure = 'm{number}'\nsql = '{sql}'\nrepeat = 'auto'\n")
    };
    statements.iter().enumerate().map(step).collect()
}

const STATEMENTS: [&str; 3] = [
    "SELECT s FROM t WHERE n = 77",
    "SELECT max(s) FROM t WHERE n < ${30 * percent}",
    "SELECT count(*) FROM t a JOIN t b USING (s) WHERE a.n < ${120 * percent} AND b.n < ${120 * percent}",
];

fn runs_in_which(
    lab: &Lab,
    more: u32,
    statements: &[&str],
    holds: fn(&Value, f64) -> bool,
) -> usize {
    let one = |_: &usize| {
        let (report, seconds) = run(lab, more, &steps(statements));
        println!("  in {seconds:.0} s");
        for row in rows(&report) {
            let time = 1e6 * row["baseline_samples"][0].as_f64().unwrap();
            println!("    {time:.0} us x {}, {}: {}", row["repeat"], describe(row), row["verdict"]);
        }
        rows(&report).iter().all(|row| holds(row, seconds))
    };
    (0..10).filter(one).count()
}

pub(crate) fn identical(lab: &Lab) {
    let same = runs_in_which(lab, 0, &STATEMENTS, |row, seconds| {
        row["verdict"] == "same" && seconds <= 30.0
    });
    verdict(format!("all within 2% in {same} of 10 runs"), same >= 9, "at least 9, in 30 s each");
}

pub(crate) fn more_work(lab: &Lab) {
    let called = runs_in_which(lab, 3, &STATEMENTS[1..], |row, _| row["verdict"] == "worse");
    verdict(format!("3% more work is worse in {called} of 10 runs"), called >= 9, "at least 9");
}

pub(crate) fn forty_queries(lab: &Lab) {
    let query = |n| format!("queries.q{n} = 'SELECT max(s) FROM t WHERE n % {} > 0'\n", 40 + n);
    let (report, seconds) = run(
        lab,
        0,
        &format!("[[step]]\nmeasure = 'm'\n{}", (0..40).map(query).collect::<String>()),
    );
    let median = |of: fn(&Value) -> f64| {
        pgduel_model::stats::median(&Vec::from_iter(rows(&report).iter().map(of))).unwrap()
    };
    println!(
        "  a query takes {:.1} ms",
        median(|row| 1e3 * row["baseline_samples"][0].as_f64().unwrap())
    );
    let width = median(|row| 100.0 * (number(row, "high") - number(row, "low")));
    verdict(
        format!("the median interval is {width:.1} points wide, after {seconds:.0} s"),
        width < 3.0 && seconds <= 120.0,
        "under 3, in 2 minutes",
    );
}

/// Each join's hash table has some megabytes.
pub(crate) fn large_joins(lab: &Lab) {
    let joins =
        Vec::from_iter((0..10).map(|n| {
            format!("SELECT count(*) FROM t a JOIN t b USING (s) WHERE b.n > {}", 1000 * n)
        }));
    let steps = steps(&Vec::from_iter(joins.iter().map(String::as_str)));
    let (report, _) = run(
        lab,
        0,
        &format!("params.run = {:?}\nsampling.pairs = 12\n{steps}", Vec::from_iter(0..10)),
    );
    let overruled = count(&report, |row| row["cross_check"].get("overruled").is_some());
    verdict(
        format!("turns are given up in {overruled} of {} rows", rows(&report).len()),
        overruled <= 2,
        "at most 2 of 100",
    );
    let excluding = count(&report, |row| number(row, "low") > 0.0 || number(row, "high") < 0.0);
    verdict(format!("{excluding} intervals exclude zero"), excluding <= 9, "at most 9 of 100");
}
