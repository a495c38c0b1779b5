//! `[[setup]]` and `[[step]]`.

use super::node::{Names, Node, Table, choose};
use super::{Inputs, SpecError, params::Grid};
use crate::plan::{Better, Measure, Metric, Stage, Step};
use crate::{Template, limits, sql};

const STAGE_KEYS: [&str; 6] = ["sql", "file", "each", "count", "repeat", "when"];
const STEP_KEYS: [&str; 10] = [
    "measure",
    "sql",
    "file",
    "connection",
    "repeat",
    "metric",
    "unit",
    "better",
    "optional",
    "when",
];

type Result<T> = std::result::Result<T, SpecError>;

/// Spells out the stages and steps, point by point.
pub(super) struct Reader<'a> {
    root: &'a Table<'a>,
    grid: &'a Grid,
    inputs: &'a mut dyn Inputs,
    bytes_so_far: u64,
}

impl<'a> Reader<'a> {
    pub(super) fn new(root: &'a Table<'a>, grid: &'a Grid, inputs: &'a mut dyn Inputs) -> Self {
        Self { root, grid, inputs, bytes_so_far: 0 }
    }

    pub(super) fn setup(&mut self, names: &Names) -> Result<Vec<Stage>> {
        self.sections("setup", &STAGE_KEYS, names, |reader, number, node, table| {
            reader.stage(number, node, table, names)
        })
    }

    /// Only the SQL sees `own`, the names with the arm's vars.
    pub(super) fn steps(&mut self, common: &Names, own: &Names) -> Result<Vec<Step>> {
        let steps = self.sections("step", &STEP_KEYS, common, |reader, number, node, table| {
            let repeat = table.read("repeat", |node| node.integer(1..=limits::REPEAT, common))?;
            let times = repeat.map(|times| times as u64);
            Ok(Step {
                number,
                sql: reader.scripts(action(node, table, &["sql", "file"])?, own, times)?,
                connection: table.read("connection", |node| node.title(common))?,
                repeat: times.unwrap_or(1),
                measure: measure(table, common)?,
            })
        })?;
        let mut seen = Vec::new();
        for step in &steps {
            let Some(Measure { name, .. }) = &step.measure else { continue };
            let error = |message| {
                let section = self.root.sections("step")[step.number - 1];
                Err(section.child("measure").unwrap_or(section).error(message))
            };
            if seen.contains(&name) {
                return error(format!("two steps are measured as `{name}`"));
            } else if seen.len() == limits::MEASURES {
                return error(format!("a point has at most {} measures", limits::MEASURES));
            }
            seen.push(name);
        }
        Ok(steps)
    }

    /// The sections whose `when` holds. The others are read too, so that their typos show.
    fn sections<T>(
        &mut self,
        key: &str,
        keys: &[&str],
        names: &Names,
        read: impl Fn(&mut Self, usize, Node, &Table) -> Result<T>,
    ) -> Result<Vec<T>> {
        let mut kept = Vec::new();
        for (index, node) in self.root.sections(key).into_iter().enumerate() {
            let table = node.table(keys)?;
            match (self.grid.applies(&table, names)?, read(self, index + 1, node, &table)) {
                (true, section) => kept.push(section?),
                (false, Err(error)) if !error.depends_on_values => return Err(error),
                (false, _) => {}
            }
        }
        Ok(kept)
    }

    fn stage(&mut self, number: usize, node: Node, table: &Table, names: &Names) -> Result<Stage> {
        let action = action(node, table, &["sql", "file", "each"])?;
        let bulk = action.key == "each";
        let (counter, other) = if bulk { ("count", "repeat") } else { ("repeat", "count") };
        if let Some(node) = table.get(other) {
            return Err(
                node.key_error(format!("`{}` goes with `{counter}`, not `{other}`", action.key))
            );
        }
        let most = if bulk { i64::from(u32::MAX) } else { limits::REPEAT };
        let times = table.read(counter, |node| Ok(node.integer(0..=most, names)? as u64))?;
        if bulk && times.is_none() {
            return Err(action.key_error("`each` needs a `count`"));
        }
        Ok(Stage {
            number,
            sql: self.scripts(action, names, times)?,
            times: times.unwrap_or(1),
            bulk,
        })
    }

