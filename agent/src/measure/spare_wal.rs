//! How many WAL segments each data folder gets ahead, as earlier samples have needed.

use std::cell::Cell;

/// Creating a segment takes about 20 ms, which is 1% of this.
const SECONDS_THAT_HIDE_A_SEGMENT: f64 = 2.0;

#[derive(Default)]
pub(super) struct SpareWal {
    pub segments: Cell<usize>,
    /// A server has spent a notable part of a sample on creating more.
    pub ran_out: Cell<bool>,
}

impl SpareWal {
    pub(super) fn learn(&self, created: usize, sample_seconds: f64) {
        if created > 0 {
            // With a margin, for a step that runs by the clock writes more in some samples.
            let needed = self.segments.get() + created;
            self.segments.set(needed + needed.div_ceil(4));
            let is_notable = created as f64 * SECONDS_THAT_HIDE_A_SEGMENT > sample_seconds;
            self.ran_out.set(self.ran_out.get() || is_notable);
        }
    }
}
