//! pgbench's TPS in each interval of each sample.

use super::{Place, Report};
use pgduel_model::event::Round;
use pgduel_model::plan::{Metric, Plan, Point};
use serde::Serialize;

#[derive(Serialize)]
pub(super) struct Timeline {
    #[serde(flatten)]
    pub place: Place,
    pub measure: String,
    pub arm: String,
    pub interval_seconds: f64,
    pub samples: Vec<Vec<f64>>,
}

impl Timeline {
    /// The sample whose slowest interval is the median one. A mean of all would hide stalls that come at other times.
    pub(super) fn typical(&self) -> &[f64] {
        let slowest = |sample: &[f64]| sample.iter().copied().fold(f64::MAX, f64::min);
        let mut samples = Vec::from_iter(&self.samples);
        samples.sort_by(|a, b| slowest(a).total_cmp(&slowest(b)));
        samples[(samples.len() - 1) / 2]
    }
}

impl Report {
    pub(super) fn add_timelines(
        &mut self,
        plan: &Plan,
        point: &Point,
        place: &Place,
        rounds: &[Round],
    ) {
        let all = point.measures_by_step().enumerate();
        for (index, (step, _)) in all.filter(|(_, (_, it))| it.metric == Metric::Worst) {
            let readings =
                || rounds.iter().flat_map(|it| &it.readings).filter(|it| it.measure == index);
            let of_arm = |(arm, workload): (usize, &pgduel_model::plan::Workload)| {
                let samples =
                    readings().filter_map(|it| it.timelines.get(arm)).filter(|it| !it.is_empty());
                let timeline = Timeline {
                    place: place.clone(),
                    measure: workload.steps[step].measure.as_ref()?.name.clone(),
                    arm: plan.arms[arm].name.clone(),
                    interval_seconds: workload.steps[step].action.pgbench()?.timeline_seconds?,
                    samples: samples.cloned().collect(),
                };
                (!timeline.samples.is_empty()).then_some(timeline)
            };
            self.timelines.extend(point.workloads.iter().enumerate().filter_map(of_arm));
        }
    }
}
