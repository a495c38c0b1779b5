//! Notes on what the statistics can and cannot claim.

use super::comparison::CrossCheck;
use super::{Comparison, Report, number};
use pgduel_model::Concern;
use pgduel_model::event::Warning;
use pgduel_model::job::State;
use pgduel_model::stats;

impl Report {
    /// The names of the measures that have such a row, if any has.
    pub(super) fn measures_with(
        &self,
        is_affected: impl Fn(&Comparison) -> bool,
    ) -> Option<String> {
        crate::naming::list(
            self.all_rows()
                .filter(|row| is_affected(row))
                .map(|row| self.label(&row.subject.measure)),
        )
    }

    pub(super) fn all_rows(&self) -> impl Iterator<Item = &Comparison> {
        self.comparisons
            .iter()
            .chain(&self.between)
            .chain(self.increments.iter().map(|it| &it.comparison))
    }
}

pub(super) fn of(report: &Report) -> Vec<Warning> {
    let checked = |holds: fn(&CrossCheck) -> bool| {
        report.measures_with(|row| row.cross_check.as_ref().is_some_and(holds))
    };
    let mixed =
        report.scaling.iter().find(|curve| curve.slopes.iter().any(|slope| slope.mixes_clocks));
    let all = [
        report.measures_with(|row| row.change.change.is_none() && !row.subject.is_count).map(|names| (Concern::NoRatio, format!(
            "Some values of {names} are zero or negative, and so have no ratio. Those rows are judged by their differences."))),
        report.measures_with(Comparison::is_overruled).map(|names| (Concern::CrossCheckDisagrees, format!(
            "For {names}, the cross-check has overruled short turns, because {}. That happens when the arms evict each other from \
             the CPU's caches. The table gives the result by alternate.", grounds(report)))),
        checked(|check| check.withdrawn).map(|names| (Concern::CrossCheckWithdrawn, format!(
            "For {names}, the cross-check first spoke against short turns, but fresh pairs by alternate did not bear that out. \
             The table gives the result of short turns."))),
        report.all_rows().find_map(|row| Some(number::value(row.rounding?, &row.subject.unit))).map(|step| (Concern::ValuesInSteps, format!(
            "The values of {} come in steps, such as {step}, so their intervals are wider by one step.",
            report.measures_with(|row| row.rounding.is_some()).unwrap_or_default()))),
        report.measures_with(may_hide_a_change).map(|names| (Concern::ValuesMayBeRounded, format!(
            "The values of {names} are taken for exact counts. If they are rounded readings, a change beyond the margin could hide in their last digit."))),
        report.measures_with(|row| row.tail.is_some() && row.withheld.is_none() && !row.is_unchanged).map(|names| (Concern::TotalsDiffer, format!(
            "For {names}, the typical pair is within the margin, but a few slow samples put the totals beyond it."))),
        mixed.map(|curve| (Concern::ClocksDiffer, format!(
            "{} has CPU times at some sizes and wall times at others, and no exponent between those.",
            curve.measure))),
        report.measures_with(|row| report.state == State::Done && row.change.arm_samples.len() < 6).map(|_| (Concern::FewPairs,
            "Under 6 pairs there is no 95% interval, and so no verdict.".into()))
            .or(report.measures_with(|row| report.state == State::Done && row.p_value.is_none()).map(|_| (Concern::FewPairs,
            "The time ran out before there were pairs enough for an interval, and so for a verdict.".into()))),
    ];
    all.into_iter().flatten().map(|(code, message)| code.warning(message)).collect()
}

/// What spoke against short turns.
fn grounds(report: &Report) -> String {
    let checks = report
        .all_rows()
        .filter(|row| row.is_overruled())
        .filter_map(|row| row.cross_check.as_ref());
    match checks.filter_map(|check| check.slowdown).reduce(f64::max).filter(|it| *it > 0.05) {
        Some(slowdown) => {
            format!("they make an arm's own values worse by up to {:.0}%", slowdown * 100.0)
        }
        None => "the two give different changes".into(),
    }
}

/// Equal numbers without a unit, whose last digit is worth more than the margin.
fn may_hide_a_change(row: &Comparison) -> bool {
    let (baseline, arm) = (&*row.change.baseline_samples, &*row.change.arm_samples);
    row.subject.unit.is_empty()
        && !row.subject.is_count
        && !row.is_control
        && (row.change.low, row.change.high) == (Some(0.0), Some(0.0))
        && stats::median(baseline)
            .is_some_and(|value| stats::quantum([baseline, arm], 1) > value * row.margin)
}
