//! What pgduel talks about: specs, plans, jobs, results and statistics. No I/O and no async.

pub mod bytes;
mod concern;
mod cores;
mod digest;
pub mod event;
pub mod history;
pub mod job;
pub mod limits;
pub mod order;
mod param;
pub mod plan;
pub mod profile;
pub mod psql;
pub mod results;
mod secrets;
pub mod spec;
pub mod sql;
pub mod stats;
mod suggest;
mod template;
mod text;
mod turning;

pub use concern::{Concern, Gravity};
pub use cores::{CoreList, Cores};
pub use digest::{Digest, Hasher};
pub use param::{Params, Value, describe_params};
pub use secrets::{Secrets, public_address, without_secrets};
pub use suggest::did_you_mean;
pub use template::Template;
pub use text::decoded;
