//! What a step measures, and what it must give.

use super::node::{Names, Node, Table, choose};
use super::{Result, workload::action};
use crate::Value;
use crate::plan::{Action, Better, EXPLAIN_TIMERS, Expect, Measure, Metric};

pub(super) fn measure(table: &Table, work: &Action, names: &Names) -> Result<Option<Measure>> {
    let Some(name) = table.read("measure", |node| node.title(names))? else {
        let unused = ["metric", "unit", "better", "optional"].iter().find_map(|key| table.get(key));
        return unused.map_or(Ok(None), |node| Err(node.needs_measure()));
    };
    let given = table.read("metric", |node| match (metric(node, names)?, work) {
        (_, Action::Pgbench(_)) => {
            Err(node.error("pgbench's metric is always its TPS; remove `metric`"))
        }
        (metric, Action::Program(_) | Action::Shell(_) | Action::Server(_))
            if metric != Metric::Time =>
        {
            Err(node.error("a program's only metric is `time`, as is a shell's or the server's"))
        }
        (Metric::Explain(_), _)
            if table
                .get("expect")
                .is_some_and(|it| expect(it, names, true).ok() != Some(Expect::Different)) =>
        {
            Err(node.error("EXPLAIN gives no rows to `expect`; check them in another step"))
        }
        (metric, _) => Ok(metric),
    })?;
    let is_pgbench = matches!(work, Action::Pgbench(_));
    let metric = given.unwrap_or(if is_pgbench { Metric::Tps } else { Metric::Time });
    let known_unit = match metric {
        _ if metric.is_count() => None,
        Metric::Time | Metric::Explain(_) | Metric::Latency(_) => Some(("s", "seconds")),
        Metric::PeakMemory => Some(("bytes", "bytes")),
        Metric::Tps => Some(("tps", "transactions a second")),
        Metric::Result | Metric::Notice(_) | Metric::Counter(_) => None,
    };
    let unit = table.read("unit", |node| match (node.title(names)?, known_unit) {
        (unit, Some((known, words))) if unit != known => {
            Err(node.error(format!("this metric is always in {words}; remove `unit`")))
        }
        (unit, _) => Ok(unit),
    })?;
    let directions = [("lower", Better::Lower), ("higher", Better::Higher)];
    Ok(Some(Measure {
        name,
        metric,
        unit: unit.unwrap_or_else(|| known_unit.unwrap_or_default().0.to_owned()),
        better: table
            .read("better", |node| node.choice(&directions, names))?
            .unwrap_or(if is_pgbench { Better::Higher } else { Better::Lower }),
        optional: table.read("optional", Node::flag)?.unwrap_or(false),
        member: None,
    }))
}

fn metric(node: Node, names: &Names) -> Result<Metric> {
    if !node.is_table() {
        let word = node.text(names)?;
        if word == "notice" || word == "explain" {
            return Err(node.error(format!("write this as `metric = {{ {word} = '...' }}`")));
        }
        let metrics = [
            ("time", &Metric::Time),
            ("result", &Metric::Result),
            ("peak-memory", &Metric::PeakMemory),
        ];
        return choose("metric", &word, &metrics).cloned().map_err(|message| node.error(message));
    }
    let keys = ["notice", "explain"];
    let kind = action(node, &node.table(&keys)?, &keys)?;
    let text = kind.text(names)?;
    if kind.key == "explain" {
        // EXPLAIN's fields have capitals. Whether another one exists shows only in a plan.
        let is_typo =
            |timer| strsim::osa_distance(&text.to_lowercase(), &str::to_lowercase(timer)) <= 2;
        if !text.starts_with(|c: char| c.is_ascii_uppercase())
            || EXPLAIN_TIMERS.into_iter().any(is_typo)
        {
            let hint = "\nAny other numeric field goes by its name in EXPLAIN's JSON, such as \"Shared Hit Blocks\".";
            choose("EXPLAIN field", &text, &EXPLAIN_TIMERS.map(|timer| (timer, ())))
                .map_err(|message| kind.error(message + hint))?;
        }
        return Ok(Metric::Explain(text));
    }
    let pattern = regex::Regex::new(&text).map_err(|error| kind.error(error.to_string()))?;
    if pattern.captures_len() != 2 {
        return Err(
            kind.error("the pattern needs exactly one group, around the number: 'took ([\\d.]+)'")
        );
    }
    Ok(Metric::Notice(text))
}

pub(super) fn expect(node: Node, names: &Names, has_counter: bool) -> Result<Expect> {
    if node.is_table() {
        return match node.table(&["same"])?.read("same", Node::flag)? {
            Some(true) => Ok(Expect::Same),
            Some(false) => Ok(Expect::Different),
            None => Err(node.error("`expect` is a value, `{ same = true }` or `{ same = false }`")),
        };
    }
    let text = match node.string() {
        Ok(text) => text.to_owned(),
        Err(_) => match node.scalar(names)? {
            Value::Bool(holds) => if holds { "t" } else { "f" }.to_owned(),
            number => number.to_string(),
        },
    };
    node.template_of(&text, names, has_counter).map(Expect::Value)
}
