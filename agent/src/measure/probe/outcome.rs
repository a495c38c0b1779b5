//! What one repeat of a step leaves, and the seam through which it becomes a value.

use crate::postgres::Reply;
use anyhow::Result;
use nix::unistd::Pid;
use pgduel_model::limits;

#[derive(Default)]
pub(crate) struct Outcome {
    /// By the clock of the method that ran it.
    pub seconds: f64,
    pub reply: Reply,
    /// These three are pgbench's.
    pub tps: Option<f64>,
    pub transactions: u64,
    /// In microseconds.
    pub latencies: Option<hdrhistogram::Histogram<u64>>,
}

/// A value, or else what came in its place. An optional measure may go without.
pub(crate) type Found = std::result::Result<f64, String>;

pub(crate) trait Probe {
    /// May change the statements of a repeat.
    fn prepare(&self, _statements: &mut [String]) {}

    /// Just before a repeat runs undisturbed on this backend.
    fn begin(&mut self, _backend: Pid) {}

    fn end(&mut self, outcome: &Outcome) -> Result<Found>;
}

pub(crate) fn number(text: &str) -> Option<f64> {
    text.trim().parse().ok().filter(|number: &f64| number.is_finite())
}

pub(crate) fn quoted(text: &str) -> String {
    format!("{:?}", limits::clip(text, 200))
}
