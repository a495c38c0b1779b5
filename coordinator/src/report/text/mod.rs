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
    let mut page = Page::new(report.points.iter().map(|point| &point.place.params));
    let state =
        if report.state == State::Done { String::new() } else { format!(", {}", report.state) };
    page.heading(&format!("{} (pgduel job {}{state})", report.name, report.job), '=');
    if report.warnings.iter().any(|warning| warning.code == super::warnings::UNTRUSTED) {
        page.paragraph(
            "THIS RUN CANNOT BE TRUSTED: its control arm shows a change where there is none.",
        );
    }
    for host in &report.hosts {
        if report.hosts.len() > 1 {
            page.heading(&format!("Host {}, {}", host_label(host), host.state), '-');
        }
        results::measures(&mut page, report, host);
        results::cross_checks(&mut page, report, host);
        results::scaling(&mut page, report, host);
        unfinished(&mut page, report, host);
    }
    summary::write(&mut page, report);
    results::legend(&mut page, report);
    warnings(&mut page, &report.warnings);
    page.heading("Provenance", '-');
    provenance::write(&mut page, report);
    page.finish()
}

pub(super) fn calibration(calibration: &super::Calibration) -> String {
    let mut page = Page::new(calibration.methods.iter().map(|noise| &noise.params));
    page.heading("Noise of this host, from identical arms", '=');
    let percent = |fraction: f64| format!("{:.1}%", fraction * 100.0);
    let rows = calibration.methods.iter().map(|noise| {
        (
            &noise.params,
            vec![
                noise.measure.clone(),
                noise.method.to_string(),
                noise.pairs.to_string(),
                percent(noise.sd),
                percent(noise.resolves),
            ],
        )
    });
    page.table(
        &["<measure", "<method", "pairs", "SD of\na pair", "12 pairs\nresolve"].map(String::from),
        &rows.collect::<Vec<_>>(),
    );
    page.paragraph("12 pairs call a change of that size 4 times in 5; 48 pairs call half of it.");
    page.paragraph(&format!("Conditions: {}.", provenance::conditions(&calibration.conditions)));
    warnings(&mut page, &calibration.warnings);
    page.finish()
}

fn warnings(page: &mut Page, warnings: &[pgduel_model::event::Warning]) {
    if !warnings.is_empty() {
        page.heading("Warnings", '-');
        warnings.iter().for_each(|warning| page.item("* ", &warning.message));
    }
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
