//! The further measures of a step: `counters`, `outputs`, and pgbench's `latency` and `timeline`.

use super::node::{Names, Node, Table, choose};
use super::{Result, SpecError, measure};
use crate::plan::{Action, Better, Counter, Measure, Metric, Step};

/// Each with its unit.
const COUNTERS: [(&str, (&Counter, &str)); 9] = [
    ("wal-bytes", (&Counter::WalBytes, "bytes")),
    ("wal-records", (&Counter::WalRecords, "records")),
    ("buffers", (&Counter::Buffers, "blocks")),
    ("reads", (&Counter::Reads, "blocks")),
    ("writes", (&Counter::Writes, "blocks")),
    ("temp-bytes", (&Counter::TempBytes, "bytes")),
    ("cpu", (&Counter::Cpu, "s")),
    ("instructions", (&Counter::Instructions, "")),
    ("cycles", (&Counter::Cycles, "")),
];

/// `typed` are the command line's counters, which go with every step that can have them.
pub(super) fn read(
    step: &Step,
    table: &Table,
    typed: &[String],
    names: &Names,
) -> Result<Vec<Measure>> {
    let of_pgbench = |key| table.get("pgbench").and_then(|it| it.child(key));
    let (counters, outputs) = (table.get("counters"), table.get("outputs"));
    let (latency, timeline) = (of_pgbench("latency"), of_pgbench("timeline"));
    let Some(own) = &step.measure else {
        let unused = counters.or(outputs).or(latency).or(timeline);
        return unused.map_or(Ok(Vec::new()), |node| Err(node.needs_measure()));
    };
    outputs.into_iter().try_for_each(|node| measure::prints(node, &step.action))?;
    if step.server_verb().is_some() {
        let cause = "counters are read from a running server, so they do not go with `server`";
        return counters.map_or(Ok(Vec::new()), |node| Err(node.key_error(cause)));
    }
    let mut all = Vec::new();
    for item in latency.map(Node::items).unwrap_or_default() {
        all.push(percentile(item, step, names)?);
    }
    let worst =
        Measure { better: Better::Higher, ..Measure::new("worst".into(), Metric::Worst, "tps") };
    all.extend(timeline.map(|_| worst));
    for item in outputs.map(Node::items).unwrap_or_default() {
        all.push(output(item, names)?);
    }
    for item in counters.map(Node::items).unwrap_or_default() {
        all.push(match item.is_table() {
            true => by_sql(item, names)?,
            false => known(&item.text(names)?).map_err(|cause| item.error(cause))?,
        });
    }
    for word in typed.iter().filter(|_| step.load_name().is_none()).flat_map(|list| list.split(','))
    {
        let counter = known(word).map_err(|cause| SpecError::new(format!("--counter: {cause}")))?;
        if !all.contains(&counter) {
            all.push(counter);
        }
    }
    for extra in &mut all {
        extra.name = format!("{}: {}", own.name, extra.name);
        if step.runs_for_a_time() && matches!(extra.metric, Metric::Counter(_)) {
            extra.unit += "/tx";
        }
    }
    Ok(all)
}

/// Why one of the step's counters would be wrong, if so.
pub(super) fn unreliable_counter(step: &Step, all: &[Step]) -> Option<String> {
    let is_beside_load = !step.loads_beside(all).is_empty();
    let mut earlier = all.iter().filter(|it| it.number < step.number && it.on == step.on);
    let has_sessions = earlier.any(|it| matches!(it.action, Action::Sessions { count: 1.., .. }));
    step.extras.iter().find_map(|extra| {
        let cause = match &extra.metric {
            Metric::Counter(Counter::Sql(_)) => return None,
            Metric::Counter(_) if is_beside_load => "would count the background step's work too",
            Metric::Counter(counter) if counter.is_from_statistics() && !step.waits.is_empty() => {
                "would count the wait's own queries, and miss what replication reports late. Wait in a step of its own"
            }
            Metric::Counter(counter) if counter.is_from_statistics() && has_sessions => {
                "would count what the idle sessions report seconds later"
            }
            _ => return None,
        };
        Some(format!("the counter `{}` {cause}", extra.name))
    })
}

fn output(item: Node, names: &Names) -> Result<Measure> {
    let table = item.table(&["name", "pattern", "unit", "better"])?;
    let (Some(name), Some(pattern)) = (table.get("name"), table.get("pattern")) else {
        return Err(item.error("each of `outputs` needs a `name` and a `pattern`"));
    };
    let unit = table.read("unit", |node| node.title(names))?.unwrap_or_default();
    let better = table.read("better", |node| node.choice(&measure::DIRECTIONS, names))?;
    Ok(Measure {
        better: better.unwrap_or(Better::Lower),
        ..Measure::new(name.title(names)?, Metric::Output(measure::pattern(pattern, names)?), &unit)
    })
}

fn known(word: &str) -> Result<Measure, String> {
    let (counter, unit) = choose("counter", word, &COUNTERS)?;
    Ok(Measure::new(word.to_owned(), Metric::Counter(counter.clone()), unit))
}

fn by_sql(item: Node, names: &Names) -> Result<Measure> {
    let table = item.table(&["name", "sql", "unit"])?;
    let (Some(name), Some(sql)) = (table.get("name"), table.get("sql")) else {
        return Err(item.error("a counter of your own needs a `name` and `sql`"));
    };
    let text = sql.text(names)?;
    if crate::sql::split(&text).map_err(|error| sql.error(error.to_string()))?.len() != 1 {
        return Err(sql.error("a counter's `sql` is one query, which gives a number"));
    }
    let unit = table.read("unit", |node| node.title(names))?.unwrap_or_default();
    Ok(Measure::new(name.title(names)?, Metric::Counter(Counter::Sql(text)), &unit))
}

fn percentile(item: Node, step: &Step, names: &Names) -> Result<Measure> {
    if step.action.pgbench().is_some_and(|it| it.has_option("--latency-limit")) {
        return Err(item.error(
            "--latency-limit drops the slowest transactions, so it does not go with `latency`",
        ));
    }
    let percent =
        item.scalar(names)?.to_string().parse::<f64>().ok().filter(|it| (1.0..=100.0).contains(it));
    let percent = percent.ok_or_else(|| {
        item.error("`latency` lists percentiles from 1 to 100, such as [50, 99.9]")
    })?;
    Ok(Measure::new(format!("p{percent}"), Metric::Latency(percent), "s"))
}
