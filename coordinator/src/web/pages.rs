//! The web pages. Those that may change have a script that updates them, and reload without it.

use super::filter::Filter;
use maud::{Markup, html};
use pgduel_model::event::timestamp;
use pgduel_proto::wire::{AgentStatus, JobStatus, TaskStatus};
use pgduel_report::{LogLine, Report, html};
use std::collections::BTreeMap;

const REFRESH_SECONDS: u32 = 5;
/// So that a long queue does not bury the search.
const QUEUED_ROWS: usize = 12;
const DOWNLOADS: [(&str, &str); 7] = [
    ("text", "report.txt"),
    ("Markdown", "report.md"),
    ("HTML", "report.html"),
    ("CSV", "report.csv"),
    ("JSON", "report.json"),
    ("spec", "spec.toml"),
    ("export", "export.jsonl"),
];

fn table<const N: usize>(
    headings: [&str; N],
    rows: impl Iterator<Item = [Markup; N]>,
    if_empty: &str,
) -> Markup {
    let rows: Vec<_> = rows.collect();
    html! {
        @if rows.is_empty() { p.note { (if_empty) } } @else {
            div.scroll { table {
                thead { tr { @for heading in headings { th { (heading) } } } }
                tbody { @for row in rows { tr { @for (heading, cell) in headings.iter().zip(row) { td data-label=(heading) { (cell) } } } } }
            } }
        }
    }
}

fn text(text: impl maud::Render) -> Markup {
    text.render()
}

fn link(job: &JobStatus) -> Markup {
    html! { a href={ "/jobs/" (job.job) } { (job.job) " " (job.name) } }
}

fn navigation(more: Markup) -> Markup {
    html! { nav { a href="/" { "pgduel" } (more) } }
}

fn progress(task: &TaskStatus) -> Markup {
    let progress = task.progress();
    html! {
        (progress.stage)
        @if progress.total > 0 { br; progress value=(progress.done) max=(progress.total) {} }
        " " span.note { (progress.numbers()) }
    }
}

fn agent_row(agent: &AgentStatus, queue: &[JobStatus]) -> [Markup; 5] {
    let host = agent.described_host();
    let labels =
        BTreeMap::from_iter(&agent.labels).into_iter().map(|(key, value)| format!("{key}={value}"));
    let job = queue.iter().find(|job| job.job == agent.job);
    [
        text(&agent.name),
        html! { (agent.state) @if let Some(job) = job { " with " (link(job)) } @if !agent.trouble.is_empty() { br; span.worse { (agent.trouble) } } },
        html! { (host.os) "/" (host.arch) },
        html! { (host.cores) " × " (host.cpu) ", " (host.memory()) },
        text(labels.collect::<Vec<_>>().join(", ")),
    ]
}

/// `older` is where the next page begins.
pub(super) fn jobs(
    filter: &Filter,
    jobs: &[JobStatus],
    has_newer: bool,
    older: Option<u64>,
) -> Markup {
    let rows = jobs.iter().map(|job| {
        [
            html! { input type="checkbox" name="job" value=(job.job) aria-label={ "compare job " (job.job) }; " " (link(job)) },
            html! { span.worse[job.state == "failed"] { (job.shown_state()) } },
            text(&job.submitter),
            text(job.tasks.iter().map(|task| &*task.host).collect::<Vec<_>>().join(", ")),
            text(format!("{:.16}", timestamp(job.submitted_at)).replace('T', " ")),
        ]
    });
    html! {
        (filter.form())
        form action="/compare" {
            (table(["job", "state", "user", "hosts", "submitted (UTC)"], rows, if has_newer { "There are no older jobs." } else { "No job matches." }))
            p {
                @if jobs.len() > 1 { button { "Compare the ticked jobs" } " " }
                @if has_newer { a href={ "/?" (filter.query()) "#jobs" } { "Newest jobs" } " " }
                @if let Some(before) = older { a href={ "/before/" (before) "?" (filter.query()) "#jobs" } { "Older jobs" } }
            }
        }
    }
}

pub(super) fn overview(queue: &[JobStatus], agents: &[AgentStatus], jobs: Markup) -> String {
    let mut tasks: Vec<_> =
        queue.iter().flat_map(|job| job.tasks.iter().map(move |task| (job, task))).collect();
    tasks.sort_by_key(|(_, task)| task.state != "running");
    let shown = tasks.iter().filter(|(_, task)| task.state == "running").count() + QUEUED_ROWS;
    let rows =
        tasks.iter().take(shown).map(|(job, task)| [link(job), text(&task.host), progress(task)]);
    let body = html! {
        (navigation(html! { a href="#jobs" { "Jobs" } a href="/history" { "History" } }))
        h2 { "Queue" }
        section {
            (table(["job", "host", "progress"], rows, "Nothing is running or waiting."))
            @if tasks.len() > shown { p { a href="/?state=queued#jobs" { (tasks.len() - shown) " more" } } }
        }
        h2 { "Agents" }
        (table(["name", "state", "system", "machine", "labels"], agents.iter().map(|agent| agent_row(agent, queue)), "No agent has connected."))
        h2 #jobs { "Jobs" }
        (jobs)
    };
    html::document("pgduel", Some(REFRESH_SECONDS), body)
}

pub(super) fn plain(title: &str, content: Markup) -> String {
    html::document(title, None, html! { (navigation(html! {})) (content) })
}

/// With whichever of the ticked jobs can be shown.
pub(super) fn too_few_or_many(most: usize, jobs: Markup) -> String {
    let advice =
        html! { p.warning { a href="/#jobs" { "Tick 2 to " (most) " jobs" } " to compare them." } };
    plain("Jobs compared", html! { (advice) (jobs) })
}

pub(super) fn error(status: &str, cause: &str) -> String {
    plain(status, html! { h2 { (status) } p { (cause) } p { a href="/#jobs" { "See all jobs" } } })
}

fn job_page(job: &JobStatus, content: Markup) -> String {
    let is_live = !job.has_ended() && !job.imported;
    let links = html! {
        a href={ "/jobs/" (job.job) } { "Report" }
        a href={ "/jobs/" (job.job) "/logs" } { "Logs" }
        span.note { "Download:" }
        @for (label, file) in DOWNLOADS { a href={ "/jobs/" (job.job) "/" (file) } download { (label) } }
    };
    let body = html! {
        (navigation(links))
        section { @if is_live {
            h2 { "Progress" }
            (table(["host", "progress"], job.tasks.iter().map(|task| [text(&task.host), progress(task)]), ""))
        } }
        section { (content) }
    };
    html::document(
        &format!("{} (pgduel job {})", job.name, job.job),
        is_live.then_some(REFRESH_SECONDS),
        body,
    )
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
