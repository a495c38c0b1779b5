//! `run`: a coordinator, an agent and a client in one process, talking over the fleet's own protocol.

use super::{Context, Signals, run_lock::RunLock};
use crate::access::Target;
use crate::cli::{HostOptions, JobOptions};
use crate::client::Client;
use crate::output::{Exit, bad_input, say};
use crate::planning::{self, Hosts, Prepared};
use crate::progress::{self, Display};
use anyhow::Result;
use pgduel_agent::{Agent, BuildForecast, Options};
use pgduel_coordinator::Role;
use pgduel_model::job::{JobId, LOCAL_AGENT, Labels, State};
use pgduel_model::results::{JobRecord, TaskResults};
use pgduel_proto::wire::{JobRef, SubmitRequest};
use pgduel_report::Report;

use std::time::Duration;
use tokio::sync::oneshot;

/// The job, unless a signal came before there was one, and the exit code of any signal.
pub(super) type Ending = (Option<JobRecord>, Option<Exit>);

pub(super) async fn run(
    context: &Context,
    options: JobOptions,
    host: HostOptions,
    mut signals: Signals,
) -> Result<Exit> {
    report(context, run_plan(context, options, &host, &mut signals).await?).await
}

pub(super) async fn resume(
    context: &Context,
    job: JobId,
    host: HostOptions,
    mut signals: Signals,
) -> Result<Exit> {
    let start =
        async |client: &mut Client| Ok(client.rpc.resume(JobRef::from(job)).await.map(|_| job)?);
    report(context, locally(context, &host, &mut signals, &format!("resume {job}"), start).await?)
        .await
}

async fn report(context: &Context, (record, interruption): Ending) -> Result<Exit> {
    let exit = match record {
        Some(record) => conclude(context, &context.target.local(), &record).await?,
        None => Exit::Failed,
    };
    Ok(interruption.unwrap_or(exit))
}

pub(super) async fn run_plan(
    context: &Context,
    options: JobOptions,
    host: &HostOptions,
    signals: &mut Signals,
) -> Result<Ending> {
    check_host(host)?;
    let prepared = tokio::select! {
        prepared = planning::prepare(&context.target.dir, options, Hosts::This) => prepared?,
        exit = signals.next() => return Ok((None, Some(exit))),
    };
    run_prepared(context, &prepared, host, signals).await
}

/// Call before a source is fetched.
pub(super) fn check_host(host: &HostOptions) -> Result<()> {
    pgduel_agent::check_account(host.run_as.as_deref()).map_err(bad_input)?;
    given_cores(host).map(drop)
}

pub(super) async fn run_prepared(
    context: &Context,
    prepared: &Prepared,
    host: &HostOptions,
    signals: &mut Signals,
) -> Result<Ending> {
    let Prepared { plan, sources, .. } = prepared;
    pgduel_agent::check_tools(plan)?;
    if plan.arms.iter().any(|arm| arm.own_patches > 0) {
        let place = (&*context.target.dir, host.run_as.as_deref());
        let builds = BuildForecast::of_each(plan, sources, place)?;
        builds.iter().flat_map(|it| &it.hint).for_each(|hint| say(&hint.to_string()));
    }
    locally(context, host, signals, &plan.name, async |client| {
        client.submit(prepared, SubmitRequest { local: true, ..Default::default() }).await
    })
    .await
}

pub(super) fn given_cores(host: &HostOptions) -> Result<Option<pgduel_model::Cores>> {
    pgduel_agent::given_cores(&host.server_cores, &host.client_cores).map_err(bad_input)
}

/// Those of the agent inside `run`.
pub(super) fn agent_options(context: &Context, host: &HostOptions) -> Result<Options> {
    Ok(Options {
        dir: context.target.dir.clone(),
        name: LOCAL_AGENT.into(),
        labels: Labels::new(),
        run_as: host.run_as.clone(),
        fixture_cache_bytes: host.cache_size,
        memory_bytes: host.limit.memory,
        cores: given_cores(host)?,
        once: false,
        idle_exit: None,
        version: env!("PGDUEL_VERSION"),
    })
}

/// Runs the job that `start` queues.
async fn locally(
    context: &Context,
    host: &HostOptions,
    signals: &mut Signals,
    name: &str,
    start: impl AsyncFnOnce(&mut Client) -> Result<JobId>,
) -> Result<Ending> {
    let open = async {
        anyhow::Ok((
            RunLock::take(&context.target.dir, name).await?,
            context.target.local().open(Role::Run).await?,
        ))
    };
    let (lock, access) = tokio::select! {
        opened = open => opened?,
        exit = signals.next() => return Ok((None, Some(exit))),
    };
    let agent = Agent::open(agent_options(context, host)?)?;
    let mut linked = agent.linked();
    let (stop, stopped) = oneshot::channel::<()>();
    let serving = agent.serve(access.connection.clone(), async { drop(stopped.await) });
    let mut client = access.client();
    let directing = async {
        // The agent stops when this ends, however it ends.
        let _stop = stop;
        // If the agent is turned away, as on a full disk, `start` is too, and says why.
        tokio::time::timeout(Duration::from_secs(5), linked.wait_for(|linked| *linked)).await.ok();
        let job = start(&mut client).await?;
        lock.announce(job, name);
        say(&format!("job {job}"));
        let interruption = tokio::select! {
            followed = follow(client.clone(), job) => followed.map(|()| None)?,
            exit = signals.next() => Some(exit),
        };
        if interruption.is_some() {
            client.rpc.cancel(JobRef::from(job)).await?;
        }
        anyhow::Ok((job, interruption))
    };
    let (served, directed) = tokio::join!(serving, directing);
    let (job, interruption) = served.and(directed)?;
    let record = access.client().record(job).await?;
    access.close().await;
    drop(lock);
    if record.job.state() == State::Cancelled {
        say(&format!("cancelled; `pgduel resume {job}` goes on from the finished pairs"));
    }
    Ok((Some(record), interruption))
}

/// Shows a job's progress until it ends.
pub(super) async fn follow(mut client: Client, job: JobId) -> Result<()> {
    let mut display = Display::new();
    let mut statuses = client.rpc.watch(JobRef::from(job)).await?.into_inner();
    let mut ticks = tokio::time::interval(progress::TICK);
    ticks.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
    ticks.reset();
    loop {
        tokio::select! {
            _ = ticks.tick() => display.tick(),
            status = statuses.message() => {
                let Some(status) = status? else { break };
                display.show(&status);
                if status.has_ended() {
                    return Ok(());
                }
            }
        }
    }
    Err(tonic::Status::unavailable(format!("the coordinator stopped before job {job} ended"))
        .into())
}

/// Prints the report of a job that has ended, and gives the exit code for it.
pub(super) async fn conclude(
    context: &Context,
    store: &Target,
    record: &JobRecord,
) -> Result<Exit> {
    let of_gate = context.reporting.deliver(Report::of(record), store).await?;
    Ok(Some(exit_code(record)).filter(|exit| *exit != Exit::Done).unwrap_or(of_gate))
}

/// Also says why a job failed.
pub(super) fn exit_code(record: &JobRecord) -> Exit {
    let JobRecord { job, entries, .. } = &record.without_secrets();
    for (index, task) in job.tasks.iter().enumerate() {
        if let Some(short) = &task.error {
            let error = TaskResults::of(job, index, entries).error.unwrap_or_else(|| short.clone());
            say(&format!("error: job {} failed on {}: {error}", job.id, task.host_name()));
        }
    }
    if record.is_complete() { Exit::Done } else { Exit::Failed }
}
