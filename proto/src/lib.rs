//! The gRPC protocol, and what both of its ends need in order to speak it.

mod convert;
mod credentials;
mod files;
pub mod scratch;
mod transport;

pub use convert::{from_json, in_batches, parse, to_json};
pub use credentials::{Credentials, Party, SERVER_NAME};
pub use files::Files;
pub use transport::{Connection, JobsClient, check_version, explain, is_transient};

/// The generated messages and services.
pub mod wire {
    tonic::include_proto!("pgduel.v1");

    /// For gRPC reflection.
    pub const DESCRIPTORS: &[u8] = tonic::include_file_descriptor_set!("descriptors");
}