    fn scripts(
        &mut self,
        action: Node,
        names: &Names,
        times: Option<u64>,
    ) -> Result<Vec<Template>> {
        let mut scripts = Vec::new();
        let mut statements = 0;
        for item in action.items() {
            let source = match action.key {
                "file" => self
                    .inputs
                    .sql_file(&item.text(names)?)
                    .map_err(|cause| item.error(cause).of_values())?,
                _ => item.string()?.to_owned(),
            };
            let source = source.trim_start_matches('\u{feff}').replace("\r\n", "\n");
            let script = item.template_of(&source, names, times.is_some())?;
            script.render(times.unwrap_or(1).max(1)).map_err(|error| item.template_error(error))?;
            let first = script.render(1).map_err(|error| item.template_error(error))?;
            statements += sql::split(&first).map_err(|error| item.error(error.to_string()))?.len();
            // The constant stands for the JSON around the text.
            self.bytes_so_far += first.len() as u64 + 40;
            if self.bytes_so_far > limits::PLAN_BYTES {
                let limit = limits::mib(limits::PLAN_BYTES);
                return Err(SpecError::new(format!(
                    "the SQL of all points and arms is over the limit of {limit}"
                )));
            }
            scripts.push(script);
        }
        if statements == 0 {
            return Err(action.error(format!("`{}` holds no statement", action.key)).of_values());
        }
        Ok(scripts)
    }
}

/// The one key of `keys` that the section has.
fn action<'a>(section: Node, table: &Table<'a>, keys: &[&str]) -> Result<Node<'a>> {
    let mut given = keys.iter().filter_map(|key| table.get(key));
    match (given.next(), given.next()) {
        (Some(action), None) => Ok(action),
        (Some(first), Some(second)) => {
            Err(second.key_error(format!("give `{}` or `{}`, not both", first.key, second.key)))
        }
        (None, _) => Err(section.error(format!("this needs one of: {}", keys.join(", ")))),
    }
}

fn measure(table: &Table, names: &Names) -> Result<Option<Measure>> {
    let Some(name) = table.read("measure", |node| node.title(names))? else {
        return match ["metric", "unit", "better", "optional"].iter().find_map(|key| table.get(key))
        {
            Some(node) => Err(node
                .key_error(format!("`{}` has no effect without `measure = \"NAME\"`", node.key))),
            None => Ok(None),
        };
    };
    let metric = table.read("metric", |node| metric(node, names))?.unwrap_or(Metric::Time);
    let in_seconds = matches!(metric, Metric::Time | Metric::Explain(_));
    let unit = table.read("unit", |node| match node.title(names)? {
        unit if in_seconds && unit != "s" => {
            Err(node.error("this metric is always in seconds; remove `unit`"))
        }
        unit => Ok(unit),
    })?;
    let directions = [("lower", Better::Lower), ("higher", Better::Higher)];
    Ok(Some(Measure {
        name,
        metric,
        unit: unit.unwrap_or_else(|| if in_seconds { "s" } else { "" }.to_owned()),
        better: table
            .read("better", |node| node.choice(&directions, names))?
            .unwrap_or(Better::Lower),
        optional: table.read("optional", Node::flag)?.unwrap_or(false),
    }))
}

fn metric(node: Node, names: &Names) -> Result<Metric> {
    if !node.is_table() {
        let word = node.text(names)?;
        if word == "notice" || word == "explain" {
            return Err(node.error(format!("write this as `metric = {{ {word} = '...' }}`")));
        }
        let metrics = [("time", &Metric::Time), ("result", &Metric::Result)];
        return choose("metric", &word, &metrics).cloned().map_err(|message| node.error(message));
    }
    let keys = ["notice", "explain"];
    let kind = action(node, &node.table(&keys)?, &keys)?;
    let text = kind.text(names)?;
    if kind.key == "explain" {
        let timers = [("Planning Time", ()), ("Execution Time", ())];
        choose("EXPLAIN timer", &text, &timers).map_err(|message| kind.error(message))?;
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
