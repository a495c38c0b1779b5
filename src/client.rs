//! The calls of the Jobs service that take more than one request.

use crate::planning::Prepared;
use anyhow::{Context, Result};
use pgduel_model::job::{Job, JobId};
use pgduel_model::results::JobRecord;
use pgduel_model::{Digest, event::Filed, history::Mark};
use pgduel_proto::wire::{
    Digests, Documents, FileRequest, HistoryRequest, Imported, JobRef, JobStatus, ListRequest,
    SubmitRequest,
};
use pgduel_proto::{Connection, Files, JobsClient, from_json, in_batches, to_json};
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Response, Status, Streaming};

#[derive(Clone)]
pub(crate) struct Client {
    pub rpc: JobsClient,
}

/// As opposed to an answer from the coordinator.
pub(crate) fn is_disconnection(error: &anyhow::Error) -> bool {
    error.downcast_ref::<Status>().is_some_and(pgduel_proto::is_transient)
}

async fn documents(mut batches: Response<Streaming<Documents>>) -> Result<Vec<String>> {
    let mut documents = Vec::new();
    while let Some(batch) = batches.get_mut().message().await? {
        documents.extend(batch.json);
    }
    Ok(documents)
}

impl Client {
    pub(crate) fn new(connection: &Connection) -> Self {
        Self { rpc: connection.jobs() }
    }

    /// Sends those of the files that the coordinator lacks.
    pub(crate) async fn upload(
        &mut self,
        files: &Files,
        digests: impl IntoIterator<Item = Digest>,
    ) -> Result<()> {
        let sha256 = digests.into_iter().map(String::from).collect();
        for missing in self.rpc.missing(Digests { sha256 }).await?.into_inner().sha256 {
            self.rpc.upload(files.send(missing.parse()?)?).await?;
        }
        Ok(())
    }

    pub(crate) async fn download(&mut self, digest: Digest) -> Result<Vec<u8>> {
        let request = FileRequest { sha256: digest.to_string(), lease: None };
        let mut chunks = self.rpc.download(request).await?.into_inner();
        let mut bytes = Vec::new();
        while let Some(chunk) = chunks.message().await? {
            bytes.extend(chunk.data);
        }
        anyhow::ensure!(
            Digest::of(&bytes) == digest,
            "the store's file {digest} is damaged; run `pgduel verify`"
        );
        Ok(bytes)
    }

    pub(crate) async fn submit(
        &mut self,
        prepared: &Prepared,
        request: SubmitRequest,
    ) -> Result<JobId> {
        let files = prepared.cache.files();
        let pgduel_version = Some(env!("PGDUEL_VERSION").to_owned());
        let plan = pgduel_model::plan::Plan { pgduel_version, ..prepared.plan.clone() };
        let plan = files.add(plan.to_json().as_bytes()).context("cannot write the plan")?;
        self.upload(files, prepared.plan.uploads(request.local).into_iter().chain([plan])).await?;
        let job =
            self.rpc.submit(SubmitRequest { plan_sha256: plan.to_string(), ..request }).await?;
        Ok(JobId(job.into_inner().job))
    }

    /// The newest jobs.
    pub(crate) async fn list(&mut self, limit: usize) -> Result<Vec<JobStatus>> {
        let mut jobs: Vec<JobStatus> = Vec::new();
        while jobs.len() < limit {
            let request = ListRequest {
                limit: (limit - jobs.len()).min(500) as u32,
                before: jobs.last().map_or(0, |last| last.job),
            };
            match self.rpc.list(request).await?.into_inner().jobs {
                page if page.is_empty() => break,
                page => jobs.extend(page),
            }
        }
        Ok(jobs)
    }

    pub(crate) async fn status(&mut self, job: JobId) -> Result<JobStatus> {
        let mut statuses = self.rpc.watch(JobRef::from(job)).await?.into_inner();
        statuses.message().await?.context("the coordinator sent no status")
    }

    /// Sends the entries as they are read.
    pub(crate) async fn import(
        &mut self,
        job: &Job,
        entries: impl Iterator<Item = Result<Filed>>,
    ) -> Result<Imported> {
        let (sender, receiver) = tokio::sync::mpsc::channel(2);
        let send = async move {
            let documents = std::iter::once(Ok(to_json(job)))
                .chain(entries.map(|filed| Ok::<_, anyhow::Error>(to_json(&filed?))));
            let batches = in_batches(documents)
                .map(|batch| batch.map(|json| Documents { json, is_last: false }));
            for message in batches.chain([Ok(Documents { json: Vec::new(), is_last: true })]) {
                // The answer says why it takes no more.
                if sender.send(message?).await.is_err() {
                    break;
                }
            }
            anyhow::Ok(())
        };
        let answer =
            async { Ok(self.rpc.import(ReceiverStream::new(receiver)).await?.into_inner()) };
        tokio::try_join!(send, answer).map(|((), imported)| imported)
    }

    /// Of one series, or of all.
    pub(crate) async fn marks(&mut self, series: Option<String>) -> Result<Vec<Mark>> {
        let mut marks = Vec::new();
        for json in documents(self.rpc.history(HistoryRequest { series }).await?).await? {
            marks.extend(from_json::<Vec<Mark>>(&json)?);
        }
        Ok(marks)
    }

    pub(crate) async fn record(&mut self, job: JobId) -> Result<JobRecord> {
        let documents = documents(self.rpc.get(JobRef::from(job)).await?).await?;
        let (job, entries) = documents.split_first().context("the coordinator sent no job")?;
        let job: Job = from_json(job)?;
        let plan = String::from_utf8(self.download(job.plan).await?)?
            .parse()
            .map_err(anyhow::Error::msg)?;
        let entries = entries.iter().map(|json| from_json(json)).collect::<Result<_, _>>()?;
        Ok(JobRecord { job, plan, entries })
    }
}
