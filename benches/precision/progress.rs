//! How true the estimate of a job's remaining time is.

use crate::{Lab, support, verdict};
use std::io::{BufRead, BufReader};
use std::{process::Stdio, time::Instant};

/// The middle of a line's range, in seconds.
fn estimate(line: &str) -> Option<f64> {
    let ends = line
        .split_once("ETA ")?
        .1
        .split(" to ")
        .map(|end| Some(humantime::parse_duration(end).ok()?.as_secs_f64()));
    let ends: Vec<_> = ends.collect::<Option<_>>()?;
    Some((ends[0] * ends[ends.len() - 1]).sqrt())
}

/// Each built-in with its defaults, or those named in PGDUEL_BENCH_ONLY, on two copies of one installation.
pub(crate) fn estimates(lab: &Lab) {
    let listed = || {
        lab.sandbox
            .pgduel("list")
            .stdout
            .lines()
            .filter_map(|line| line.split(' ').next())
            .collect::<Vec<_>>()
            .join(" ")
    };
    for name in std::env::var("PGDUEL_BENCH_ONLY").unwrap_or_else(|_| listed()).split(' ') {
        let mut run = lab.sandbox.command(&format!(
            "run {name} --base {} --control --dir {}",
            support::installation(),
            lab.dir
        ));
        let (start, mut child) =
            (Instant::now(), run.stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap());
        let lines = BufReader::new(child.stderr.take().unwrap()).lines().map_while(Result::ok);
        let said: Vec<_> = lines
            .filter(|line| line.contains("sampling"))
            .filter_map(|line| Some((start.elapsed().as_secs_f64(), estimate(&line)?)))
            .collect();
        assert!(child.wait().unwrap().success(), "{name} failed");
        let total = start.elapsed().as_secs_f64();
        let ratios =
            said.iter().filter(|(at, _)| *at >= total / 5.0).map(|(at, left)| (at + left) / total);
        let (least, most) = ratios
            .fold((f64::NAN, f64::NAN), |(least, most), ratio| (least.min(ratio), most.max(ratio)));
        verdict(
            format!("{name}: {least:.2} to {most:.2} times its {total:.0} s"),
            least >= 0.5 && most <= 2.0,
            "within a factor of two, after a fifth",
        );
    }
}
