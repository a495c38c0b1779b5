//! Builds PostgreSQL, makes fixtures and takes timings. `runner` shows the whole method.

mod account;
mod arm;
mod build;
mod cancel;
mod command;
mod context;
mod fault;
mod files;
mod fixture;
mod fixture_cache;
mod gc;
mod host;
mod installation;
mod journal;
mod lifeline;
mod link;
mod machine;
mod mark;
mod outbox;
mod pass;
mod postgres;
mod preflight;
mod process;
mod runner;
mod sampling;
mod step;
mod task;
mod trial;
mod turns;
mod workspace;

pub use account::check_account;
pub use build::{BuildForecast, check_tools};
pub use cancel::Cancel;
pub use gc::{Collection, Freed};
pub use host::given_cores;
pub use link::{Agent, Options, TaskCounts};
pub use mark::{END_MARKED, end_marked};
pub use preflight::{Preflight, check_installations, oldest_version};

/// Quick, and the same in every run of one build of pgduel.
fn hash(value: impl std::hash::Hash) -> u64 {
    use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
    BuildHasherDefault::<DefaultHasher>::new().hash_one(value)
}
