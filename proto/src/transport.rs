//! Reaching a coordinator, and agreeing on the protocol's version.

use crate::wire::{jobs_client, tasks_client};
use std::{error::Error, path::Path, time::Duration};
use tonic::service::interceptor::InterceptedService;
use tonic::transport::{Channel, Endpoint};
use tonic::{Request, Status};

const VERSION: &str = "1";
const VERSION_KEY: &str = "pgduel-protocol";

type Versioned = InterceptedService<Channel, fn(Request<()>) -> Result<Request<()>, Status>>;
pub type JobsClient = jobs_client::JobsClient<Versioned>;
pub type TasksClient = tasks_client::TasksClient<Versioned>;

/// A way to a coordinator. It dials on first use, and again after a failure.
#[derive(Clone)]
pub struct Connection(Channel);

impl Connection {
    pub fn local(socket: &Path) -> anyhow::Result<Self> {
        Ok(Self::to(Endpoint::from_shared(format!("unix://{}", socket.display()))?))
    }

    fn to(endpoint: Endpoint) -> Self {
        Self(endpoint.connect_timeout(Duration::from_secs(10)).connect_lazy())
    }

    pub fn jobs(&self) -> JobsClient {
        jobs_client::JobsClient::with_interceptor(self.0.clone(), add_version)
    }

    pub fn tasks(&self) -> TasksClient {
        tasks_client::TasksClient::with_interceptor(self.0.clone(), add_version)
    }
}

fn add_version(mut request: Request<()>) -> Result<Request<()>, Status> {
    request
        .metadata_mut()
        .insert(VERSION_KEY, tonic::metadata::MetadataValue::from_static(VERSION));
    Ok(request)
}

/// A caller that names no version, such as grpcurl, is let through.
pub fn check_version<T>(request: &Request<T>) -> Result<(), Status> {
    match request.metadata().get(VERSION_KEY).map(|theirs| theirs.to_str().unwrap_or("?")) {
        None | Some(VERSION) => Ok(()),
        Some(theirs) => Err(Status::failed_precondition(format!(
            "this pgduel speaks protocol {theirs}, and the coordinator speaks protocol {VERSION}. \
             Install the same release on both."
        ))),
    }
}

/// A status as a sentence, with the root cause that tonic hides behind "transport error".
pub fn explain(status: &Status) -> String {
    match std::iter::successors(status.source(), |&error| error.source()).last() {
        Some(cause) => format!("no connection to the coordinator: {cause}"),
        None => status.message().to_owned(),
    }
}
