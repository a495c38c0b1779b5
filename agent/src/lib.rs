//! Builds PostgreSQL, makes fixtures and takes timings. `runner` shows the whole method.

mod account;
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
mod measure;
mod outbox;
mod postgres;
mod preflight;
mod process;
mod runner;
mod task;
mod workspace;

pub use account::check_account;
pub use build::check_tools;
pub use cancel::Cancel;
pub use gc::{Collection, Freed};
pub use host::given_cores;
pub use link::{Agent, Options, TaskCounts};
pub use mark::{END_MARKED, end_marked};
pub use preflight::{Preflight, check_installations};
