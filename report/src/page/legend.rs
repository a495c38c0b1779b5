//! What the columns and marks of this report mean.

use super::Page;
use crate::{Comparison, Report, number};
use pgduel_model::{plan::Method, stats};

pub(super) fn write(page: &mut Page, report: &Report) {
    let any = |holds: fn(&Comparison) -> bool| report.comparisons.iter().any(holds);
    let uses = |method| report.measurements.iter().any(|row| row.subject.pace.method == method);
    let of_exponents = format!(
        "Sizes run minutes apart, so an exponent's range allows for noise and for the host's speed to drift by {}.",
        number::margin(stats::HOST_DRIFT)
    );
    let sentences = [
        (
            report.has_large_catalog() && !report.measurements.is_empty(),
            "Pages are the size of pg_class, the measure of bloat.",
        ),
        (
            !report.comparisons.is_empty(),
            "Values are medians. The change comes from the ratios within pairs (Hodges-Lehmann), so it need not \
             match the medians. Each row's interval, in percent, is exact (signed-rank) and holds for that row alone.",
        ),
        (
            any(|row| row.subject.is_count),
            "A count shows each arm's least value, since background work only adds, and has no margin.",
        ),
        (
            uses(Method::Lockstep),
            "Under lockstep the arms take turns on one core, and values are the backend's CPU time.",
        ),
        (
            uses(Method::Timeshare),
            "Under timeshare whole arms take turns, and each is charged the wall time of its own.",
        ),
        (
            uses(Method::Pacer),
            "Under the pacer one arm runs at a time, in turns with a little work on another server. Values are the backend's CPU time, \
             corrected for the host's speed as that work shows it.",
        ),
        (
            any(|row| row.cross_check.as_ref().is_some_and(|check| check.scaled_by.is_some())),
            "Turns slow all arms, so values are scaled by one factor to the level of some plain pairs.",
        ),
        (
            any(Comparison::is_overruled),
            "Where the cross-check \"overrules\", turns have misled, and the result shown is that of plain pairs.",
        ),
        (!report.scaling.is_empty(), &of_exponents),
    ];
    let marks = [
        (
            report.all_rows().any(|row| row.holds_among_rows == Some(false)),
            "A ? marks a verdict that chance could give among so many rows.",
        ),
        (any(|row| row.plan_differs == Some(true)), "A * marks a row whose plans differ."),
    ];
    let sentences: Vec<_> = (sentences.into_iter().filter(|_| page.is_full))
        .chain(marks)
        .filter_map(|(applies, sentence)| applies.then_some(sentence))
        .collect();
    if !sentences.is_empty() {
        page.paragraph(&sentences.join(" "));
    }
}
