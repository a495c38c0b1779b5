use super::{Replies, Reply, Service, caller};
use crate::hub::LinkId;
use pgduel_proto::wire::{
    Chunk, FileRequest, FromAgent, ToAgent, from_agent::Message, tasks_server::Tasks,
};
use pgduel_proto::{Party, parse};
use tokio::sync::mpsc;
use tokio_stream::wrappers::UnboundedReceiverStream;
use tonic::{Code, Request, Response, Status, Streaming};

const ROOM_POLL: std::time::Duration = std::time::Duration::from_millis(500);

#[tonic::async_trait]
impl Tasks for Service {
    type LinkStream = Replies<ToAgent>;
    type FetchStream = Replies<Chunk>;

    async fn link(&self, request: Request<Streaming<FromAgent>>) -> Reply<Replies<ToAgent>> {
        let agent = caller(&request, Some(Party::Agent))?;
        let mut inbound = request.into_inner();
        let Some(FromAgent { message: Some(Message::Hello(hello)) }) = inbound.message().await?
        else {
            return Err(Status::invalid_argument("a link starts with a hello"));
        };
        let (sender, receiver) = mpsc::unbounded_channel();
        let service = self.clone();
        // Spawned, since this future is dropped if the caller goes, and every link must be ended.
        tokio::spawn(async move {
            let outbound = sender.clone();
            match service.blocking(move |hub| hub.connect(&agent, hello, outbound)).await {
                Ok(link) => {
                    let reason = service
                        .listen(&link, inbound)
                        .await
                        .err()
                        .unwrap_or_else(|| Status::ok(""));
                    service.blocking(move |hub| hub.disconnect(&link, reason)).await.ok();
                }
                Err(refusal) => drop(sender.send(Err(refusal))),
            }
        });
        Ok(Response::new(Box::pin(UnboundedReceiverStream::new(receiver))))
    }

    async fn fetch(&self, request: Request<FileRequest>) -> Reply<Replies<Chunk>> {
        let agent = caller(&request, Some(Party::Agent))?;
        let request = request.into_inner();
        let (lease, file) = (request.lease.unwrap_or_default().into(), parse(&request.sha256)?);
        self.blocking(move |hub| hub.check_needs(agent.name(), lease, file)).await?;
        self.send_file(&request)
    }
}

impl Service {
    async fn listen(&self, link: &LinkId, mut inbound: Streaming<FromAgent>) -> Result<(), Status> {
        while let Some(FromAgent { message }) = inbound.message().await? {
            // A newer agent may say things that this coordinator does not know.
            let Some(message) = message else { continue };
            for tries in 0.. {
                let (own, message) = (link.clone(), message.clone());
                match self.blocking(move |hub| hub.receive(&own, message)).await {
                    // Other agents dial again, but a `run` ends with its link.
                    Err(full) if full.code() == Code::ResourceExhausted && link.is_local() => {
                        (tries == 0).then(|| log::warn!("waiting, because {}", full.message()));
                        tokio::time::sleep(ROOM_POLL).await;
                    }
                    outcome => {
                        outcome?;
                        break;
                    }
                }
            }
        }
        Ok(())
    }
}
