//! Keeps a server's log small. A statement can log gigabytes, and only the end is ever shown.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::{io, time::Duration};

const LARGEST_BYTES: u64 = 32 << 20;
const KEPT_BYTES: usize = 64 << 10;
/// One `stat` so often does not show in a timing.
const LOOK_EVERY: Duration = Duration::from_millis(500);

/// Watches until the result is dropped.
pub(super) fn watch(log: PathBuf) -> mpsc::Sender<()> {
    let (sender, dropped) = mpsc::channel();
    std::thread::spawn(move || {
        while dropped.recv_timeout(LOOK_EVERY) == Err(RecvTimeoutError::Timeout) {
            shorten(&log).ok();
        }
    });
    sender
}

/// The server appends, so it goes on at the new end.
fn shorten(log: &Path) -> io::Result<()> {
    let bytes = fs::metadata(log)?.len();
    if bytes > LARGEST_BYTES {
        let (file, mut end) =
            (File::options().read(true).write(true).open(log)?, vec![0; KEPT_BYTES]);
        file.read_exact_at(&mut end, bytes - KEPT_BYTES as u64)?;
        file.write_all_at(&end, 0)?;
        file.set_len(KEPT_BYTES as u64)?;
    }
    Ok(())
}
