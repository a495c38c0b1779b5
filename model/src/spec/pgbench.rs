//! A step's `pgbench`.

use super::node::{Names, Node, Table};
use super::workload::{Reader, action};
use super::{Result, pgbench_args};
use crate::limits;
use crate::plan::{Pgbench, PgbenchScript};

const KEYS: [&str; 12] = [
    "script",
    "file",
    "builtin",
    "scripts",
    "clients",
    "threads",
    "seconds",
    "transactions",
    "protocol",
    "latency",
    "timeline",
    "args",
];
const BUILTINS: [&str; 3] = ["tpcb-like", "simple-update", "select-only"];
const PROTOCOLS: [&str; 3] = ["simple", "extended", "prepared"];
/// pgbench's own limit.
const MAX_SCRIPTS: usize = 128;

fn one_of(node: Node, words: [&str; 3], names: &Names) -> Result<String> {
    node.choice(&words.map(|word| (word, word)), names).map(str::to_owned)
}

impl Reader<'_> {
    pub(super) fn pgbench(
        &mut self,
        node: Node,
        names: &Names,
        times: Option<u64>,
    ) -> Result<Pgbench> {
        let table = node.table(&KEYS)?;
        let count = |key, most| table.read(key, |node| Ok(node.integer(1..=most, names)? as u64));
        if let Some(second) = table.get("seconds").and(table.get("transactions")) {
            return Err(second.key_error("give `seconds` or `transactions`, not both"));
        }
        let words =
            table.sections("args").into_iter().map(|item| Ok(item.scalar(names)?.to_string()));
        let args = pgbench_args::spelled_out(words.collect::<Result<_>>()?);
        let pgbench = Pgbench {
            script: self.pgbench_script(node, &table, &KEYS[..4], names, times)?,
            clients: count("clients", limits::PGBENCH_CLIENTS)?.unwrap_or(1),
            threads: count("threads", limits::PGBENCH_CLIENTS)?,
            seconds: count("seconds", 30 * 86_400)?.unwrap_or(5),
            transactions: count("transactions", i32::MAX.into())?,
            protocol: table
                .read("protocol", |node| one_of(node, PROTOCOLS, names))?
                .unwrap_or_else(|| "simple".into()),
            args: args.map_err(|cause| table.get("args").unwrap_or(node).error(cause))?,
            timeline_seconds: table
                .read("timeline", |node| node.seconds(0.01..=3600.0, "from 10ms to 1h", names))?,
        };
        let intervals = pgbench.timeline_seconds.map(|length| pgbench.seconds as f64 / length);
        let is_sound = |count: f64| (1.0..=limits::INTERVALS as f64).contains(&count);
        match table.get("timeline").filter(|_| table.get("seconds").is_some()) {
            Some(node) if !intervals.is_some_and(is_sound) => {
                let message = format!(
                    "`seconds` must hold from 1 to {} of these intervals",
                    limits::INTERVALS
                );
                Err(node.error(message).of_values())
            }
            _ => Ok(pgbench),
        }
    }

    fn pgbench_script(
        &mut self,
        node: Node,
        table: &Table,
        keys: &[&str],
        names: &Names,
        times: Option<u64>,
    ) -> Result<PgbenchScript> {
        let given = action(node, table, keys)?;
        match given.key {
            "builtin" => return one_of(given, BUILTINS, names).map(PgbenchScript::Builtin),
            "scripts" => {}
            _ => return Ok(PgbenchScript::Text(self.template(given, names, times)?.0)),
        }
        let mut all = Vec::new();
        for item in given.items() {
            let table = item.table(&["script", "file", "builtin", "weight"])?;
            let weight = table.read("weight", |node| node.integer(0..=1_000_000, names))?;
            all.push((
                self.pgbench_script(item, &table, &KEYS[..3], names, times)?,
                weight.unwrap_or(1) as u64,
            ));
        }
        if all.len() > MAX_SCRIPTS || all.iter().all(|(_, weight)| *weight == 0) {
            let message = format!(
                "`scripts` lists up to {MAX_SCRIPTS}, and at least one has a weight over 0"
            );
            return Err(given.error(message).of_values());
        }
        Ok(PgbenchScript::Mix(all))
    }
}
