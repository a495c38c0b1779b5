//! Tests that depend on what the trial sees of the clock. `scripts/test` runs them last, and one at a time.

mod as_root;
mod busy;
mod lockstep;
mod memory;
mod methods;
mod pgbench;
mod repeats;
mod timeshare;
