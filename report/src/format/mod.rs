//! One module for each form of the report.

mod csv;
pub mod html;
mod markdown;
pub(super) mod text;

use super::{Calibration, Report, page::Page};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Format {
    Text,
    Json,
    Markdown,
    Csv,
    Html,
}

impl Format {
    pub fn of_extension(extension: &str) -> Option<Self> {
        Some(match &*extension.to_lowercase() {
            "txt" => Self::Text,
            "json" => Self::Json,
            "md" | "markdown" => Self::Markdown,
            "csv" => Self::Csv,
            "html" | "htm" => Self::Html,
            _ => return None,
        })
    }
}

/// A sentence's parts, each with whether it stood between backticks.
fn spans(sentence: &str) -> impl Iterator<Item = (&str, bool)> {
    let most = if sentence.matches('`').count().is_multiple_of(2) { usize::MAX } else { 1 };
    sentence.splitn(most, '`').zip([false, true].into_iter().cycle())
}

impl Calibration {
    pub fn to_text(&self) -> String {
        text::render(&Page::calibration(self))
    }
}

impl Report {
    /// Text and Markdown then have what a mail needs.
    pub fn render(&self, format: Format) -> String {
        self.render_with(format, false)
    }

    pub fn render_with(&self, format: Format, every_detail: bool) -> String {
        match format {
            Format::Text => text::render(&Page::whole(self, every_detail)),
            Format::Json => {
                serde_json::to_string_pretty(self).expect("a report has only string keys") + "\n"
            }
            Format::Markdown => markdown::render(&Page::whole(self, every_detail)),
            Format::Csv => csv::render(self),
            Format::Html => html::document(&self.title(), None, html::body(self)),
        }
    }
}
