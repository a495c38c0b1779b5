//! Lays out ASCII text within a mail's width.

use crate::report::{Table, grouped, number, table::ascii};
use pgduel_model::{Params, Value};

const WIDTH: usize = 72;

pub(super) struct Page {
    text: String,
    /// The params that tables show: those that vary, and the size even if it does not.
    params: Vec<String>,
}

/// A table row that belongs to a point.
pub(super) type Row<'a> = (&'a Params, Vec<String>);

pub(super) fn short(value: &Value) -> String {
    value.integer().map_or_else(|| value.to_string(), number::size)
}

impl Page {
    pub(super) fn new<'a>(points: impl Iterator<Item = &'a Params> + Clone) -> Self {
        let first = points.clone().next().cloned().unwrap_or_default();
        let varies =
            |name: &String| points.clone().any(|params| params.get(name) != first.get(name));
        let size = first.iter().find(|(_, value)| value.integer().is_some()).map(|(name, _)| name);
        let others = first.keys().filter(|name| varies(name) && Some(*name) != size);
        Self { text: String::new(), params: size.into_iter().chain(others).cloned().collect() }
    }

    pub(super) fn finish(self) -> String {
        self.text
    }

    pub(super) fn gap(&mut self) {
        if !self.text.is_empty() && !self.text.ends_with("\n\n") {
            self.text.push('\n');
        }
    }

    pub(super) fn heading(&mut self, text: &str, rule: char) {
        self.paragraph(text);
        self.text.extend(std::iter::repeat_n(rule, ascii(text).len().min(WIDTH)).chain(['\n']));
    }

    pub(super) fn paragraph(&mut self, text: &str) {
        self.gap();
        self.item("", text);
    }

    /// Text that starts after `lead`, and keeps that indent.
    pub(super) fn item(&mut self, lead: &str, text: &str) {
        let indent = " ".repeat(lead.len());
        let options = textwrap::Options::new(WIDTH)
            .initial_indent(lead)
            .subsequent_indent(&indent)
            .word_splitter(textwrap::WordSplitter::NoHyphenation);
        for line in textwrap::wrap(&ascii(text), options) {
            self.text.push_str(line.trim_end());
            self.text.push('\n');
        }
    }

    /// Draws the roomiest form that fits. To save width, params move from columns to label lines.
    pub(super) fn table(&mut self, headings: &[String], rows: &[Row]) {
        let params: Vec<_> = self
            .params
            .iter()
            .filter(|name| rows.iter().all(|(params, _)| params.contains_key(*name)))
            .collect();
        let with_columns = |count: usize| layout(params.split_at(count), headings, rows);
        let fewest = params.len().min(1);
        let padded = (fewest..=params.len()).rev().map(|count| with_columns(count).render());
        let tight = (0..=fewest).rev().map(|count| with_columns(count).render_tight());
        let fitting =
            padded.chain(tight).find(|table| table.lines().all(|line| line.len() <= WIDTH));
        self.gap();
        match fitting {
            Some(table) => self.text.push_str(&table),
            None => self.records(headings, rows),
        }
    }

    /// Like psql's expanded display.
    fn records(&mut self, headings: &[String], rows: &[Row]) {
        for (params, cells) in rows {
            self.item("- ", &pgduel_model::describe_params(params));
            for (heading, cell) in headings.iter().zip(cells) {
                self.item(
                    "    ",
                    &format!("{}: {cell}", heading.trim_start_matches('<').replace('\n', " ")),
                );
            }
        }
    }
}

fn layout((columns, labels): (&[&String], &[&String]), headings: &[String], rows: &[Row]) -> Table {
    let mut table = Table::new(columns.iter().copied().chain(headings));
    let label = |(params, _): &&Row| {
        labels.iter().map(|name| format!("{name} = {}", short(&params[*name]))).collect::<Vec<_>>()
    };
    for (label, rows) in grouped(rows, label) {
        if !label.is_empty() {
            table.label(&label.join(", "));
        }
        for (params, cells) in rows {
            table
                .row(columns.iter().map(|name| short(&params[*name])).chain(cells.iter().cloned()));
        }
    }
    table
}
