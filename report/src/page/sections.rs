//! What a report says, in order.

use super::{Block, Page, plans, profile, provenance, results, suites, summary};
use crate::{Calibration, Host, Report, grouped};
use pgduel_model::describe_params;
use pgduel_model::event::Warning;
use pgduel_model::job::State;

impl Report {
    pub(crate) fn title(&self) -> String {
        let state =
            if self.state == State::Done { String::new() } else { format!(", {}", self.state) };
        match &self.jobs[..] {
            [] => format!("{} (pgduel job {}{state})", self.name, self.job),
            jobs => format!("{} (pgduel jobs {}{state})", self.name, jobs.join(", ")),
        }
    }

    /// What a reader must know before any number.
    pub(crate) fn alerts(&self) -> Vec<&str> {
        let is_untrusted =
            self.warnings.iter().any(|it| it.code == pgduel_model::Concern::ControlDiffers.code());
        let untrusted =
            "THIS RUN CANNOT BE TRUSTED: its control arm shows a change where there is none.";
        let gate = self.gate.as_ref().map(|gate| &*gate.message);
        let placeholders =
            self.points.iter().any(|point| point.placeholders).then_some(
                "This job uses placeholders, which are rows of pg_class and not tables.",
            );
        is_untrusted.then_some(untrusted).into_iter().chain(gate).chain(placeholders).collect()
    }
}

impl Page {
    pub(crate) fn whole(report: &Report) -> Self {
        let mut page = Self::empty(report);
        page.blocks.push(Block::Title(report.title()));
        report.alerts().into_iter().for_each(|alert| page.paragraph(alert));
        page.results(report).warnings(&report.warnings).provenance(report)
    }

    pub(crate) fn empty(report: &Report) -> Self {
        Self::new(report.points.iter().map(|point| &point.place.params))
    }

    pub(crate) fn results(mut self, report: &Report) -> Self {
        for host in &report.hosts {
            if report.hosts.len() > 1 {
                self.heading(&format!("Host {}, {}", host.label(), host.state));
            }
            results::measures(&mut self, report, host);
            suites::write(&mut self, report, host);
            results::increments(&mut self, report, host);
            results::cross_checks(&mut self, report, host);
            results::without_pacer(&mut self, report, host);
            results::scaling(&mut self, report, host);
            plans::write(&mut self, report, host);
            profile::write(&mut self, report, host);
            unfinished(&mut self, report, host);
        }
        summary::write(&mut self, report);
        results::legend(&mut self, report);
        self
    }

    pub(crate) fn warnings(mut self, warnings: &[Warning]) -> Self {
        if !warnings.is_empty() {
            self.heading("Warnings");
            self.blocks.extend(warnings.iter().map(|it| Block::Bullet(it.message.clone())));
        }
        self
    }

    pub(crate) fn provenance(mut self, report: &Report) -> Self {
        self.heading("Provenance");
        provenance::write(&mut self, report);
        self
    }

    pub(crate) fn calibration(calibration: &Calibration) -> Self {
        let mut page = Page::new(calibration.methods.iter().map(|noise| &noise.params));
        page.blocks.push(Block::Title("Noise of this host, from identical arms".into()));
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
            &["<measure", "<method", "pairs", "SD of\na pair", "12 pairs\nresolve"]
                .map(String::from),
            &rows.collect::<Vec<_>>(),
        );
        page.paragraph(
            "12 pairs call a change of that size 4 times in 5; 48 pairs call half of it.",
        );
        page.paragraph(&format!(
            "Conditions: {}.",
            provenance::conditions(&calibration.conditions)
        ));
        page.warnings(&calibration.warnings)
    }
}

impl Host {
    pub(crate) fn label(&self) -> String {
        match &*self.facts.os {
            "" => self.name.clone(),
            os => format!("{} ({os}/{})", self.name, self.facts.arch),
        }
    }
}

fn unfinished(page: &mut Page, report: &Report, host: &Host) {
    let points: Vec<_> =
        report.points.iter().filter(|point| point.place.host == host.name).collect();
    let failures = points.iter().filter_map(|point| Some((point, point.error.as_ref()?)));
    let failures = grouped(failures, |(_, error)| *error);
    for (error, points) in &failures {
        let places: Vec<_> =
            points.iter().map(|(point, _)| describe_params(&point.place.params)).collect();
        page.paragraph(&if places[0].is_empty() {
            "FAILED:".into()
        } else {
            format!("FAILED at {}:", places.join("; "))
        });
        page.blocks.push(Block::Verbatim(error.to_string()));
    }
    if let Some(error) = host
        .error
        .as_ref()
        .filter(|error| failures.iter().all(|(shown, _)| !error.ends_with(*shown)))
    {
        let is_hosts = host.fault == Some(pgduel_model::event::Fault::Host);
        page.paragraph(if is_hosts {
            "FAILED, for a cause that lies in this host:"
        } else {
            "FAILED:"
        });
        page.blocks.push(Block::Verbatim(error.to_string()));
    }
    let open =
        points.iter().filter(|point| !matches!(point.state, State::Done | State::Failed)).count();
    if open > 0 {
        page.paragraph(&format!("Unfinished: {open} of {} points.", points.len()));
    }
}
