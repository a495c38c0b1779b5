//! A read-only view of the coordinator, for browsers on its own machine.

mod filter;
mod pages;
mod token;

pub use token::Token;

use crate::hub::{Hub, internal};
use axum::Router;
use axum::extract::{Path, Query, Request, State};
use axum::http::{HeaderValue, StatusCode, header, uri::Authority};
use axum::middleware::{self, Next};
use axum::response::{Html, IntoResponse, Response};
use axum::routing::get;
use filter::Filter;
use pgduel_model::{job::JobId, results::JobRecord};
use pgduel_report::{self as report, Format, History, Report, html};
use std::{net::IpAddr, sync::Arc};
use tonic::{Code, Status};

const JOBS_ON_A_PAGE: usize = 50;
const MOST_COMPARED: usize = 6;
const NEWEST: u64 = u64::MAX;

type Shared = State<Arc<Hub>>;

pub(crate) fn routes(hub: Arc<Hub>, token: Option<Token>) -> Router {
    Router::new()
        .route("/", get(|hub, filter| overview(hub, Path(NEWEST), filter)))
        .route(
            html::LIVE_SCRIPT,
            get(([(header::CONTENT_TYPE, "text/javascript")], include_str!("live.js"))),
        )
        .route("/compare", get(compare))
        .route("/history", get(history))
        .route("/before/{job}", get(overview))
        .route("/jobs/{job}", get(job))
        .route("/jobs/{job}/{file}", get(file))
        .fallback((StatusCode::NOT_FOUND, "there is no such page"))
        .layer(middleware::map_response(with_a_way_back))
        .layer(middleware::from_fn_with_state(token, token::ask))
        .layer(middleware::from_fn(guard))
        .with_state(hub)
}

/// Another site's page could reach a loopback port under its own name, by DNS rebinding.
async fn guard(request: Request, next: Next) -> Response {
    let host = request.headers().get(header::HOST).and_then(|host| host.to_str().ok());
    // Any port will do, since a tunnel has its own.
    let is_local = host.and_then(|host| host.parse::<Authority>().ok()).is_some_and(|authority| {
        let name = authority.host().trim_matches(['[', ']']);
        name.eq_ignore_ascii_case("localhost")
            || name.parse().is_ok_and(|it: IpAddr| it.is_loopback())
    });
    if !is_local {
        return (StatusCode::FORBIDDEN, "Open this page as localhost.\n").into_response();
    }
    let mut response = next.run(request).await;
    response.headers_mut().extend(
        [
            (header::CONTENT_SECURITY_POLICY, html::LIVE_POLICY),
            (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
            (header::X_FRAME_OPTIONS, "DENY"),
            (header::REFERRER_POLICY, "no-referrer"),
            (header::CACHE_CONTROL, "no-store"),
        ]
        .map(|(name, value)| (name, HeaderValue::from_static(value))),
    );
    response
}

async fn with_a_way_back(response: Response) -> Response {
    let status = response.status();
    if status.is_success() || status == StatusCode::METHOD_NOT_ALLOWED {
        return response;
    }
    let cause = axum::body::to_bytes(response.into_body(), usize::MAX).await.unwrap_or_default();
    (status, Html(pages::error(&status.to_string(), &String::from_utf8_lossy(&cause))))
        .into_response()
}

/// Off the runtime's threads, since it reads the store.
async fn answer(work: impl FnOnce() -> Result<Response, Status> + Send + 'static) -> Response {
    match tokio::task::spawn_blocking(work).await {
        Ok(Ok(response)) => response,
        Ok(Err(status)) if status.code() == Code::NotFound => {
            (StatusCode::NOT_FOUND, status.message().to_owned()).into_response()
        }
        Ok(Err(status)) => {
            (StatusCode::INTERNAL_SERVER_ERROR, status.message().to_owned()).into_response()
        }
        Err(_) => StatusCode::INTERNAL_SERVER_ERROR.into_response(),
    }
}

async fn overview(
    State(hub): Shared,
    Path(before): Path<u64>,
    Query(filter): Query<Filter>,
) -> Response {
    answer(move || {
        let mut jobs = hub.search(JobId(before), JOBS_ON_A_PAGE + 1, |job| filter.matches(job))?;
        let older = jobs.get(JOBS_ON_A_PAGE).map(|next| next.job + 1);
        jobs.truncate(JOBS_ON_A_PAGE);
        let jobs = pages::jobs(&filter, &jobs, before != NEWEST, older);
        Ok(Html(pages::overview(&hub.queue()?, &hub.agents(), jobs)).into_response())
    })
    .await
}

async fn compare(State(hub): Shared, Query(ticked): Query<Vec<(String, u64)>>) -> Response {
    answer(move || {
        let records = ticked.iter().take(MOST_COMPARED).rev().map(|(_, id)| hub.record(JobId(*id)));
        let records: Vec<_> = records.collect::<Result<_, _>>()?;
        let jobs =
            if records.is_empty() { Default::default() } else { html::side_by_side(&records) };
        let page = match ticked.len() {
            2..=MOST_COMPARED => pages::plain("Jobs compared", jobs),
            _ => pages::too_few_or_many(MOST_COMPARED, jobs),
        };
        Ok(Html(page).into_response())
    })
    .await
}

fn report_with_patches(hub: &Hub, record: &JobRecord) -> Report {
    Report::of(record).with_patches(|digest| std::fs::read(hub.store.files.path(digest)).ok())
}

async fn history(State(hub): Shared) -> Response {
    answer(move || {
        let lists = hub.store.marks(None).map(|json| Ok(serde_json::from_str(&json?)?));
        let lists: Vec<Vec<_>> = lists.collect::<anyhow::Result<_>>().map_err(internal)?;
        let marks = lists.concat();
        Ok(Html(pages::plain("History", History::of(&marks).html(Some("/jobs/")))).into_response())
    })
    .await
}

async fn job(State(hub): Shared, Path(id): Path<u64>) -> Response {
    answer(move || {
        // In this order, so that the last refresh has the whole report.
        let status = hub.status(JobId(id))?;
        Ok(Html(pages::job(&status, &report_with_patches(&hub, &hub.record(JobId(id))?)))
            .into_response())
    })
    .await
}

async fn file(State(hub): Shared, Path((id, name)): Path<(u64, String)>) -> Response {
    answer(move || {
        let record = hub.record(JobId(id))?;
        let content = match (&*name, name.strip_prefix("report.").and_then(Format::of_extension)) {
            ("logs", _) => {
                let page = pages::logs(&hub.status(JobId(id))?, &report::log(&record));
                return Ok(Html(page).into_response());
            }
            ("export.jsonl", _) => {
                let mut bytes = Vec::new();
                hub.store.export(&record.job, &mut bytes).map(|()| bytes).map_err(internal)?
            }
            ("spec.toml", _) => record.without_secrets().plan.into_spec().into(),
            (_, Some(format)) => report_with_patches(&hub, &record).render(format).into_bytes(),
            _ => return Err(Status::not_found("a job has no such file")),
        };
        let saved_as = format!("attachment; filename=\"pgduel-{id}-{name}\"");
        Ok(([(header::CONTENT_DISPOSITION, saved_as)], content).into_response())
    })
    .await
}
