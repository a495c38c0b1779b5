use super::{Replies, Reply, Service};
use crate::hub::internal;
use pgduel_model::job::{JobId, Origin};
use pgduel_proto::wire::{
    Chunk, Digests, Documents, Empty, FileRequest, JobList, JobRef, JobStatus, ListRequest,
    SubmitRequest, jobs_server::Jobs,
};
use pgduel_proto::{in_batches, parse, to_json};
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Request, Response, Status, Streaming};

#[tonic::async_trait]
impl Jobs for Service {
    type DownloadStream = Replies<Chunk>;
    type GetStream = Replies<Documents>;
    type WatchStream = Replies<JobStatus>;

    async fn missing(&self, request: Request<Digests>) -> Reply<Digests> {
        self.caller(&request)?;
        let mut missing = Digests::default();
        for text in request.into_inner().sha256 {
            if !self.hub.store.files.has(parse(&text)?) {
                missing.sha256.push(text);
            }
        }
        Ok(Response::new(missing))
    }

    async fn upload(&self, request: Request<Streaming<Chunk>>) -> Reply<Empty> {
        self.caller(&request)?;
        self.hub
            .store
            .files
            .receive(request.into_inner(), |size| self.hub.check_room(size))
            .await?;
        Ok(Response::new(Empty {}))
    }

    async fn download(&self, request: Request<FileRequest>) -> Reply<Replies<Chunk>> {
        self.caller(&request)?;
        self.send_file(request.get_ref())
    }

    async fn submit(&self, request: Request<SubmitRequest>) -> Reply<JobRef> {
        let caller = self.caller(&request)?;
        let request = request.into_inner();
        let plan = parse(&request.plan_sha256)?;
        let selectors =
            request.selectors.iter().map(|text| parse(text)).collect::<Result<_, _>>()?;
        let origin = if request.local { Origin::Run } else { Origin::Submit };
        let job = self.blocking(move |hub| hub.submit(&caller, plan, origin, selectors)).await?;
        Ok(Response::new(job.into()))
    }

    async fn list(&self, request: Request<ListRequest>) -> Reply<JobList> {
        self.caller(&request)?;
        let ListRequest { limit, before } = request.into_inner();
        let limit = if limit == 0 { 50 } else { limit.min(500) };
        let before = JobId(if before == 0 { u64::MAX } else { before });
        let mut jobs = self.blocking(move |hub| hub.list(before, limit as usize)).await?;
        // Jobs with many hosts would overfill the message; the caller asks again for the rest.
        let mut tasks = 0;
        jobs.retain(|job| {
            tasks += job.tasks.len();
            tasks <= 2000
        });
        Ok(Response::new(JobList { jobs }))
    }

    async fn get(&self, request: Request<JobRef>) -> Reply<Replies<Documents>> {
        self.caller(&request)?;
        let id = JobId(request.get_ref().job);
        let job = self.blocking(move |hub| hub.job(id)).await?;
        let entries = self
            .hub
            .store
            .entries(id, None)
            .map(|entry| entry.map(|entry| to_json(&entry)).map_err(internal));
        let (sender, receiver) = mpsc::channel(2);
        tokio::task::spawn_blocking(move || {
            let mut batches = in_batches(std::iter::once(Ok(to_json(&job))).chain(entries));
            batches.try_for_each(|batch| {
                sender.blocking_send(batch.map(|json| Documents { json })).ok()
            })
        });
        Ok(Response::new(Box::pin(ReceiverStream::new(receiver))))
    }

    async fn watch(&self, request: Request<JobRef>) -> Reply<Replies<JobStatus>> {
        self.caller(&request)?;
        let id = JobId(request.get_ref().job);
        let (sender, receiver) = mpsc::channel(1);
        let service = self.clone();
        tokio::spawn(async move {
            if let Err(status) = service.follow(id, &sender).await {
                sender.send(Err(status)).await.ok();
            }
        });
        Ok(Response::new(Box::pin(ReceiverStream::new(receiver))))
    }

    async fn cancel(&self, request: Request<JobRef>) -> Reply<JobStatus> {
        self.caller(&request)?;
        let id = JobId(request.get_ref().job);
        self.blocking(move |hub| hub.cancel(id)).await.map(Response::new)
    }

    async fn resume(&self, request: Request<JobRef>) -> Reply<JobStatus> {
        self.caller(&request)?;
        let id = JobId(request.get_ref().job);
        self.blocking(move |hub| hub.resume(id)).await.map(Response::new)
    }
}

impl Service {
    async fn follow(
        &self,
        id: JobId,
        sender: &mpsc::Sender<Result<JobStatus, Status>>,
    ) -> Result<(), Status> {
        let mut changed = self.hub.changed.subscribe();
        let mut sent = None;
        loop {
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
