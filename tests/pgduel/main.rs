//! pgduel as users run it, against real servers. `scripts/test` provides what these need.

mod builds;
mod commands;
mod cleanup;
mod sampling;
mod servers;
mod sources;
mod support;
