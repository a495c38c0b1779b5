//! Private PostgreSQL servers, and connections to them.

mod initdb;
mod program;
mod server;
mod session;

pub(crate) use initdb::{initdb, initdb_options};
pub(crate) use program::{Program, may_read_files};
pub(crate) use server::{Server, ServerSpec, knows_setting};
pub(crate) use session::{Reply, Session, SqlError};

/// The superuser, and also the database that all SQL runs in.
const USER: &str = "postgres";
