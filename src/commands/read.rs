//! `jobs`, `report` and `logs`.

use super::Context;
use crate::cli::Format;
use crate::output::{Exit, print, print_json, printable, say, timestamp};
use anyhow::Result;
use pgduel_coordinator::report::{Report, Table};
use pgduel_model::event::{Event, Filed};
use pgduel_model::job::JobId;
use pgduel_model::results::Dossier;
use pgduel_proto::wire::JobStatus;
use serde_json::json;

pub(super) async fn jobs(context: &Context, limit: usize) -> Result<Exit> {
    let mut jobs = context
        .target
        .repeatably(async |mut client| client.list(limit.saturating_add(1)).await)
        .await?;
    if jobs.len() > limit {
        jobs.truncate(limit);
        say(&format!("these are the newest {limit} jobs; raise --limit for more"));
    }
    if context.format == Format::Json {
        return print_json(&jobs.iter().map(status_json).collect());
    }
    let mut table = Table::new(["job", "<name", "<state", "<submitted", "<hosts"]);
    for job in &jobs {
        let hosts = job.tasks.iter().map(|task| match &*task.waiting {
            "" => task.host.clone(),
            why => format!("{} (waiting: {why})", task.host),
        });
        table.row([
            &job.job.to_string(),
            &job.name,
            &job.state,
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

pub(super) async fn report(context: &Context, job: JobId) -> Result<Exit> {
    print_report(
        context,
        &context.target.repeatably(async |mut client| client.dossier(job).await).await?,
    )
}

pub(super) fn print_report(context: &Context, dossier: &Dossier) -> Result<Exit> {
    let report = Report::of(dossier);
    match context.format {
        Format::Text => print(&report.to_text()),
        Format::Json => print_json(&serde_json::to_value(report)?),
    }
}

pub(super) async fn logs(context: &Context, job: JobId) -> Result<Exit> {
    let dossier = context.target.repeatably(async |mut client| client.dossier(job).await).await?;
    let lines = dossier.entries.iter().filter_map(|filed| {
        let attempt =
            dossier.job.tasks.get(filed.task as usize)?.attempts.get(filed.attempt as usize)?;
        Some((timestamp(filed.entry.at), &attempt.agent, log_line(&dossier, filed)?))
    });
    match context.format {
        Format::Text => print(&printable(
            &lines.map(|(at, host, line)| format!("{at} {host}: {line}\n")).collect::<String>(),
        )),
        Format::Json => print_json(
            &lines
                .map(|(at, host, line)| json!({ "at": at, "host": host, "line": line }))
                .collect(),
        ),
    }
}

fn log_line(dossier: &Dossier, filed: &Filed) -> Option<String> {
    Some(match &filed.entry.event {
        Event::Started(_) => format!("attempt {} started", filed.attempt + 1),
        Event::Log(line) => line.clone(),
        Event::Warning(warning) => format!("warning: {}", warning.message),
        Event::PointEnded { point, error } => {
            let params = pgduel_model::describe_params(&dossier.plan.points.get(*point)?.params);
            let name =
                if params.is_empty() { "the point".into() } else { format!("point {params}") };
            error
                .as_ref()
                .map_or(format!("{name} is done"), |error| format!("{name} failed: {error}"))
        }
        Event::Ended(outcome) => outcome.to_string(),
        Event::Built(_)
        | Event::Chosen { .. }
        | Event::Conditions(_)
        | Event::PointStarted { .. }
        | Event::Round { .. } => return None,
    })
}
