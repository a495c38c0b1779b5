//! What a suite adds to its rows, and the plans of measured queries.

use super::{Place, Report};
use pgduel_model::event::Warning;
use pgduel_model::plan::{Member, Plan, Point};
use pgduel_model::results::PointResults;
use pgduel_model::stats::{self, Series, Verdict};
use serde::Serialize;

/// The geometric mean of a suite's ratios.
#[derive(Serialize)]
pub(super) struct Summary {
    #[serde(flatten)]
    pub place: Place,
    pub measure: String,
    pub arm: String,
    pub baseline: String,
    pub change: Option<f64>,
    pub low: Option<f64>,
    pub high: Option<f64>,
    pub verdict: Verdict,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub withheld: Option<Warning>,
    pub margin: f64,
    pub queries: usize,
    pub pairs: usize,
    #[serde(skip)]
    pub is_control: bool,
}

/// A query that has no result.
#[derive(Serialize)]
pub(super) struct Failure {
    #[serde(flatten)]
    pub place: Place,
    pub measure: String,
    #[serde(flatten)]
    pub member: Member,
    pub error: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub arm: Option<String>,
    pub timed_out: bool,
    /// It has timed out in an arm, while the baseline took under half as long.
    #[serde(skip)]
    pub is_loss: bool,
}

#[derive(Serialize)]
pub(super) struct Plans {
    #[serde(flatten)]
    pub place: Place,
    pub measure: String,
    pub by_arm: indexmap::IndexMap<String, String>,
    /// The arms whose plan is not the baseline's.
    pub differing: Vec<String>,
}

impl Report {
    pub(super) fn add_suites(
        &mut self,
        plan: &Plan,
        point: &Point,
        place: &Place,
        results: &PointResults,
        series: &[Series],
    ) {
        let against_baseline = (1..plan.arms.len()).map(|arm| [0, arm]);
        for arms in against_baseline.chain(point.between.iter().copied()) {
            let [baseline, arm] = arms.map(|index| &plan.arms[index]);
            for stats::Summary { suite, queries, comparison, .. } in stats::summaries(series, arms)
            {
                let (low, high) = comparison.change.and_then(|it| it.interval).unzip();
                self.summaries.push(Summary {
                    place: place.clone(),
                    measure: suite.to_owned(),
                    arm: arm.name.clone(),
                    baseline: baseline.name.clone(),
                    change: comparison.change.map(|it| it.value),
                    low,
                    high,
                    verdict: comparison.verdict,
                    withheld: comparison.withheld,
                    margin: point.sampling.margin,
                    queries,
                    pairs: comparison.pairs,
                    is_control: arm.is_control,
                });
            }
        }
        let measures: Vec<_> = point.measures().collect();
        self.failures.extend(measures.iter().zip(&results.choices).filter_map(
            |(measure, choice)| {
                let (member, error) = measure.member.clone().zip(choice.failure.clone())?;
                let failed_in = choice.failed_in.as_ref();
                let arm = failed_in.and_then(|it| plan.arms.get(it.arm));
                let timed_out = failed_in.is_some_and(|it| it.is_timeout);
                Some(Failure {
                    place: place.clone(),
                    measure: measure.name.clone(),
                    member,
                    error,
                    arm: arm.map(|arm| arm.name.clone()),
                    timed_out,
                    is_loss: timed_out
                        && arm.is_some_and(|it| !it.is_control)
                        && failed_in.is_some_and(|it| it.passed.contains(&0)),
                })
            },
        ));
        self.plans.extend(results.plans.iter().filter_map(|taken| {
            let arms = || plan.arms.iter().map(|arm| arm.name.clone()).zip(&taken.by_arm);
            Some(Plans {
                place: place.clone(),
                measure: measures.get(taken.measure)?.name.clone(),
                by_arm: arms()
                    .map(|(arm, text)| Some((arm, taken.texts.get(*text)?.clone())))
                    .collect::<Option<_>>()?,
                differing: arms()
                    .filter(|(_, text)| **text != taken.by_arm[0])
                    .map(|(arm, _)| arm)
                    .collect(),
            })
        }));
        for row in self.comparisons.iter_mut().filter(|row| row.subject.place == *place) {
            let plans = self
                .plans
                .iter()
                .rfind(|it| (&it.measure, &it.place) == (&row.subject.measure, place));
            row.plan_differs = plans.map(|plans| plans.differing.contains(&row.subject.arm));
        }
    }

    pub fn has_failed_queries(&self) -> bool {
        !self.failures.is_empty()
    }
}

impl Summary {
    /// `-6.6% (-6.9..-6.4), better`
    pub(super) fn text(&self) -> String {
        if self.withheld.is_some() {
            return "withheld".into();
        }
        let estimate = stats::Estimate {
            value: self.change.unwrap_or_default(),
            interval: self.low.zip(self.high),
        };
        format!("{estimate}, {}", super::number::verdict(self.verdict, self.margin))
    }
}
