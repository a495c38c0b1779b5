//! A workload for each built-in function, from the list that `scripts/list-calls` writes.

use super::{Workload, table};
use indexmap::IndexMap;

const CALLS: &str = include_str!("../../library/calls.tsv");
const SAMPLES: &str = include_str!("../../library/samples.tsv");
/// Each takes about a millisecond.
const CALLS_IN_A_BUNDLE: usize = 50;
/// They need no tables.
pub(super) const FIXTURE: &str = "empty";

fn rows<const N: usize>(text: &str) -> impl Iterator<Item = [&str; N]> {
    let lines = text.lines().filter(|line| !line.is_empty() && !line.starts_with('#'));
    lines
        .map(|line| Vec::from_iter(line.split('\t')).try_into().expect("a line has all its fields"))
}

pub(super) fn singly_and_in_bundles() -> (Vec<Workload>, Vec<Workload>) {
    let samples: IndexMap<_, _> = rows(SAMPLES).map(|[set, a, b, c]| (set, [a, b, c])).collect();
    let (mut single, mut by_version) = (Vec::new(), IndexMap::<u32, Vec<String>>::new());
    for [name, since, times, expression, sets] in rows(CALLS) {
        // With several rows of arguments, the planner cannot fold the call.
        let row = |row: usize| {
            let cell = |(column, set): (usize, &str)| {
                let kind = set.split(':').next().unwrap_or(set);
                format!("({})::{kind}", samples[set][(row + column) % 3])
            };
            format!("({})", Vec::from_iter(sets.split(',').enumerate().map(cell)).join(", "))
        };
        let columns = Vec::from_iter(sets.split(',').zip('a'..).map(|(_, it)| it.to_string()));
        let sql = format!(
            "SELECT {expression} FROM (VALUES {}) v({}), generate_series(1, {times})",
            [0, 1, 2].map(row).join(", "),
            columns.join(", ")
        );
        let since = since.parse().expect("a version is a number");
        single.push(workload(format!("calls/{name}"), since, &sql, "auto".into()));
        by_version.entry(since).or_default().push(sql);
    }
    by_version.sort_keys();
    let mut bundles = Vec::new();
    for (since, all) in &by_version {
        for (number, own) in (1..).zip(all.chunks(CALLS_IN_A_BUNDLE)) {
            let repeat = (CALLS_IN_A_BUNDLE / own.len()) as i64;
            let name = format!("calls/bundle-{since}-{number}");
            bundles.push(workload(name, *since, &own.join(";\n"), repeat.into()));
        }
    }
    (single, bundles)
}

fn workload(name: String, since: u32, sql: &str, repeat: toml::Value) -> Workload {
    let step = table([("measure", name.clone().into()), ("sql", sql.into()), ("repeat", repeat)]);
    Workload { name, since, fixture: FIXTURE.into(), steps: vec![step] }
}
