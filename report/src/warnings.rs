//! Warnings that follow from the results, as opposed to those that an agent saw.

use super::{Arm, Comparison, Fixture, Host, Report};
use pgduel_model::Concern;
use pgduel_model::event::{Binary, Warning};

use pgduel_model::{plan::Plan, stats::LAYOUT_SHIFT};

/// Fixtures further apart than this, in pg_class pages, are not the same experiment.
const FIXTURE_TOLERANCE: f64 = 1.1;

/// The size of a change that has been called better or worse, with its baseline and its arm.
fn called<'a>(report: &'a Report, comparison: &Comparison) -> Option<(f64, &'a Arm, &'a Arm)> {
    let host = report.hosts.iter().find(|host| host.name == comparison.subject.place.host)?;
    let change = comparison
        .change
        .change
        .filter(|_| comparison.is_called() && !comparison.subject.is_count)?;
    let arm = |name: &str| host.arms.iter().find(|arm| arm.name == name);
    Some((change.abs(), arm(&comparison.baseline)?, arm(&comparison.subject.arm)?))
}

fn may_be_layout(report: &Report, comparison: &Comparison) -> bool {
    called(report, comparison).is_some_and(|(size, baseline, arm)| {
        let Some((a, b)) = baseline.binary.as_ref().zip(arm.binary.as_ref()) else { return false };
        // A stored job that does not say has shuffled only its servers.
        let is_covered = match (a.fixed_code, b.fixed_code) {
            (None, None) => a.binary_sha256 != b.binary_sha256,
            (a, b) => a == b,
        };
        let is_shuffled = comparison.layouts.is_some() && is_covered;
        size < LAYOUT_SHIFT && a.fingerprint != b.fingerprint && !is_shuffled
    })
}

/// An installation's flags may be incomplete, so for one only an explicit level counts.
fn is_unoptimised(binary: &Binary) -> bool {
    let level = binary.cflags.split_whitespace().rfind(|flag| flag.starts_with("-O"));
    level.map_or(binary.source_digest.is_some(), |level| level == "-O0" || level == "-Og")
}

pub(super) fn derive(report: &Report, plan: &Plan) -> Vec<Warning> {
    let mut warnings = Vec::new();
    if report.points.iter().any(|point| point.placeholders) {
        let message = "The setup inserts rows into pg_class. These placeholders are not tables: they have no file, no columns and no row type. Only work that reads nothing but pg_class is as it would be with tables.";
        warnings.push(Concern::Placeholders.warning(message));
    }
    if let Some(names) = report.measures_with(|comparison| may_be_layout(report, comparison)) {
        let message = format!(
            "A verdict on {names} rests on a change under {:.0}%, which moving code around can cause by itself.",
            LAYOUT_SHIFT * 100.0
        );
        warnings.push(Concern::Layout.warning(message));
    }
    if report.points.iter().any(|point| differ_in_size(&point.fixtures)) {
        let message = "The arms' fixtures differ by over 10% in pg_class pages, which is part of any change shown.";
        warnings.push(Concern::FixturesDiffer.warning(message));
    }
    for warning in report.hosts.iter().flat_map(|host| build_warnings(host, plan)) {
        if !warnings.contains(&warning) {
            warnings.push(warning);
        }
    }
    warnings
}

pub(super) fn differ_in_size<'a>(fixtures: impl IntoIterator<Item = &'a Fixture>) -> bool {
    let pages: Vec<_> = fixtures.into_iter().map(|fixture| fixture.pg_class_pages).collect();
    let extremes = pages.iter().min().zip(pages.iter().max());
    extremes.is_some_and(|(least, most)| *most as f64 > *least as f64 * FIXTURE_TOLERANCE)
}

fn build_warnings(host: &Host, plan: &Plan) -> Vec<Warning> {
    let is_meant = |name: &str| {
        plan.arms
            .iter()
            .any(|arm| arm.name == name && plan.build_of(arm) != plan.build_of(&plan.arms[0]))
    };
    let mut warnings = Vec::new();
    let built =
        host.arms.iter().filter_map(|Arm { name, binary, .. }| Some((name, binary.as_ref()?)));
    let built: Vec<_> = built.collect();
    let slow: Vec<_> = built
        .iter()
        .filter(|(_, binary)| is_unoptimised(binary))
        .map(|(name, _)| name.as_str())
        .collect();
    if !slow.is_empty() {
        let message =
            format!("Built without optimisation, which changes what is slow: {}.", slow.join(", "));
        warnings.push(Concern::Unoptimised.warning(message));
    }
    let Some(((baseline, first), others)) = built.split_first() else { return warnings };
    for (arm, binary) in others {
        if (&binary.compiler, &binary.cflags, &binary.configure)
            != (&first.compiler, &first.cflags, &first.configure)
            && !is_meant(arm)
        {
            warnings.push(Concern::BuildsDiffer.warning(format!(
                "{arm} and {baseline} were built with different compilers or flags, which is part of any change shown."
            )));
        }
    }
    warnings
}
