//! Whether hosts agree. They are compared by their changes, never by their seconds.

use super::warnings::differ_in_size;
use super::{Comparison, Host, Report, grouped, naming};
use pgduel_model::event::Warning;
use pgduel_model::{Concern, Params};
use serde::Serialize;

#[derive(Serialize)]
pub(super) struct CrossHost {
    pub params: Params,
    pub measure: String,
    pub arm: String,
    /// Those that have an interval here and run the same source.
    pub hosts: Vec<String>,
    pub agreement: Agreement,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Agreement {
    /// All intervals overlap.
    Agree,
    /// Some two do not.
    Differ,
    /// Fewer than two hosts can be compared.
    Unknown,
}

/// What each arm is made of; for an installation only its version is known.
pub(super) fn sources(host: &Host) -> Option<Vec<String>> {
    let binaries = host.arms.iter().map(|arm| arm.binary.as_ref());
    binaries
        .map(|binary| {
            binary.map(|it| {
                let own = it.source_digest.map_or(format!("version {}", it.version), |digest| {
                    format!("source digest {digest}")
                });
                it.extensions.iter().fold(own, |text, it| {
                    format!("{text} and extension {}", it.source_digest.short())
                })
            })
        })
        .collect()
}

/// The largest group of hosts that run the same sources, and a warning for each other host.
pub(super) fn comparable(report: &Report) -> (Vec<&Host>, Vec<Warning>) {
    let built = report.hosts.iter().filter_map(|host| Some((host, sources(host)?)));
    let mut groups = grouped(built, |(_, sources)| sources.clone());
    groups.sort_by_key(|(_, hosts)| std::cmp::Reverse(hosts.len()));
    let Some(((common, members), others)) = groups.split_first() else { return Default::default() };
    let warning = |(host, own): &(&Host, Vec<String>)| {
        let at = own.iter().zip(common).position(|(own, common)| own != common).unwrap_or_default();
        Concern::SourcesDiffer.warning(format!(
            "Host {} is not compared with the others: its arm {} has {}, where host {} has {}.",
            host.name, host.arms[at].name, own[at], members[0].0.name, common[at]
        ))
    };
    (
        members.iter().map(|(host, _)| *host).collect(),
        others.iter().flat_map(|(_, hosts)| hosts).map(warning).collect(),
    )
}

pub(super) fn of(report: &Report) -> (Vec<CrossHost>, Vec<Warning>) {
    if report.hosts.len() < 2 {
        return Default::default();
    }
    let (hosts, mut warnings) = comparable(report);
    let is_comparable = |name: &str| hosts.iter().any(|host| host.name == name);
    let rows = grouped(&report.comparisons, |row| {
        (&row.subject.measure, &row.subject.arm, &row.subject.place.params)
    });
    let summary = rows.into_iter().map(|((measure, arm, params), mut rows)| {
        rows.retain(|row| {
            is_comparable(&row.subject.place.host)
                && row.change.low.is_some()
                && row.withheld.is_none()
        });
        let is_below =
            |one: &&Comparison| rows.iter().any(|other| one.change.high < other.change.low);
        CrossHost {
            params: params.clone(),
            measure: measure.clone(),
            arm: arm.clone(),
            hosts: rows.iter().map(|row| row.subject.place.host.clone()).collect(),
            agreement: match rows.iter().any(is_below) {
                _ if rows.len() < 2 => Agreement::Unknown,
                true => Agreement::Differ,
                false => Agreement::Agree,
            },
        }
    });
    let points = report.points.iter().filter(|point| is_comparable(&point.place.host));
    for (params, points) in grouped(points, |point| &point.place.params) {
        let baselines =
            || points.iter().filter_map(|point| Some((&point.place.host, point.fixtures.first()?)));
        if differ_in_size(baselines().map(|(_, fixture)| fixture)) {
            let pages: Vec<_> = baselines()
                .map(|(host, fixture)| format!("{} on {host}", fixture.pg_class_pages))
                .collect();
            let at = naming::at(params);
            warnings.push(Concern::HostFixturesDiffer.warning(format!(
                "The hosts' fixtures{at} differ by over 10% in pg_class pages ({}), so their changes may differ for that \
                 reason alone.",
                pages.join(", ")
            )));
        }
    }
    (summary.collect(), warnings)
}
