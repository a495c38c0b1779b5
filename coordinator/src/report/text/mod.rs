//! The report as a mail.

mod page;
mod provenance;
mod results;
mod summary;

use super::Report;
use page::Page;
use pgduel_model::describe_params;
use pgduel_model::job::State;

pub(super) fn render(report: &Report) -> String {
    let mut page = Page::new(report);
    let state =
        if report.state == State::Done { String::new() } else { format!(", {}", report.state) };
    page.heading(&format!("{} (pgduel job {}{state})", report.name, report.job), '=');
    for host in &report.hosts {
        if report.hosts.len() > 1 {
            page.heading(&format!("Host {}, {}", host_label(host), host.state), '-');
        }
        results::measures(&mut page, report, host);
        results::scaling(&mut page, report, host);
        unfinished(&mut page, report, host);
    }
    summary::write(&mut page, report);
    results::legend(&mut page, report);
    if !report.warnings.is_empty() {
        page.heading("Warnings", '-');
        report.warnings.iter().for_each(|warning| page.item("* ", &warning.message));
    }
    page.heading("Provenance", '-');
    provenance::write(&mut page, report);
    page.finish()
}

fn host_label(host: &super::Host) -> String {
    match &*host.facts.os {
        "" => host.name.clone(),
        os => format!("{} ({os}/{})", host.name, host.facts.arch),
    }
}

fn unfinished(page: &mut Page, report: &Report, host: &super::Host) {
    let points: Vec<_> =
        report.points.iter().filter(|point| point.place.host == host.name).collect();
    let failures = points.iter().filter_map(|point| Some((point, point.error.as_ref()?)));
    let failures = super::grouped(failures, |(_, error)| *error);
    for (error, points) in &failures {
        let places: Vec<_> =
            points.iter().map(|(point, _)| describe_params(&point.place.params)).collect();
        page.paragraph(&if places[0].is_empty() {
            "FAILED:".into()
        } else {
            format!("FAILED at {}:", places.join("; "))
        });
        page.item("  ", error);
    }
    if let Some(error) = host
        .error
        .as_ref()
        .filter(|error| failures.iter().all(|(shown, _)| !error.ends_with(*shown)))
    {
        page.paragraph("FAILED:");
        page.item("  ", error);
    }
    let open =
        points.iter().filter(|point| !matches!(point.state, State::Done | State::Failed)).count();
    if open > 0 {
        page.paragraph(&format!("Unfinished: {open} of {} points.", points.len()));
    }
}
