//! What users ask of the hub.

use super::{Hub, Result, State, internal};
use crate::scheduler::Input;
use crate::store::Batch;
use pgduel_model::event::unix_seconds;
use pgduel_model::job::{self, Job, JobId, LOCAL_AGENT, Origin, Selector, Task};
use pgduel_model::{Digest, limits, results::JobRecord};
use pgduel_proto::parse;
use pgduel_proto::wire::{JobStatus, SubmitRequest, TaskStatus};
use std::time::SystemTime;
use tonic::Status;

/// JSON readers that use doubles keep a seed of this size exact.
const SEED_BOUND: u64 = 1 << 32;

impl Hub {
    pub(crate) fn submit(&self, submitter: &str, request: SubmitRequest) -> Result<JobId> {
        let digest = parse(&request.plan_sha256)?;
        let selectors: Vec<_> =
            request.selectors.iter().map(|it| parse(it)).collect::<Result<_>>()?;
        let origin = if request.local { Origin::Run } else { Origin::Submit };
        let plan = self.uploaded_plan(digest)?;
        let mut inputs = plan.uploads(request.local).into_iter();
        if let Some(input) = inputs.find(|input| !self.store.files.has(*input)) {
            return Err(Status::invalid_argument(format!(
                "the input {input} has not been uploaded"
            )));
        }
        let mut state = self.writable_state()?;
        let tasks = if request.spread {
            let hosts = state.scheduler.selector_of_each_agent(&selectors);
            if hosts.is_empty() {
                return Err(Status::failed_precondition(
                    "--spread divides the points over the agents that are connected and match, and there is none",
                ));
            }
            super::spread::tasks(&plan.points, hosts.into_iter().take(limits::HOSTS).collect())
        } else {
            state.hosts(origin, selectors)?.into_iter().map(Task::new).collect()
        };
        let job = Job {
            id: self.store.next_job_id().map_err(internal)?,
            uid: Digest::of_value(&(fastrand::u64(..), SystemTime::now(), std::process::id())),
            name: plan.name,
            submitter: submitter.to_owned(),
            submitted_at: unix_seconds(SystemTime::now()),
            plan: digest,
            seed: plan.seed.unwrap_or_else(|| fastrand::u64(..SEED_BOUND)),
            origin,
            is_background: request.background,
            tasks,
        };
        let (id, mut batch) = (job.id, Batch::default());
        batch.job(&job);
        self.apply(&mut state, Input::Submit(job), batch).map(|()| id)
    }

    fn own_job(&self, id: JobId) -> Result<Job> {
        let imported = || {
            Status::failed_precondition(format!(
                "job {id} was imported; only its own coordinator can change it"
            ))
        };
        Some(self.job(id)?).filter(|job| job.origin != Origin::Import).ok_or_else(imported)
    }

    pub(crate) fn cancel(&self, id: JobId) -> Result<JobStatus> {
        self.own_job(id)?;
        self.apply(&mut *self.urgently_writable_state()?, Input::Cancel(id), Batch::default())?;
        self.status(id)
    }

    pub(crate) fn resume(&self, id: JobId) -> Result<JobStatus> {
        let mut state = self.writable_state()?;
        let job = self.own_job(id)?;
        if job.origin == Origin::Run && !state.links.contains_key(LOCAL_AGENT) {
            return Err(Status::failed_precondition(format!(
                "job {id} came from `pgduel run`: resume it on that machine, without --credentials"
            )));
        }
        self.apply(&mut state, Input::Resume(job), Batch::default())?;
        Ok(state.status(&self.job(id)?))
    }

    pub(crate) fn status(&self, id: JobId) -> Result<JobStatus> {
        let state = self.state();
        Ok(state.status(&self.job(id)?))
    }

    pub(crate) fn record(&self, id: JobId) -> Result<JobRecord> {
        let job = self.job(id)?;
        let entries =
            self.store.entries_of(&job).collect::<anyhow::Result<_>>().map_err(internal)?;
        Ok(JobRecord { plan: self.store.plan(job.plan).map_err(internal)?, job, entries })
    }

    /// The jobs that run or wait, oldest first.
    pub(crate) fn queue(&self) -> Result<Vec<JobStatus>> {
        let state = self.state();
        let mut jobs = self.store.unretired_jobs().map_err(internal)?;
        jobs.retain(|job| !job.state().is_final() && job.origin != Origin::Import);
        Ok(jobs.iter().map(|job| state.status(job)).collect())
    }

    /// Newest first. A search may read every job, so it holds up nobody meanwhile.
    pub(crate) fn search(
        &self,
        before: JobId,
        limit: usize,
        matches: impl Fn(&Job) -> bool,
    ) -> Result<Vec<JobStatus>> {
        let found =
            self.store.jobs_before(before).filter(|job| job.as_ref().map_or(true, &matches));
        let jobs: Vec<_> = found.take(limit).collect::<anyhow::Result<_>>().map_err(internal)?;
        let state = self.state();
        Ok(jobs.iter().map(|job| state.status(job)).collect())
    }
}

impl State {
    fn hosts(&self, origin: Origin, selectors: Vec<Selector>) -> Result<Vec<Selector>> {
        let connected =
            self.links.keys().filter(|name| (*name == LOCAL_AGENT) == (origin == Origin::Run));
        let hosts = if selectors.is_empty() {
            connected.map(|name| Selector::named(name)).collect()
        } else {
            selectors
        };
        if hosts.is_empty() {
            return Err(Status::failed_precondition(
                "no agent is connected. Start one, or queue the job with `--on any`.",
            ));
        } else if hosts.len() > limits::HOSTS {
            return Err(Status::invalid_argument(format!(
                "the job asks for {} hosts; the limit is {}",
                hosts.len(),
                limits::HOSTS
            )));
        }
        let names: Vec<_> = hosts.iter().filter_map(Selector::name).collect();
        match names.iter().enumerate().find(|(index, name)| names[..*index].contains(name)) {
            Some((_, name)) => Err(Status::invalid_argument(format!(
                "each --on asks for one more host, but two name {name}"
            ))),
            None => Ok(hosts),
        }
    }

    fn status(&self, job: &Job) -> JobStatus {
        let task_status = |(index, task): (usize, &Task)| {
            let link = task.attempts.last().and_then(|attempt| self.links.get(&attempt.agent));
            let link =
                link.filter(|link| task.state == job::State::Running && link.works_on(job.id));
            let progress = link.and_then(|link| link.progress.as_ref());
            TaskStatus {
                host: task.host_name(),
                state: task.state.to_string(),
                waiting: self.scheduler.why_waiting(job.id, index).unwrap_or_default(),
                progress_json: progress.map(pgduel_proto::to_json).unwrap_or_default(),
            }
        };
        JobStatus {
            job: job.id.0,
            name: job.name.clone(),
            state: job.state().to_string(),
            submitter: job.submitter.clone(),
            submitted_at: job.submitted_at,
            error: pgduel_model::without_secrets(job.error().unwrap_or_default()),
            tasks: job.tasks.iter().enumerate().map(task_status).collect(),
            local: job.origin == Origin::Run,
            imported: job.origin == Origin::Import,
        }
    }
}
