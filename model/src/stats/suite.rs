//! A suite's geometric mean. Its queries meet the same noise, so the unit is a round, not a query.

use super::compare::Rules;
use super::{Comparison, Estimate, Samples, Series, logarithms, mean};
use indexmap::IndexMap;

pub struct Summary<'a> {
    pub suite: &'a str,
    /// Those that have a ratio.
    pub queries: usize,
    /// As many as its least sampled query has.
    pub(super) rounds: usize,
    pub comparison: Comparison,
}

impl Summary<'_> {
    /// A suite is run for this one figure, so a verdict alone is not enough.
    pub(super) fn is_settled(&self, margin: f64) -> bool {
        let is_narrow = |it: Estimate| {
            it.interval.is_some_and(|(low, high)| high - low <= margin.max(it.value.abs() / 5.0))
        };
        self.comparison.is_decided() && self.comparison.change.is_none_or(is_narrow)
    }
}

/// For each suite among a point's series, but for those of counts.
pub fn summaries<'a>(series: &[Series<'a>], arms: [usize; 2]) -> Vec<Summary<'a>> {
    let mut suites = IndexMap::<_, Vec<_>>::new();
    for series in series.iter().filter(|it| !it.measure.metric.is_count()) {
        let Some(suite) = series.measure.suite() else { continue };
        let samples = series.standing(&series.judge(arms));
        if let [Some(baseline), Some(arm)] = arms.map(|arm| logarithms(&samples.by_arm[arm])) {
            suites.entry(suite).or_default().push((series, samples, [baseline, arm]));
        }
    }
    suites.into_iter().filter_map(|(suite, rows)| summary(suite, &rows)).collect()
}

fn summary<'a>(suite: &'a str, rows: &[(&Series, &Samples, [Vec<f64>; 2])]) -> Option<Summary<'a>> {
    let (series, shortest, _) = rows.iter().min_by_key(|(_, samples, _)| samples.len())?;
    let means = [0, 1].map(|side| {
        let of_round = |round| {
            mean(&rows.iter().map(|(.., logs)| logs[side][round]).collect::<Vec<_>>()).exp()
        };
        (0..shortest.len()).map(of_round).collect::<Vec<_>>()
    });
    let rules = Rules { gate: None, ..Rules::new(&series.point.sampling, series.measure.better) };
    let comparison = Comparison::new([&means[0], &means[1]], &shortest.layouts, &rules);
    Some(Summary { suite, queries: rows.len(), rounds: shortest.len(), comparison })
}
