//! Why verdicts are withheld. It stands before any table.

use super::{Block, Page};
use crate::{Report, Subject, grouped};
use pgduel_model::{Concern, event::Warning};

const MOST_REASONS: usize = 10;

pub(crate) fn write(page: &mut Page, report: &Report) {
    let name = |measure: &str, arms: [&str; 2], place: &crate::Place| {
        let arms = if report.hosts[0].arms.len() > 2 {
            format!(", {} against {}", arms[1], arms[0])
        } else {
            String::new()
        };
        report.caption(measure, &place.params, None) + &arms + &report.host_suffix(&place.host)
    };
    let rows = report.all_rows().filter_map(|row| {
        let Subject { measure, arm, place, .. } = &row.subject;
        Some((row.withheld.as_ref()?, name(measure, [&row.baseline, arm], place)))
    });
    let means = report.summaries.iter().filter_map(|it| {
        let measure = format!("the geometric mean of {}", it.measure);
        Some((it.withheld.as_ref()?, name(&measure, [&it.baseline, &it.arm], &it.place)))
    });
    // A review lists such rows as open, like all others for which its time was too short.
    let is_news = |(reason, _): &(&Warning, _)| {
        report.review.is_none() || reason.code != Concern::CrossCheckDoubts.code()
    };
    let groups = grouped(rows.chain(means).filter(is_news), |(reason, _)| &reason.message);
    for (message, members) in groups.iter().take(MOST_REASONS) {
        let names =
            crate::naming::list(members.iter().map(|(_, name)| &**name)).unwrap_or_default();
        page.blocks.push(Block::Bullet(format!("Withheld for {names}: {message}")));
    }
    if groups.len() > MOST_REASONS {
        page.paragraph(&format!(
            "The JSON report has {} more such reasons.",
            groups.len() - MOST_REASONS
        ));
    }
}
