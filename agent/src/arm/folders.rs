//! The data folders of one pass, each equal to its fixture but for WAL segments that are made ahead.

use super::cold;
use crate::fixture::{Fixtures, server_paths, wal};
use crate::{context::PointContext, host};
use anyhow::Result;
use pgduel_model::plan::ServerVerb;
use std::{path::PathBuf, time::Instant};

/// Creating a segment takes about 20 ms, which is 1% of this.
const SECONDS_THAT_HIDE_A_SEGMENT: f64 = 2.0;

/// How many segments each folder gets ahead, as earlier samples have needed.
#[derive(Clone, Copy, Default)]
pub(crate) struct SpareWal(pub usize);

pub(crate) struct Folders {
    /// Each with its primary's.
    pub(super) by_arm: Vec<(usize, PathBuf)>,
    /// Every server's, with its count of WAL segments.
    segments: Vec<(PathBuf, usize)>,
    since: Instant,
}

impl Folders {
    /// Leaves nothing to be written back during the timing. `rotation` moves the arms on among the folders.
    pub(crate) fn reset(
        context: &PointContext,
        fixtures: &Fixtures,
        arms: &[usize],
        rotation: Option<usize>,
        spare: SpareWal,
    ) -> Result<Self> {
        let PointContext { workspace, task, point, .. } = context;
        let by_arm: Vec<_> =
            arms.iter().copied().zip(fixtures.reset(workspace, arms, rotation)?).collect();
        let mut segments = Vec::new();
        for data in by_arm.iter().flat_map(|(_, data)| server_paths(data, point.servers())) {
            if point.workloads[0].steps[1..]
                .iter()
                .any(|it| it.server_verb() == Some(ServerVerb::ColdStart))
            {
                cold::undo(context, &data)?;
            }
            let extend = || wal::extend(&data, spare.0).map(|()| wal::segments(&data).len());
            segments.push((data.clone(), workspace.account.acting(extend)?));
        }
        host::flush(&task.dir)?;
        for arm in arms {
            workspace.account.acting(|| host::reload(&context.server_program(*arm)))?;
        }
        Ok(Self { by_arm, segments, since: Instant::now() })
    }

    /// Adds what the servers have had to create. True if that was a notable part of a sample.
    pub(crate) fn learn(&self, context: &PointContext, spare: &mut SpareWal) -> Result<bool> {
        let seconds = self.since.elapsed().as_secs_f64() / self.by_arm.len() as f64;
        let created = self
            .segments
            .iter()
            .map(|(data, before)| wal::segments(data).len().saturating_sub(*before));
        let created = context.workspace.account.acting(|| Ok(created.max().unwrap_or(0)))?;
        if created > 0 {
            // With a margin, for a step that runs by the clock writes more in some samples.
            spare.0 += created + (spare.0 + created).div_ceil(4);
        }
        Ok(created as f64 * SECONDS_THAT_HIDE_A_SEGMENT > seconds)
    }
}
