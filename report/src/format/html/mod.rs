//! One file that needs no network, and a script only to follow a running job.

pub(crate) mod axis;
mod beside;
pub(crate) mod chart;
pub(crate) mod figures;
mod flame;
mod timelines;

pub use beside::side_by_side;

use crate::page::{Block, Grid, Page, failures, overview, provenance, withheld, workload};
use crate::{Report, grouped};
use maud::{DOCTYPE, Markup, PreEscaped, html};

const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'; img-src data:";

/// For a page that keeps itself up to date.
pub const LIVE_POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'; img-src data:; script-src 'self'; connect-src 'self'";
/// Where the server of such a page has its script.
pub const LIVE_SCRIPT: &str = "/live.js";

pub fn document(title: &str, refresh_seconds: Option<u32>, body: Markup) -> String {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy" content=(refresh_seconds.map_or(POLICY, |_| LIVE_POLICY));
                @if let Some(seconds) = refresh_seconds {
                    script src=(LIVE_SCRIPT) data-seconds=(seconds) defer {}
                    noscript { meta http-equiv="refresh" content=(seconds); }
                }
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
    let patches = html! {
        @for (name, text) in &report.patch_texts { details { summary { "The patch " (name) } pre { (text) } } }
    };
    if report.review.is_some() {
        let mut page = Page::whole(report, true);
        page.blocks.remove(0);
        return html! { h1 { (report.title()) } (blocks(&page)) (patches) (figures::changes(report)) };
    }
    // Only repeats of one kind are folded, since any kind may qualify every row.
    let kinds = grouped(&report.warnings, |warning| &warning.code);
    let open = if report.is_large() { 1 } else { usize::MAX };
    let more = Vec::from_iter(kinds.iter().flat_map(|(_, all)| all.iter().skip(open)));
    let warnings =
        Vec::from_iter(kinds.iter().flat_map(|(_, all)| all.iter().take(open).copied().cloned()));
    html! {
        h1 { (report.title()) }
        @for alert in report.alerts() { p.alert { (sentence(&alert)) } }
        (blocks(&Page::of(report, &[failures::write_first, withheld::write])))
        @let answer = report.answer();
        p.answer.long[answer.len() > 200] { (answer) }
        (blocks(&Page::of(report, &[]).warnings(&warnings)))
        @if !more.is_empty() {
            details { summary { "More such warnings" } @for warning in more { p.warning { (sentence(&warning.message)) } } }
        }
        (blocks(&Page::of(report, &[overview::write])))
        (figures::changes(report))
        (section(report, "Results", blocks(&Page::of(report, &[Page::results]))))
        (figures::scaling(report))
        (timelines::charts(report))
        (figures::pairs(report))
        (flame::graphs(report))
        (blocks(&Page::of(report, &[]).notes(&report.notes)))
        (blocks(&Page::of(report, &[workload::write])))
        details { summary { "The spec" } pre { (report.spec) } }
        (patches)
        (blocks(&Page::of(report, &[provenance::write])))
    }
}

fn sentence(text: &str) -> Markup {
    html! { @for (part, is_code) in super::spans(text) { @if is_code { code { (part) } } @else { (part) } } }
}

/// Folded in a large report. A live page that grows large keeps its nodes, and so stays unfolded.
fn section(report: &Report, heading: &str, content: Markup) -> Markup {
    html! { details open[!report.is_large()] { summary { h2 { (heading) } } (content) } }
}

fn blocks(page: &Page) -> Markup {
    html! {
        @for block in &page.blocks {
            @match block {
                Block::Title(text) | Block::Heading(text) => h2 { (text) },
                Block::Paragraph(text) => p { (sentence(text)) },
                Block::Bullet(text) => p.warning { (sentence(text)) },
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
                        .worse[heading == "verdict" && cell.trim_end_matches(" *") == "worse"] data-label=(heading) { (cell) }
                }
            } } }
        } }
    }
}
