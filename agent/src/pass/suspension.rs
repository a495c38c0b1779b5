//! Notices that pgduel stood still, while the clock and the servers went on.

use anyhow::Result;
use signal_hook::{consts::SIGCONT, flag, low_level};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, SystemTime};

const TICK: Duration = Duration::from_millis(250);
/// No load delays a thread that only sleeps for this long.
const LONGEST_TICK: Duration = Duration::from_millis(1250);

/// What `work` gives, and whether this process was suspended meanwhile.
///
/// Ctrl-Z and SIGSTOP end with a signal. A frozen container or a closed laptop shows only on the clock.
pub(super) fn watching<T>(work: impl FnOnce() -> T) -> Result<(T, bool)> {
    let was_continued = Arc::new(AtomicBool::new(false));
    let handler = flag::register(SIGCONT, was_continued.clone())?;
    let (working, ended) = mpsc::channel::<()>();
    let watch = move || {
        let (mut last, mut has_gap, mut is_over) = (SystemTime::now(), false, false);
        while !is_over {
            is_over = ended.recv_timeout(TICK) != Err(RecvTimeoutError::Timeout);
            let before = std::mem::replace(&mut last, SystemTime::now());
            has_gap |= last.duration_since(before).is_ok_and(|tick| tick > LONGEST_TICK);
        }
        has_gap
    };
    let (outcome, has_gap) = std::thread::scope(|scope| {
        let watcher = scope.spawn(watch);
        let outcome = work();
        drop(working);
        (outcome, watcher.join().unwrap_or(true))
    });
    low_level::unregister(handler);
    Ok((outcome, has_gap || was_continued.load(Ordering::SeqCst)))
}
