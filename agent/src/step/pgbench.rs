//! Runs pgbench.

use super::{clock::Clock, outcome::Outcome, pgbench_output, timeline::Tally};
use crate::postgres::{Program, Ran};
use crate::{arm::Arm, host, task::Task};
use anyhow::Result;
use pgduel_model::plan::{Metric, Pgbench, PgbenchScript, Step};
use regex::regex;

/// As long as any sample may take.
const ENDLESS_SECONDS: u64 = 30 * 86_400;

fn logs(step: &Step) -> bool {
    step.extras.iter().any(|it| matches!(it.metric, Metric::Latency(_) | Metric::Worst))
}

/// One that runs for a time gets `stretch` times as long. Without that it runs until it is ended.
pub(super) fn program<'a>(
    arm: &mut Arm<'a>,
    step: usize,
    pgbench: &Pgbench,
    repeat: u64,
    stretch: Option<u64>,
) -> Result<Program<'a>> {
    let threads = pgbench
        .threads
        .unwrap_or_else(|| client_cores(arm.context.task) as u64)
        .min(pgbench.clients);
    let mut words = vec![
        "pgbench".into(),
        "--no-vacuum".into(),
        format!("--client={}", pgbench.clients),
        format!("--jobs={threads}"),
        match (pgbench.transactions, stretch) {
            (_, None) => format!("--time={ENDLESS_SECONDS}"),
            (None, Some(stretch)) => format!("--time={}", pgbench.seconds * stretch),
            (Some(count), _) => format!("--transactions={count}"),
        },
        format!("--protocol={}", pgbench.protocol),
    ];
    words.extend(script_options(arm, step, pgbench, repeat)?);
    words.extend(logs(&arm.steps[step]).then(|| "--log".to_owned()));
    words.extend_from_slice(&pgbench.args);
    let installation = arm.context.installation(arm.index);
    Ok(Program { installation, words, keeps_output: true, seed: None, shell: None })
}

pub(super) fn read(
    arm: &mut Arm,
    step: usize,
    pgbench: &Pgbench,
    ran: &Ran,
    clock: &Clock,
) -> Result<Outcome> {
    let (tps, transactions) = pgbench_output::rate(ran, clock, pgbench.has_option("--connect"))?;
    let (folder, account) = (arm.client_folder(step), &arm.context.workspace.account);
    let mut tally = pgbench.timeline_seconds.map(Tally::new);
    let read_logs = || account.acting(|| pgbench_output::latencies(&folder, ran, tally.as_mut()));
    Ok(Outcome {
        tps: Some(tps),
        transactions,
        latencies: logs(&arm.steps[step]).then(read_logs).transpose()?,
        timeline: tally.map(Tally::finish).transpose()?,
        ..Outcome::of(clock, ran.time.clone())
    })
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
    arm: &mut Arm,
    step: usize,
    pgbench: &Pgbench,
    counter: u64,
) -> Result<Vec<String>> {
    let mut options = Vec::new();
    for (number, (script, weight)) in pgbench.scripts().into_iter().enumerate() {
        options.push(match script {
            PgbenchScript::Builtin(name) => format!("--builtin={name}@{weight}"),
            PgbenchScript::Text(text) => {
                let (name, text) = (
                    format!("pgbench-script-{}-{}.sql", step + 1, number + 1),
                    text.render(counter)? + "\n",
                );
                let path = arm.client_folder(step).join(&name);
                arm.context.workspace.account.acting(|| Ok(std::fs::write(path, &text)?))?;
                format!("--file={name}@{weight}")
            }
            PgbenchScript::Mix(_) => anyhow::bail!("pgbench's scripts cannot be nested"),
        });
    }
    let texts = pgbench.texts().cloned().map(String::from);
    let scaled: Vec<_> = texts.filter(|text| regex!(r":scale\b").is_match(text)).collect();
    let is_defined = pgbench.args.iter().any(|word| word.starts_with("--define=scale="));
    if !scaled.is_empty() && !pgbench.has_option("--scale") && !is_defined {
        let scale = branches(arm, step)?;
        anyhow::ensure!(
            scale.is_some()
                || scaled.iter().all(
                    |text| regex!(r"(?i)\\set(shell)?\s+scale\b|\bas\s+scale\b").is_match(text)
                ),
            "a pgbench script uses :scale, but there is no pgbench_branches to count. Run `pgbench -i` in the setup, or `\\set scale` in the script."
        );
        options.extend(scale.map(|scale| format!("--scale={scale}")));
    }
    Ok(options)
}

/// The scale of `pgbench -i`, which pgbench itself looks up only for its built-in scripts.
fn branches(arm: &mut Arm, step: usize) -> Result<Option<u64>> {
    let count = match &*arm.ask(step, "SELECT pg_catalog.to_regclass('pgbench_branches')")? {
        "" => 0,
        _ => arm.ask(step, "SELECT count(*) FROM pgbench_branches")?.parse()?,
    };
    Ok(Some(count).filter(|count| *count > 0))
}
