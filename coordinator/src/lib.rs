//! Queues jobs, leases their tasks to agents, stores what they report, and derives reports from it.

mod authority;
pub mod export;
mod hub;
pub mod report;
mod rpc;
mod scheduler;
mod server;
mod store;
mod web;

pub use server::{Coordinator, Role};
pub use store::{Holder, OpenError};
