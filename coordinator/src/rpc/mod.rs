//! The gRPC services. They check the caller, convert, and leave decisions to the hub.

mod jobs;
mod tasks;

use crate::hub::{Caller, Hub};
use pgduel_model::Digest;
use pgduel_proto::Party;
use pgduel_proto::wire::{self, Chunk, jobs_server::JobsServer, tasks_server::TasksServer};
use std::{io, pin::Pin, sync::Arc};
use tokio::sync::mpsc;
use tokio_stream::{Stream, StreamExt};
use tonic::{Request, Response, Status, service::Routes};

type Reply<T> = Result<Response<T>, Status>;
type Replies<T> = Pin<Box<dyn Stream<Item = Result<T, Status>> + Send>>;

const CHUNK_BYTES: usize = 256 << 10;

struct ChunkWriter<'a>(&'a mpsc::Sender<Result<Chunk, Status>>);

impl io::Write for ChunkWriter<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let data = bytes[..bytes.len().min(CHUNK_BYTES)].to_vec();
        let length = data.len();
        self.0
            .blocking_send(Ok(Chunk { data, ..Chunk::default() }))
            .map(|()| length)
            .map_err(io::Error::other)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[derive(Clone)]
struct Service {
    hub: Arc<Hub>,
}

/// Serve these only behind `as_owner` or `by_certificate`.
pub(crate) fn routes(hub: Arc<Hub>) -> anyhow::Result<Routes> {
    let service = Service { hub };
    let reflection = || {
        tonic_reflection::server::Builder::configure()
            .register_encoded_file_descriptor_set(wire::DESCRIPTORS)
            .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
    };
    Ok(Routes::new(JobsServer::new(service.clone()))
        .add_service(TasksServer::new(service))
        .add_service(tonic_health::server::health_reporter().1)
        .add_service(reflection().build_v1()?)
        .add_service(reflection().build_v1alpha()?))
}

fn admit(mut request: Request<()>, caller: Caller) -> Result<Request<()>, Status> {
    pgduel_proto::check_version(&request)?;
    request.extensions_mut().insert(caller);
    Ok(request)
}

/// The interceptor of the Unix socket.
pub(crate) fn as_owner(request: Request<()>) -> Result<Request<()>, Status> {
    admit(request, Caller::Owner)
}

/// The interceptor of the TCP port.
pub(crate) fn by_certificate(hub: &Hub, request: Request<()>) -> Result<Request<()>, Status> {
    let certificate = request.peer_certs().and_then(|chain| chain.first().map(Digest::of));
    let certificate = certificate.ok_or_else(|| Status::unauthenticated("no certificate"))?;
    admit(request, hub.identify(certificate)?)
}

/// The caller, if it is the owner or has this role.
fn caller<T>(request: &Request<T>, needed: Option<Party>) -> Result<Caller, Status> {
    match request.extensions().get::<Caller>() {
        Some(Caller::Enrolled { role, name, .. }) if Some(*role) != needed => {
            Err(Status::permission_denied(format!("{role} {name} may not do that")))
        }
        Some(caller) => Ok(caller.clone()),
        None => Err(Status::unauthenticated("no certificate")),
    }
}

impl Service {
    async fn blocking<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Hub) -> Result<T, Status> + Send + 'static,
    ) -> Result<T, Status> {
        let hub = self.hub.clone();
        let done = tokio::task::spawn_blocking(move || work(&hub)).await;
        done.map_err(|error| Status::internal(error.to_string()))?
    }

    fn send_file(&self, request: &wire::FileRequest) -> Reply<Replies<Chunk>> {
        let chunks = self.hub.store.files.send(pgduel_proto::parse(&request.sha256)?)?;
        Ok(Response::new(Box::pin(chunks.map(Ok))))
    }
}
