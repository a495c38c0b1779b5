//! Takes a data folder out of the system's cache, and brings it back.

use crate::{context::PointContext, fixture, host};
use anyhow::{Context, Result};
use pgduel_model::Concern;
use std::{fs::File, io, path::Path};

/// Of the folder's bytes.
const NOTABLE_REST: f64 = 0.01;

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

/// Warns unless it can show that this has worked.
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
        let part = if rest > 0.5 { "most" } else { "some" };
        let message = format!(
            "A cold start was not cold: {part} of the data folder stayed in the system's cache."
        );
        context.journal.warn(Concern::NotCold.warning(message));
    }
    Ok(())
}

/// Or an earlier sample's cold start would reach into the steps that come before this one's.
pub(super) fn undo(context: &PointContext, data: &Path) -> Result<()> {
    for_each_file(context, data, |path, _| fixture::preload(path).map(drop))
}
