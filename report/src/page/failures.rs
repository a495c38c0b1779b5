//! Why a job has failed.

use super::{Block, Page};
use crate::{Host, Report, grouped};
use pgduel_model::{describe_params, event::Fault, job::State};

/// Each cause once, after a line that says where.
fn of_host(report: &Report, host: &Host) -> Vec<(String, String)> {
    let points = report.points.iter().filter(|point| point.place.host == host.name);
    let failed = format!("FAILED{}", report.host_suffix(&host.name));
    let mut all = Vec::new();
    let errors = points.filter_map(|point| Some((point, point.error.as_ref()?)));
    for (error, points) in grouped(errors, |(_, error)| *error) {
        let places: Vec<_> =
            points.iter().map(|(point, _)| describe_params(&point.place.params)).collect();
        let at =
            if places[0].is_empty() { String::new() } else { format!(" at {}", places.join("; ")) };
        all.push((format!("{failed}{at}:"), error.clone()));
    }
    if let Some(error) =
        host.error.as_ref().filter(|error| all.iter().all(|(_, shown)| !error.ends_with(shown)))
    {
        let why = if host.fault == Some(Fault::Host) {
            ", for a cause that lies in this host"
        } else {
            ""
        };
        all.push((format!("{failed}{why}:"), error.clone()));
    }
    all
}

fn first(report: &Report) -> Option<(String, String)> {
    report.hosts.iter().flat_map(|host| of_host(report, host)).next()
}

fn write(page: &mut Page, failures: impl IntoIterator<Item = (String, String)>) {
    for (place, cause) in failures {
        page.blocks.extend([Block::Paragraph(place), Block::Verbatim(cause)]);
    }
}

pub(crate) fn write_first(page: &mut Page, report: &Report) {
    write(page, first(report));
}

pub(super) fn write_others(page: &mut Page, report: &Report, host: &Host) {
    let first = first(report);
    write(page, of_host(report, host).into_iter().filter(|it| Some(it) != first.as_ref()));
    let points = || report.points.iter().filter(|point| point.place.host == host.name);
    let open = points().filter(|point| !matches!(point.state, State::Done | State::Failed)).count();
    if open > 0 {
        page.paragraph(&format!("Unfinished: {open} of {} points.", points().count()));
    }
}
