//! What an agent has found that speaks against a measure's verdict, or has cost it its result.

use crate::concern::Warning;
use serde::{Deserialize, Serialize};

/// A reason to withhold a verdict.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Doubt {
    /// It holds for the rows that have all of these arms, and so for every row if there is none.
    pub arms: Vec<usize>,
    pub reason: Warning,
}

impl Doubt {
    pub fn holds_for(&self, row: [usize; 2]) -> bool {
        self.arms.iter().all(|arm| row.contains(arm))
    }
}

/// Where a query of a suite has failed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FailedIn {
    pub arm: usize,
    pub is_timeout: bool,
    /// The arms that have run it; after a timeout, only those that took under half as long.
    pub passed: Vec<usize>,
}
