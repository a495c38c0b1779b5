//! The plans that differ.

use super::{Block, Page};
use crate::{Host, Report};

pub(super) fn write(page: &mut Page, report: &Report, host: &Host) {
    for plans in report.plans.iter().filter(|it| it.place.host == host.name) {
        for arm in &plans.differing {
            page.paragraph(&format!(
                "{}: the plans differ",
                report.caption(&plans.measure, &plans.place.params, None)
            ));
            page.blocks.push(Block::Beside(
                [&host.arms[0].name, arm].map(|name| (name.clone(), plans.by_arm[name].clone())),
            ));
        }
    }
}
