//! A job's part in a review.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Review {
    /// The same in all its jobs.
    pub id: u32,
    pub phase: ReviewPhase,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ReviewPhase {
    /// Every workload runs once, and none is timed. One that fails spares the others.
    Survey,
    /// The chosen ones are timed.
    Screening,
    /// Those that seem to have changed get fresh pairs.
    Confirmation,
}
