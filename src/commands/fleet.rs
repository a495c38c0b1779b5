//! `submit`, `watch`, `cancel`, `resume` and `agents`.

use super::run::{self, conclude, follow};
use super::{Context, Signals, read::status_json};
use crate::cli::{HostOptions, JobOptions};
use crate::client::is_disconnection;
use crate::output::{Exit, bad_input, printable, say};
use crate::planning::{self, Hosts};
use anyhow::Result;
use pgduel_model::job::{JobId, Selector};
use pgduel_proto::wire::{AgentStatus, JobRef, JobStatus, SubmitRequest};
use pgduel_report::Table;
use serde_json::json;
use std::collections::BTreeMap;
use std::time::{Duration, Instant};

/// How long a watcher waits for a coordinator that has gone away.
const PATIENCE: Duration = Duration::from_secs(600);

pub(super) async fn submit(
    context: &Context,
    options: JobOptions,
    on: &[Selector],
    spread: bool,
    wait: bool,
) -> Result<Exit> {
    let mut hosts = if spread { 1 } else { on.len().max(1) };
    if on.is_empty() && !spread && options.gate.fail_if_worse.is_some() {
        let agents = context.target.agents().await?;
        hosts = agents.iter().filter(|agent| agent.state != "offline").count().max(1);
    }
    let prepared = planning::prepare(&context.target.dir, options, Hosts::Others(hosts)).await?;
    let request = SubmitRequest { spread, ..request_on(on) };
    let job = context.target.fleet()?.submit(&prepared, request).await?;
    if !wait {
        return context.print(&format!("{job}\n"), json!({ "job": job.to_string() }));
    }
    say(&format!("job {job}; Ctrl-C only detaches, and `pgduel watch {job}` attaches again"));
    await_report(context, job).await
}

pub(super) fn request_on(on: &[Selector]) -> SubmitRequest {
    SubmitRequest { selectors: on.iter().map(Selector::to_string).collect(), ..Default::default() }
}

pub(super) async fn watch(context: &Context, job: JobId) -> Result<Exit> {
    let record = context.target.record(job).await?;
    if record.job.state().is_final() || record.job.origin == pgduel_model::job::Origin::Import {
        return conclude(context, &context.target, &record).await;
    }
    context.target.running(|_| true)?;
    await_report(context, job).await
}

async fn await_report(context: &Context, job: JobId) -> Result<Exit> {
    conclude(context, &context.target, &await_end(context, job).await?).await
}

/// Shows its progress, and outlasts a restart of the coordinator.
pub(super) async fn await_end(
    context: &Context,
    job: JobId,
) -> Result<pgduel_model::results::JobRecord> {
    let mut lost_at: Option<Instant> = None;
    loop {
        let attempt = async {
            let mut client = context.target.running(|_| true)?;
            client.status(job).await?;
            lost_at = None;
            follow(client, job).await
        };
        let Err(error) = attempt.await else { break };
        // A `run` takes its coordinator with it when it ends, but leaves the result in the store.
        if lost_at.is_none() && context.target.status(job).await.is_ok_and(|it| it.has_ended()) {
            break;
        } else if !is_disconnection(&error) || lost_at.is_some_and(|at| at.elapsed() > PATIENCE) {
            return Err(error);
        } else if lost_at.is_none() {
            say("lost the coordinator; waiting for it to come back");
            lost_at = Some(Instant::now());
        }
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
    context.target.record(job).await
}

pub(super) async fn cancel(context: &Context, job: JobId) -> Result<Exit> {
    let status = context
        .target
        .repeatably(async |mut client| Ok(client.rpc.cancel(JobRef::from(job)).await?))
        .await?;
    print_status(context, status.get_ref())
}

pub(super) async fn resume(
    context: &Context,
    job: JobId,
    host: HostOptions,
    wait: bool,
    mut signals: Signals,
) -> Result<Exit> {
    let mut status = context.target.status(job).await?;
    if status.local && context.target.credentials.is_none() {
        return run::resume(context, job, host, signals).await;
    } else if !wait && context.reporting.needs_report() {
        return Err(bad_input("a submitted job's report needs --wait"));
    }
    status = context.target.fleet()?.rpc.resume(JobRef::from(job)).await?.into_inner();
    if wait { signals.or(await_report(context, job)).await } else { print_status(context, &status) }
}

fn print_status(context: &Context, status: &JobStatus) -> Result<Exit> {
    context.print(&format!("job {} is {}\n", status.job, status.state), status_json(status))
}

pub(super) async fn agents(context: &Context) -> Result<Exit> {
    let mut table = Table::new(["<name", "<state", "job", "<system", "<cpu", "memory", "<labels"]);
    let (mut objects, mut notes) = (Vec::new(), BTreeMap::new());
    for agent in context.target.agents().await? {
        let host = agent.described_host();
        let AgentStatus { name, state, job, labels, trouble, .. } = agent;
        let (job, labels) = ((job > 0).then(|| job.to_string()), BTreeMap::from_iter(labels));
        let trouble = Some(trouble).filter(|it| !it.is_empty());
        objects.push(json!({
            "name": name, "state": state, "job": job, "os": host.os, "arch": host.arch, "cpu": host.cpu,
            "cores": host.cores, "memory_bytes": host.memory_bytes, "labels": labels, "trouble": trouble,
        }));
        notes.extend(trouble.map(|trouble| (name.clone(), format!("\n{name}: {trouble}\n"))));
        let labels: Vec<_> = labels.iter().map(|(key, value)| format!("{key}={value}")).collect();
        let system = format!("{}/{}", host.os, host.arch);
        let cpu = format!("{} x {}", host.cores, host.cpu);
        let job = job.unwrap_or_default();
        table.row([name, state, job, system, cpu, host.memory(), labels.join(",")]);
    }
    let notes = printable(&String::from_iter(notes.into_values()));
    context.print(&(table.render() + &notes), objects.into())
}
