//! What was run.

use super::Page;
use crate::{Report, grouped, naming};
use pgduel_model::{describe_params, limits::clip};

const LINE_BYTES: usize = 300;

type Line = (&'static str, String);

fn list(page: &mut Page, lines: impl IntoIterator<Item = Line>) {
    list_at_least(page, lines, 0);
}

fn list_at_least(page: &mut Page, lines: impl IntoIterator<Item = Line>, least: usize) {
    let (lines, most) = (Vec::from_iter(lines), least.max(if page.is_full { 12 } else { 6 }));
    for (name, text) in lines.iter().take(most) {
        // A line's end is a part of a shell's or pgbench's script, and it ends a comment.
        let has_lines = ["shell: ", "-f <", "--"].iter().any(|sign| text.contains(sign));
        let text = if has_lines {
            text.clone()
        } else {
            Vec::from_iter(text.split_whitespace()).join(" ")
        };
        page.field(name, &if page.is_full { text } else { clip(&text, LINE_BYTES) });
    }
    if let Some((name, _)) = lines.get(most) {
        page.field(name, &format!("and {} more, which the JSON report lists", lines.len() - most));
    }
}

fn named(name: &'static str, texts: &[String]) -> Vec<Line> {
    texts.iter().map(|text| (name, text.clone())).collect()
}

fn steps(report: &Report) -> impl Iterator<Item = Line> {
    report.workload.steps.iter().map(|step| {
        let arm = step.arm.as_ref().map(|arm| format!("in {arm}, ")).unwrap_or_default();
        match &step.measure {
            Some(measure) => ("measure", format!("{arm}{}: {}", report.label(measure), step.text)),
            None => ("untimed", format!("{arm}{}", step.text)),
        }
    })
}

/// A label means nothing without its SQL.
fn up_to_the_last_label(report: &Report) -> usize {
    let is_labelled = |name: &String| report.label(name) != name;
    let steps = &report.workload.steps;
    steps
        .iter()
        .rposition(|step| step.measure.as_ref().is_some_and(is_labelled))
        .map_or(0, |at| at + 1)
}

/// Measures that run the same of a patch share a line.
fn reach(report: &Report) -> impl Iterator<Item = Line> {
    let counted = report.reach.iter().filter(|row| row.has_code());
    let groups = grouped(counted, |row| (&row.arm, row.text()));
    let is_one = groups.len() == 1;
    groups.into_iter().map(move |((arm, text), rows)| {
        let measures = naming::list(rows.iter().map(|row| report.label(&row.measure)));
        let measures = measures.filter(|_| !is_one).map(|it| it + ": ").unwrap_or_default();
        let arm =
            if report.hosts[0].arms.len() > 2 { format!("in {arm}, ") } else { String::new() };
        ("reach", format!("{arm}{measures}{text}"))
    })
}

pub(crate) fn write(page: &mut Page, report: &Report) {
    page.heading("What was run");
    let workload = &report.workload;
    page.field("at", &describe_params(&workload.params));
    list(page, named("server", &workload.servers));
    list(page, named("network", &workload.network));
    list(page, named("setup", &workload.setup));
    list(page, named("upkeep", &workload.upkeep));
    list_at_least(page, steps(report), up_to_the_last_label(report));
    list(page, reach(report));
    page.field("spec", &format!("pgduel show {}", report.job));
}

/// A spec's name stands for its setup, and a suite's for its queries.
pub(super) fn write_briefly(page: &mut Page, report: &Report) {
    list(page, named("network", &report.workload.network));
    list(page, named("setup", &report.workload.setup).into_iter().filter(|_| report.is_quick));
    let is_in_suite = |name: &String| {
        report
            .measurements
            .iter()
            .any(|row| row.subject.measure == *name && row.subject.member.is_some())
    };
    let all = steps(report).zip(&report.workload.steps);
    let own = all.filter(|(_, step)| step.measure.as_ref().is_some_and(|it| !is_in_suite(it)));
    list_at_least(page, own.map(|it| it.0), up_to_the_last_label(report));
    list(page, reach(report));
}
