//! Results go to stdout, everything else to stderr, and each kind of ending has its exit code.

use anyhow::{Context, Result};
use log::LevelFilter;
use pgduel_model::without_secrets;
use pgduel_source::SourceError;
use std::io::{ErrorKind, Write};
use tonic::{Code, Status};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Exit {
    Done = 0,
    Failed = 1,
    BadInput = 2,
    Worse = 3,
    /// A gate could neither trip nor clear.
    Undecided = 4,
    Interrupted = 130,
}

/// Of output that is no report.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Format {
    Text,
    Json,
}

/// A mistake of the user's.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct BadInput(pub String);

pub(crate) fn bad_input(error: impl std::fmt::Display) -> anyhow::Error {
    BadInput(format!("{error:#}")).into()
}

pub(crate) fn report_error(error: anyhow::Error) -> Exit {
    let status = error.downcast_ref::<Status>();
    let message = status.map_or_else(|| format!("{error:#}"), pgduel_proto::explain);
    say(&format!("error: {}", without_secrets(&message)));
    let is_bad_input = error.is::<BadInput>()
        || matches!(error.downcast_ref(), Some(SourceError::Refused(_)))
        || status
            .is_some_and(|status| matches!(status.code(), Code::InvalidArgument | Code::NotFound));
    if is_bad_input { Exit::BadInput } else { Exit::Failed }
}

/// Others' text must not drive the terminal.
pub(crate) fn printable(text: &str) -> String {
    text.replace(|c: char| c.is_control() && c != '\n' && c != '\t', "?")
}

/// Puts what the libraries log on stderr. The agent inside `run` shows its progress instead.
pub(crate) fn start_log(is_agent: bool) {
    let mut logger = env_logger::Builder::new();
    logger.filter_module("pgduel", LevelFilter::Info);
    logger.filter_module(
        "pgduel_agent::link",
        if is_agent { LevelFilter::Info } else { LevelFilter::Off },
    );
    logger
        .format(|to, line| {
            writeln!(to, "{}", printable(&without_secrets(&line.args().to_string())))
        })
        .init();
}

/// A closed stderr is no reason to stop a job.
pub(crate) fn say(line: &str) {
    writeln!(std::io::stderr(), "{}", printable(line)).ok();
}

pub(crate) fn print(text: &str) -> Result<Exit> {
    print_from(text.as_bytes())
}

pub(crate) fn print_from(mut content: impl std::io::Read) -> Result<Exit> {
    let mut stdout = std::io::stdout();
    match std::io::copy(&mut content, &mut stdout).and_then(|_| stdout.flush()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => {
            Err(error).context("cannot write the output")
        }
        _ => Ok(Exit::Done),
    }
}

pub(crate) fn print_json(value: &serde_json::Value) -> Result<Exit> {
    print(&format!("{value:#}\n"))
}
