//! The figures and targets of docs/figures.md. Arguments choose parts by name; with none, all run.

mod cache;
mod history;
mod hyperfine;
mod large;
mod layouts;
mod parts;
mod progress;
mod review;
mod short;
mod suites;
#[allow(dead_code, unused_imports, reason = "the tests use the rest")]
#[path = "../../tests/support/mod.rs"]
mod support;
mod whole_arms;

use serde_json::Value;
use support::{Sandbox, numbers, texts};

type Part = fn(&Lab);

const PARTS: [(&str, Part); 32] = [
    ("short", short::identical),
    ("short-loss", short::more_work),
    ("short-suite", short::forty_queries),
    ("large-joins", short::large_joins),
    ("grant", parts::grant),
    ("notice", parts::notice),
    ("identical", |lab| parts::identical(lab, &["lockstep", "interleave", "alternate"])),
    ("loop", parts::longer_loop),
    ("doubling", parts::doubled_loop),
    ("cache", |lab| cache::trap(lab, cache::NEAR)),
    ("cache-apart", |lab| cache::trap(lab, cache::APART)),
    ("slices", cache::slices),
    ("counted", parts::counted_share),
    ("layouts", layouts::unused_code),
    ("placeholders", large::placeholders),
    ("scarce-memory", large::scarce_memory),
    ("paced-loop", large::paced_loop),
    ("paced-identical", |lab| parts::identical(lab, &["pacer"])),
    ("timeshare", whole_arms::noise),
    ("timeshare-loop", whole_arms::more_work),
    ("timeshare-identical", whole_arms::identical),
    ("timeshare-changes", whole_arms::large_changes),
    ("timeshare-waits", whole_arms::waits),
    ("timeshare-load", whole_arms::other_load),
    ("history", history::planted_changes),
    ("history-read", history::long_series),
    ("review-losses", review::losses),
    ("review-harmless", review::harmless),
    ("library", review::library),
    ("progress", progress::estimates),
    ("suite", suites::hundred_queries),
    ("counters", suites::cost_of_counters),
];

/// Runs jobs in a folder that lasts, so that builds are made once.
struct Lab {
    sandbox: Sandbox,
    dir: String,
}

impl Lab {
    fn json(&self, words: &str) -> Value {
        // A test's patience would not last for the longest parts.
        let mut command =
            self.sandbox.command(&format!("{words} --format json --dir {}", self.dir));
        let output = command.output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        serde_json::from_slice(&output.stdout).unwrap()
    }

    /// A job on PostgreSQL 18, built from source.
    fn run(&self, spec: &str, options: &str) -> Value {
        self.json(&format!("run {spec} --base {} {options}", support::tarball()))
    }

    fn run_text(&self, spec: &str, options: &str) -> Value {
        self.sandbox.write("spec.toml", spec);
        self.run("spec.toml", options)
    }

    fn log(&self, report: &Value) -> Vec<String> {
        let log = self.json(&format!("logs {}", report["job"].as_str().unwrap()));
        texts(&log, "line").into_iter().map(str::to_owned).collect()
    }

    /// Where a job's arms are installed.
    fn installations(&self, report: &Value) -> Vec<String> {
        self.log(report).iter().filter_map(|line| support::built_at(line)).collect()
    }
}

fn rows(report: &Value) -> &[Value] {
    report["comparisons"].as_array().unwrap()
}

fn number(row: &Value, key: &str) -> f64 {
    row[key].as_f64().unwrap()
}

/// What the method asked for gave, even if its cross-check overruled it.
fn as_asked(row: &Value) -> &Value {
    row["cross_check"].get("overruled").unwrap_or(row)
}

fn deviation(row: &Value) -> f64 {
    pgduel_model::stats::pair_deviation(
        &numbers(&row["baseline_samples"]),
        &numbers(&row["arm_samples"]),
    )
    .unwrap()
}

fn overlap([one, other]: [&Value; 2]) -> bool {
    number(one, "low") <= number(other, "high") && number(other, "low") <= number(one, "high")
}

fn describe(row: &Value) -> String {
    let [change, low, high] =
        ["change", "low", "high"].map(|key| row[key].as_f64().map(|it| 100.0 * it));
    // The four pairs of a cross-check have none.
    let interval = low.zip(high).map(|(low, high)| format!(" ({low:+.1} to {high:+.1})"));
    let slice = row["slice_seconds"]
        .as_f64()
        .map(|seconds| format!(" {} ms", seconds * 1e3))
        .unwrap_or_default();
    let (method, pairs) =
        (row["method"].as_str().unwrap_or("plain"), numbers(&row["arm_samples"]).len());
    format!(
        "{method}{slice}, {pairs} pairs: {:+.1}%{}, SD {:.2}%",
        change.unwrap(),
        interval.unwrap_or_default(),
        100.0 * deviation(row)
    )
}

fn verdict(figure: String, is_met: bool, target: &str) {
    println!("  => {figure} (target: {target}) {}", if is_met { "met" } else { "MISSED" });
}

fn main() {
    let dir = std::env::var("PGDUEL_BENCH_DIR").unwrap_or_else(|_| "/var/tmp/pgduel-bench".into());
    let lab = Lab { sandbox: Sandbox::new(), dir };
    let chosen: Vec<_> =
        std::env::args().skip(1).filter(|argument| argument != "--bench").collect();
    for name in
        if chosen.is_empty() { PARTS.map(|(name, _)| name.to_owned()).into() } else { chosen }
    {
        let (_, part) = PARTS
            .iter()
            .find(|(known, _)| *known == name)
            .unwrap_or_else(|| panic!("there is no part {name}"));
        println!("{name}");
        part(&lab);
    }
}
