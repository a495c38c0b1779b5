//! The place of a job in a series of `track`.

use crate::Digest;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Revision {
    pub hash: String,
    pub subject: String,
    /// Seconds since 1970.
    pub date: u64,
    /// How many first parents lead up to it.
    pub position: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Purpose {
    /// A commit against the anchor.
    Scan,
    /// Across all the commits among which the values seem to step.
    Bracket { is_rise: bool },
    /// From the start of a bracket to a commit within it.
    Narrow,
    /// Across the one commit that is left.
    Confirm { is_rise: bool },
}

/// What a job is for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Tracking {
    /// Of all in the spec that bears on a result.
    pub spec_key: Digest,
    pub purpose: Purpose,
    pub commits: [Revision; 2],
    /// The fingerprints of builds that have been measured against this anchor.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub known: Vec<Digest>,
}

impl Tracking {
    /// Whether a job with these builds has nothing new to measure.
    pub fn knows(&self, fingerprints: &[Digest]) -> bool {
        self.purpose == Purpose::Scan
            && matches!(fingerprints, [anchor, own] if anchor == own || self.known.contains(own))
    }
}
