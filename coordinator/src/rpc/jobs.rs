use super::{CHUNK_BYTES, ChunkWriter, Replies, Reply, Service, caller};
use crate::hub::{Caller, internal};
use crate::store::Store;
use pgduel_model::job::JobId;
use pgduel_proto::wire::{
    AgentList, Chunk, Digests, Documents, Empty, Enrolment, FileRequest, HistoryRequest, Imported,
    JobList, JobRef, JobStatus, ListRequest, PartyRef, PruneRequest, Pruned, SubmitRequest,
    jobs_server::Jobs,
};
use pgduel_proto::{Party, in_batches, parse, to_json};
use std::io;
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Request, Response, Status, Streaming};

/// Such as a source. Smaller ones hardly add to the disk's use.
const LARGE_FILE_BYTES: u64 = 1 << 20;
const USER: Option<Party> = Some(Party::User);
const OWNER_ONLY: Option<Party> = None;

#[tonic::async_trait]
impl Jobs for Service {
    type DownloadStream = Replies<Chunk>;
    type BackupStream = Replies<Chunk>;
    type HistoryStream = Replies<Documents>;
    type GetStream = Replies<Documents>;
    type WatchStream = Replies<JobStatus>;

    async fn missing(&self, request: Request<Digests>) -> Reply<Digests> {
        caller(&request, USER)?;
        let mut missing = Digests::default();
        for text in request.into_inner().sha256 {
            if self.hub.store.files.touch(parse(&text)?).is_err() {
                missing.sha256.push(text);
            }
        }
        Ok(Response::new(missing))
    }

    async fn upload(&self, request: Request<Streaming<Chunk>>) -> Reply<Empty> {
        caller(&request, USER)?;
        let mut is_large = false;
        let admit = |size| {
            is_large = size > LARGE_FILE_BYTES;
            self.hub.check_room(size)
        };
        self.hub.store.files.receive(request.into_inner(), admit).await?;
        if is_large
            && let Err(error) = self.blocking(|hub| Ok(hub.alone(Store::evict_spare_files))).await?
        {
            log::warn!("cannot evict old sources: {}", error.message());
        }
        Ok(Response::new(Empty {}))
    }

    async fn download(&self, request: Request<FileRequest>) -> Reply<Replies<Chunk>> {
        caller(&request, USER)?;
        self.send_file(request.get_ref())
    }

    async fn submit(&self, request: Request<SubmitRequest>) -> Reply<JobRef> {
        let user = caller(&request, if request.get_ref().local { OWNER_ONLY } else { USER })?;
        let request = request.into_inner();
        let job = self.blocking(move |hub| hub.submit(&user.submitter(), request)).await?;
        Ok(Response::new(job.into()))
    }

    async fn list(&self, request: Request<ListRequest>) -> Reply<JobList> {
        caller(&request, USER)?;
        let ListRequest { limit, before } = request.into_inner();
        let limit = if limit == 0 { 50 } else { limit.min(500) };
        let before = JobId(if before == 0 { u64::MAX } else { before });
        let mut jobs =
            self.blocking(move |hub| hub.search(before, limit as usize, |_| true)).await?;
        // Jobs with many hosts would overfill the message; the caller asks again for the rest.
        let mut tasks = 0;
        jobs.retain(|job| {
            tasks += job.tasks.len();
            tasks <= 2000
        });
        Ok(Response::new(JobList { jobs }))
    }

    async fn get(&self, request: Request<JobRef>) -> Reply<Replies<Documents>> {
        caller(&request, USER)?;
        let id = JobId(request.get_ref().job);
        let job = self.blocking(move |hub| hub.job(id)).await?;
        let entries = self.hub.store.entries_of(&job).map(|entry| Ok(to_json(&entry?)));
        Ok(send_documents(std::iter::once(Ok(to_json(&job))).chain(entries)))
    }

    async fn history(&self, request: Request<HistoryRequest>) -> Reply<Replies<Documents>> {
        caller(&request, USER)?;
        Ok(send_documents(self.hub.store.marks(request.get_ref().series.as_deref())))
    }

    async fn watch(&self, request: Request<JobRef>) -> Reply<Replies<JobStatus>> {
        let watcher = caller(&request, USER)?;
        let id = JobId(request.get_ref().job);
        let (sender, receiver) = mpsc::channel(1);
        let service = self.clone();
        tokio::spawn(async move {
            if let Err(status) = service.follow(&watcher, id, &sender).await {
                sender.send(Err(status)).await.ok();
            }
        });
        Ok(Response::new(Box::pin(ReceiverStream::new(receiver))))
    }

