//! Private PostgreSQL servers, and connections to them.

mod answer;
mod connection;
mod descendants;
mod error;
mod idle;
mod initdb;
mod log_limit;
mod login;
mod network;
mod program;
mod queries;
mod server;
mod session;
mod waiting;
mod wire;

pub(crate) use answer::Answer;
pub(crate) use connection::{Connection, block_on};
pub(crate) use error::{Lost, SqlError, TimedOut, check_deadline};
pub(crate) use idle::IdleSessions;
pub(crate) use initdb::{initdb, initdb_options};
pub(crate) use login::Login;
pub(crate) use network::{Plug, Wiring};
pub(crate) use program::{Launcher, Program, Ran, RunningProgram, may_read_files};
pub(crate) use queries::{Queries, cited, number, quoted, untouched};
pub(crate) use server::{Server, ServerSpec, knows_setting};
pub(crate) use session::{Reply, Session};
pub(crate) use waiting::Waiting;

/// The superuser, and also the database that initdb makes.
const USER: &str = "postgres";
