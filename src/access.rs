//! Finds the coordinator: a remote one, the process that holds a folder's store, or a new one in this process.

use crate::client::{Client, is_disconnection};
use crate::output::{bad_input, say};
use anyhow::{Context, Result, bail};
use pgduel_coordinator::{Coordinator, Holder, OpenError, Role};
use pgduel_model::{job::JobId, results::JobRecord};
use pgduel_proto::wire::{AgentStatus, Empty, JobStatus};
use pgduel_proto::{Connection, Credentials, Party};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use tokio::time::sleep;

const POLL: Duration = Duration::from_millis(50);

/// Where the options point.
pub(crate) struct Target {
    pub dir: PathBuf,
    pub credentials: Option<PathBuf>,
}

pub(crate) fn read_credentials(path: &Path, role: Party) -> Result<Credentials> {
    let text = pgduel_source::read_text(path).map_err(bad_input)?;
    let credentials = Credentials::parse(&text)
        .map_err(|cause| bad_input(format!("cannot use {}: {cause}", path.display())))?;
    if credentials.role != role {
        bail!(
            "{} holds the credentials of {} {}, and this command needs those from `pgduel enroll {role}`",
            path.display(),
            credentials.role,
            credentials.name
        );
    }
    Ok(credentials)
}

impl Target {
    pub(crate) fn new(dir: Option<PathBuf>, credentials: Option<PathBuf>) -> Result<Self> {
        let dir = match dir {
            Some(dir) => dir,
            // The user that servers run as cannot enter root's home.
            None if nix::unistd::Uid::effective().is_root() => "/var/lib/pgduel".into(),
            None => std::env::home_dir()
                .context("there is no home folder; give --dir")?
                .join(".local/share/pgduel"),
        };
        Ok(Self { dir: std::path::absolute(dir)?, credentials })
    }

    pub(crate) fn has_store(&self) -> bool {
        self.credentials.is_some() || pgduel_coordinator::has_store(&self.dir)
    }

    pub(crate) fn local(&self) -> Self {
        Self { dir: self.dir.clone(), credentials: None }
    }

    fn remote(&self) -> Result<Option<Connection>> {
        self.credentials
            .as_ref()
            .map(|path| Connection::remote(&read_credentials(path, Party::User)?))
            .transpose()
    }

    /// A coordinator in another process that is one of those `is_wanted` accepts.
    pub(crate) fn running(&self, is_wanted: fn(&Holder) -> bool) -> Result<Client> {
        let connection = match (self.remote()?, Holder::of(&self.dir).filter(is_wanted)) {
            (Some(remote), _) => remote,
            (None, Some(holder)) => Connection::local(&holder.socket)?,
            (None, None) => {
                let message = format!(
                    "no coordinator is running in {}. Start one, or reach another with --credentials.",
                    self.dir.display()
                );
                return Err(tonic::Status::unavailable(message).into());
            }
        };
        Ok(Client::new(&connection))
    }

    pub(crate) fn fleet(&self) -> Result<Client> {
        self.running(|holder| holder.is_lasting)
    }

    pub(crate) async fn open(&self, role: Role) -> Result<Access> {
        if let Some(connection) = self.remote()? {
            return Ok(Access { connection, own: None });
        }
        let mut complain_at = Some(Instant::now() + Duration::from_secs(3));
        loop {
            match Coordinator::start(&self.dir, role) {
                Ok(coordinator) => {
                    let connection = coordinator.connect()?;
                    return Ok(Access { connection, own: Some(coordinator) });
                }
                // A job must not rely on a process that may end before it does.
                Err(OpenError::Held(Some(holder)))
                    if holder.is_lasting || role == Role::Command =>
                {
                    let connection = Connection::local(&holder.socket)?;
                    return Ok(Access { connection, own: None });
                }
                Err(OpenError::Held(_)) => {}
                Err(OpenError::Other(error)) => return Err(error),
            }
            if complain_at.take_if(|at| *at < Instant::now()).is_some() {
                say(&format!(
                    "waiting for another pgduel to let go of the store in {}",
                    self.dir.display()
                ));
            }
            sleep(POLL).await;
        }
    }

    pub(crate) async fn agents(&self) -> Result<Vec<AgentStatus>> {
        Ok(self.fleet()?.rpc.agents(Empty {}).await?.into_inner().agents)
    }

    pub(crate) async fn record(&self, job: JobId) -> Result<JobRecord> {
        self.repeatably(async |mut client| client.record(job).await).await
    }

    pub(crate) async fn status(&self, job: JobId) -> Result<JobStatus> {
        self.repeatably(async |mut client| client.status(job).await).await
    }

    pub(crate) async fn once<T>(&self, work: impl AsyncFnOnce(Client) -> Result<T>) -> Result<T> {
        let access = self.open(Role::Command).await?;
        let result = work(access.client()).await;
        access.close().await;
        result
    }

    /// For work that is safe to repeat, should the store's holder go away in the middle of it.
    pub(crate) async fn repeatably<T>(&self, work: impl AsyncFn(Client) -> Result<T>) -> Result<T> {
        let mut tries_left = if self.credentials.is_some() { 0 } else { 40 };
        loop {
            match self.once(&work).await {
                Err(error) if tries_left > 0 && is_disconnection(&error) => tries_left -= 1,
                result => return result,
            }
            sleep(POLL).await;
        }
    }
}

pub(crate) struct Access {
    pub connection: Connection,
    /// The coordinator, if it runs in this process.
    own: Option<Coordinator>,
}

impl Access {
    pub(crate) fn client(&self) -> Client {
        Client::new(&self.connection)
    }

    pub(crate) async fn close(self) {
        if let Some(coordinator) = self.own {
            coordinator.stop().await;
        }
    }
}