    async fn cancel(&self, request: Request<JobRef>) -> Reply<JobStatus> {
        caller(&request, USER)?;
        let id = JobId(request.get_ref().job);
        self.blocking(move |hub| hub.cancel(id)).await.map(Response::new)
    }

    async fn resume(&self, request: Request<JobRef>) -> Reply<JobStatus> {
        caller(&request, USER)?;
        let id = JobId(request.get_ref().job);
        self.blocking(move |hub| hub.resume(id)).await.map(Response::new)
    }

    async fn agents(&self, request: Request<Empty>) -> Reply<AgentList> {
        caller(&request, USER)?;
        self.blocking(|hub| Ok(AgentList { agents: hub.agents() })).await.map(Response::new)
    }

    async fn import(&self, request: Request<Streaming<Documents>>) -> Reply<Imported> {
        caller(&request, USER)?;
        let mut batches = request.into_inner();
        let (mut arriving, mut is_whole) = (None, false);
        while !is_whole {
            let batch = batches
                .message()
                .await?
                .ok_or_else(|| Status::invalid_argument("the job was cut short"))?;
            is_whole = batch.is_last;
            arriving = self.blocking(|hub| hub.take_in(arriving, batch.json)).await?;
        }
        let arrived = arriving.ok_or_else(|| Status::invalid_argument("no job was sent"))?;
        self.blocking(|hub| hub.import(arrived)).await.map(Response::new)
    }

    async fn verify(&self, request: Request<Empty>) -> Reply<Documents> {
        caller(&request, OWNER_ONLY)?;
        let findings = self.blocking(|hub| hub.alone(Store::verify)).await?;
        Ok(Response::new(Documents { json: vec![to_json(&findings)], is_last: true }))
    }

    async fn backup(&self, request: Request<Empty>) -> Reply<Replies<Chunk>> {
        caller(&request, OWNER_ONLY)?;
        let (hub, (sender, receiver)) = (self.hub.clone(), mpsc::channel(2));
        tokio::task::spawn_blocking(move || {
            let mut chunks = io::BufWriter::with_capacity(CHUNK_BYTES, ChunkWriter(&sender));
            if let Err(error) = hub.store.back_up(&mut chunks) {
                sender.blocking_send(Err(internal(error))).ok();
            }
        });
        Ok(Response::new(Box::pin(ReceiverStream::new(receiver))))
    }

    async fn prune(&self, request: Request<PruneRequest>) -> Reply<Pruned> {
        caller(&request, OWNER_ONLY)?;
        let PruneRequest { before, dry_run } = request.into_inner();
        let pruned = self.blocking(move |hub| hub.alone(|store| store.prune(before, dry_run)));
        pruned.await.map(Response::new)
    }

    async fn enroll(&self, request: Request<PartyRef>) -> Reply<Enrolment> {
        caller(&request, OWNER_ONLY)?;
        let party = request.into_inner();
        self.blocking(move |hub| hub.enroll(parse(&party.role)?, &party.name))
            .await
            .map(Response::new)
    }

    async fn revoke(&self, request: Request<PartyRef>) -> Reply<Empty> {
        caller(&request, OWNER_ONLY)?;
        let party = request.into_inner();
        self.blocking(move |hub| hub.revoke(parse(&party.role)?, &party.name)).await?;
        Ok(Response::new(Empty {}))
    }
}

fn send_documents(
    documents: impl Iterator<Item = anyhow::Result<String>> + Send + 'static,
) -> Response<Replies<Documents>> {
    let (sender, receiver) = mpsc::channel(2);
    tokio::task::spawn_blocking(move || {
        in_batches(documents).try_for_each(|batch| {
            let batch = batch.map(|json| Documents { json, is_last: false });
            sender.blocking_send(batch.map_err(internal)).ok()
        })
    });
    Response::new(Box::pin(ReceiverStream::new(receiver)))
}

impl Service {
    async fn follow(
        &self,
        watcher: &Caller,
        id: JobId,
        sender: &mpsc::Sender<Result<JobStatus, Status>>,
    ) -> Result<(), Status> {
        let mut changed = self.hub.changed.subscribe();
        let mut sent = None;
        loop {
            self.hub.check_still_welcome(watcher)?;
            let status = self.blocking(move |hub| hub.status(id)).await?;
            if sent.as_ref() != Some(&status)
                && (sender.send(Ok(status.clone())).await.is_err() || status.has_ended())
            {
                return Ok(());
            }
            sent = Some(status);
            tokio::select! {
                _ = changed.changed() => {}
                () = sender.closed() => return Ok(()),
            }
        }
    }
}
