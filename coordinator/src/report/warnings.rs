//! Warnings that follow from the results, as opposed to those that an agent saw.

use super::{Arm, Comparison, Fixture, Host, Report, grouped};
use pgduel_model::event::Warning;
use pgduel_model::job::State;

/// Fixtures further apart than this, in pg_class pages, are not the same experiment.
const FIXTURE_TOLERANCE: f64 = 1.1;

pub(super) fn derive(report: &Report) -> Vec<Warning> {
    let mut warnings = Vec::new();
    let measures = |is_affected: &dyn Fn(&Comparison) -> bool| {
        let affected = report.comparisons.iter().filter(|comparison| is_affected(comparison));
        let names: Vec<_> = grouped(affected, |comparison| &*comparison.subject.measure)
            .into_iter()
            .map(|(name, _)| name)
            .collect();
        (!names.is_empty()).then(|| names.join(", "))
    };
    if let Some(names) = measures(&|comparison| comparison.change.change.is_none()) {
        let message = format!(
            "Some values of {names} are zero or negative, and so have no ratio. Compare the values themselves."
        );
        warnings.push(Warning::new("no-ratio", message));
    }
    if report.state == State::Done
        && measures(&|comparison| comparison.arm_samples.len() < 6).is_some()
    {
        warnings.push(Warning::new(
            "few-pairs",
            "Under 6 pairs there is no 95% interval, and so no verdict. Take more with --pairs.",
        ));
    }
    if report.points.iter().any(|point| differ_in_size(&point.fixtures)) {
        let message = "The arms' fixtures differ by over 10% in pg_class pages, which is part of any change shown. \
                       If the arms should do the same work, set `share = \"always\"` under [fixture].";
        warnings.push(Warning::new("fixtures-differ", message));
    }
    for warning in report.hosts.iter().flat_map(build_warnings) {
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

fn build_warnings(host: &Host) -> Vec<Warning> {
    let mut warnings = Vec::new();
    let built =
        host.arms.iter().filter_map(|Arm { name, binary, .. }| Some((name, binary.as_ref()?)));
    let built: Vec<_> = built.collect();
    let Some(((baseline, first), others)) = built.split_first() else { return warnings };
    for (arm, binary) in others {
        if (&binary.compiler, &binary.cflags, &binary.configure)
            != (&first.compiler, &first.cflags, &first.configure)
        {
            warnings.push(Warning::new("builds-differ", format!(
                "{arm} and {baseline} were built with different compilers or flags, which is part of any change shown. \
                 Build both from source to rule that out."
            )));
        }
        if binary.fingerprint == first.fingerprint && binary.source_digest != first.source_digest {
            warnings.push(Warning::new(
                "same-binary",
                format!(
                    "{arm} has another source than {baseline}, yet builds to the same server. \
                 Check that the changed code is compiled with these configure options."
                ),
            ));
        }
    }
    warnings
}
