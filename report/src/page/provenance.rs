//! What a reviewer needs in order to repeat the job.

use super::{Block, Page};
use crate::comparison::Paced;
use crate::number::short;
use crate::{Arm, ByArmAndName, Comparison, Host, Report, grouped};
use pgduel_model::event::Host as Machine;

pub(crate) fn write(page: &mut Page, report: &Report) {
    page.heading("Provenance");
    page.field("job", &report.origin());
    // Those of a spread job come host by host.
    let mut points: Vec<_> = report.points.iter().collect();
    points.sort_by_key(|point| point.index);
    let first = &points[0].place.params;
    let params = first.keys().map(|name| {
        let values = points.iter().filter_map(|point| point.place.params.get(name).map(short));
        format!("{name}={}", distinct(values).join(","))
    });
    page.field("params", &params.collect::<Vec<_>>().join(" "));
    for (index, arm) in report.hosts[0].arms.iter().enumerate() {
        let binaries = report.hosts.iter().filter_map(|host| host.arms[index].binary.as_ref());
        let versions =
            distinct(binaries.map(|binary| format!("PostgreSQL {}, ", binary.version))).concat();
        let commit =
            arm.commit.as_ref().map(|commit| format!(", commit {commit}")).unwrap_or_default();
        let day =
            arm.committed_at.as_ref().map(|time| format!(" of {time:.10}")).unwrap_or_default();
        page.field("arm", &format!("{}: {versions}{}{commit}{day}", arm.name, arm.source));
        for patch in &arm.patches {
            page.field("  patch", &format!("{} (sha256 {})", patch.name, patch.sha256.short()));
        }
        let extensions = report
            .hosts
            .iter()
            .flat_map(|host| &host.arms[index].binary)
            .flat_map(|it| &it.extensions);
        for text in distinct(extensions.map(extension)) {
            page.field("  with", &text);
        }
        for skipped in &arm.skipped {
            page.field("  skipped", &format!("{}: {}", skipped.name, skipped.reason));
        }
    }
    for host in report.hosts.iter().filter(|host| !host.facts.os.is_empty()) {
        let points: Vec<_> =
            report.points.iter().filter(|point| point.place.host == host.name).collect();
        if report.hosts.len() > 1 {
            page.blocks.push(Block::Fields(Vec::new()));
        }
        let (name, facts) = (&host.name, &host.facts);
        let Machine { os_version, arch, cpu, cores, file_system, .. } = facts;
        let hardware = format!("{cpu}, {cores} cores, {}", facts.memory());
        page.field("host", &format!("{name}: {os_version}, {arch}; {hardware}; {file_system}"));
        page.field("pgduel", facts.pgduel_version.as_deref().unwrap_or_default());
        builds(page, &host.arms);
        by_arm(page, "settings", &points.iter().map(|point| &point.settings).collect::<Vec<_>>());
        by_arm(page, "cluster", &points.iter().map(|point| &point.cluster).collect::<Vec<_>>());
        let sharing =
            points.iter().map(|point| point.sharing.clone()).filter(|sharing| !sharing.is_empty());
        let cached =
            points.iter().filter(|point| point.fixtures.iter().any(|made| made.cached)).count();
        let origin =
            (cached > 0).then(|| format!("from the cache at {cached} of {} points", points.len()));
        page.field("fixture", &distinct(sharing.chain(origin)).join("; "));
        method(page, report, host);
    }
}

pub(super) fn extension(built: &pgduel_model::event::BuiltExtension) -> String {
    let versions: String =
        built.versions.iter().map(|(name, version)| format!("{name} {version}, ")).collect();
    let commit =
        built.commit.as_ref().map(|commit| format!(", commit {commit}")).unwrap_or_default();
    format!("{versions}from {}{commit} (sha256 {})", built.source, built.source_digest.short())
}

pub(super) fn distinct(items: impl IntoIterator<Item = String>) -> Vec<String> {
    items.into_iter().collect::<indexmap::IndexSet<_>>().into_iter().collect()
}

fn builds(page: &mut Page, arms: &[Arm]) {
    let built = arms.iter().filter_map(|arm| Some((&*arm.name, arm.binary.as_ref()?)));
    let groups =
        grouped(built, |(_, binary)| (&binary.compiler, &binary.cflags, &binary.configure));
    for ((compiler, cflags, configure), members) in &groups {
        let names: Vec<_> = members.iter().map(|(name, _)| *name).collect();
        let whose =
            if groups.len() > 1 { format!("{}: ", names.join(", ")) } else { String::new() };
        let mut parts = vec![compiler.as_str(), cflags, configure];
        parts.retain(|part| !part.is_empty());
        page.field("build", &format!("{whose}{}", parts.join("; ")));
    }
}

