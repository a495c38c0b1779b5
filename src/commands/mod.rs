//! One function for each command.

mod bisect;
mod calibrate;
mod check;
mod duel;
mod enroll;
mod fleet;
mod gc;
mod manuals;
mod private_file;
mod read;
mod review;
mod run;
mod run_lock;
mod serve;
mod track;
mod transfer;
mod upkeep;

use crate::cli::{AnyFormat, Cli, Command, JobOptions};
use crate::output::{Exit, Format, bad_input, print, print_json};
use crate::{access::Target, builtins, library, reporting::Reporting};
use anyhow::Result;
use pgduel_model::job::JobId;
use serde_json::json;
use tokio::signal::unix::{Signal, SignalKind, signal};

/// The options that every command takes.
pub(crate) struct Context {
    target: Target,
    format: Format,
    reporting: Reporting,
}

impl Context {
    /// Whichever `--format` asks for.
    fn print(&self, text: &str, json: serde_json::Value) -> Result<Exit> {
        match self.format {
            Format::Text => print(text),
            Format::Json => print_json(&json),
        }
    }
}

/// Ctrl-C and SIGTERM.
struct Signals {
    interrupt: Signal,
    terminate: Signal,
}

impl Signals {
    fn new() -> std::io::Result<Self> {
        Ok(Self {
            interrupt: signal(SignalKind::interrupt())?,
            terminate: signal(SignalKind::terminate())?,
        })
    }

    async fn next(&mut self) -> Exit {
        tokio::select! {
            _ = self.interrupt.recv() => Exit::Interrupted,
            _ = self.terminate.recv() => Exit::Failed,
        }
    }

    /// For work that leaves nothing to clean up.
    async fn or(&mut self, work: impl Future<Output = Result<Exit>>) -> Result<Exit> {
        // Work that computes, or writes to a full pipe, never comes back to the `select`.
        let mut again = Self::new()?;
        let backstop = tokio::spawn(async move {
            let exit = again.next().await;
            tokio::time::sleep(std::time::Duration::from_millis(500)).await;
            std::process::exit(exit as i32)
        });
        let outcome = tokio::select! {
            exit = self.next() => Ok(exit),
            outcome = work => outcome,
        };
        backstop.abort();
        outcome
    }
}

pub(crate) async fn dispatch(Cli { command, common }: Cli) -> Result<Exit> {
    let mut signals = Signals::new()?;
    let target = Target::new(common.dir.clone(), common.credentials.clone())?;
    let context = Context {
        format: if common.format == AnyFormat::Json { Format::Json } else { Format::Text },
        reporting: Reporting::new(&common, &command)?,
        target,
    };
    check_store(&context, &command)?;
    for folder in [&std::env::temp_dir(), &context.target.dir] {
        pgduel_proto::scratch::sweep(folder);
    }
    match command {
        Command::Verify { repair } => signals.or(upkeep::verify(&context, repair)).await,
        Command::Backup { file } => signals.or(upkeep::backup(&context, &file)).await,
        Command::Restore { file } => signals.or(upkeep::restore(&context, &file)).await,
        Command::Prune { before, dry_run } => {
            signals.or(upkeep::prune(&context, before, dry_run)).await
        }
        Command::Run { job, host, .. } => run::run(&context, job, host, signals).await,
        Command::Resume { job, host, wait, .. } => {
            fleet::resume(&context, job, host, wait, signals).await
        }
        Command::Coordinator { listen, http, http_open, lease } => {
            serve::coordinator(&context, &listen, http, http_open, lease, signals).await
        }
        Command::Agent(options) => serve::agent(&context, options, signals).await,
        Command::Enroll { party, url, out } => {
            signals.or(enroll::enroll(&context, &party, &url, &out)).await
        }
        Command::Revoke(party) => signals.or(enroll::revoke(&context, &party)).await,
        Command::Submit { job, on, spread, wait, .. } => {
            signals.or(fleet::submit(&context, job, &on, spread, wait)).await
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
        Command::Review(options) => {
            review::review(&context, options, signals).await.or_else(duel::exit_if_stopped)
        }
        Command::Bisect(options) => bisect::bisect(&context, options, signals).await,
        Command::Track(options) => {
            track::track(&context, options, signals).await.or_else(duel::exit_if_stopped)
        }
        Command::History { name } => signals.or(track::history(&context, name)).await,
        Command::Check { job, limit } => {
            signals.or(check::check(&context, job, limit.memory)).await
        }
        Command::Gc(options) => signals.or(gc::gc(&context, options)).await,
        Command::Completions { shell } => manuals::completions(shell),
        Command::ManPages { folder } => manuals::man_pages(&folder),
        Command::List { library: false } => list(&context),
        Command::List { library: true } => list_library(&context),
        Command::Show { name } => match name.parse() {
            Ok(job) => signals.or(read::spec(&context, job)).await,
            Err(_) => show(&context, &name, &builtins::spec(&name)?),
        },
        Command::Jobs { limit } => signals.or(read::jobs(&context, limit)).await,
        Command::Report { jobs, baseline, gate, .. } => {
            signals.or(read::report(&context, &jobs, baseline, gate)).await
        }
        Command::Logs { job } => signals.or(read::logs(&context, job)).await,
    }
}

/// A command that only reads or changes a store must not make one in a mistyped folder.
fn check_store(Context { target, .. }: &Context, command: &Command) -> Result<()> {
    let is_local = target.credentials.is_none();
    let lacking = match command {
        Command::Logs { job }
        | Command::Watch { job, .. }
        | Command::Cancel { job }
        | Command::Resume { job, .. }
            if is_local =>
        {
            format!("job {job}")
        }
        Command::Report { jobs, .. } if is_local => format!("job {}", jobs[0]),
        Command::Show { name } if is_local && name.parse::<JobId>().is_ok() => {
            format!("job {name}")
        }
        Command::Export { .. } if is_local => "job".into(),
        Command::History { .. } if is_local => "series".into(),
        Command::Revoke(party) => format!("{} {}", party.role, party.name),
        Command::Verify { .. } | Command::Backup { .. } | Command::Prune { .. } => "data".into(),
        _ => return Ok(()),
    };
    match pgduel_coordinator::has_store(&target.dir) {
        true => Ok(()),
        false => Err(bad_input(format!(
            "there is no {lacking}, because {} holds no store. Check --dir.",
            target.dir.display()
        ))),
    }
}

fn list(context: &Context) -> Result<Exit> {
    let all = builtins::ALL
        .map(|(name, spec)| (name, pgduel_model::spec::description(spec).unwrap_or_default()));
    let lines = all.each_ref().map(|(name, description)| format!("{name:<20}{description}\n"));
    let objects = all
        .into_iter()
        .map(|(name, description)| json!({ "name": name, "description": description }));
    context.print(&lines.concat(), objects.collect())
}

fn list_library(context: &Context) -> Result<Exit> {
    let line = |it: &library::Workload| format!("{:<48}from {}\n", it.name, it.since);
    let object = |it: &library::Workload| json!({ "name": it.name, "since": it.since });
    let text = String::from_iter(library::in_detail().map(line));
    context.print(&text, library::in_detail().map(object).collect())
}

fn show(context: &Context, name: &str, spec: &str) -> Result<Exit> {
    context.print(spec, json!({ "name": name, "spec": spec }))
}
