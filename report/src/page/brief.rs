//! What was run and where, in the few lines that a mail needs.

use super::provenance::{distinct, extension, span};
use super::{Block, Page, workload};
use crate::number::short;
use crate::{Arm, Host, Report, workload::Workload};
use pgduel_model::limits::clip;

const COMMIT_DIGITS: usize = 12;

pub(super) fn write(page: &mut Page, report: &Report) {
    page.blocks.push(Block::Fields(Vec::new()));
    if report.review.is_none() {
        workload::write_briefly(page, report);
        page.field("at", &params(report));
    }
    page.field("settings", &typed_settings(report));
    let arms = &report.hosts[0].arms;
    arms.iter().enumerate().for_each(|(index, _)| page.field("arm", &arm(report, index)));
    for host in report.hosts.iter().filter(|host| !host.facts.os.is_empty()) {
        page.field("host", &machine(report, host));
        page.field("method", &method(report, host));
    }
    let jobs = if report.jobs.is_empty() { report.job.clone() } else { report.jobs.join(" ") };
    page.field("job", &format!("{}; for more: pgduel report {jobs} --full", report.origin()));
}

impl Report {
    /// `2026-01-31, by NAME`
    pub(super) fn origin(&self) -> String {
        format!("{:.10}, by {}", self.submitted_at, self.submitter)
    }
}

/// Those that no table shows, and the point whose SQL is given, if that matters.
fn params(report: &Report) -> String {
    let Workload { params, depends_on_point, .. } = &report.workload;
    let those = |vary: bool| {
        let own = params
            .iter()
            .filter(|(name, _)| report.varying(params).any(|it| it.0 == *name) == vary);
        Vec::from_iter(own.map(|(name, it)| format!("{name}={}", short(it)))).join(", ")
    };
    let shown = depends_on_point.then(|| format!("the above is for {}", those(true)));
    Vec::from_iter(Some(those(false)).filter(|it| !it.is_empty()).into_iter().chain(shown))
        .join("; ")
}

/// One that differs between the arms stands with each arm.
fn typed_settings(report: &Report) -> String {
    let setting = |name: &String| {
        let common = report.points.iter().filter_map(|point| {
            let mut values = point.settings.values().map(|of_arm| of_arm.get(name));
            let first = values.next()??;
            values.all(|it| it == Some(first)).then(|| first.clone())
        });
        let values = distinct(common);
        (!values.is_empty()).then(|| format!("{name}={}", values.join(" or ")))
    };
    Vec::from_iter(report.typed_settings.iter().filter_map(setting)).join(", ")
}

/// An arm with the baseline's source is given by what it adds.
fn arm(report: &Report, index: usize) -> String {
    let [baseline, own] = [0, index].map(|at| &report.hosts[0].arms[at]);
    let binaries = || report.hosts.iter().filter_map(|host| host.arms[index].binary.as_ref());
    let names = |arm: &Arm| Vec::from_iter(arm.patches.iter().map(|it| it.name.clone()));
    let is_alike = index > 0
        && (&own.source, &own.commit) == (&baseline.source, &baseline.commit)
        && names(baseline).iter().all(|name| names(own).contains(name));
    let mut parts = Vec::new();
    if is_alike {
        parts.push(format!("as {}", baseline.name));
    } else {
        parts.extend(distinct(binaries().map(|binary| format!("PostgreSQL {}", binary.version))));
        let commit = own.commit.as_ref().map(|it| format!(" ({it:.COMMIT_DIGITS$})"));
        parts.push(format!("{}{}", own.source, commit.unwrap_or_default()));
    }
    let patches =
        names(own).into_iter().filter(|name| !is_alike || !names(baseline).contains(name));
    let settings = report.points.iter().take(1).flat_map(|point| {
        let is_own = |(name, value): &(&String, &String)| {
            point.settings.values().any(|it| it.get(*name) != Some(*value))
        };
        point.settings[&own.name]
            .iter()
            .filter(is_own)
            .map(|(name, value)| format!("{name}={value}"))
    });
    let extensions = distinct(binaries().flat_map(|it| &it.extensions).map(extension));
    let additions = Vec::from_iter(patches.chain(extensions).chain(settings)).join(", ");
    parts.extend((!additions.is_empty()).then(|| format!("with {}", clip(&additions, 400))));
    format!("{}: {}", own.name, parts.join(", "))
}

fn machine(report: &Report, Host { name, facts, arms, .. }: &Host) -> String {
    let name = if report.hosts.len() > 1 { format!("{name}: ") } else { String::new() };
    let system = facts.os_version.split(", kernel").next().unwrap_or_default();
    let build = |binary: &pgduel_model::event::Binary| {
        let mut words = binary.compiler.split(' ');
        // A banner begins with the compiler's name, and gcc's ends with its version.
        let (program, version) =
            (words.next(), words.rfind(|it| it.split('.').all(|it| it.parse::<u32>().is_ok())));
        let parts = [program, version, Some(&binary.cflags), Some(&binary.configure)];
        Vec::from_iter(parts.into_iter().flatten().filter(|it| !it.is_empty())).join(" ")
    };
    let built = arms.iter().flat_map(|arm| &arm.binary).filter(|it| it.source_digest.is_some());
    let machine = format!("{name}{system}, {}, {} x {}", facts.arch, facts.cores, facts.cpu);
    [vec![machine], distinct(built.map(build))].concat().join("; ")
}

fn method(report: &Report, host: &Host) -> String {
    let rows = || report.measurements.iter().filter(|row| row.subject.place.host == host.name);
    let Some(count) = span(rows().map(|row| row.samples.len() as u64)) else {
        return String::new();
    };
    let methods = distinct(rows().map(|row| row.subject.pace.method.to_string())).join(", ");
    let comparisons =
        || report.comparisons.iter().filter(|row| row.subject.place.host == host.name);
    let checks = || comparisons().filter_map(|row| row.cross_check.as_ref());
    let differing = checks().filter(|it| it.is_apart || it.overruled.is_some()).count();
    let check = match (checks().next(), differing) {
        (None, _) => String::new(),
        (_, 0) => "; no cross-check differs".into(),
        _ => format!("; the cross-check differs in {differing} of {}", checks().count()),
    };
    let noun = if host.arms.len() == 1 { "sample" } else { "pair" };
    let plural = if count == "1" { "" } else { "s" };
    let layouts = if comparisons().any(|row| row.layouts.is_some()) { ", relinked" } else { "" };
    format!("{methods}; {count} {noun}{plural}{layouts}{check}")
}
