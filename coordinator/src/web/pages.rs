//! The web pages. They reload themselves while something may change, so they need no script.

use maud::{Markup, html};
use pgduel_model::event::{Host, timestamp};
use pgduel_proto::wire::{AgentStatus, JobStatus, TaskStatus};
use pgduel_report::{LogLine, Report, html};
use std::collections::BTreeMap;

const REFRESH_SECONDS: u32 = 5;
const DOWNLOADS: [(&str, &str); 6] = [
    ("text", "report.txt"),
    ("Markdown", "report.md"),
    ("HTML", "report.html"),
    ("CSV", "report.csv"),
    ("JSON", "report.json"),
    ("export", "export.jsonl"),
];

fn table(headings: &[&str], rows: Vec<Markup>, if_empty: &str) -> Markup {
    html! {
        @if rows.is_empty() { p.note { (if_empty) } } @else {
            div.scroll { table {
                thead { tr { @for heading in headings { th { (heading) } } } }
                tbody { @for row in rows { tr { (row) } } }
            } }
        }
    }
}

fn link(job: &JobStatus) -> Markup {
    html! { a href={ "/jobs/" (job.job) } { (job.job) " " (job.name) } }
}

fn progress(task: &TaskStatus) -> Markup {
    let progress = task.progress();
    html! {
        (progress.stage)
        @if progress.total > 0 { br; progress value=(progress.done) max=(progress.total) {} }
        " " span.note { (progress.numbers()) }
    }
}

fn agent_row(agent: &AgentStatus, queue: &[JobStatus]) -> Markup {
    let host: Host = serde_json::from_str(&agent.host_json).unwrap_or_default();
    let labels =
        BTreeMap::from_iter(&agent.labels).into_iter().map(|(key, value)| format!("{key}={value}"));
    let job = queue.iter().find(|job| job.job == agent.job);
    html! {
        td { (agent.name) }
        td { (agent.state) @if let Some(job) = job { " with " (link(job)) } }
        td { (host.os) "/" (host.arch) }
        td { (host.cores) " × " (host.cpu) ", " (host.memory()) }
        td { (labels.collect::<Vec<_>>().join(", ")) }
    }
}

pub(super) fn overview(
    queue: &[JobStatus],
    agents: &[AgentStatus],
    jobs: &[JobStatus],
    older: Option<u64>,
) -> String {
    let tasks = queue.iter().flat_map(|job| {
        job.tasks.iter().map(
            move |task| html! { td { (link(job)) } td { (task.host) } td { (progress(task)) } },
        )
    });
    let agents = agents.iter().map(|agent| agent_row(agent, queue));
    let jobs = jobs.iter().map(|job| html! {
        td { (link(job)) } td.worse[job.state == "failed"] { (job.state) } td { (job.submitter) } td { (timestamp(job.submitted_at)) }
    });
    let body = html! {
        nav { a href="/" { "pgduel" } }
        h2 { "Queue" }
        (table(&["job", "host", "progress"], tasks.collect(), "Nothing is running or waiting."))
        h2 { "Agents" }
        (table(&["name", "state", "system", "machine", "labels"], agents.collect(), "No agent has connected."))
        h2 { "Jobs" }
        (table(&["job", "state", "submitter", "submitted"], jobs.collect(), "There are none."))
        @if let Some(before) = older { p { a href={ "/before/" (before) } { "Older jobs" } } }
    };
    html::document("pgduel", Some(REFRESH_SECONDS), body)
}

fn job_page(job: &JobStatus, content: Markup) -> String {
    let body = html! {
        nav {
            a href="/" { "pgduel" }
            a href={ "/jobs/" (job.job) } { "Report" }
            a href={ "/jobs/" (job.job) "/logs" } { "Logs" }
            span.note { "Download:" }
            @for (label, file) in DOWNLOADS { a href={ "/jobs/" (job.job) "/" (file) } { (label) } }
        }
        @if !job.has_ended() {
            h2 { "Progress" }
            @let rows = job.tasks.iter().map(|task| html! { td { (task.host) } td { (progress(task)) } });
            (table(&["host", "progress"], rows.collect(), ""))
        }
        (content)
    };
    let title = format!("{} (pgduel job {})", job.name, job.job);
    html::document(&title, (!job.has_ended()).then_some(REFRESH_SECONDS), body)
}

pub(super) fn job(job: &JobStatus, report: &Report) -> String {
    job_page(job, html::body(report))
}

pub(super) fn logs(job: &JobStatus, lines: &[LogLine]) -> String {
    job_page(
        job,
        html! { h2 { "Logs of " (link(job)) } pre { @for line in lines { (line.to_string()) } } },
    )
}
