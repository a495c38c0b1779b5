//! `coordinator` and `agent`, which run until they are told to stop.

use super::{Context, Signals};
use crate::access::read_credentials;
use crate::cli::AgentOptions;
use crate::output::{Exit, Format, bad_input, print_json, say};
use anyhow::{Context as _, Result, bail};
use pgduel_agent::{Agent, Options};
use pgduel_coordinator::{Coordinator, OpenError, Role, Token};
use pgduel_proto::{Connection, Party};
use std::time::{Duration, Instant};
use std::{net::SocketAddr, path::Path};
use tokio::net::TcpListener;

/// For a short command to let go of the store.
const PATIENCE: Duration = Duration::from_secs(10);

pub(super) async fn coordinator(
    context: &Context,
    listen: &str,
    http: Option<SocketAddr>,
    is_http_open: bool,
    lease: Duration,
    mut signals: Signals,
) -> Result<Exit> {
    let dir = &context.target.dir;
    let mut coordinator = take_store(dir, lease).await?;
    let listener =
        TcpListener::bind(listen).await.with_context(|| format!("cannot listen on {listen}"))?;
    let address = listener.local_addr()?;
    coordinator.listen(listener)?;
    if let Some(http) = http {
        let listener =
            TcpListener::bind(http).await.with_context(|| format!("cannot listen on {http}"))?;
        let token = (!is_http_open).then(|| Token::kept_in(dir)).transpose()?;
        let link = token.as_ref().map(Token::link).unwrap_or_default();
        say(&format!("web pages at http://{}{link}", listener.local_addr()?));
        coordinator.show(listener, token);
    }
    say(&format!("store: {}\nlistening on {address}", dir.display()));
    let outcome = tokio::select! {
        exit = signals.next() => Ok(stopped(exit)),
        failure = coordinator.failure() => Err(failure.context("stopping; agents keep their results until the next start")),
    };
    coordinator.stop().await;
    outcome
}

/// SIGTERM is how a service is meant to end.
fn stopped(exit: Exit) -> Exit {
    if exit == Exit::Interrupted { exit } else { Exit::Done }
}

async fn take_store(dir: &Path, lease: Duration) -> Result<Coordinator> {
    let start = Instant::now();
    loop {
        let holder = match Coordinator::start(dir, Role::Fleet { lease }) {
            Ok(coordinator) => return Ok(coordinator),
            Err(OpenError::Other(error)) => return Err(error),
            Err(OpenError::Held(Some(holder))) if holder.is_lasting => {
                format!("another coordinator (process {})", holder.pid)
            }
            Err(OpenError::Held(Some(holder))) => {
                format!("a `pgduel run` (process {})", holder.pid)
            }
            Err(OpenError::Held(None)) if start.elapsed() > PATIENCE => {
                "another pgduel command".to_owned()
            }
            Err(OpenError::Held(None)) => {
                tokio::time::sleep(Duration::from_millis(50)).await;
                continue;
            }
        };
        bail!(
            "the store in {} is locked by {holder}. Let that end, or choose another --dir.",
            dir.display()
        );
    }
}

pub(super) async fn agent(
    context: &Context,
    options: AgentOptions,
    mut signals: Signals,
) -> Result<Exit> {
    let path = context.target.credentials.as_ref().ok_or_else(|| {
        bad_input("an agent needs --credentials FILE, from `pgduel enroll agent`")
    })?;
    let credentials = read_credentials(path, Party::Agent)?;
    let local = super::run::agent_options(context, &options.host)?;
    pgduel_agent::check_account(local.run_as.as_deref()).map_err(bad_input)?;
    let agent = Agent::open(Options {
        name: credentials.name.clone(),
        labels: options.label.into_iter().collect(),
        once: options.once,
        idle_exit: options.idle_exit,
        ..local
    })?;
    agent.check_hidden_from_jobs(path)?;
    let mut exit = Exit::Done;
    let counts = agent
        .serve(Connection::remote(&credentials)?, async { exit = stopped(signals.next().await) })
        .await?;
    if context.format == Format::Json {
        print_json(&serde_json::json!(counts))?;
    }
    Ok(exit)
}
