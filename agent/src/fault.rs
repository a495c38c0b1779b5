//! Whose an error is: the job's, unless it is marked or is of a kind that only a host can cause.

use anyhow::{Error, Result};
use pgduel_model::event::Fault;
use std::io::{self, ErrorKind};

#[derive(Debug, thiserror::Error)]
#[error("{error:#}")]
struct Blamed {
    fault: Fault,
    error: Error,
}

/// Where an error arose.
#[derive(Debug, thiserror::Error)]
#[error("{text}")]
pub(crate) struct Place {
    pub arm: usize,
    /// Its index, and how long it had run.
    pub step: Option<(usize, std::time::Duration)>,
    pub text: String,
}

impl Place {
    pub(crate) fn of(arm: usize, name: &str) -> Self {
        Self::saying(arm, format!("arm {name}"))
    }

    pub(crate) fn saying(arm: usize, text: String) -> Self {
        Self { arm, step: None, text }
    }
}

pub(crate) trait Blame<T> {
    fn blame(self, fault: Fault) -> Result<T>;
}

impl<T> Blame<T> for Result<T> {
    fn blame(self, fault: Fault) -> Self {
        self.map_err(|error| blamed(error, fault))
    }
}

pub(crate) fn blamed(error: Error, fault: Fault) -> Error {
    Blamed { fault, error }.into()
}

pub(crate) fn of(error: &Error) -> Fault {
    use ErrorKind::{OutOfMemory, QuotaExceeded, ReadOnlyFilesystem, StorageFull};
    let kind = error.downcast_ref().map(io::Error::kind);
    let is_exhausted =
        matches!(kind, Some(OutOfMemory | QuotaExceeded | ReadOnlyFilesystem | StorageFull));
    let unmarked = if is_exhausted { Fault::Host } else { Fault::Job };
    error.downcast_ref::<Blamed>().map_or(unmarked, |blamed| blamed.fault)
}
