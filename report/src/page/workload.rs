//! What was run.

use super::Page;
use crate::Report;
use pgduel_model::{describe_params, limits::clip};

const MOST_LINES: usize = 12;
const LINE_BYTES: usize = 300;

fn list(page: &mut Page, lines: Vec<(&'static str, String)>) {
    for (name, text) in lines.iter().take(MOST_LINES) {
        page.field(name, &clip(&text.split_whitespace().collect::<Vec<_>>().join(" "), LINE_BYTES));
    }
    if let Some((name, _)) = lines.get(MOST_LINES) {
        page.field(
            name,
            &format!("and {} more, which the JSON report lists", lines.len() - MOST_LINES),
        );
    }
}

pub(crate) fn write(page: &mut Page, report: &Report) {
    page.heading("What was run");
    let workload = &report.workload;
    page.field("at", &describe_params(&workload.params));
    list(page, workload.servers.iter().map(|text| ("server", text.clone())).collect());
    list(page, workload.network.iter().map(|text| ("network", text.clone())).collect());
    list(page, workload.setup.iter().map(|text| ("setup", text.clone())).collect());
    list(page, workload.upkeep.iter().map(|text| ("upkeep", text.clone())).collect());
    let steps = workload.steps.iter().map(|step| {
        let arm = step.arm.as_ref().map(|arm| format!("in {arm}, ")).unwrap_or_default();
        match &step.measure {
            Some(measure) if *measure == step.text => ("measure", format!("{arm}{measure}")),
            Some(measure) => ("measure", format!("{arm}{measure}: {}", step.text)),
            None => ("untimed", format!("{arm}{}", step.text)),
        }
    });
    list(page, steps.collect());
    let counted = report.reach.iter().filter(|row| row.has_code());
    let lines = crate::grouped(counted, |row| (&row.arm, row.text())).into_iter().map(
        |((arm, text), rows)| {
            let measures =
                crate::naming::list(rows.iter().map(|row| &*row.measure)).unwrap_or_default();
            let arm =
                if report.hosts[0].arms.len() > 2 { format!("in {arm}, ") } else { String::new() };
            ("reach", format!("{arm}{measures}: {text}"))
        },
    );
    list(page, lines.collect());
    page.field("spec", &format!("`pgduel show {}` prints it", report.job));
}
