//! Takes a data folder out of the system's cache, and brings it back.

use crate::{context::PointContext, fault::Blame, fixture, host, task::Task};
use anyhow::{Context, Result, ensure};
use pgduel_model::{Concern, event::Fault, plan::ServerVerb};
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::{fs::File, path::Path};

/// Of the folder's bytes.
const NOTABLE_REST: f64 = 0.01;

const PROBE_BYTES: usize = 1 << 16;

/// Refuses a cold start where nothing could show that it is warm.
pub(crate) fn check_cold_start(task: &Task) -> Result<()> {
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
    judge(probe(&task.dir).blame(Fault::Host)?).with_context(refusal).blame(Fault::Host)
}

/// How much of a new file is in the system's cache once it has been read.
fn probe(folder: &Path) -> Result<u64> {
    let mut file = pgduel_proto::scratch::file(folder)?;
    file.write_all(&[1; PROBE_BYTES])?;
    let file = file.as_file();
    file.sync_all()?;
    file.read_exact_at(&mut vec![0; PROBE_BYTES], 0)?;
    Ok(host::cached_bytes(file)?)
}

/// On ZFS the system's cache never holds a file, so that it holds none proves nothing.
fn judge(once_read: u64) -> Result<()> {
    ensure!(once_read > 0, "the file system has a cache of its own, which pgduel cannot empty");
    Ok(())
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

/// Withholds the point's verdicts unless it can show that this has worked.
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
        let finding = format!(
            "The start was not cold: {:.0}% of the data folder stayed in the system's cache.",
            100.0 * rest
        );
        context.journal.withhold([], &[], Concern::NotCold.warning(finding));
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
    fn file_must_be_seen_to_enter_the_cache() {
        assert!(super::judge(4096).is_ok());
        assert!(super::judge(0).unwrap_err().to_string().contains("a cache of its own"));
    }
}
