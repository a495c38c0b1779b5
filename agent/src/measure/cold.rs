//! Takes a data folder out of the system's cache, and brings it back.

use crate::{context::PointContext, fault::Blame, fixture, host, task::Task};
use anyhow::{Context, Result, anyhow, bail};
use pgduel_model::{event::Fault, plan::ServerVerb};
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::{fs::File, path::Path};

/// Of the folder's bytes.
const NOTABLE_REST: f64 = 0.01;

const PROBE_BYTES: usize = 1 << 16;

/// Refuses a cold start where it would be warm.
pub(crate) fn check_host(task: &Task) -> Result<()> {
    if !task.plan.steps().any(|step| step.server_verb() == Some(ServerVerb::ColdStart)) {
        return Ok(());
    }
    let refusal = || {
        format!(
            "a cold start would not be cold in {} ({}). Put --dir on a disk with a file system such as ext4 or XFS",
            task.dir.display(),
            task.host.file_system
        )
    };
    let [once_read, once_dropped] = probe(&task.dir).blame(Fault::Host)?;
    judge(once_read, once_dropped).with_context(refusal).blame(Fault::Host)
}

/// How much of a new file is in the system's cache once it has been read, and once it has been dropped.
fn probe(folder: &Path) -> Result<[u64; 2]> {
    let mut file = pgduel_proto::scratch::file(folder)?;
    file.write_all(&[1; PROBE_BYTES])?;
    let file = file.as_file();
    file.sync_all()?;
    file.read_exact_at(&mut vec![0; PROBE_BYTES], 0)?;
    let once_read = host::cached_bytes(file)?;
    host::forget(file);
    Ok([once_read, host::cached_bytes(file)?])
}

/// On ZFS the system's cache never holds a file, so that it holds none proves nothing.
fn judge(once_read: u64, once_dropped: u64) -> Result<()> {
    match (once_read, once_dropped) {
        (0, _) => bail!("the file system has a cache of its own, which pgduel cannot empty"),
        (_, 0) => Ok(()),
        _ => bail!("the file system keeps its files in memory"),
    }
}

fn for_each_file(
    context: &PointContext,
    data: &Path,
    mut visit: impl FnMut(&Path, u64) -> io::Result<()>,
) -> Result<()> {
    context.workspace.account.acting(|| {
        for entry in walkdir::WalkDir::new(data) {
            context.task.cancel.check()?;
            let entry = entry?;
            let metadata = entry.metadata()?;
            if metadata.is_file() && metadata.len() > 0 {
                visit(entry.path(), metadata.len())
                    .with_context(|| format!("cannot read {}", entry.path().display()))?;
            }
        }
        Ok(())
    })
}

/// Fails unless it can show that this has worked.
pub(super) fn evict(context: &PointContext, data: &Path) -> Result<()> {
    // Only clean pages can be dropped.
    host::flush(&context.task.dir)?;
    let (mut all, mut cached) = (0, 0);
    for_each_file(context, data, |path, bytes| {
        let file = File::open(path)?;
        host::forget(&file);
        (all, cached) = (all + bytes, cached + host::cached_bytes(&file)?);
        Ok(())
    })?;
    let rest = cached as f64 / all as f64;
    if rest > NOTABLE_REST {
        let percent = 100.0 * rest;
        let error = anyhow!(
            "the start would not be cold: {percent:.0}% of the data folder stays in the system's cache"
        );
        return Err(error).blame(Fault::Host);
    }
    Ok(())
}

/// Or an earlier sample's cold start would reach into the steps that come before this one's.
pub(super) fn undo(context: &PointContext, data: &Path) -> Result<()> {
    for_each_file(context, data, |path, _| fixture::preload(path).map(drop))
}

#[cfg(test)]
mod tests {
    #[test]
    fn file_must_be_seen_to_enter_the_cache_and_to_leave_it() {
        let refusal = |read, dropped| super::judge(read, dropped).unwrap_err().to_string();
        assert!(super::judge(4096, 0).is_ok());
        assert!(refusal(0, 0).contains("a cache of its own"));
        assert!(refusal(4096, 4096).contains("in memory"));
    }
}
