//! How long sampling may go on.

use pgduel_model::event::{Choice, Round};
use pgduel_model::plan::Point;
use pgduel_model::stats::{self, Due};

/// For each point, on rounds that no verdict needs.
const NARROWING_SECONDS: f64 = 60.0;

/// In seconds.
#[derive(Clone, Copy)]
pub(super) enum Allowance {
    /// The point's share of the job's time, for its trial and all its rounds.
    InAll(f64),
    /// Verdicts take what they need, and this is left for narrowing intervals.
    Narrowing(f64),
}

impl Allowance {
    pub(super) fn new(share: Option<f64>) -> Self {
        share.map_or(Self::Narrowing(NARROWING_SECONDS), Self::InAll)
    }

    /// What is left for narrowing, once the point has taken so long.
    pub(super) fn spare(self, spent: f64) -> f64 {
        match self {
            Self::InAll(share) => share - spent,
            Self::Narrowing(left) => left,
        }
        .max(0.0)
    }

    /// Only a look changes a report, so no way to the next one is begun that cannot be finished.
    pub(super) fn next_round(
        &mut self,
        point: &Point,
        choices: &[Choice],
        rounds: &[Round],
        [spent, a_round]: [f64; 2],
    ) -> Option<Due> {
        let next = |may_narrow| stats::next_round(point, choices, rounds, may_narrow);
        match self {
            Self::InAll(share) => next(true).filter(|it| {
                it.is_first || spent + a_round * it.stretch.unwrap_or(1) as f64 <= *share
            }),
            // After an interruption, a round's length is not known at first.
            Self::Narrowing(left) if *left < 0.0 || a_round == 0.0 => next(false),
            Self::Narrowing(left) => {
                let due = next(true)?;
                let Some(stretch) = due.stretch else { return Some(due) };
                let needed = next(false);
                let size =
                    needed.as_ref().filter(|it| it.kind == due.kind).map_or(0, |it| it.size(point));
                *left -=
                    a_round * stretch as f64 * (1.0 - size as f64 / due.size(point).max(1) as f64);
                if *left < 0.0 { needed } else { Some(due) }
            }
        }
    }
}
