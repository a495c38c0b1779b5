//! What the trial has found out about the steps, as far as a pass needs it.

use pgduel_model::plan::Point;
use std::time::Duration;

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
    /// It is short, and changes neither the data nor the session.
    pub is_repeatable: bool,
    /// By arm, where it has run to its end.
    pub times: Vec<Option<Duration>>,
}

impl Habits {
    pub(crate) fn unknown(point: &Point) -> Self {
        let habit = Habit { times: vec![None; point.workloads.len()], ..Habit::default() };
        Self { steps: vec![habit; point.workloads[0].steps.len()], is_tight: false }
    }
}
