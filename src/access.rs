//! Finds the coordinator of a folder: the process that holds its store, or else a new one in this process.

use crate::client::Client;
use crate::output::say;
use anyhow::{Context, Result};
use pgduel_coordinator::{Coordinator, OpenError, Role};
use pgduel_proto::Connection;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use tokio::time::sleep;

const POLL: Duration = Duration::from_millis(50);

pub(crate) fn dir(given: Option<PathBuf>) -> Result<PathBuf> {
    let dir = match given {
        Some(dir) => dir,
        // The user that servers run as cannot enter root's home.
        None if nix::unistd::Uid::effective().is_root() => "/var/lib/pgduel".into(),
        None => std::env::home_dir()
            .context("there is no home folder; give --dir")?
            .join(".local/share/pgduel"),
    };
    Ok(std::path::absolute(dir)?)
}

pub(crate) struct Access {
    pub connection: Connection,
    /// The coordinator, if it runs in this process.
    own: Option<Coordinator>,
}

impl Access {
    pub(crate) async fn open(dir: &Path, role: Role) -> Result<Self> {
        let mut complain_at = Some(Instant::now() + Duration::from_secs(3));
        loop {
            match Coordinator::start(dir, role) {
                Ok(coordinator) => {
                    return Ok(Self { connection: coordinator.connect()?, own: Some(coordinator) });
                }
                // A job must not rely on a process that may end before it does.
                Err(OpenError::Held(Some(holder)))
                    if holder.is_lasting || role == Role::Command =>
                {
                    return Ok(Self { connection: Connection::local(&holder.socket)?, own: None });
                }
                Err(OpenError::Held(_)) => {}
                Err(OpenError::Other(error)) => return Err(error),
            }
            if complain_at.take_if(|at| *at < Instant::now()).is_some() {
                say(&format!(
                    "waiting for another pgduel to let go of the store in {}",
                    dir.display()
                ));
            }
            sleep(POLL).await;
        }
    }

    pub(crate) fn client(&self) -> Client {
        Client::new(&self.connection)
    }

    pub(crate) async fn close(self) {
        if let Some(coordinator) = self.own {
            coordinator.stop().await;
        }
    }
}

/// Does something that is safe to repeat, and repeats it if the store's holder went away meanwhile.
pub(crate) async fn briefly<T>(dir: &Path, work: impl AsyncFn(Client) -> Result<T>) -> Result<T> {
    let mut tries_left = 40;
    loop {
        let access = Access::open(dir, Role::Command).await?;
        let result = work(access.client()).await;
        access.close().await;
        match result {
            Err(error) if tries_left > 0 && crate::client::is_disconnection(&error) => {
                tries_left -= 1
            }
            result => return result,
        }
        sleep(POLL).await;
    }
}
