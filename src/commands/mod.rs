//! One function for each command.

mod bisect;
mod calibrate;
mod check;
mod enroll;
mod fleet;
mod gc;
mod manuals;
mod read;
mod run;
mod run_lock;
mod serve;
mod transfer;

use crate::cli::{AnyFormat, Cli, Command, JobOptions};
use crate::output::{Exit, Format, print, print_json};
use crate::{access::Target, builtins, reporting::Reporting};
use anyhow::Result;
use serde_json::json;
use tokio::signal::unix::{Signal, SignalKind, signal};

/// The options that every command takes.
pub(crate) struct Context {
    target: Target,
    format: Format,
    reporting: Reporting,
}

/// Ctrl-C and SIGTERM.
struct Signals {
    interrupt: Signal,
    terminate: Signal,
}

impl Signals {
    async fn next(&mut self) -> Exit {
        tokio::select! {
            _ = self.interrupt.recv() => Exit::Interrupted,
            _ = self.terminate.recv() => Exit::Failed,
        }
    }

    /// For work that leaves nothing to clean up.
    async fn or(&mut self, work: impl Future<Output = Result<Exit>>) -> Result<Exit> {
        tokio::select! {
            exit = self.next() => Ok(exit),
            outcome = work => outcome,
        }
    }
}

pub(crate) async fn dispatch(Cli { command, common }: Cli) -> Result<Exit> {
    let mut signals = Signals {
        interrupt: signal(SignalKind::interrupt())?,
        terminate: signal(SignalKind::terminate())?,
    };
    let context = Context {
        target: Target::new(common.dir, common.credentials)?,
        format: if common.format == AnyFormat::Json { Format::Json } else { Format::Text },
        reporting: Reporting::new(common.format, &command)?,
    };
    match command {
        Command::Run { job, host, .. } => run::run(&context, job, host, signals).await,
        Command::Resume { job, host, wait, .. } => {
            fleet::resume(&context, job, host, wait, signals).await
        }
        Command::Coordinator { listen, http, lease } => {
            serve::coordinator(&context, &listen, http, lease, signals).await
        }
        Command::Agent(options) => serve::agent(&context, options, signals).await,
        Command::Enroll { party, url, out } => {
            signals.or(enroll::enroll(&context, &party, &url, &out)).await
        }
        Command::Revoke(party) => signals.or(enroll::revoke(&context, &party)).await,
        Command::Submit { job, on, wait, .. } => {
            signals.or(fleet::submit(&context, job, &on, wait)).await
        }
        Command::Agents => signals.or(fleet::agents(&context)).await,
        Command::Watch { job, .. } => signals.or(fleet::watch(&context, job)).await,
        Command::Cancel { job } => signals.or(fleet::cancel(&context, job)).await,
        Command::Export { jobs } => signals.or(transfer::export(&context, jobs)).await,
        Command::Import { file } => signals.or(transfer::import(&context, &file)).await,
        Command::Calibrate { spec, changes, host } => {
            let job = JobOptions { spec: Some(spec), changes, ..JobOptions::default() };
            calibrate::calibrate(&context, job, host, signals).await
        }
        Command::Bisect(options) => bisect::bisect(&context, options, signals).await,
        Command::Check(job) => signals.or(check::check(&context, job)).await,
        Command::Gc(options) => signals.or(gc::gc(&context, options)).await,
        Command::Completions { shell } => manuals::completions(shell),
        Command::ManPages { folder } => manuals::man_pages(&folder),
        Command::List => list(context.format),
        Command::Show { name } => show(context.format, &name),
        Command::Jobs { limit } => signals.or(read::jobs(&context, limit)).await,
        Command::Report { jobs, baseline, gate, .. } => {
            signals.or(read::report(&context, &jobs, baseline, gate)).await
        }
        Command::Logs { job } => signals.or(read::logs(&context, job)).await,
    }
}

fn list(format: Format) -> Result<Exit> {
    let all = builtins::ALL
        .map(|(name, spec)| (name, pgduel_model::spec::description(spec).unwrap_or_default()));
    match format {
        Format::Text => {
            print(&all.map(|(name, description)| format!("{name:<20}{description}\n")).concat())
        }
        Format::Json => print_json(&json!(
            all.map(|(name, description)| json!({ "name": name, "description": description }))
        )),
    }
}

fn show(format: Format, name: &str) -> Result<Exit> {
    let spec = builtins::spec(name)?;
    match format {
        Format::Text => print(spec),
        Format::Json => print_json(&json!({ "name": name, "spec": spec })),
    }
}
