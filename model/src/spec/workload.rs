//! `[[setup]]`, and what it has in common with `[[step]]`.

use super::node::{Names, Node, Table};
use super::{Inputs, Overrides, Result, SpecError, params::Grid};
use crate::plan::{Servers, Stage, Work};
use crate::{Template, limits, sql};

const STAGE_WORK: [&str; 6] = ["sql", "file", "each", "program", "shell", "script"];
pub(super) const WAITS: [&str; 2] = ["catch_up", "until"];
const OTHER_STAGE_KEYS: [&str; 6] = ["files", "count", "repeat", "timeout", "on", "when"];

/// Spells out the stages and steps, point by point.
pub(super) struct Reader<'a> {
    pub root: &'a Table<'a>,
    pub grid: &'a Grid,
    pub overrides: &'a Overrides,
    pub inputs: &'a mut dyn Inputs,
    /// Of the point and the arm at hand.
    pub servers: Servers,
    /// Of SQL, also in the sections that do not apply.
    bytes_so_far: u64,
    planned_bytes: u64,
}

impl<'a> Reader<'a> {
    pub(super) fn new(
        root: &'a Table<'a>,
        grid: &'a Grid,
        overrides: &'a Overrides,
        inputs: &'a mut dyn Inputs,
    ) -> Self {
        let servers = Servers::default();
        Self { root, grid, overrides, inputs, servers, bytes_so_far: 0, planned_bytes: 0 }
    }

    pub(super) fn setup(&mut self, names: &Names) -> Result<Vec<Stage>> {
        let keys = [&STAGE_WORK[..], &WAITS, &OTHER_STAGE_KEYS].concat();
        self.sections("setup", &keys, names, |reader, number, node, table| {
            reader.stage(number, node, table, names)
        })
    }

    /// Refuses a plan as soon as it grows too large.
    pub(super) fn count(&mut self, part: impl serde::Serialize) -> Result<()> {
        self.planned_bytes += serde_json::to_string(&part).map_or(0, |json| json.len() as u64);
        if self.planned_bytes > limits::PLAN_BYTES {
            Err(SpecError::new(limits::plan_too_large()))
        } else {
            Ok(())
        }
    }

    /// The sections whose `when` holds. The others are read too, so that their typos show.
    pub(super) fn sections<T>(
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

    pub(super) fn program(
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

    fn stage(&mut self, number: usize, node: Node, table: &Table, names: &Names) -> Result<Stage> {
        let action = action_or_wait(node, table, &STAGE_WORK)?;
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
        let is_file = ["file", "script"].contains(&action.key);
        let script = if is_file { self.script(action, names)? } else { None };
        Ok(Stage {
            number,
            on: self.on(table, names)?,
            waits: self.waits(table, [names; 2], None)?,
            files: self.data_files(table, names)?,
            timeout_seconds: table.read("timeout", |node| super::sampling::timeout(node, names))?,
            times: times.unwrap_or(1),
            work: match (action.key, script) {
                (_, Some(script)) => Work::Script(script),
                ("program", _) => Work::Program(self.program(action, names, times)?),
                ("shell", _) => Work::Shell(self.shell(action, names, times)?),
                ("each", _) => Work::Bulk(self.scripts(action, names, times)?),
                (key, _) if WAITS.contains(&key) => Work::Sql(Vec::new()),
                _ => Work::Sql(self.scripts(action, names, times)?),
            },
        })
    }

    /// An item's text, or that of the file that it names; and that text for the first `i`.
    pub(super) fn template(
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
        self.template_from(item, &source, names, times)
    }

    /// The same for a text that the item stands for.
    pub(super) fn template_from(
        &mut self,
        item: Node,
        source: &str,
        names: &Names,
        times: Option<u64>,
    ) -> Result<(Template, String)> {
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

    pub(super) fn scripts(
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

/// The same, or else a wait that stands alone.
pub(super) fn action_or_wait<'a>(
    section: Node,
    table: &Table<'a>,
    keys: &[&str],
) -> Result<Node<'a>> {
    let wait = WAITS.iter().find_map(|key| table.get(key));
    let is_alone = keys.iter().all(|key| table.get(key).is_none());
    wait.filter(|_| is_alone).map_or_else(|| action(section, table, keys), Ok)
}
