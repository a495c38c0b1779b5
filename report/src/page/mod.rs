//! The report as headings, paragraphs and tables, which text, Markdown and HTML each draw in their way.

mod brief;
mod calibration;
mod counts;
pub(crate) mod failures;
mod lead;
mod legend;
pub(crate) mod overview;
mod plans;
mod profile;
pub(crate) mod provenance;
mod results;
mod review;
mod sections;
mod suites;
mod summary;
pub(crate) mod withheld;
pub(crate) mod workload;

use crate::number::short;
use pgduel_model::Params;

pub(super) struct Page {
    pub blocks: Vec<Block>,
    /// The params that tables show: those that vary, and in full the size even if it does not.
    params: Vec<String>,
    /// Otherwise it has what a mail needs.
    is_full: bool,
}

pub(super) enum Block {
    Title(String),
    Heading(String),
    Paragraph(String),
    Bullet(String),
    /// A message whose lines must stay as they are.
    Verbatim(String),
    /// Names with their values. A name that starts with a space belongs to the one before.
    Fields(Vec<(&'static str, String)>),
    Table(Grid),
    /// Two texts of many lines, each with its title.
    Beside([(String, String); 2]),
}

pub(super) struct Grid {
    pub params: Vec<String>,
    /// One that starts with `<` marks a column of text.
    pub headings: Vec<String>,
    pub rows: Vec<(Params, Vec<String>)>,
}

/// A table row that belongs to a point.
type Row<'a> = (&'a Params, Vec<String>);

impl Grid {
    /// The params' and the others: each heading on one line, and whether its column is text.
    pub(super) fn columns(&self) -> impl Iterator<Item = (String, bool)> {
        let all = self.params.iter().chain(&self.headings);
        all.map(|it| (it.trim_start_matches('<').replace('\n', " "), it.starts_with('<')))
    }

    pub(super) fn cells(&self) -> impl Iterator<Item = Vec<String>> {
        self.rows.iter().map(|(params, cells)| {
            self.params.iter().map(|name| short(&params[name])).chain(cells.clone()).collect()
        })
    }
}

impl Page {
    fn new<'a>(points: impl Iterator<Item = &'a Params> + Clone, is_full: bool) -> Self {
        let first = points.clone().next().cloned().unwrap_or_default();
        let varies =
            |name: &String| points.clone().any(|params| params.get(name) != first.get(name));
        let size = first.iter().find(|(_, value)| value.integer().is_some()).map(|(name, _)| name);
        let size = size.filter(|name| is_full || varies(name));
        let others = first.keys().filter(|name| varies(name) && Some(*name) != size);
        Self {
            blocks: Vec::new(),
            params: size.into_iter().chain(others).cloned().collect(),
            is_full,
        }
    }

    fn heading(&mut self, text: &str) {
        self.blocks.push(Block::Heading(text.to_owned()));
    }

    fn paragraph(&mut self, text: &str) {
        self.blocks.push(Block::Paragraph(text.to_owned()));
    }

    fn field(&mut self, name: &'static str, text: &str) {
        match self.blocks.last_mut() {
            _ if text.is_empty() => {}
            Some(Block::Fields(fields)) => fields.push((name, text.to_owned())),
            _ => self.blocks.push(Block::Fields(vec![(name, text.to_owned())])),
        }
    }

    fn table<'a>(&mut self, headings: &[impl ToString], rows: impl IntoIterator<Item = Row<'a>>) {
        let rows: Vec<_> =
            rows.into_iter().map(|(params, cells)| (params.clone(), cells)).collect();
        let is_in_all = |name: &&String| rows.iter().all(|(params, _)| params.contains_key(*name));
        let params = self.params.iter().filter(is_in_all).cloned().collect();
        let headings = headings.iter().map(ToString::to_string).collect();
        self.blocks.push(Block::Table(Grid { params, headings, rows }));
    }

    fn table_without_params(
        &mut self,
        headings: &[impl ToString],
        rows: impl Iterator<Item = Vec<String>>,
    ) {
        let none = Params::new();
        self.table(headings, rows.map(|cells| (&none, cells)));
    }
}
