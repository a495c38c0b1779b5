//! What the work on one point has at hand.

use crate::machine::{MachineLock, Use};
use crate::{build::Built, installation, journal::Journal, task::Task, workspace::Workspace};
use anyhow::Result;
use pgduel_model::{describe_params, plan::Point};
use std::path::PathBuf;

pub(crate) struct PointContext<'a> {
    pub task: &'a Task,
    pub workspace: &'a Workspace,
    pub journal: &'a Journal,
    pub arms: &'a [Built],
    pub index: usize,
    pub point: &'a Point,
    /// Names the point in progress lines.
    pub label: String,
}

pub(crate) fn label(point: &Point, place: usize, count: usize) -> String {
    match describe_params(&point.params) {
        params if params.is_empty() => format!("point {place}/{count}"),
        params => format!("point {place}/{count} ({params})"),
    }
}

impl PointContext<'_> {
    pub(crate) fn lock_machine(&self, purpose: Use) -> Result<MachineLock> {
        MachineLock::take(purpose, self.journal, &self.task.cancel)
    }

    /// Each arm starts at another layout, so that even arms of one build meet in different ones.
    pub(crate) fn server_program(&self, arm: usize, layout: Option<usize>) -> PathBuf {
        let layout = layout
            .zip(self.point.sampling.layouts)
            .map(|(layout, layouts)| (layout + arm) % layouts);
        self.arms[arm].installation.program(&installation::server_name(layout))
    }
}
