//! One file that needs no network and no script.

mod answer;
mod axis;
mod chart;
mod figures;
mod flame;
pub(crate) mod history;

use crate::Report;
use crate::page::{Block, Grid, Page};
use maud::{DOCTYPE, Markup, PreEscaped, html};

pub const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'; img-src data:";

pub fn document(title: &str, refresh_seconds: Option<u32>, body: Markup) -> String {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy" content=(POLICY);
                @if let Some(seconds) = refresh_seconds { meta http-equiv="refresh" content=(seconds); }
                // Or the browser would ask for one.
                link rel="icon" href="data:,";
                title { (title) }
                style { (PreEscaped(include_str!("style.css"))) }
            }
            body { main { (body) } }
        }
    };
    page.into_string() + "\n"
}

pub fn body(report: &Report) -> Markup {
    html! {
        h1 { (report.title()) }
        @for alert in report.alerts() { p.alert { (alert) } }
        p.answer { (answer::of(report)) }
        (blocks(&Page::empty(report).warnings(&report.warnings)))
        (figures::changes(report))
        h2 { "Results" }
        (blocks(&Page::empty(report).results(report)))
        (figures::scaling(report))
        (figures::pairs(report))
        (flame::graphs(report))
        (blocks(&Page::empty(report).provenance(report)))
    }
}

fn blocks(page: &Page) -> Markup {
    html! {
        @for block in &page.blocks {
            @match block {
                Block::Title(text) | Block::Heading(text) => h2 { (text) },
                Block::Paragraph(text) => p { (text) },
                Block::Bullet(text) => p.warning { (text) },
                Block::Verbatim(text) => pre { (text) },
                Block::Fields(fields) => dl {
                    @for (name, value) in fields { dt { (name.trim()) } dd { (value) } }
                },
                Block::Table(grid) => (table(grid)),
                Block::Beside(both) => div.figures {
                    @for (title, text) in both { figure { figcaption { (title) } pre { (text) } } }
                },
            }
        }
    }
}

fn table(grid: &Grid) -> Markup {
    let columns: Vec<_> = grid.columns().collect();
    html! {
        div.scroll { table {
            thead { tr { @for (heading, is_text) in &columns { th.number[!is_text] { (heading) } } } }
            tbody { @for cells in grid.cells() { tr {
                @for (cell, (heading, is_text)) in cells.iter().zip(&columns) {
                    td.number[!is_text]
                        .better[heading == "verdict" && cell.trim_end_matches(" *") == "better"]
                        .worse[heading == "verdict" && cell.trim_end_matches(" *") == "worse"] { (cell) }
                }
            } } }
        } }
    }
}
