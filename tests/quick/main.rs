//! pgduel as users run it, as far as that needs no server. Plain `cargo test` runs these.

mod concerns;
mod floors;
mod patches;
mod released_items;
#[path = "../support/mod.rs"]
#[allow(dead_code, unused_imports, reason = "the tests with servers use the rest")]
mod support;
mod surface;
