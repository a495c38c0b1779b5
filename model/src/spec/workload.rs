//! `[[setup]]` and `[[step]]`.

use super::measure::{expect, measure};
use super::node::{Names, Node, Table};
use super::{Inputs, SpecError, params::Grid};
use crate::plan::{Client, Measure, Pgbench, PgbenchScript, Stage, Step};
use crate::{Template, limits, sql};

const STAGE_KEYS: [&str; 7] = ["sql", "file", "each", "program", "count", "repeat", "when"];
const STEP_KEYS: [&str; 13] = [
    "measure",
    "sql",
    "file",
    "program",
    "pgbench",
    "expect",
    "connection",
    "repeat",
    "metric",
    "unit",
    "better",
    "optional",
    "when",
];

const PGBENCH_KEYS: [&str; 7] =
    ["script", "file", "builtin", "clients", "threads", "seconds", "protocol"];
const PGBENCH_BUILTINS: [&str; 3] = ["tpcb-like", "simple-update", "select-only"];
const PGBENCH_PROTOCOLS: [&str; 3] = ["simple", "extended", "prepared"];

type Result<T> = std::result::Result<T, SpecError>;

/// Spells out the stages and steps, point by point.
pub(super) struct Reader<'a> {
    root: &'a Table<'a>,
    pub grid: &'a Grid,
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

    /// Only the action and `expect` see `own`, the names with the arm's vars.
    pub(super) fn steps(&mut self, common: &Names, own: &Names) -> Result<Vec<Step>> {
        let steps = self.sections("step", &STEP_KEYS, common, |reader, number, node, table| {
            reader.step(number, node, table, common, own)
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

    fn step(
        &mut self,
        number: usize,
        node: Node,
        table: &Table,
        common: &Names,
        own: &Names,
    ) -> Result<Step> {
        let times =
            table.read("repeat", |node| Ok(node.integer(1..=limits::REPEAT, common)? as u64))?;
        let action = action(node, table, &["sql", "file", "program", "pgbench"])?;
        let (sql, client) = match action.key {
            "program" => (Vec::new(), Some(Client::Program(self.program(action, own, times)?))),
            "pgbench" => (Vec::new(), Some(Client::Pgbench(self.pgbench(action, own, times)?))),
            _ => (self.scripts(action, own, times)?, None),
        };
        let for_sql = ["connection", "expect"].iter().find_map(|key| table.get(key));
        if let Some(node) = for_sql.filter(|_| client.is_some()) {
            return Err(
                node.key_error(format!("`{}` goes with SQL, not with `{}`", node.key, action.key))
            );
        }
        Ok(Step {
            number,
            sql,
            connection: table.read("connection", |node| node.title(common))?,
            repeat: times.unwrap_or(1),
            measure: measure(table, client.as_ref(), common)?,
            expect: table.read("expect", |node| expect(node, own, times.is_some()))?,
            client,
        })
    }

    fn program(
        &mut self,
        action: Node,
        names: &Names,
        times: Option<u64>,
    ) -> Result<Vec<Template>> {
        let words = action.items();
        let name = words.first().map(|first| first.text(names)).transpose()?.unwrap_or_default();
        if limits::check_name(&name).is_err() {
            return Err(action.error(
                "`program` is a list that starts with the name of one in the arm's bin folder, as in [\"pg_dump\", \"-s\"]",
            ));
        }
        let word = |item: Node| match item.string() {
            Ok(_) => self.template(item, names, times).map(|(template, _)| template),
            Err(_) => item.template_of(&item.scalar(names)?.to_string(), names, false),
        };
        words.into_iter().map(word).collect()
    }

    fn pgbench(&mut self, node: Node, names: &Names, times: Option<u64>) -> Result<Pgbench> {
        let table = node.table(&PGBENCH_KEYS)?;
        let one_of = |node: Node, words: [&str; 3]| {
            node.choice(&words.map(|word| (word, word)), names).map(str::to_owned)
        };
        let count = |key, most| table.read(key, |node| Ok(node.integer(1..=most, names)? as u64));
        let script = match action(node, &table, &["script", "file", "builtin"])? {
            builtin if builtin.key == "builtin" => {
                PgbenchScript::Builtin(one_of(builtin, PGBENCH_BUILTINS)?)
            }
            text => PgbenchScript::Text(self.template(text, names, times)?.0),
        };
        Ok(Pgbench {
            script,
            clients: count("clients", limits::PGBENCH_CLIENTS)?.unwrap_or(1),
            threads: count("threads", limits::PGBENCH_CLIENTS)?,
            seconds: count("seconds", 30 * 86_400)?.unwrap_or(5),
            protocol: table
                .read("protocol", |node| one_of(node, PGBENCH_PROTOCOLS))?
                .unwrap_or_else(|| "simple".into()),
        })
    }

    fn stage(&mut self, number: usize, node: Node, table: &Table, names: &Names) -> Result<Stage> {
        let action = action(node, table, &["sql", "file", "each", "program"])?;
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
        let (sql, program) = match action.key {
            "program" => (Vec::new(), self.program(action, names, times)?),
            _ => (self.scripts(action, names, times)?, Vec::new()),
        };
        Ok(Stage { number, sql, program, times: times.unwrap_or(1), bulk })
    }

    /// An item's text, or that of the file that it names; and that text for the first `i`.
    fn template(
        &mut self,
        item: Node,
        names: &Names,
        times: Option<u64>,
    ) -> Result<(Template, String)> {
        let source = match item.key {
            "file" => self
                .inputs
                .sql_file(&item.text(names)?)
                .map_err(|cause| item.error(cause).of_values())?,
            _ => item.string()?.to_owned(),
        };
        let source = source.replace("\r\n", "\n");
        let template = item.template_of(&source, names, times.is_some())?;
        template.render(times.unwrap_or(1).max(1)).map_err(|error| item.template_error(error))?;
        let first = template.render(1).map_err(|error| item.template_error(error))?;
        // The constant stands for the JSON around the text.
        self.bytes_so_far += first.len() as u64 + 40;
        if self.bytes_so_far > limits::PLAN_BYTES {
            let limit = limits::mib(limits::PLAN_BYTES);
            return Err(SpecError::new(format!(
                "the SQL of all points and arms is over the limit of {limit}"
            )));
        }
        Ok((template, first))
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
            let (script, first) = self.template(item, names, times)?;
            statements += sql::split(&first).map_err(|error| item.error(error.to_string()))?.len();
            scripts.push(script);
        }
        if statements == 0 {
            return Err(action.error(format!("`{}` holds no statement", action.key)).of_values());
        }
        Ok(scripts)
    }
}

/// The one key of `keys` that the section has.
pub(super) fn action<'a>(section: Node, table: &Table<'a>, keys: &[&str]) -> Result<Node<'a>> {
    let mut given = keys.iter().filter_map(|key| table.get(key));
    match (given.next(), given.next()) {
        (Some(action), None) => Ok(action),
        (Some(first), Some(second)) => {
            Err(second.key_error(format!("give `{}` or `{}`, not both", first.key, second.key)))
        }
        (None, _) => Err(section.error(format!("this needs one of: {}", keys.join(", ")))),
    }
}
