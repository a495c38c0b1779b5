//! What a step measures, and what it must give.

use super::node::{Names, Node, Table, choose};
use super::{Result, workload::action};
use crate::Value;
use crate::plan::{Action, Better, EXPLAIN_TIMERS, Expect, Measure, Metric};

pub(super) const DIRECTIONS: [(&str, Better); 2] =
    [("lower", Better::Lower), ("higher", Better::Higher)];

/// Refuses a key that reads a number from what this step would print.
pub(super) fn prints(node: Node, work: &Action) -> Result<()> {
    match work.inner() {
        Action::Program(_) | Action::Shell(_) => Ok(()),
        _ => Err(node.error("only a program or a shell has output to read a number from")),
    }
}

pub(super) fn measure(table: &Table, work: &Action, names: &Names) -> Result<Option<Measure>> {
    let Some(name) = table.read("measure", |node| node.title(names))? else {
        let unused = ["metric", "unit", "better", "optional"].iter().find_map(|key| table.get(key));
        return unused.map_or(Ok(None), |node| Err(node.needs_measure()));
    };
    let given = table.read("metric", |node| match (metric(node, names)?, work) {
        _ if work.pgbench().is_some() => {
            Err(node.error("pgbench's metric is always its TPS; remove `metric`"))
        }
        (metric @ Metric::Output(_), _) => prints(node, work).map(|()| metric),
        (metric, _) if metric != Metric::Time && !matches!(work, Action::Sql(_)) => Err(node
            .error(match prints(node, work) {
                Ok(()) => "a program's only metrics are `time` and `output`, as are a shell's",
                Err(_) => "this step's only metric is `time`",
            })),
        (Metric::Explain(_), _)
            if table
                .get("expect")
                .is_some_and(|it| expect(it, names, true).ok() != Some(Expect::Different)) =>
        {
            Err(node.error("EXPLAIN gives no rows to `expect`; check them in another step"))
        }
        (metric, _) => Ok(metric),
    })?;
    let is_pgbench = work.pgbench().is_some();
    let metric = given.unwrap_or(if is_pgbench { Metric::Tps } else { Metric::Time });
    let known_unit = match metric {
        _ if metric.is_count() => None,
        Metric::Time | Metric::Explain(_) | Metric::Latency(_) => Some(("s", "seconds")),
        Metric::PeakMemory => Some(("bytes", "bytes")),
        Metric::Tps | Metric::Worst => Some(("tps", "transactions a second")),
        Metric::Result | Metric::Notice(_) | Metric::Output(_) | Metric::Counter(_) => None,
    };
    let unit = table.read("unit", |node| match (node.title(names)?, known_unit) {
        (unit, Some((known, words))) if unit != known => {
            Err(node.error(format!("this metric is always in {words}; remove `unit`")))
        }
        (unit, _) => Ok(unit),
    })?;
    Ok(Some(Measure {
        name,
        metric,
        unit: unit.unwrap_or_else(|| known_unit.unwrap_or_default().0.to_owned()),
        better: table
            .read("better", |node| node.choice(&DIRECTIONS, names))?
            .unwrap_or(if is_pgbench { Better::Higher } else { Better::Lower }),
        optional: table.read("optional", Node::flag)?.unwrap_or(false),
        member: None,
    }))
}

fn metric(node: Node, names: &Names) -> Result<Metric> {
    if !node.is_table() {
        let word = node.text(names)?;
        if ["notice", "explain", "output"].contains(&&*word) {
            return Err(node.error(format!("write this as `metric = {{ {word} = '...' }}`")));
        }
        let metrics = [
            ("time", &Metric::Time),
            ("result", &Metric::Result),
            ("peak-memory", &Metric::PeakMemory),
        ];
        return choose("metric", &word, &metrics).cloned().map_err(|message| node.error(message));
    }
    let keys = ["notice", "explain", "output"];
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
    pattern(kind, names).map(if kind.key == "output" { Metric::Output } else { Metric::Notice })
}

/// One that captures a number.
pub(super) fn pattern(node: Node, names: &Names) -> Result<String> {
    let text = node.text(names)?;
    let pattern = regex::Regex::new(&text).map_err(|error| node.error(error.to_string()))?;
    if pattern.captures_len() != 2 {
        return Err(
            node.error("the pattern needs exactly one group, around the number: 'took ([\\d.]+)'")
        );
    }
    Ok(text)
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
