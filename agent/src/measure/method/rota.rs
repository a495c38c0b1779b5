//! Hands out turns in ABBA order, so that a drift of the host's speed meets all arms alike.

use anyhow::Result;
use std::time::Duration;

/// Until no arm of `running` has more to do, which `take_turn` says. Pauses make every arm take at
/// least `stretch` times as long.
pub(super) fn take_turns(
    mut running: Vec<usize>,
    slices: &[Duration],
    stretch: u32,
    mut take_turn: impl FnMut(usize) -> Result<bool>,
) -> Result<()> {
    while !running.is_empty() {
        let turns = || running.iter().map(|at| slices[*at]);
        let cycle = stretch * turns().max().unwrap_or_default();
        std::thread::sleep(cycle.saturating_sub(turns().sum()));
        for at in std::mem::take(&mut running) {
            if take_turn(at)? {
                running.insert(0, at);
            }
        }
    }
    Ok(())
}
