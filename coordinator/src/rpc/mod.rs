//! The gRPC services. They check the caller, convert, and leave decisions to the hub.

mod jobs;
mod tasks;

use crate::hub::Hub;
use pgduel_model::job::LOCAL_AGENT;
use pgduel_proto::wire::{self, Chunk, jobs_server::JobsServer, tasks_server::TasksServer};
use std::{pin::Pin, sync::Arc};
use tokio_stream::{Stream, StreamExt};
use tonic::{Request, Response, Status, service::Routes};

type Reply<T> = Result<Response<T>, Status>;
type Replies<T> = Pin<Box<dyn Stream<Item = Result<T, Status>> + Send>>;

#[derive(Clone)]
struct Service {
    hub: Arc<Hub>,
}

pub(crate) fn routes(hub: Arc<Hub>) -> Routes {
    let service = Service { hub };
    Routes::new(JobsServer::new(service.clone())).add_service(TasksServer::new(service))
}

impl Service {
    fn caller<T>(&self, request: &Request<T>) -> Result<String, Status> {
        pgduel_proto::check_version(request)?;
        Ok(LOCAL_AGENT.to_owned())
    }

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
