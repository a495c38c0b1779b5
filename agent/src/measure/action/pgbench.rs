//! Runs pgbench.

use super::{Action, pgbench_output, program::Client};
use crate::context::PointContext;
use crate::measure::{clock::Clock, probe::Outcome};
use crate::postgres::{Cluster, Program, Queries, Ran, Server};
use crate::{host, task::Task};
use anyhow::Result;
use pgduel_model::plan::{Metric, Pgbench, PgbenchScript, Step};
use regex::Regex;
use std::sync::LazyLock;

static USES_SCALE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r":scale\b").expect("the pattern is valid"));
static SETS_SCALE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?i)\\set(shell)?\s+scale\b|\bas\s+scale\b").expect("the pattern is valid")
});

pub(super) fn start<'a>(
    context: &'a PointContext,
    arm: usize,
    cluster: &mut Cluster,
    (step, pgbench): (&Step, &'a Pgbench),
    repeat: u64,
    stretch: u64,
) -> Result<Box<dyn Action + 'a>> {
    let server = &mut cluster.server;
    let logs = step.extras.iter().any(|it| matches!(it.metric, Metric::Latency(_)));
    let threads =
        pgbench.threads.unwrap_or_else(|| client_cores(context.task) as u64).min(pgbench.clients);
    let mut words = vec![
        "pgbench".into(),
        "--no-vacuum".into(),
        format!("--client={}", pgbench.clients),
        format!("--jobs={threads}"),
        pgbench.transactions.map_or(format!("--time={}", pgbench.seconds * stretch), |it| {
            format!("--transactions={it}")
        }),
        format!("--protocol={}", pgbench.protocol),
    ];
    words.extend(script_options(context, server, pgbench, repeat)?);
    words.extend(logs.then(|| "--log".to_owned()));
    words.extend_from_slice(&pgbench.args);

    let (installation, folder) = (context.arms[arm].laid_out(), server.program_folder()?);
    let program = Program { installation, words, keeps_output: true, seed: None, shell: None };
    let read = move |ran: &Ran, clock: &Clock| {
        let (tps, transactions) =
            pgbench_output::rate(ran, clock, pgbench.has_option("--connect"))?;
        let latencies =
            logs.then(|| context.workspace.account.acting(|| pgbench_output::latencies(&folder)));
        Ok(Outcome {
            tps: Some(tps),
            transactions,
            latencies: latencies.transpose()?,
            ..Outcome::default()
        })
    };
    Ok(Box::new(Client { running: server.start_program(&program)?, read }))
}

/// Those that the user has set. Otherwise those that this thread is pinned to, which pgbench
/// inherits, and at most half of the host's: the others are for the backends.
fn client_cores(task: &Task) -> usize {
    match &task.cores {
        Some(given) => given.client.0.len(),
        None => host::cores().min(task.host.cores.div_ceil(2)),
    }
}

/// Writes the scripts where pgbench will run.
fn script_options(
    context: &PointContext,
    server: &mut Server,
    pgbench: &Pgbench,
    counter: u64,
) -> Result<Vec<String>> {
    let mut options = Vec::new();
    for (number, (script, weight)) in pgbench.scripts().into_iter().enumerate() {
        options.push(match script {
            PgbenchScript::Builtin(name) => format!("--builtin={name}@{weight}"),
            PgbenchScript::Text(text) => {
                let (name, text) =
                    (format!("pgbench-script-{}.sql", number + 1), text.render(counter)? + "\n");
                let path = server.program_folder()?.join(&name);
                context.workspace.account.acting(|| Ok(std::fs::write(path, &text)?))?;
                format!("--file={name}@{weight}")
            }
            PgbenchScript::Mix(_) => anyhow::bail!("pgbench's scripts cannot be nested"),
        });
    }
    let texts = pgbench.texts().cloned().map(String::from);
    let scaled: Vec<_> = texts.filter(|text| USES_SCALE.is_match(text)).collect();
    if !scaled.is_empty() && !pgbench.has_option("--scale") {
        let scale = branches(server)?;
        anyhow::ensure!(
            scale.is_some() || scaled.iter().all(|text| SETS_SCALE.is_match(text)),
            "a pgbench script uses :scale, but there is no pgbench_branches to count. Run `pgbench -i` in the setup, or `\\set scale` in the script."
        );
        options.extend(scale.map(|scale| format!("--scale={scale}")));
    }
    Ok(options)
}

/// The scale of `pgbench -i`, which pgbench itself looks up only for its built-in scripts.
fn branches(server: &mut Server) -> Result<Option<u64>> {
    let mut session = server.connect()?;
    // A step may hold a lock on it.
    session.execute("SET lock_timeout = '10s'")?;
    let count = match &*session.value("SELECT pg_catalog.to_regclass('pgbench_branches')")? {
        "" => 0,
        _ => session.value("SELECT count(*) FROM pgbench_branches")?.parse()?,
    };
    session.close().map(|()| Some(count).filter(|count| *count > 0))
}
