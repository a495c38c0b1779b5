//! Feeds the scheduler, saves what it decides, and only then tells the agents.
//! Its methods block on the disk.

mod agents;
mod import;
mod jobs;
mod parties;
mod spread;

pub(crate) use agents::LinkId;
pub(crate) use parties::Caller;
pub use parties::owner_name;

use crate::scheduler::{Effect, Input, Scheduler};
use crate::store::{Batch, Store};
use agents::Link;
use pgduel_model::job::{Job, JobId, Lease};
use pgduel_model::{Digest, plan::Plan, results::TaskResults};
use pgduel_proto::to_json;
use pgduel_proto::wire::{Assignment, to_agent::Message};
use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard};
use std::time::{Duration, Instant};
use tokio::sync::watch;
use tonic::Status;

type Result<T> = std::result::Result<T, Status>;

/// sled cannot go on after a failed write, so writing stops while this much is still free.
const RESERVE_BYTES: u64 = 8 << 20;

pub(crate) struct Hub {
    pub store: Store,
    /// Fires whenever some job's status may have changed.
    pub changed: watch::Sender<()>,
    /// Set when a write fails. Memory is then ahead of the disk, so the coordinator must stop.
    pub broken: watch::Sender<Option<String>>,
    state: Mutex<State>,
    started: Instant,
}

#[derive(Default)]
struct State {
    scheduler: Scheduler,
    links: BTreeMap<String, Link>,
    links_opened: u64,
    /// Agents that were connected earlier, as they were last seen.
    departed: BTreeMap<String, pgduel_proto::wire::AgentStatus>,
}

pub(crate) fn internal(error: anyhow::Error) -> Status {
    Status::internal(format!("{error:#}"))
}

fn full(error: anyhow::Error) -> Status {
    Status::resource_exhausted(error.to_string())
}

impl Hub {
    pub(crate) fn new(store: Store, lease: Duration) -> anyhow::Result<Self> {
        let scheduler = Scheduler::new(lease, store.unretired_jobs()?);
        let hub = Self {
            store,
            changed: watch::Sender::new(()),
            broken: watch::Sender::new(None),
            state: Mutex::new(State { scheduler, ..State::default() }),
            started: Instant::now(),
        };
        hub.tick();
        Ok(hub)
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().expect("the coordinator has panicked")
    }

    /// For upkeep, during which no commit may come.
    pub(crate) fn alone<T>(&self, work: impl FnOnce(&Store) -> anyhow::Result<T>) -> Result<T> {
        let _alone = self.state();
        work(&self.store).map_err(internal)
    }

    pub(crate) fn check_room(&self, bytes: u64) -> Result<()> {
        self.store.check_room(RESERVE_BYTES + bytes).map_err(full)
    }

    fn urgently_writable_state(&self) -> Result<MutexGuard<'_, State>> {
        self.store.make_last_room().map_err(full)?;
        Ok(self.state())
    }

    /// The state, for a change that will be written.
    fn writable_state(&self) -> Result<MutexGuard<'_, State>> {
        self.check_room(0)?;
        Ok(self.state())
    }

    pub(crate) fn tick(&self) {
        match self.writable_state() {
            // A failure shows in `broken`.
            Ok(mut state) => drop(self.apply(&mut state, Input::Tick, Batch::default())),
            Err(_) => self.state().scheduler.renew_leases(),
        }
    }

    fn apply(&self, state: &mut State, input: Input, mut batch: Batch) -> Result<()> {
        let is_tick = matches!(input, Input::Tick);
        let effects = state.scheduler.handle(input, self.started.elapsed());
        if is_tick && effects.is_empty() {
            return Ok(());
        }
        for effect in &effects {
            match effect {
                Effect::Save { job, index, task } => batch.task(*job, *index, task),
                Effect::Retire(job) => batch.retire(*job),
                _ => {}
            }
        }
        self.commit(batch)?;
        for effect in effects {
            match effect {
                Effect::Assign(agent, lease) => state.assign(&agent, lease, self.assignment(lease)),
                Effect::Stop(agent, lease) => state.send(&agent, Message::Stop(lease.into())),
                Effect::Release(agent, lease) => state.send(&agent, Message::Release(lease.into())),
                Effect::Save { .. } | Effect::Retire(_) => {}
            }
        }
        self.changed.send_replace(());
        Ok(())
    }

    fn commit(&self, batch: Batch) -> Result<()> {
        let earlier = self.broken.borrow().clone();
        let failure = earlier.or_else(|| {
            Some(format!("cannot write the store: {:#}", self.store.commit(batch).err()?))
        });
        let Some(failure) = failure else { return Ok(()) };
        self.broken.send_replace(Some(failure.clone()));
        Err(Status::unavailable(failure))
    }

    pub(crate) fn job(&self, id: JobId) -> Result<Job> {
        let unknown =
            || Status::not_found(format!("there is no job {id}; `pgduel jobs` lists them"));
        self.store.job(id).map_err(internal)?.ok_or_else(unknown)
    }

    fn uploaded_plan(&self, digest: Digest) -> Result<Plan> {
        self.store.plan(digest).map_err(|error| Status::invalid_argument(format!("{error:#}")))
    }

    fn assignment(&self, lease: Lease) -> Result<Assignment> {
        let job = self.job(lease.job)?;
        let entries: anyhow::Result<Vec<_>> =
            self.store.entries(lease.job, Some(lease.task)).collect();
        let mut resume =
            TaskResults::of(&job, lease.task as usize, &entries.map_err(internal)?).resume();
        resume.only_points.clone_from(&job.tasks[lease.task as usize].points);
        Ok(Assignment {
            lease: Some(lease.into()),
            plan_sha256: job.plan.to_string(),
            seed: job.seed,
            resume_json: to_json(&resume),
        })
    }
}
