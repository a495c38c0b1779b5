//! A table's title, and the columns before its values. What all its rows share goes into the title.

use super::Page;
use crate::{Report, Subject, comparison::Clock};

type Cell = fn(&Report, &Subject) -> String;

pub(super) struct Lead<'a> {
    report: &'a Report,
    first: &'a Subject,
    columns: Vec<(&'static str, Cell)>,
}

impl<'a> Lead<'a> {
    pub(super) fn of(
        page: &Page,
        report: &'a Report,
        rows: impl Iterator<Item = &'a Subject>,
    ) -> Self {
        let rows = Vec::from_iter(rows);
        let (first, is_suite) = (rows[0], rows[0].member.is_some());
        let varies = |cell: Cell| rows.iter().any(|row| cell(report, row) != cell(report, first));
        let if_it_varies = |heading, cell| varies(cell).then_some((heading, cell));
        let measure: Cell = |report, row| report.label(&row.measure).to_owned();
        let query: Cell = |_, row| row.member.iter().map(|it| &*it.query).collect();
        let columns = [
            if is_suite { Some(("<query", query)) } else { if_it_varies("<measure", measure) },
            if_it_varies("<arm", |_, row| row.arm.clone()),
            (!is_suite && page.is_full && report.has_large_catalog())
                .then_some(("pages", pages as Cell)),
            if_it_varies("<clock", clock),
        ];
        Self { report, first, columns: columns.into_iter().flatten().collect() }
    }

    pub(super) fn has(&self, heading: &str) -> bool {
        self.columns.iter().any(|(own, _)| *own == heading)
    }

    /// `name` is the measure's or the suite's, and `baseline` is empty for one arm alone.
    pub(super) fn title(&self, name: &str, baseline: &str) -> String {
        let Subject { is_count, unit, clock, better, arm, .. } = self.first;
        let kind = match clock {
            _ if self.has("<clock") => String::new(),
            Some(Clock::Wall) => "wall clock; ".into(),
            Some(Clock::Cpu) => "CPU time; ".into(),
            Some(Clock::Server) => "timed by the server; ".into(),
            None if *is_count && !unit.is_empty() => format!("{unit}; "),
            None => String::new(),
        };
        let name = if self.has("<measure") {
            String::new()
        } else {
            format!("{}: ", self.report.label(name))
        };
        let arm = if self.has("<arm") { "each arm" } else { arm };
        let against = if baseline.is_empty() { "" } else { " against " };
        format!("{name}{arm}{against}{baseline} ({kind}{better} is better)")
    }

    pub(super) fn headings(&self, others: &[&str]) -> Vec<String> {
        let own = self.columns.iter().map(|(heading, _)| heading);
        own.chain(others).map(|it| (*it).to_owned()).collect()
    }

    pub(super) fn cells(&self, row: &Subject, others: Vec<String>) -> Vec<String> {
        self.columns.iter().map(|(_, cell)| cell(self.report, row)).chain(others).collect()
    }

    /// For a query that has no result.
    pub(super) fn of_query(&self, query: &str, others: Vec<String>) -> Vec<String> {
        let cell = |at| if at == 0 { query } else { "-" }.to_owned();
        (0..self.columns.len()).map(cell).chain(others).collect()
    }
}

fn clock(_: &Report, row: &Subject) -> String {
    row.clock
        .map_or("-", |clock| match clock {
            Clock::Wall => "wall",
            Clock::Cpu => "CPU",
            Clock::Server => "server",
        })
        .into()
}

/// The size of pg_class in the baseline's fixture.
fn pages(report: &Report, row: &Subject) -> String {
    let point = report.points.iter().find(|point| point.place == row.place);
    let fixture = point.and_then(|point| point.fixtures.first());
    fixture.map(|fixture| fixture.pg_class_pages.to_string()).unwrap_or_default()
}

impl Report {
    /// An empty cluster's pg_class has about 14 pages.
    pub(super) fn has_large_catalog(&self) -> bool {
        self.points
            .iter()
            .flat_map(|point| &point.fixtures)
            .any(|fixture| fixture.pg_class_pages > 30)
    }
}
