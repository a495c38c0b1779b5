//! One job of many, as `bisect`, `track` and `review` need it: here, or with credentials on the fleet.

use super::{Context, Signals, fleet, run};
use crate::cli::{Changes, HostOptions, JobOptions};
use crate::output::{Exit, bad_input, say};
use crate::planning::{self, Hosts, Prepared};
use anyhow::Result;
use pgduel_model::job::{Selector, State};
use pgduel_model::plan::Plan;
use pgduel_model::{Params, did_you_mean, results::JobRecord};
use pgduel_proto::wire::{JobRef, SubmitRequest};
use std::path::Path;

/// A signal, or a cancel.
#[derive(Debug, thiserror::Error)]
#[error("stopped")]
pub(super) struct Stopped(pub Exit);

pub(super) fn exit_if_stopped(error: anyhow::Error) -> Result<Exit> {
    error.downcast().map(|Stopped(exit)| exit)
}

pub(super) struct Arena<'a> {
    pub context: &'a Context,
    pub spec: &'a str,
    pub repo: &'a Path,
    pub changes: &'a Changes,
    pub host: &'a HostOptions,
    pub signals: Signals,
}

impl Arena<'_> {
    /// `command` is for the message.
    pub(super) fn check(&self, command: &str) -> Result<()> {
        if self.changes.makes_arms() {
            Err(bad_input(format!(
                "{command} makes its own arms: give no --base, --arm, --patch or --control. --instrument patches every commit."
            )))
        } else if self.changes.time.is_some() {
            Err(bad_input(format!(
                "{command} needs verdicts, however long they take; leave out --time"
            )))
        } else if self.changes.pairs.is_some_and(|pairs| pairs < 6) {
            Err(bad_input(format!("{command} needs verdicts, and so at least 6 pairs")))
        } else {
            Ok(())
        }
    }

    pub(super) fn is_remote(&self) -> bool {
        self.context.target.credentials.is_some()
    }

    /// Each arm is a name and a commit.
    fn options(&self, arms: [(&str, &str); 2]) -> JobOptions {
        let arm = arms
            .map(|(name, hash)| (name.to_owned(), format!("{}#{hash}", self.repo.display())))
            .into();
        JobOptions {
            spec: Some(self.spec.to_owned()),
            changes: Changes { arm, ..self.changes.clone() },
            ..JobOptions::default()
        }
    }

    pub(super) async fn prepare(&mut self, arms: [(&str, &str); 2]) -> Result<Prepared> {
        prepare(self.context, self.options(arms), self.host, &mut self.signals).await
    }

    pub(super) async fn pause(&mut self, length: std::time::Duration) -> Result<()> {
        tokio::select! {
            () = tokio::time::sleep(length) => Ok(()),
            exit = self.signals.next() => Err(Stopped(exit).into()),
        }
    }

    /// `on` is for the fleet, where the job gives way to people's.
    pub(super) async fn run(
        &mut self,
        arms: [(&str, &str); 2],
        on: &[Selector],
        adjust: impl FnOnce(&mut Plan) -> Result<()>,
    ) -> Result<JobRecord> {
        let mut prepared = self.prepare(arms).await?;
        let plan = &mut prepared.plan;
        // With one seed, a test would meet the very layouts whose luck has made a search pick its commit.
        (plan.seed, plan.counts_reach) = (None, false);
        plan.points.iter_mut().for_each(|point| point.sampling.time_seconds = None);
        adjust(plan)?;
        let request = SubmitRequest { background: true, ..fleet::request_on(on) };
        run(self.context, &prepared, request, self.host, &mut self.signals).await
    }
}

pub(super) async fn prepare(
    context: &Context,
    options: JobOptions,
    host: &HostOptions,
    signals: &mut Signals,
) -> Result<Prepared> {
    let hosts = match context.target.credentials {
        Some(_) => Hosts::Others(1),
        None => run::check_host(host).map(|()| Hosts::This)?,
    };
    tokio::select! {
        prepared = planning::prepare(&context.target.dir, options, hosts) => prepared,
        exit = signals.next() => Err(Stopped(exit).into()),
    }
}

/// `request` is for the fleet, and `host` for this machine.
pub(super) async fn run(
    context: &Context,
    prepared: &Prepared,
    request: SubmitRequest,
    host: &HostOptions,
    signals: &mut Signals,
) -> Result<JobRecord> {
    let ending = match context.target.credentials {
        Some(_) => submit(context, prepared, request, signals).await?,
        None => run::run_prepared(context, prepared, host, signals).await?,
    };
    match ending {
        (Some(record), None) if record.job.state() != State::Cancelled => Ok(record),
        (_, exit) => Err(Stopped(exit.unwrap_or(Exit::Failed)).into()),
    }
}

async fn submit(
    context: &Context,
    prepared: &Prepared,
    request: SubmitRequest,
    signals: &mut Signals,
) -> Result<run::Ending> {
    let job = context.target.fleet()?.submit(prepared, request).await?;
    say(&format!("job {job}"));
    tokio::select! {
        record = fleet::await_end(context, job) => Ok((Some(record?), None)),
        exit = signals.next() => {
            context.target.fleet()?.rpc.cancel(JobRef::from(job)).await?;
            Ok((None, Some(exit)))
        }
    }
}

/// With `params`, only at that point. The other steps still run, since the measure may depend on them.
pub(super) fn keep_measure(plan: &mut Plan, name: &str, params: Option<&Params>) -> Result<()> {
    let names: Vec<_> = plan.points[0].measures().map(|measure| measure.name.clone()).collect();
    let secrets = pgduel_model::Secrets::of(plan);
    let public: Vec<_> = plan.points.iter().map(|it| secrets.hide_in_params(&it.params)).collect();
    if (0..public.len()).any(|at| public[..at].contains(&public[at])) {
        return Err(bad_input(
            "some points differ only in a password, which results leave out. Choose one with --set.",
        ));
    }
    let workloads = plan.points.iter_mut().flat_map(|point| &mut point.workloads);
    for step in workloads.flat_map(|workload| &mut workload.steps) {
        step.extras.retain(|extra| extra.name == name);
        // An extra is read beside its step's own measure.
        step.measure.take_if(|measure| measure.name != name && step.extras.is_empty());
        step.measure.iter_mut().chain(&mut step.extras).for_each(|measure| measure.member = None);
    }
    // `params` are from a result, which has no secrets.
    plan.points.retain(|point| {
        point.measures().next().is_some()
            && params.is_none_or(|it| *it == secrets.hide_in_params(&point.params))
    });
    if plan.points.is_empty() {
        return Err(bad_input(format!(
            "the spec has no measure `{name}`{}",
            did_you_mean(name, names)
        )));
    }
    Ok(())
}
