//! Where a job's plan and events hold words that are shown.

use super::{MASK, Secrets, without_secrets};
use crate::event::{Event, Outcome};
use crate::{Params, Value, plan::Plan, results::JobRecord};

impl Secrets {
    pub fn hide_in_event(&self, event: &mut Event) {
        let hide = |text: &mut String| *text = self.hide(text);
        match event {
            Event::Log(text)
            | Event::PointEnded { error: Some(text), .. }
            | Event::Ended(Outcome::Failed(text) | Outcome::Interrupted(text)) => hide(text),
            Event::Warning(warning) => hide(&mut warning.message),
            Event::PointStarted { fixtures, .. } => hide(&mut fixtures.reason),
            Event::Chosen { choices, plans, .. } => {
                for choice in choices {
                    choice.failure.iter_mut().chain([&mut choice.reason]).for_each(hide);
                    choice.doubts.iter_mut().for_each(|doubt| hide(&mut doubt.reason.message));
                }
                plans.iter_mut().flat_map(|plans| &mut plans.texts).for_each(hide);
            }
            Event::Round { round, .. } => {
                for (name, value) in round.in_force.iter_mut().flat_map(|it| &mut it.settings) {
                    *value = self.hide_value(name, value);
                }
            }
            Event::Reach { reach, .. } => {
                reach.measures.iter_mut().flat_map(|it| &mut it.error).for_each(hide);
            }
            Event::Started(_)
            | Event::Built(_)
            | Event::Profile { .. }
            | Event::PointEnded { error: None, .. }
            | Event::Conditions(_)
            | Event::Ended(Outcome::Done | Outcome::Stopped)
            | Event::Unknown { .. } => {}
        }
    }

    pub fn hide_in_params(&self, params: &Params) -> Params {
        let hidden = |name: &str, value: &Value| {
            let (text, is_text) = (value.to_string(), matches!(value, Value::Text(_)));
            let public = self.hide_value(name, &text);
            let stays = public == text || !is_text && !self.values.contains(&text);
            if stays { value.clone() } else { Value::Text(public) }
        };
        params.iter().map(|(name, value)| (name.clone(), hidden(name, value))).collect()
    }

    /// All but its statements, which go through [`Self::hide`] as they are put into words.
    pub fn hide_in_plan(&self, plan: &mut Plan) {
        plan.name = without_secrets(&plan.name);
        plan.spec = self.hide_in_spec(&plan.spec);
        plan.spec_as_run = plan.spec_as_run.as_ref().map(|text| self.hide_in_spec(text));
        plan.warnings.iter_mut().for_each(|it| it.message = self.hide(&it.message));
        let all: Vec<_> = plan.points.iter().map(|it| self.hide_in_params(&it.params)).collect();
        for (index, (point, public)) in plan.points.iter_mut().zip(&all).enumerate() {
            // Points that differ only in a secret must still be told apart.
            let is_ambiguous = all.iter().filter(|other| *other == public).count() > 1;
            for (own, hidden) in point.params.values_mut().zip(public.values()) {
                if own != hidden && is_ambiguous {
                    *own = Value::Text(format!("{MASK}{}", index + 1));
                } else {
                    own.clone_from(hidden);
                }
            }
            for workload in &mut point.workloads {
                let of_servers = workload.servers.0.iter_mut().flat_map(|it| &mut it.settings);
                for (name, setting) in workload.settings.iter_mut().chain(of_servers) {
                    setting.value = self.hide_value(name, &setting.value);
                }
                for step in &mut workload.steps {
                    for measure in step.measure.iter_mut().chain(&mut step.extras) {
                        measure.name = without_secrets(&measure.name);
                    }
                }
            }
        }
    }
}

impl JobRecord {
    /// For showing, never for running.
    pub fn without_secrets(&self) -> Self {
        let (secrets, mut public) = (Secrets::of(&self.plan), self.clone());
        secrets.hide_in_plan(&mut public.plan);
        public.job.name = without_secrets(&self.job.name);
        for error in public.job.tasks.iter_mut().flat_map(|task| &mut task.error) {
            *error = secrets.hide(error);
        }
        public.entries.iter_mut().for_each(|filed| secrets.hide_in_event(&mut filed.entry.event));
        public
    }
}
