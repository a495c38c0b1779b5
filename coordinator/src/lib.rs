//! Queues jobs, leases their tasks to agents, and stores what they report.

mod authority;
pub mod export;
mod hub;
mod rpc;
mod scheduler;
mod server;
mod store;
mod web;

pub use hub::owner_name;
pub use server::{Coordinator, Role};
pub use store::{
    DiskFull, Findings, Holder, OpenError, exists as has_store, is_backup, restore, verify,
};
pub use web::Token;