/// Those that all arms have in common, then each arm's own. A value that follows the size is listed for each.
fn by_arm(page: &mut Page, field: &'static str, points: &[&ByArmAndName]) {
    let Some(first) = points.iter().find(|point| !point.is_empty()) else { return };
    let of_arm = |arm: &String| {
        let pairs = points.iter().filter_map(|point| point.get(arm)).flatten();
        let by_name = grouped(pairs, |(name, _)| *name).into_iter();
        let values = |pairs: Vec<(&String, &String)>| {
            distinct(pairs.into_iter().map(|(_, value)| value.clone())).join("/")
        };
        by_name.map(|(name, pairs)| format!("{name}={}", values(pairs))).collect::<Vec<_>>()
    };
    let arms: Vec<_> = first.keys().map(|arm| (arm, of_arm(arm))).collect();
    let is_common = |setting: &&String| arms.iter().all(|(_, settings)| settings.contains(setting));
    let common: Vec<_> = arms[0].1.iter().filter(is_common).cloned().collect();
    page.field(field, &common.join(", "));
    for (arm, settings) in &arms {
        let own: Vec<_> = settings.iter().filter(|setting| !is_common(setting)).cloned().collect();
        if !own.is_empty() {
            page.field(field, &format!("{arm}: {}", own.join(", ")));
        }
    }
}

pub(super) fn conditions(conditions: &pgduel_model::event::Conditions) -> String {
    let parts = [
        conditions.other_load.map(|load| format!("other load {load:.1} cores")),
        conditions.steal.map(|steal| format!("steal {:.1}%", steal * 100.0)),
        conditions.swapped_pages.map(|pages| format!("{pages} pages swapped")),
        conditions.governor.as_ref().map(|governor| format!("governor {governor}")),
        conditions.turbo.map(|is_on| format!("turbo {}", if is_on { "on" } else { "off" })),
        conditions
            .on_battery
            .map(|is_on| if is_on { "on battery" } else { "on mains power" }.to_owned()),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join(", ")
}

fn method(page: &mut Page, report: &Report, host: &Host) {
    page.field("noise", &conditions(&host.conditions));
    let rows: Vec<_> =
        report.measurements.iter().filter(|row| row.subject.place.host == host.name).collect();
    for ((_, reason), rows) in
        grouped(&rows, |row| (row.subject.pace.method, &row.subject.method_reason))
    {
        let measures =
            crate::naming::list(rows.iter().map(|row| report.label(&row.subject.measure)))
                .unwrap_or_default();
        let paces = distinct(rows.iter().map(|row| row.subject.pace.to_string())).join(" or ");
        page.field("method", &format!("{measures}: {paces} ({reason})"));
    }
    let comparisons =
        || report.comparisons.iter().filter(|row| row.subject.place.host == host.name);
    let check = |row: &Comparison| {
        let Paced { pace, change } = &row.cross_check.as_ref()?.cautious;
        Some(format!("{} pairs by {pace}", change.arm_samples.len()))
    };
    page.field("  check", &distinct(comparisons().filter_map(check)).join(" or "));
    let cores = rows.iter().filter_map(|row| Some(row.subject.cores.as_ref()?.to_string()));
    let warmed = rows.iter().filter(|it| it.subject.is_warmed);
    if let Some(repeats) = span(warmed.map(|it| it.subject.repeat)) {
        page.field("  warm", &format!("{repeats} repeats a sample"));
    }
    page.field("  cores", &distinct(cores).join("; "));
    if let Some(samples) = span(rows.iter().map(|row| row.samples.len() as u64)) {
        let on_layouts = || comparisons().filter_map(|row| Some((row.layouts?, row)));
        let shared = on_layouts().find(|(count, row)| *count < row.change.arm_samples.len());
        let layouts = match (shared, on_layouts().next()) {
            (Some((count, _)), _) => format!(" over {count} layouts"),
            (None, Some(_)) => ", each on new layouts".to_owned(),
            (None, None) => String::new(),
        };
        let noun = if host.arms.len() == 1 { "samples" } else { "pairs" };
        page.field(noun, &format!("{samples} a point{layouts}; seed {}", host.seed));
    }
}

/// As in "8", or "8 to 12".
pub(super) fn span(counts: impl Iterator<Item = u64> + Clone) -> Option<String> {
    Some(distinct([counts.clone().min()?, counts.max()?].iter().map(u64::to_string)).join(" to "))
}
