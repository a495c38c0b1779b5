//! What the looks of a trial are asked for, and what they have found so far.

use super::{footprint::Footprint, observation::Seen};
use crate::{pass::Habits, postgres::Answer};
use pgduel_model::event::QueryPlans;
use pgduel_model::{limits, plan::Point};
use std::{collections::BTreeSet, time::Duration};

/// For all of a point's plans, which travel in one message.
const PLAN_BYTES: usize = 1_500_000;

/// What one look at one arm is for. Each set holds steps.
#[derive(Clone, Default)]
pub(super) struct Brief {
    pub is_first: bool,
    /// All of those below, and any others that it is to try.
    pub steps: BTreeSet<usize>,
    pub planned: BTreeSet<usize>,
    pub answered: BTreeSet<usize>,
    /// Their statistics are drawn again.
    pub redrawn: BTreeSet<usize>,
    /// Their backend is watched, unless the whole arm is glimpsed.
    pub watched: BTreeSet<usize>,
    pub glimpsed: BTreeSet<usize>,
    /// Of each answer, to show one.
    pub rows_kept: usize,
}

impl Brief {
    pub(super) fn completed(mut self) -> Self {
        let all = [&self.planned, &self.answered, &self.redrawn, &self.watched, &self.glimpsed];
        self.steps.extend(all.into_iter().flatten());
        self
    }
}

/// What one arm has shown of one step.
#[derive(Clone, Default)]
pub(super) struct Visit {
    pub plan: Vec<String>,
    /// That has changed when the statistics were drawn again.
    pub is_fickle: bool,
    /// From each look that asked for one.
    pub answers: Vec<Answer>,
    pub time: Duration,
    /// Of one repeat, where the step has been repeated to find that out.
    pub warm_seconds: Option<f64>,
    pub last_replies: [u64; 2],
    /// It changes neither the data nor the session.
    pub is_quiet: bool,
    /// Nor even the buffers.
    pub is_inert: bool,
    pub seen: Seen,
}

/// A step, and two arms that differ in it.
pub(super) type Suspect = (usize, [usize; 2]);

pub(super) struct Findings {
    /// By step, then by arm.
    visits: Vec<Vec<Visit>>,
    pub habits: Habits,
    pub footprint: Footprint,
    pub may_pin: bool,
    /// The steps that have turned out not to bear repeating.
    pub single: BTreeSet<usize>,
    /// Those whose count of repeats is settled, and that every look runs in full.
    pub counted: BTreeSet<usize>,
}

impl Findings {
    pub(super) fn new(point: &Point) -> Self {
        let visits =
            vec![vec![Visit::default(); point.workloads.len()]; point.workloads[0].steps.len()];
        Self {
            visits,
            habits: Habits::unknown(point),
            footprint: Footprint::default(),
            may_pin: false,
            single: BTreeSet::new(),
            counted: BTreeSet::new(),
        }
    }

    pub(super) fn of(&self, arm: usize, step: usize) -> &Visit {
        &self.visits[step][arm]
    }

    /// By arm. Empty where the step has not been watched.
    pub(super) fn seen(&self, step: usize) -> Vec<Seen> {
        let all = self.visits[step].iter().map(|visit| visit.seen);
        all.filter(|seen| seen.backend.is_some() || seen.whole.is_some()).collect()
    }

    pub(super) fn add_first(&mut self, arm: usize, step: usize, visit: Visit) {
        let (habit, visits) = (&mut self.habits.steps[step], &mut self.visits[step]);
        habit.times[arm] = Some(visit.time);
        visits[arm] = visit;
        habit.is_inert = visits.iter().all(|it| it.is_inert);
        habit.is_quiet = visits.iter().all(|it| it.is_quiet);
    }

    pub(super) fn add_later(&mut self, arm: usize, step: usize, visit: Visit) {
        let own = &mut self.visits[step][arm];
        own.is_fickle |= visit.is_fickle;
        own.answers.extend(visit.answers);
        own.seen.keep_the_quicker(visit.seen);
    }

    /// Among these steps, for every two arms.
    pub(super) fn suspects(
        &self,
        steps: &[usize],
        is_suspect: impl Fn(&Suspect) -> bool,
    ) -> Vec<Suspect> {
        let pairs = (0..self.visits[0].len())
            .flat_map(|second| (0..second).map(move |first| [first, second]));
        pairs
            .flat_map(|arms| steps.iter().map(move |step| (*step, arms)))
            .filter(is_suspect)
            .collect()
    }

    /// Of those of these steps that have one in every arm.
    pub(super) fn plans(&self, steps: &[(usize, Option<usize>)]) -> Vec<QueryPlans> {
        let of_step = |&(step, measure): &(usize, Option<usize>)| {
            let mut texts = indexmap::IndexSet::new();
            let place =
                |it: &Visit| (!it.plan.is_empty()).then(|| texts.insert_full(it.plan.join("\n")).0);
            let by_arm = self.visits[step].iter().map(place).collect::<Option<_>>()?;
            Some(QueryPlans { measure: measure?, texts: texts.into_iter().collect(), by_arm })
        };
        let mut all: Vec<_> = steps.iter().filter_map(of_step).collect();
        let each = PLAN_BYTES / all.iter().map(|plans| plans.texts.len()).sum::<usize>().max(1);
        all.iter_mut()
            .flat_map(|plans| &mut plans.texts)
            .for_each(|text| *text = limits::clip(text, each));
        all
    }
}
