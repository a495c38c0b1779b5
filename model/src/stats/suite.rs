//! A suite's geometric mean. Its queries meet the same noise, so the unit is a round, not a query.

use super::compare::Rules;
use super::{Comparison, Samples, Series, logarithms, mean};
use crate::{Concern, event::Warning};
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
        self.comparison.is_decided() && self.comparison.is_narrow(margin)
    }
}

/// For each suite among a point's series, but for those of counts.
pub fn summaries<'a>(series: &[Series<'a>], arms: [usize; 2]) -> Vec<Summary<'a>> {
    let (mut suites, mut reasons) = (IndexMap::<_, Vec<_>>::new(), IndexMap::new());
    for series in series.iter().filter(|it| !it.measure.metric.is_count()) {
        let Some(suite) = series.measure.suite() else { continue };
        let judgement = series.judge(arms);
        let lost = series.lost_query.map(|name| {
            Concern::QueryFailed.warning(format!("It leaves out {name}, which has failed."))
        });
        let withheld = judgement.standing().withheld.clone().map(|Warning { code, .. }| Warning {
            code,
            message: format!("It rests on {}, whose verdict is withheld.", series.measure.name),
        });
        // More pairs may yet lift a query's doubt, but it asks for those itself.
        if let Some(reason) = lost.or(withheld) {
            reasons.entry(suite).or_insert(reason);
        }
        let samples = series.standing(&judgement);
        if let [Some(baseline), Some(arm)] = arms.map(|arm| logarithms(&samples.by_arm[arm])) {
            suites.entry(suite).or_default().push((series, samples, [baseline, arm]));
        }
    }
    let mut all: Vec<_> =
        suites.into_iter().filter_map(|(suite, rows)| summary(suite, &rows)).collect();
    for summary in &mut all {
        reasons
            .swap_remove(summary.suite)
            .into_iter()
            .for_each(|it| summary.comparison.withhold(it));
    }
    all
}

fn summary<'a>(suite: &'a str, rows: &[(&Series, &Samples, [Vec<f64>; 2])]) -> Option<Summary<'a>> {
    let (series, shortest, _) = rows.iter().min_by_key(|(_, samples, _)| samples.len())?;
    let means = [0, 1].map(|side| {
        let of_round = |round| {
            mean(&rows.iter().map(|(.., logs)| logs[side][round]).collect::<Vec<_>>()).exp()
        };
        (0..shortest.len()).map(of_round).collect::<Vec<_>>()
    });
    let rules = Rules {
        gate: None,
        correlation: series.correlation,
        ..Rules::new(&series.point.sampling, series.measure.better)
    };
    let comparison = Comparison::new([&means[0], &means[1]], &shortest.layouts, &rules);
    Some(Summary { suite, queries: rows.len(), rounds: shortest.len(), comparison })
}
