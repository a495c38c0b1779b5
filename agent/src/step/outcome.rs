//! What one repeat of a step leaves.

use crate::postgres::Reply;

#[derive(Default)]
pub(super) struct Outcome {
    /// By the arm's own clock.
    pub seconds: f64,
    pub reply: Reply,
    /// These three are pgbench's.
    pub tps: Option<f64>,
    pub transactions: u64,
    /// In microseconds.
    pub latencies: Option<hdrhistogram::Histogram<u64>>,
}

impl Outcome {
    pub(super) fn of(seconds: f64) -> Self {
        Self { seconds, ..Self::default() }
    }
}

/// A value, or else what came in its place. An optional measure may go without.
pub(super) type Found = Result<f64, String>;
