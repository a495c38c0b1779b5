//! pgduel as users run it, against real servers. `scripts/test` provides what these need.

mod access;
mod alone;
mod answers;
mod as_root;
mod branches;
mod builds;
mod bulk;
mod cache;
mod cleanup;
mod commands;
mod counters;
mod damage;
mod dumps;
mod entries;
mod extensions;
mod faults;
mod fleet;
mod gate;
mod leaks;
mod luck;
mod manual;
mod placeholders;
mod pools;
mod preflight;
mod quick_jobs;
mod repeating;
mod restarts;
mod routing;
mod sampling;
mod servers;
mod shell;
mod sources;
mod store;
mod suites;
#[path = "../support/mod.rs"]
#[allow(unused_imports, reason = "the quick tests use the rest")]
mod support;
mod surface;
mod track;
mod truth;
mod unbounded;
mod variants;
mod web;
mod workloads;
