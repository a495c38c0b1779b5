//! `jobs`, `report`, `show JOB` and `logs`.

use super::Context;
use crate::cli::GateOptions;
use crate::output::{Exit, Format, bad_input, print, print_json, printable, say};
use anyhow::Result;
use pgduel_model::event::timestamp;
use pgduel_model::job::JobId;
use pgduel_model::results::JobRecord;
use pgduel_proto::wire::JobStatus;
use pgduel_report::{self as report, Report, Table};
use serde_json::json;

pub(super) async fn jobs(context: &Context, limit: usize) -> Result<Exit> {
    let mut jobs = Vec::new();
    if context.target.has_store() {
        jobs = context
            .target
            .repeatably(async |mut client| client.list(limit.saturating_add(1)).await)
            .await?;
    } else {
        say(&format!("{} holds no store", context.target.dir.display()));
    }
    if jobs.len() > limit {
        jobs.truncate(limit);
        say(&format!("these are the newest {limit} jobs; raise --limit for more"));
    }
    let waiting = if context.target.credentials.is_none() {
        super::run_lock::waiting(&context.target.dir)
    } else {
        Vec::new()
    };
    if context.format == Format::Json {
        // Last, so that the first is still the newest job.
        let unnumbered = waiting.iter().map(|run| {
            let mut object = status_json(run);
            object["job"] = json!(null);
            object
        });
        return print_json(&jobs.iter().map(status_json).chain(unnumbered).collect());
    }
    let mut table = Table::new(["job", "<name", "<state", "<submitted", "<hosts"]);
    for job in waiting.iter().chain(&jobs) {
        let hosts = job.tasks.iter().map(|task| match &*task.waiting {
            "" => task.host.clone(),
            why => format!("{} (waiting: {why})", task.host),
        });
        table.row([
            &if job.job == 0 { "-".into() } else { job.job.to_string() },
            &job.name,
            job.shown_state(),
            &timestamp(job.submitted_at),
            &hosts.collect::<Vec<_>>().join(", "),
        ]);
    }
    print(&table.render())
}

pub(super) fn status_json(job: &JobStatus) -> serde_json::Value {
    let with = |mut object: serde_json::Value, key: &str, text: &str| {
        if !text.is_empty() {
            object[key] = text.into();
        }
        object
    };
    let hosts = job.tasks.iter().map(|task| {
        with(json!({ "name": task.host, "state": task.state }), "waiting", &task.waiting)
    });
    let object = json!({
        "job": job.job.to_string(),
        "name": job.name,
        "state": job.state,
        "submitter": job.submitter,
        "submitted_at": timestamp(job.submitted_at),
        "hosts": hosts.collect::<Vec<_>>(),
    });
    with(object, "error", &job.error)
}

pub(super) async fn report(
    context: &Context,
    jobs: &[JobId],
    baseline: Option<String>,
    gate: GateOptions,
) -> Result<Exit> {
    let mut records: Vec<JobRecord> = Vec::new();
    for job in jobs {
        if records.iter().all(|record| record.job.id != *job) {
            records.push(context.target.record(*job).await?);
        }
    }
    let mut distrusted = Vec::new();
    if let Some(arm) = baseline {
        distrusted = Report::joined(&records).map_err(bad_input)?.distrusted_hosts();
        records.iter_mut().try_for_each(|record| record.turn_to(&arm)).map_err(bad_input)?;
    }
    if let Some(threshold) = gate.fail_if_worse {
        let hosts = records
            .iter()
            .map(|record| if record.job.is_spread() { 1 } else { record.job.tasks.len() })
            .sum();
        let mut plans = records.iter_mut().map(|record| &mut record.plan);
        plans.try_for_each(|plan| plan.set_gate(threshold, hosts)).map_err(bad_input)?;
    }
    let report = Report::distrusting(&records, &distrusted).map_err(bad_input)?;
    let is_powerless = report.gate().is_some_and(|gate| gate.lacks_pairs && !gate.tripped);
    if gate.fail_if_worse.is_some() && is_powerless {
        return Err(bad_input(
            "the sampling stopped at too few pairs ever to trip this gate. Run the job with --fail-if-worse.",
        ));
    }
    let exit = context.reporting.deliver(report, &context.target).await?;
    let are_done = records.iter().all(|record| record.is_complete());
    Ok(match gate.fail_if_worse {
        None => Exit::Done,
        Some(_) if are_done => exit,
        // Missing results must not pass a gate.
        Some(_) => Exit::Failed,
    })
}

pub(super) async fn spec(context: &Context, job: JobId) -> Result<Exit> {
    let record = context.target.record(job).await?;
    let JobRecord { job, plan, .. } = record.without_secrets();
    super::show(context, &job.name, &plan.into_spec())
}

pub(super) async fn logs(context: &Context, job: JobId) -> Result<Exit> {
    let lines = report::log(&context.target.record(job).await?);
    let text: String = lines.iter().map(ToString::to_string).collect();
    context.print(&printable(&text), json!(lines))
}
