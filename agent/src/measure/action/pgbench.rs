//! Runs pgbench, and believes its TPS only if no transaction failed.

use super::{Action, program::Client};
use crate::postgres::{Cluster, Program, Queries, Ran, Server};
use crate::{context::PointContext, measure::clock::Clock};
use anyhow::{Context, Result, bail, ensure};
use pgduel_model::Concern;
use pgduel_model::plan::{Pgbench, PgbenchScript};
use regex::Regex;
use std::{sync::LazyLock, time::Duration};

const SCRIPT: &str = "pgbench-script.sql";

static USES_SCALE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r":scale\b").expect("the pattern is valid"));
static SETS_SCALE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?i)\\set(shell)?\s+scale\b|\bas\s+scale\b").expect("the pattern is valid")
});

pub(super) fn start(
    context: &PointContext,
    arm: usize,
    cluster: &mut Cluster,
    pgbench: &Pgbench,
    repeat: u64,
    stretch: u64,
) -> Result<Box<dyn Action>> {
    let stretched = Pgbench { seconds: pgbench.seconds * stretch, ..pgbench.clone() };
    let program = prepare(context, arm, &mut cluster.server, &stretched, repeat)?;
    let running = cluster.server.start_program(&program)?;
    Ok(Box::new(Client { running, tps: |ran, clock| own_tps(ran, clock).map(Some) }))
}

/// pgbench's clock goes on while it is stopped, so its rate is taken over the arm's part of that time.
fn own_tps(Ran { time, messages }: &Ran, clock: &Clock) -> Result<f64> {
    let tps = tps(messages)?;
    let count = |line: &str| {
        line.strip_prefix("number of transactions actually processed: ")?.parse::<f64>().ok()
    };
    let count = messages.lines().find_map(count).context("pgbench counted no transactions")?;
    let counted = Duration::try_from_secs_f64(count / tps)?.min(time.end - time.start);
    Ok(tps * (counted.as_secs_f64() / clock.seconds(time.end - counted..time.end)))
}

fn prepare<'a>(
    context: &PointContext<'a>,
    arm: usize,
    server: &mut Server,
    pgbench: &Pgbench,
    counter: u64,
) -> Result<Program<'a>> {
    let mut scale = None;
    let script = match &pgbench.script {
        PgbenchScript::Builtin(name) => format!("--builtin={name}"),
        PgbenchScript::Text(text) => {
            let (path, text) =
                (server.program_folder()?.join(SCRIPT), text.render(counter)? + "\n");
            context.workspace.account.acting(|| Ok(std::fs::write(path, &text)?))?;
            if USES_SCALE.is_match(&text) {
                scale = branches(server)?;
                if scale.is_none() && !SETS_SCALE.is_match(&text) {
                    let message = "A pgbench script uses :scale, which is 1, because there is no pgbench_branches to count.";
                    context.journal.warn(Concern::PgbenchScale.warning(message));
                }
            }
            format!("--file={SCRIPT}")
        }
    };
    // The other half of the cores is for the backends.
    let threads =
        pgbench.threads.unwrap_or(context.task.host.cores.div_ceil(2) as u64).min(pgbench.clients);
    let mut words = vec![
        "pgbench".into(),
        "--no-vacuum".into(),
        format!("--client={}", pgbench.clients),
        format!("--jobs={threads}"),
        format!("--time={}", pgbench.seconds),
        format!("--protocol={}", pgbench.protocol),
        script,
    ];
    words.extend(scale.map(|scale| format!("--scale={scale}")));
    Ok(Program {
        installation: &context.arms[arm].installation,
        words,
        keeps_output: true,
        seed: None,
    })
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

/// Without the time to connect, which versions before 14 give on a second line.
fn tps(output: &str) -> Result<f64> {
    let failed =
        output.lines().find_map(|line| line.strip_prefix("number of failed transactions: "));
    if let Some(count) = failed.filter(|count| !count.starts_with("0 ")) {
        bail!(
            "{count} of pgbench's transactions failed, by deadlock or serialization, and its TPS leaves them out"
        );
    }
    let rate = |line: &str| {
        let (number, note) = line.strip_prefix("tps = ")?.split_once(' ')?;
        (note.starts_with("(without initial") || note.starts_with("(excluding"))
            .then(|| number.parse::<f64>().ok())?
    };
    let tps = output
        .lines()
        .find_map(rate)
        .with_context(|| format!("pgbench gave no TPS, but:\n{output}"))?;
    ensure!(
        tps.is_finite() && tps > 0.0,
        "pgbench finished no transaction; give it more `seconds`"
    );
    Ok(tps)
}

#[cfg(test)]
mod tests {
    #[test]
    fn both_forms_of_the_rate_are_read_and_trouble_is_never_a_number() {
        let old = "tps = 90.5 (including connections establishing)\ntps = 100.25 (excluding connections establishing)";
        let new = "number of failed transactions: 0 (0.000%)\ntps = 100.25 (without initial connection time)";
        assert_eq!([old, new].map(|output| super::tps(output).ok()), [Some(100.25); 2]);
        for output in [&new.replace(": 0 ", ": 10 "), &new.replace("100.25", "0.0"), ""] {
            assert!(super::tps(output).is_err(), "{output}");
        }
    }
}
