//! A large suite, and the cost of counters.

use crate::{Lab, describe, number, parts::runs, rows, verdict};
use serde_json::{Value, json};
use std::time::Instant;

fn table(rows: usize) -> String {
    format!(
        "[[setup]]\nsql = 'CREATE TABLE t AS SELECT generate_series(1, {rows}) n; VACUUM ANALYZE t'\n\
    [[step]]\nsql = 'SET max_parallel_workers_per_gather = 0; SELECT count(*) FROM t'\n"
    )
}

pub(crate) fn hundred_queries(lab: &Lab) {
    for query in 1..=100 {
        lab.sandbox.write(
            &format!("suite/{query:03}.sql"),
            format!("SELECT n % {query}, count(*) FROM t GROUP BY 1"),
        );
    }
    let spec =
        runs(1, &format!("{}[[step]]\nmeasure = 'query'\nqueries = 'suite'", table(135_000)));
    // Builds the server, which is not part of the ten minutes.
    lab.run_text(&runs(1, &crate::support::step("SELECT", "")), "--pairs 1");
    let start = Instant::now();
    let (report, seconds) = (lab.run_text(&spec, ""), start.elapsed().as_secs());
    let summary = &report["summaries"][0];
    let [change, low, high] = ["change", "low", "high"].map(|key| 100.0 * number(summary, key));
    println!("  a query takes {:.1} ms", 1e3 * number(&report["measurements"][100], "median"));
    println!(
        "  {} rows hold a verdict",
        rows(&report).iter().filter(|row| row["holds_among_rows"] == true).count()
    );
    verdict(
        format!(
            "{change:+.2}% ({low:+.2} to {high:+.2}) from {} rounds, in {seconds} s",
            summary["pairs"]
        ),
        change - low <= 1.0 && high - change <= 1.0 && seconds <= 600,
        "within 1 point each way, in 10 minutes",
    );
}

/// All steps do the same, and each follows a run that warms the caches. They have counters, or a
/// pause before them, or neither, in ABBA order, and neighbours make a pair.
pub(crate) fn cost_of_counters(lab: &Lab) {
    let counters = "counters = ['wal-bytes', 'wal-records', 'buffers', 'reads', 'writes', 'temp-bytes', 'cpu']";
    for (rows, pairs) in [(20_000, 10), (160_000, 15)] {
        let change = |before, keys| change_of_time(lab, rows, pairs, before, keys);
        let (counted, paused) = (change("", counters), change("; SELECT pg_sleep(0.005)", ""));
        println!("  {rows} rows, {:.1} ms", 1e3 * number(&counted, "seconds"));
        println!("    after a pause of 5 ms: {}", describe(&paused));
        verdict(describe(&counted), number(&counted, "change").abs() < 0.005, "under 0.5%");
    }
}

fn change_of_time(lab: &Lab, rows: usize, pairs: usize, before: &str, keys: &str) -> Value {
    const STEPS: usize = 100;
    let sql = "SELECT n % 7, count(*) FROM t GROUP BY 1";
    let step = |number: usize| {
        let (before, keys) = if matches!(number % 4, 1 | 2) { (before, keys) } else { ("", "") };
        format!(
            "[[step]]\nsql = '{sql}{before}'\n[[step]]\nmeasure = 'm{number}'\nsql = '{sql}'\n{keys}\n"
        )
    };
    let spec = table(rows) + &(0..STEPS).map(step).collect::<String>();
    let report = lab.run_text(&spec, &format!("--pairs {pairs}"));
    let samples = |number| {
        let row = report["measurements"]
            .as_array()
            .unwrap()
            .iter()
            .find(|row| row["measure"] == format!("m{number}"));
        crate::support::numbers(&row.unwrap()["samples"])
    };
    let [plain, counted] = [[0, 3], [1, 2]].map(|places| {
        (0..STEPS).filter(|it| places.contains(&(it % 4))).flat_map(samples).collect::<Vec<_>>()
    });
    let logs: Vec<_> =
        plain.iter().zip(&counted).map(|(plain, counted)| (counted / plain).ln()).collect();
    let change = pgduel_model::stats::median(&logs).unwrap().exp_m1();
    let error = 1.25 * pgduel_model::stats::pair_deviation(&plain, &counted).unwrap()
        / (logs.len() as f64).sqrt();
    json!({ "seconds": pgduel_model::stats::median(&plain), "change": change, "low": change - 2.0 * error, "high": change + 2.0 * error, "baseline_samples": plain, "arm_samples": counted })
}
