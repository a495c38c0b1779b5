//! Reaching a coordinator, and agreeing on the protocol's version.

use crate::wire::{jobs_client, tasks_client};
use crate::{Credentials, SERVER_NAME};
use std::{error::Error, path::Path, time::Duration};
use tonic::service::interceptor::InterceptedService;
use tonic::transport::{Certificate, Channel, ClientTlsConfig, Endpoint, Identity};
use tonic::{Code, Request, Status};

/// Raise it whenever a plan or an entry gains something that an earlier release would pass over.
const VERSION: &str = "4";
const VERSION_KEY: &str = "pgduel-protocol";
const SILENCE: Duration = Duration::from_secs(10);

type Versioned = InterceptedService<Channel, fn(Request<()>) -> Result<Request<()>, Status>>;
pub type JobsClient = jobs_client::JobsClient<Versioned>;

/// A way to a coordinator. It dials on first use, and again after a failure.
#[derive(Clone)]
pub struct Connection(Channel);

impl Connection {
    pub fn local(socket: &Path) -> anyhow::Result<Self> {
        Ok(Self(Endpoint::from_shared(format!("unix://{}", socket.display()))?.connect_lazy()))
    }

    pub fn remote(credentials: &Credentials) -> anyhow::Result<Self> {
        let tls = ClientTlsConfig::new()
            .ca_certificate(Certificate::from_pem(&credentials.ca))
            .identity(Identity::from_pem(&credentials.certificate, &credentials.key))
            .domain_name(SERVER_NAME)
            .timeout(SILENCE);
        let endpoint = Endpoint::from_shared(credentials.url.clone())?
            .tls_config(tls)?
            .connect_timeout(SILENCE);
        // Without pings, a link that hangs silently would be waited on for ever.
        Ok(Self(
            endpoint.http2_keep_alive_interval(SILENCE).keep_alive_timeout(SILENCE).connect_lazy(),
        ))
    }

    pub fn jobs(&self) -> JobsClient {
        jobs_client::JobsClient::with_interceptor(self.0.clone(), add_version)
    }

    pub fn tasks(&self) -> tasks_client::TasksClient<Versioned> {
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

/// What tonic hides behind "transport error".
fn root_cause(status: &Status) -> Option<String> {
    std::iter::successors(status.source(), |&error| error.source()).last().map(ToString::to_string)
}

fn is_from_another_fleet(cause: &str) -> bool {
    cause.contains("invalid peer certificate") || cause.contains("received fatal alert")
}

/// A status as a sentence.
pub fn explain(status: &Status) -> String {
    match root_cause(status) {
        Some(cause) if is_from_another_fleet(&cause) => {
            format!("these credentials are not from the coordinator at their URL ({cause})")
        }
        Some(cause) => format!("no connection to the coordinator: {cause}"),
        None => status.message().to_owned(),
    }
}

/// Whether the link failed, as opposed to the coordinator answering no.
pub fn is_transient(status: &Status) -> bool {
    match root_cause(status) {
        Some(cause) => !is_from_another_fleet(&cause),
        None => matches!(
            status.code(),
            Code::Unavailable | Code::Aborted | Code::Cancelled | Code::Unknown
        ),
    }
}
