//! The functions that changed most.

use super::Page;
use crate::{Host, Report, naming::shortened, profile};

/// Leaves room for the times within a mail's width.
const NAME_BYTES: usize = 30;

pub(super) fn write(page: &mut Page, report: &Report, host: &Host) {
    for profiles in report.profiles.iter().filter(|it| it.place.host == host.name) {
        let is_alone = profiles.arm == profiles.baseline;
        let shown = |values: [String; 2]| values[usize::from(is_alone)..].join(" to ");
        let arms = shown([profiles.baseline.clone(), profiles.arm.clone()]);
        page.paragraph(&format!(
            "{}: the profile, {arms} ({} stacks)",
            report.caption(&profiles.measure, &profiles.place.params, None),
            shown(profiles.stacks.map(|count| count.to_string()))
        ));
        let names =
            shortened(profiles.functions.iter().map(|it| it.name.clone()).collect(), NAME_BYTES);
        let rows = profiles.functions.iter().zip(names).map(|(function, name)| {
            let own = shown(profile::shown(function.own, function.own_seconds));
            let all = shown(profile::shown(function.with_callees, function.with_callees_seconds));
            vec![name, own, all]
        });
        page.table_without_params(&["<function", "own", "with callees"], rows);
    }
}
