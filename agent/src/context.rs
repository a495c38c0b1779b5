//! What the work on one point has at hand.

use crate::build::{self, Built, Probe};
use crate::journal::{Journal, Phase};
use crate::machine::{MachineLock, Use};
use crate::{installation::Installation, task::Task, workspace::Workspace};
use anyhow::Result;
use pgduel_model::{describe_params, order, plan::Point};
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
    /// It runs in place of its arm, which is then not timed.
    pub probe: Option<&'a Probe>,
}

pub(crate) fn label(point: &Point, place: usize, count: usize) -> String {
    match describe_params(&point.params) {
        params if params.is_empty() => format!("point {place}/{count}"),
        params => format!("point {place}/{count} ({params})"),
    }
}

impl<'a> PointContext<'a> {
    pub(crate) fn lock_machine(&self, purpose: Use) -> Result<MachineLock> {
        MachineLock::take(purpose, self.journal, &self.task.cancel)
    }

    /// Gives the arms the point's layouts of this number, and returns it if any arm has layouts.
    /// `current` is what the last call gave. The caller has the machine's lock.
    pub(crate) fn lay_out(&self, layout: usize, current: Option<usize>) -> Result<Option<usize>> {
        if current == Some(layout) || !self.arms.iter().any(Built::has_layouts) {
            return Ok(current);
        }
        let random = order::of_layout(self.task.seed, self.index, layout);
        let draw = || build::draw_layouts(self.arms, self.workspace, random);
        self.journal.timed(Phase::Build, draw).map(|()| Some(layout))
    }

    /// What an arm's steps run.
    pub(crate) fn installation(&self, arm: usize) -> &'a Installation {
        self.probe.map_or(self.arms[arm].laid_out(), |probe| &probe.installation)
    }

    pub(crate) fn server_program(&self, arm: usize) -> PathBuf {
        self.installation(arm).program("postgres")
    }
}
