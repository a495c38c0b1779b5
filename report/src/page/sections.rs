//! What a report says, in order.

use super::{
    Block, Page, brief, failures, legend, overview, plans, profile, provenance, results, suites,
    summary, withheld, workload,
};
use crate::{Host, Report};
use pgduel_model::event::Warning;
use pgduel_model::job::State;

impl Report {
    pub(crate) fn title(&self) -> String {
        let state = if self.state == State::Done {
            String::new()
        } else {
            format!(", {}", self.state_text())
        };
        match &self.jobs[..] {
            [] => format!("{} (pgduel job {}{state})", self.name, self.job),
            jobs => format!("{} (pgduel jobs {}{state})", self.name, jobs.join(", ")),
        }
    }

    pub(crate) fn state_text(&self) -> String {
        if self.imported && !self.state.is_final() {
            "imported before its end".into()
        } else {
            self.state.to_string()
        }
    }

    pub(crate) fn answer(&self) -> String {
        let of_review = self.review.as_ref().map(|review| super::review::answer(self, review));
        of_review.unwrap_or_else(|| crate::answer::of(self))
    }

    /// Too much to take in at a glance.
    pub(crate) fn is_large(&self) -> bool {
        const FEW_ROWS: usize = 12;
        self.comparisons.len() > FEW_ROWS
    }

    /// What a reader must know before any number.
    pub(crate) fn alerts(&self) -> Vec<String> {
        let untrusted =
            "THIS RUN CANNOT BE TRUSTED: its control arm shows a change where there is none.";
        let placeholders = "This job uses placeholders, which are rows of pg_class and not tables.";
        let screening = "This job only screens workloads for a review, so its changes are unconfirmed. \
                         Give all the review's jobs to `pgduel report`.";
        let all = [
            self.is_untrusted.then(|| untrusted.into()),
            self.name_failures(true)
                .map(|it| format!("TIMED OUT, which is the worst loss of all: {it}.")),
            self.name_failures(false).map(|it| format!("FAILED, and so without a result: {it}.")),
            self.review.as_ref().and_then(|review| {
                let names = crate::naming::list(review.broken.iter().map(|it| &*it.measure))?;
                Some(format!("FAILED, though not in the baseline: {names}."))
            }),
            (self.is_screening && self.review.is_none()).then(|| screening.into()),
            self.gate.as_ref().map(|gate| gate.message.clone()),
            self.points.iter().any(|point| point.placeholders).then(|| placeholders.into()),
        ];
        all.into_iter().flatten().collect()
    }

    fn name_failures(&self, are_losses: bool) -> Option<String> {
        let name = |it: &crate::suite::Failure| {
            let arm = it.arm.as_ref().map(|arm| format!(" in arm {arm}")).unwrap_or_default();
            self.caption(&it.measure, &it.place.params, None)
                + &arm
                + &self.host_suffix(&it.place.host)
        };
        let names: Vec<_> =
            self.failures.iter().filter(|it| it.is_loss == are_losses).map(name).collect();
        crate::naming::list(names.iter().map(String::as_str))
    }
}

impl Page {
    pub(crate) fn whole(report: &Report, is_full: bool) -> Self {
        let mut page = Self::new(report.points.iter().map(|point| &point.place.params), is_full);
        page.blocks.push(Block::Title(report.title()));
        report.alerts().into_iter().for_each(|alert| page.paragraph(&alert));
        failures::write_first(&mut page, report);
        withheld::write(&mut page, report);
        page.paragraph(&report.answer());
        if let Some(review) = &report.review {
            super::review::write(&mut page, report, review);
        } else if report.is_large() && !is_full {
            overview::write(&mut page, report);
            for host in &report.hosts {
                results::increments(&mut page, report, host);
                page.besides_tables(report, host);
            }
            summary::write_briefly(&mut page, report);
            legend::write(&mut page, report);
        } else {
            overview::write(&mut page, report);
            if report.is_large() && report.hosts.len() == 1 {
                page.heading("Results");
            }
            page.results(report);
        }
        let mut page = page.warnings(&report.warnings).notes(&report.notes);
        if !is_full {
            brief::write(&mut page, report);
            return page;
        } else if report.review.is_none() {
            workload::write(&mut page, report);
        }
        provenance::write(&mut page, report);
        page
    }

    /// Only these sections, in full.
    pub(crate) fn of(report: &Report, sections: &[fn(&mut Self, &Report)]) -> Self {
        let mut page = Self::new(report.points.iter().map(|point| &point.place.params), true);
        sections.iter().for_each(|write| write(&mut page, report));
        page
    }

    pub(crate) fn results(&mut self, report: &Report) {
        for host in &report.hosts {
            if report.hosts.len() > 1 {
                self.heading(&format!("Host {}, {}", host.label(), host.state));
            }
            results::measures(self, report, host);
            suites::write(self, report, host);
            results::increments(self, report, host);
            if self.is_full {
                results::cross_checks(self, report, host);
                results::without_pacer(self, report, host);
            }
            // Without a verdict, the exponent is what a sweep is about.
            if self.is_full || host.arms.len() == 1 {
                results::scaling(self, report, host);
            }
            self.besides_tables(report, host);
        }
        summary::write(self, report);
        legend::write(self, report);
    }

    fn besides_tables(&mut self, report: &Report, host: &Host) {
        suites::write_failures(self, report, host);
        plans::write(self, report, host);
        profile::write(self, report, host);
        failures::write_others(self, report, host);
    }

    pub(crate) fn warnings(self, warnings: &[Warning]) -> Self {
        self.list("Warnings", warnings)
    }

    pub(crate) fn notes(self, notes: &[Warning]) -> Self {
        self.list("Notes", notes)
    }

    fn list(mut self, heading: &str, items: &[Warning]) -> Self {
        if !items.is_empty() {
            self.heading(heading);
            self.blocks.extend(items.iter().map(|it| Block::Bullet(it.message.clone())));
        }
        self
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
