//! How long each method's turns are, and whether they need a cross-check. `asked` is the spec's slice.

use crate::turns::CAUTIOUS_SLICE;
use pgduel_model::event::Choice;
use pgduel_model::plan::{Method, Pace};

const SHORTEST_SLICE: f64 = 0.002;
/// Each process must be woken to be stopped, and again to go on.
const SLICE_FOR_A_PROCESS: f64 = 0.000_25;

pub(super) fn alternate(reason: &str) -> Choice {
    Choice::new(Pace::ALTERNATE, None, reason)
}

fn sliced(method: Method, asked: Option<f64>, seconds: f64) -> Pace {
    Pace {
        method,
        slice_seconds: asked.or(Some((seconds * 1e3).round() / 1e3)),
        repeats_a_turn: None,
    }
}

/// `length` is that of one repeat.
pub(super) fn interleave(asked: Option<f64>, length: f64, repeat: u64, reason: &str) -> Choice {
    let repeats = ((asked.unwrap_or(SHORTEST_SLICE) / length).ceil() as u64).clamp(1, repeat);
    let pace =
        Pace { method: Method::Interleave, slice_seconds: None, repeats_a_turn: Some(repeats) };
    let is_short = repeats < repeat && (repeats as f64 * length) < CAUTIOUS_SLICE;
    Choice::new(pace, is_short.then_some(Pace::ALTERNATE), reason)
}

pub(super) fn lockstep(asked: Option<f64>, length: f64, reason: &str) -> Choice {
    let pace =
        sliced(Method::Lockstep, asked, (length / 150.0).clamp(SHORTEST_SLICE, CAUTIOUS_SLICE));
    Choice::new(
        pace,
        (pace.slice_seconds < Some(CAUTIOUS_SLICE)).then_some(Pace::ALTERNATE),
        reason,
    )
}

pub(super) fn timeshare(asked: Option<f64>, processes: usize, reason: &str) -> Choice {
    let seconds = (SLICE_FOR_A_PROCESS * processes as f64).clamp(0.008, 4.0 * CAUTIOUS_SLICE);
    Choice::new(sliced(Method::Timeshare, asked, seconds), Some(Pace::ALTERNATE), reason)
}

/// The host's speed changes within a longer slice.
pub(super) fn pacer(asked: Option<f64>, length: f64, reason: &str) -> Choice {
    Choice::new(sliced(Method::Pacer, asked, (length / 100.0).clamp(0.004, 0.016)), None, reason)
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_several_short_turns_are_cross_checked() {
        let sliced = [0.03, 0.6, 20.0].map(|length| super::lockstep(None, length, ""));
        assert_eq!(
            sliced.map(|it| (it.pace.slice_seconds, it.cross_check.is_some())),
            [(Some(0.002), true), (Some(0.004), true), (Some(0.064), false)]
        );
        let is_checked =
            |(length, repeat)| super::interleave(None, length, repeat, "").cross_check.is_some();
        assert_eq!(
            [(0.01, 40), (0.01, 1), (0.000_1, 10), (0.1, 40)].map(is_checked),
            [true, false, false, false]
        );
    }
}
