//! The functions whose shares changed most.

use super::Page;
use crate::{Host, Report, naming::shortened};

/// Leaves room for the shares within a mail's width.
const NAME_BYTES: usize = 34;

pub(super) fn write(page: &mut Page, report: &Report, host: &Host) {
    for profiles in report.profiles.iter().filter(|it| it.place.host == host.name) {
        let is_alone = profiles.arm == profiles.baseline;
        let shown = |values: [String; 2]| values[usize::from(is_alone)..].join(" to ");
        let arms = shown([profiles.baseline.clone(), profiles.arm.clone()]);
        page.paragraph(&format!(
            "{}: shares of the profile in %, {arms} ({} stacks)",
            report.caption(&profiles.measure, &profiles.place.params, None),
            shown(profiles.stacks.map(|count| count.to_string()))
        ));
        let names =
            shortened(profiles.functions.iter().map(|it| it.name.clone()).collect(), NAME_BYTES);
        let rows = profiles.functions.iter().zip(names).map(|(function, name)| {
            let [own, all] = [function.own, function.with_callees]
                .map(|shares| shown(shares.map(|share| format!("{:4.1}", 100.0 * share))));
            vec![name, own, all]
        });
        page.table_without_params(&["<function", "own", "with callees"], rows);
    }
}
