//! A table's title, and the columns before its values. What all its rows share goes into the title.

use crate::{Report, Subject, comparison::Clock};

pub(super) struct Lead<'a> {
    report: &'a Report,
    first: &'a Subject,
    has_clocks: bool,
}

impl<'a> Lead<'a> {
    pub(super) fn of(report: &'a Report, mut rows: impl Iterator<Item = &'a Subject>) -> Self {
        let first = rows.next().expect("a table has rows");
        Self { report, first, has_clocks: rows.any(|row| row.clock != first.clock) }
    }

    pub(super) fn title(&self, name: &str, arms: &str) -> String {
        let Subject { is_count, unit, clock, better, .. } = self.first;
        let kind = match clock {
            Some(Clock::Wall) if !self.has_clocks => "wall clock; ".into(),
            Some(Clock::Cpu) if !self.has_clocks => "CPU time; ".into(),
            Some(Clock::Server) => "timed by the server; ".into(),
            None if *is_count && !unit.is_empty() => format!("{unit}; "),
            _ => String::new(),
        };
        format!("{name}: {arms} ({kind}{better} is better)")
    }

    fn first_column(&self) -> Option<&'static str> {
        match self.first.member {
            Some(_) => Some("<query"),
            None => self.report.has_large_catalog().then_some("pages"),
        }
    }

    pub(super) fn headings(&self, others: &[&str]) -> Vec<String> {
        let own = self.first_column().into_iter().chain(self.has_clocks.then_some("<clock"));
        own.chain(others.iter().copied()).map(String::from).collect()
    }

    pub(super) fn cells(&self, row: &Subject, others: Vec<String>) -> Vec<String> {
        let first =
            row.member.as_ref().map_or_else(|| self.pages(row), |member| member.query.clone());
        self.with(first, if row.clock == Some(Clock::Cpu) { "CPU" } else { "wall" }, others)
    }

    pub(super) fn with(&self, first: String, clock: &str, others: Vec<String>) -> Vec<String> {
        let own = [self.first_column().map(|_| first), self.has_clocks.then(|| clock.into())];
        own.into_iter().flatten().chain(others).collect()
    }

    /// The size of pg_class in the baseline's fixture.
    fn pages(&self, row: &Subject) -> String {
        let point = self.report.points.iter().find(|point| point.place == row.place);
        let fixture = point.and_then(|point| point.fixtures.first());
        fixture.map(|fixture| fixture.pg_class_pages.to_string()).unwrap_or_default()
    }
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
