//! One assignment: fetch its files, then run it on a thread of its own.

use super::{Agent, Options};
use crate::cancel::Cancel;
use crate::fault::{self, Blame};
use crate::journal::{self, Journal};
use crate::{host, runner, task::Task};
use anyhow::{Result, bail};
use pgduel_model::Digest;
use pgduel_model::event::{Event, Fault, Outcome, Progress};
use pgduel_model::{job::LOCAL_AGENT, plan::Plan};
use pgduel_proto::wire::{Assignment, FileRequest, Lease};
use pgduel_proto::{Connection, explain};
use pgduel_source::Cache;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;
use tokio::runtime::Handle;

/// With a pause of a second, this outlasts a restart of the coordinator.
const FETCH_TRIES: u32 = 30;
/// Far longer than a service manager takes to signal all processes. A `run` has no one to hand back to.
const GRACE: Duration = Duration::from_secs(5);

/// Returns the means to stop the attempt. `is_working` turns false once it has ended, and cleared its workspace.
pub(super) fn start(agent: &Agent, coordinator: &Connection, assignment: Assignment) -> Cancel {
    let lease = assignment.lease.unwrap_or_default();
    agent.outbox.begin(lease.into());
    agent.is_working.send_replace(true);
    agent.progress.send_replace(Progress::default());
    let cancel = Cancel::default();
    let (mut shutdown, on_shutdown) = (agent.shutdown.subscribe(), cancel.clone());
    let watcher = tokio::spawn(async move {
        shutdown.wait_for(|shutdown| *shutdown).await.ok();
        on_shutdown.request();
    });

    let journal = Journal::new(agent.outbox.clone(), agent.progress.clone());
    let fetcher = Fetcher {
        runtime: Handle::current(),
        coordinator: coordinator.clone(),
        lease,
        cancel: cancel.clone(),
    };
    let Options { fixture_cache_bytes, memory_bytes, version, .. } = agent.options;
    let (dir, cores) = (agent.options.dir.clone(), agent.options.cores.clone());
    let (account, is_working, counts) =
        (agent.account.clone(), agent.is_working.clone(), agent.counts.clone());
    let grace = if agent.options.name == LOCAL_AGENT { Duration::ZERO } else { GRACE };
    // Children are tied to the thread that starts them, so this is not one from a pool.
    std::thread::spawn(move || {
        log::info!("job {}: started", lease.job);
        let prepare = || {
            let cache = Cache::open(&dir)?;
            let plan = fetcher.plan(&cache, assignment.plan_sha256.parse()?)?;
            let resume = serde_json::from_str(&assignment.resume_json)?;
            cache.hold(&plan.inputs());
            anyhow::Ok(Task {
                started: std::time::SystemTime::now(),
                host: host::describe(&dir, version),
                dir,
                account,
                cache,
                fixture_cache_bytes,
                memory_bytes,
                cores,
                plan,
                resume,
                seed: assignment.seed,
                cancel: fetcher.cancel.clone(),
                grace,
            })
        };
        let mut workspace = None;
        let work = || {
            let task = prepare().blame(Fault::Transient)?;
            journal.keep(pgduel_model::Secrets::of(&task.plan));
            runner::run(&task, workspace.insert(task.lock_workspace(&journal)?), &journal)
        };
        let ending = catch_unwind(AssertUnwindSafe(work));
        let place = ending.iter().find_map(|it| it.as_ref().err()?.downcast_ref::<fault::Place>());
        let arms = Vec::from_iter(place.map(|place| place.arm));
        let (outcome, fault) = match ending {
            Ok(Ok(())) => (Outcome::Done, None),
            Ok(Err(_)) if fetcher.cancel.is_requested() => (Outcome::Stopped, None),
            Ok(Err(error)) => match (fault::of(&error), journal::message(&error)) {
                (fault @ Fault::Transient, cause) => (Outcome::Interrupted(cause), Some(fault)),
                (fault @ (Fault::Job | Fault::Host), cause) => {
                    (Outcome::Failed(cause), Some(fault))
                }
            },
            Err(_) => {
                (Outcome::Failed("the agent hit a bug; its standard error says where".into()), None)
            }
        };
        log::info!("job {}: {}", lease.job, journal.public(&outcome.to_string()));
        counts.send_modify(|counts| {
            counts.tasks += 1;
            counts.failed +=
                u64::from(matches!(outcome, Outcome::Failed(_) | Outcome::Interrupted(_)));
        });
        journal.record_with(Event::Ended(outcome), fault.map(|fault| (fault, arms)));
        // Only now, for removing millions of files can outlast the wait for SIGKILL.
        drop(workspace);
        is_working.send_replace(false);
        watcher.abort();
    });
    cancel
}

struct Fetcher {
    runtime: Handle,
    coordinator: Connection,
    lease: Lease,
    cancel: Cancel,
}

impl Fetcher {
    /// The plan, with all its inputs in the cache.
    fn plan(&self, cache: &Cache, digest: Digest) -> Result<Plan> {
        self.fetch(cache, digest)?;
        let plan: Plan = std::fs::read_to_string(cache.files().path(digest))?
            .parse()
            .map_err(anyhow::Error::msg)?;
        plan.inputs().into_iter().try_for_each(|input| self.fetch(cache, input))?;
        Ok(plan)
    }

    fn fetch(&self, cache: &Cache, digest: Digest) -> Result<()> {
        let download = || async {
            let request = FileRequest { sha256: digest.to_string(), lease: Some(self.lease) };
            let chunks = self.coordinator.tasks().fetch(request).await?.into_inner();
            cache.files().receive(chunks, |_| Ok(())).await
        };
        let mut tries = 1;
        while !cache.files().has(digest)
            && let Err(status) = self.runtime.block_on(download())
        {
            self.cancel.check()?;
            if tries == FETCH_TRIES || status.code() == tonic::Code::ResourceExhausted {
                bail!("cannot fetch the job's files: {}", explain(&status));
            }
            tries += 1;
            std::thread::sleep(Duration::from_secs(1));
        }
        Ok(())
    }
}
