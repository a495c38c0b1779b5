//! Between the wire's types and the model's.

use crate::wire;
use pgduel_model::event::{Host, Progress};
use pgduel_model::job::{JobId, Lease, State};
use serde::{Serialize, de::DeserializeOwned};
use std::{fmt::Display, str::FromStr};
use tonic::Status;

pub fn to_json(document: &impl Serialize) -> String {
    serde_json::to_string(document).expect("documents have only string map keys")
}

pub fn from_json<T: DeserializeOwned>(json: &str) -> Result<T, Status> {
    serde_json::from_str(json)
        .map_err(|error| Status::invalid_argument(format!("unreadable document: {error}")))
}

pub fn parse<T: FromStr<Err: Display>>(text: &str) -> Result<T, Status> {
    text.parse().map_err(|error: T::Err| Status::invalid_argument(error.to_string()))
}

impl From<Lease> for wire::Lease {
    fn from(Lease { job, task, attempt }: Lease) -> Self {
        Self { job: job.0, task, attempt }
    }
}

impl From<wire::Lease> for Lease {
    fn from(wire::Lease { job, task, attempt }: wire::Lease) -> Self {
        Self { job: JobId(job), task, attempt }
    }
}

impl From<JobId> for wire::JobRef {
    fn from(job: JobId) -> Self {
        Self { job: job.0 }
    }
}

impl wire::JobStatus {
    /// For people to read.
    pub fn shown_state(&self) -> &str {
        if self.imported && !self.has_ended() { "imported unfinished" } else { &self.state }
    }

    pub fn has_ended(&self) -> bool {
        is_final(&self.state)
    }
}

fn is_final(state: &str) -> bool {
    [State::Queued, State::Running].iter().all(|it| it.to_string() != state)
}

impl From<wire::from_agent::Message> for wire::FromAgent {
    fn from(message: wire::from_agent::Message) -> Self {
        Self { message: Some(message) }
    }
}

/// Groups documents so that each group fits in one gRPC message.
pub fn in_batches<E>(
    documents: impl Iterator<Item = Result<String, E>>,
) -> impl Iterator<Item = Result<Vec<String>, E>> {
    const ENOUGH_BYTES: usize = 256 << 10;
    let mut documents = documents.fuse();
    std::iter::from_fn(move || {
        let (mut batch, mut bytes) = (Vec::new(), 0);
        while bytes < ENOUGH_BYTES
            && let Some(document) = documents.next()
        {
            match document {
                Ok(document) => {
                    bytes += document.len();
                    batch.push(document);
                }
                Err(error) => return Some(Err(error)),
            }
        }
        (!batch.is_empty()).then_some(Ok(batch))
    })
}

impl wire::AgentStatus {
    pub fn described_host(&self) -> Host {
        from_json(&self.host_json).unwrap_or_default()
    }
}

impl wire::TaskStatus {
    pub fn has_ended(&self) -> bool {
        is_final(&self.state)
    }

    /// What the agent last said, or else the state.
    pub fn progress(&self) -> Progress {
        let reported = serde_json::from_str(&self.progress_json)
            .ok()
            .filter(|progress: &Progress| !progress.stage.is_empty());
        let stage = if self.waiting.is_empty() {
            self.state.clone()
        } else {
            format!("waiting: {}", self.waiting)
        };
        reported.unwrap_or(Progress { stage, ..Progress::default() })
    }
}
