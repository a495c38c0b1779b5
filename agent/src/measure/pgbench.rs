//! Runs pgbench, and believes its TPS only if no transaction failed.

use crate::postgres::{Program, Server};
use crate::{host, runner::Bench};
use anyhow::{Context, Result, bail, ensure};
use pgduel_model::plan::{Pgbench, PgbenchScript};

const SCRIPT: &str = "pgbench-script.sql";

pub(super) fn prepare<'a>(
    bench: &Bench<'a>,
    arm: usize,
    server: &mut Server,
    pgbench: &Pgbench,
    counter: u64,
) -> Result<Program<'a>> {
    let script = match &pgbench.script {
        PgbenchScript::Builtin(name) => format!("--builtin={name}"),
        PgbenchScript::Text(text) => {
            let path = server.program_folder()?.join(SCRIPT);
            bench
                .workspace
                .account
                .acting(|| Ok(std::fs::write(path, text.render(counter)? + "\n")?))?;
            format!("--file={SCRIPT}")
        }
    };
    // The other half of the cores is for the backends.
    let threads = pgbench.threads.unwrap_or(host::cores().div_ceil(2) as u64).min(pgbench.clients);
    let words = vec![
        "pgbench".into(),
        "--no-vacuum".into(),
        format!("--client={}", pgbench.clients),
        format!("--jobs={threads}"),
        format!("--time={}", pgbench.seconds),
        format!("--protocol={}", pgbench.protocol),
        script,
    ];
    Ok(Program { installation: &bench.arms[arm].installation, words, keeps_output: true })
}

/// Without the time to connect, which versions before 14 give on a second line.
pub(super) fn tps(output: &str) -> Result<f64> {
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
