//! Reads what pgbench has printed and logged, and believes it only if no transaction failed.

use super::{clock::Clock, timeline::Tally};
use crate::postgres::Ran;
use anyhow::{Context, Result, bail, ensure};
use hdrhistogram::Histogram;
use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::{path::Path, time::Duration};

const SIGNIFICANT_DIGITS: u8 = 4;

/// The TPS and the count. pgbench's clock goes on while it is stopped, so its rate is taken over the
/// arm's part of that time.
pub(super) fn rate(
    Ran { time, messages, .. }: &Ran,
    clock: &Clock,
    reconnects: bool,
) -> Result<(f64, u64)> {
    let tps = tps(messages, reconnects)?;
    let count = |line: &str| {
        line.strip_prefix("number of transactions actually processed: ")?
            .split('/')
            .next()?
            .parse()
            .ok()
    };
    let count: u64 = messages.lines().find_map(count).context("pgbench counted no transactions")?;
    let counted = Duration::try_from_secs_f64(count as f64 / tps)?.min(time.end - time.start);
    Ok((tps * (counted.as_secs_f64() / clock.seconds(time.end - counted..time.end)), count))
}

/// Without the time to connect, unless each transaction does so. Versions before 14 give both.
fn tps(output: &str, reconnects: bool) -> Result<f64> {
    let failed =
        output.lines().find_map(|line| line.strip_prefix("number of failed transactions: "));
    if let Some(count) = failed.filter(|count| !count.starts_with("0 ")) {
        bail!(
            "{count} of pgbench's transactions failed, by deadlock or serialization, and its TPS leaves them out"
        );
    }
    let rate = |line: &str| {
        let (number, note) = line.strip_prefix("tps = ")?.split_once(' ')?;
        (note.starts_with("(including") == reconnects).then(|| number.parse::<f64>().ok())?
    };
    // Some versions print no rate for no transaction.
    let tps = output.lines().find_map(rate).or(output.contains("processed: 0").then_some(0.0));
    let tps = tps.with_context(|| format!("pgbench gave no TPS, but:\n{output}"))?;
    ensure!(
        tps.is_finite() && tps > 0.0,
        "pgbench finished no transaction; give it more `seconds`"
    );
    Ok(tps)
}

/// In microseconds, from the log of each of this run's threads. The logs are then removed.
pub(super) fn latencies(
    folder: &Path,
    ran: &Ran,
    mut tally: Option<&mut Tally>,
) -> Result<Histogram<u64>> {
    let mut all = Histogram::new(SIGNIFICANT_DIGITS)?;
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let (name, pid) = (entry.file_name(), ran.pid.to_string());
        if name.to_string_lossy().split('.').take(2).eq(["pgbench_log", &pid]) {
            for line in BufReader::new(File::open(entry.path())?).lines() {
                let line = line?;
                let mut fields = line.split(' ').skip(2).map(|field| field.parse::<u64>().ok());
                let [Some(latency), _script, Some(seconds), Some(micros)] =
                    [(); 4].map(|()| fields.next().flatten())
                else {
                    // `--latency-limit` drops a transaction that it could not begin in time.
                    ensure!(line.contains(" skipped "), "pgbench logged no latency in `{line}`");
                    continue;
                };
                all.record(latency)?;
                tally.iter_mut().for_each(|tally| tally.add(seconds * 1_000_000 + micros, latency));
            }
            fs::remove_file(entry.path())?;
        }
    }
    ensure!(!all.is_empty(), "pgbench logged no transaction");
    Ok(all)
}

#[cfg(test)]
mod tests {
    #[test]
    fn both_forms_of_the_rate_are_read_and_trouble_is_never_a_number() {
        let old = "tps = 90.5 (including connections establishing)\ntps = 100.25 (excluding connections establishing)";
        let new = "number of failed transactions: 0 (0.000%)\ntps = 100.25 (without initial connection time)";
        assert_eq!([old, new].map(|output| super::tps(output, false).ok()), [Some(100.25); 2]);
        assert_eq!(super::tps(old, true).ok(), Some(90.5));
        let idle = super::tps("number of transactions actually processed: 0\n", false);
        assert!(idle.unwrap_err().to_string().contains("more `seconds`"));
        for output in [&new.replace(": 0 ", ": 10 "), &new.replace("100.25", "0.0"), ""] {
            assert!(super::tps(output, false).is_err(), "{output}");
        }
    }
}
