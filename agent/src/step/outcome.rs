//! What one repeat of a step leaves.

use super::{clock::Clock, timeline::Timeline};
use crate::postgres::Reply;
use std::{ops::Range, time::Instant};

pub(super) struct Outcome {
    pub start: Instant,
    /// By the arm's own clock.
    pub seconds: f64,
    pub reply: Reply,
    /// By a program or a shell, where a number is to be read from that.
    pub printed: String,
    /// The rest is pgbench's.
    pub tps: Option<f64>,
    pub transactions: u64,
    /// In microseconds.
    pub latencies: Option<hdrhistogram::Histogram<u64>>,
    pub timeline: Option<Timeline>,
}

impl Outcome {
    pub(super) fn of(clock: &Clock, time: Range<Instant>) -> Self {
        Self {
            start: time.start,
            seconds: clock.seconds(time),
            reply: Reply::default(),
            printed: String::new(),
            tps: None,
            transactions: 0,
            latencies: None,
            timeline: None,
        }
    }
}

/// A value, or else what came in its place. An optional measure may go without.
pub(super) type Found = Result<f64, String>;
