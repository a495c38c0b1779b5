//! ASCII within a mail's width.

use crate::number::short;
use crate::page::{Block, Grid, Page};
use crate::{Table, grouped, table::ascii};
use pgduel_model::Params;

const WIDTH: usize = 72;

pub(crate) fn render(page: &Page) -> String {
    let mut text = String::new();
    let mut previous = None;
    for block in &page.blocks {
        let continues = matches!(
            (previous, block),
            (None, _)
                | (Some(&Block::Heading(_) | &Block::Bullet(_)), Block::Bullet(_))
                | (_, Block::Verbatim(_))
                | (Some(&Block::Heading(_)), Block::Fields(_))
        );
        if !continues {
            text.push('\n');
        }
        text.push_str(&match block {
            Block::Title(title) => underlined(title, "="),
            Block::Heading(heading) => underlined(heading, "-"),
            Block::Paragraph(paragraph) => wrapped("", paragraph),
            Block::Bullet(item) => wrapped("* ", item),
            Block::Verbatim(message) => wrapped("  ", message),
            Block::Fields(fields) => {
                fields.iter().map(|(name, value)| wrapped(&format!("{name:<9} "), value)).collect()
            }
            Block::Table(grid) => table(grid),
            Block::Beside(both) => beside(both, WIDTH),
        });
        previous = Some(block);
    }
    text
}

/// In two columns, each with half the width.
pub(super) fn beside(both: &[(String, String); 2], width: usize) -> String {
    let mut table = Table::new(both.iter().map(|(title, _)| format!("<{title}")));
    let folded = |line: &str| {
        let (line, column) = (ascii(line), width / 2 - 2);
        let indent = " ".repeat((line.len() - line.trim_start().len() + 2).min(column / 2));
        let lines =
            textwrap::wrap(&line, textwrap::Options::new(column).subsequent_indent(&indent));
        lines.into_iter().map(String::from).collect::<Vec<_>>()
    };
    let [left, right] =
        both.each_ref().map(|(_, text)| text.lines().flat_map(folded).collect::<Vec<_>>());
    for at in 0..left.len().max(right.len()) {
        table.row([&left, &right].map(|lines| lines.get(at).map_or("", String::as_str)));
    }
    table.render()
}

fn underlined(text: &str, rule: &str) -> String {
    wrapped("", text) + &rule.repeat(ascii(text).len().min(WIDTH)) + "\n"
}

/// Text that starts after `lead`, and keeps that indent.
fn wrapped(lead: &str, text: &str) -> String {
    let indent = " ".repeat(lead.len());
    let options = textwrap::Options::new(WIDTH)
        .initial_indent(lead)
        .subsequent_indent(&indent)
        .word_splitter(textwrap::WordSplitter::NoHyphenation);
    textwrap::wrap(&ascii(text), options).iter().flat_map(|line| [line.trim_end(), "\n"]).collect()
}

/// Draws the roomiest form that fits. To save width, params move from columns to label lines.
fn table(grid: &Grid) -> String {
    let fewest = grid.params.len().min(1);
    let padded = (fewest..=grid.params.len()).rev().map(|count| layout(grid, count).render());
    let flush = layout(grid, fewest).render_flush();
    let tight = (0..=fewest).rev().map(|count| layout(grid, count).render_tight());
    let fitting = padded
        .chain([flush])
        .chain(tight)
        .find(|table| table.lines().all(|line| line.len() <= WIDTH));
    fitting.unwrap_or_else(|| records(grid))
}

/// Like psql's expanded display.
fn records(grid: &Grid) -> String {
    let mut text = String::new();
    for (params, cells) in &grid.rows {
        text += &wrapped("- ", &pgduel_model::describe_params(params));
        for ((heading, _), cell) in grid.columns().skip(grid.params.len()).zip(cells) {
            text += &wrapped("    ", &format!("{heading}: {cell}"));
        }
    }
    text
}

fn layout(grid: &Grid, param_columns: usize) -> Table {
    let (columns, labels) = grid.params.split_at(param_columns);
    let mut table = Table::new(columns.iter().chain(&grid.headings));
    let label = |(params, _): &&(Params, _)| {
        labels.iter().map(|name| format!("{name} = {}", short(&params[name]))).collect::<Vec<_>>()
    };
    for (label, rows) in grouped(&grid.rows, label) {
        if !label.is_empty() {
            table.label(&label.join(", "));
        }
        for (params, cells) in rows {
            table.row(columns.iter().map(|name| short(&params[name])).chain(cells.iter().cloned()));
        }
    }
    table
}
