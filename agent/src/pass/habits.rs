//! What the trial has found out about the steps, as far as a pass needs it.

use pgduel_model::plan::{Auto, Point, Step};
use std::{ops::RangeInclusive, time::Duration};

/// For so many repeats that count, one comes first to warm the step.
pub(crate) const REPEATS_FOR_A_WARMING: u64 = 10;

#[derive(Clone)]
pub(crate) struct Habits {
    /// By step.
    pub steps: Vec<Habit>,
    /// The arms only just fit in memory together.
    pub is_tight: bool,
}

#[derive(Clone, Default)]
pub(crate) struct Habit {
    /// A query of a suite that changes the data or the session, in some arm.
    pub disturbs: bool,
    /// A query of a suite that can be left out without changing the others.
    pub is_inert: bool,
    /// It is known to change neither the data nor the session.
    pub is_quiet: bool,
    /// The count of repeats, where that is left to the trial and the step is to be warmed.
    pub auto: Option<u64>,
    /// By arm, where it has run to its end.
    pub times: Vec<Option<Duration>>,
}

impl Habit {
    /// Those that count. Any before them warm the step.
    pub(crate) fn repeats(&self, step: &Step) -> RangeInclusive<u64> {
        let warming = self.auto.map_or(0, |count| count.div_ceil(REPEATS_FOR_A_WARMING));
        warming + 1..=warming + self.auto.unwrap_or(step.repeat)
    }
}

impl Habits {
    pub(crate) fn unknown(point: &Point) -> Self {
        let habit = |step: &Step| Habit {
            times: vec![None; point.workloads.len()],
            auto: (step.auto == Some(Auto::Always)).then_some(2),
            ..Habit::default()
        };
        Self { steps: point.workloads[0].steps.iter().map(habit).collect(), is_tight: false }
    }
}
