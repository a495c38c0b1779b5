//! For arms that do not fit in memory together. One runs at a time, and takes turns on one core with a
//! fixed query on a small server. That query's time shows the host's speed, which is then taken out.

use super::turn::{Runner, cpu_time};
use super::{Taken, lockstep::SHORTEST_SLICE};
use crate::measure::{
    meter::Meter,
    sample::{self, Sample},
};
use crate::postgres::{self, Cluster, Server, ServerSpec};
use crate::{context::PointContext, fixture};
use anyhow::{Context, Result};
use pgduel_model::event::{Choice, Reading};
use pgduel_model::plan::{Method, Pace};
use pgduel_model::stats::median;
use std::path::{Path, PathBuf};
use std::{fs, time::Duration};

const SLICES_IN_A_STEP: f64 = 100.0;
/// The host's speed changes within a longer one.
const LONGEST_SLICE: f64 = 0.016;

/// Under a millisecond of parsing, planning, scanning and cache lookups. It leaves nothing behind.
const QUERY: &str = "SELECT count(*), max(pg_get_userbyid(relowner)::text) FROM pg_class c \
     JOIN pg_namespace n ON n.oid = relnamespace WHERE has_table_privilege(c.oid, 'SELECT')";

pub(crate) fn choice(asked: Option<f64>, length: f64, reason: &str) -> Choice {
    let whole_milliseconds = (length / SLICES_IN_A_STEP * 1e3).round() / 1e3;
    let slice = asked.unwrap_or(whole_milliseconds.clamp(2.0 * SHORTEST_SLICE, LONGEST_SLICE));
    let pace = Pace { method: Method::Pacer, slice_seconds: Some(slice), repeats_a_turn: None };
    Choice::new(pace, None, reason)
}

/// One backend of the baseline's for all arms and rounds, since two would differ steadily in speed.
pub(crate) struct Pacer<'a>(Cluster<'a>);

impl<'a> Pacer<'a> {
    pub(crate) fn start(context: &PointContext<'a>) -> Result<Self> {
        let (workspace, installation) = (context.workspace, context.arms[0].laid_out());
        let folder = fixture::point_folder(workspace).join("pacer");
        let data = &folder.join("data");
        let settings = &[("shared_buffers".to_owned(), "16MB".to_owned())];
        let start = || {
            let original = installation.program("postgres");
            let program =
                &workspace.account.acting(|| copy_of(&original, &folder.join("pgsql")))?;
            postgres::initdb(workspace, installation, &[], data)?;
            let spec = ServerSpec { program, data, settings, slot: context.arms.len() };
            let mut pacer = Self(Cluster::of(Server::start(workspace, &spec)?)?);
            pacer.time().map(|_| pacer)
        };
        start().context("cannot start the pacer")
    }

    /// The query's CPU time, in seconds.
    fn time(&mut self) -> Result<f64> {
        let session = self.0.session(None)?;
        // Wins back the CPU's caches, so that what an arm has evicted does not count.
        session.execute(QUERY)?;
        let before = cpu_time(session.pid())?;
        session.execute(QUERY)?;
        Ok((cpu_time(session.pid())? - before).as_secs_f64())
    }

    pub(super) fn run(
        &mut self,
        sample: &mut Sample,
        step: usize,
        slice: Duration,
        pause: Duration,
    ) -> Result<Option<Taken>> {
        let _core = sample::share_one_core(
            std::slice::from_mut(sample),
            step,
            Some(self.0.session(None)?.pid()),
        )?;
        let mut meter = Meter::new(&sample.steps[step])?;
        let mut times = vec![self.time().context("the pacer")?];
        for repeat in 1..=sample.steps[step].repeat {
            let mut runner = sample.on(step, |session| Runner::new(session, &meter, repeat))?;
            let mut has_more = true;
            while has_more {
                has_more = sample.on(step, |session| runner.take_turn(session, slice))?;
                std::thread::sleep(pause);
                times.push(self.time().context("the pacer")?);
            }
            sample.on(step, |_| runner.finish(&mut meter))?;
        }
        let speed = Some(mean_speed(&times).context("the kernel gives the pacer no CPU time")?);
        Ok(sample.conclude(step, &meter)?.map(|value| Taken { value, speed }))
    }
}

/// In queries a second. The kernel deducts stolen time late, so it charges some queries little or nothing.
fn mean_speed(times: &[f64]) -> Option<f64> {
    let usual = median(times).filter(|time| *time > 0.0)?;
    let credible: Vec<_> = times.iter().filter(|time| **time >= usual / 2.0).collect();
    Some(credible.iter().map(|time| time.recip()).sum::<f64>() / credible.len() as f64)
}

/// The server's program, with links to the rest of its installation. On the baseline's own file, the
/// pacer would keep that arm's code in the caches and no other's.
fn copy_of(program: &Path, root: &Path) -> Result<PathBuf> {
    let (program, copy) = (program.canonicalize()?, root.join("bin/postgres"));
    fs::create_dir_all(root.join("bin"))?;
    fs::copy(&program, &copy)?;
    for entry in fs::read_dir(program.ancestors().nth(2).context("it is in no installation")?)? {
        let entry = entry?;
        if entry.file_name() != "bin" {
            std::os::unix::fs::symlink(entry.path(), root.join(entry.file_name()))?;
        }
    }
    Ok(copy)
}

/// Each arm's value as it would be at the mean speed of the round, if the pacer has taken that.
pub(crate) fn reading(measure: usize, by_arm: &[Taken]) -> Reading {
    let plain: Vec<_> = by_arm.iter().map(|taken| taken.value).collect();
    let Some(speeds) = by_arm.iter().map(|taken| taken.speed).collect::<Option<Vec<_>>>() else {
        return Reading { measure, values: plain, plain: Vec::new() };
    };
    let mean = speeds.iter().sum::<f64>() / speeds.len() as f64;
    let values = plain.iter().zip(speeds).map(|(value, speed)| value * speed / mean).collect();
    Reading { measure, values, plain }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn query_that_was_charged_little_or_nothing_is_left_out() {
        assert_eq!(mean_speed(&[0.5, 0.0, 0.25, 0.5, 0.001, 0.25, 0.5, 0.25]), Some(3.0));
        assert_eq!(mean_speed(&[0.0, 0.0, 0.5]), None);
    }

    #[test]
    fn same_work_at_half_the_speed_reads_the_same() {
        let taken =
            [(3.0, 200.0), (6.0, 100.0)].map(|(value, speed)| Taken { value, speed: Some(speed) });
        let Reading { values, plain, .. } = reading(0, &taken);
        assert_eq!((values, plain), (vec![4.0, 4.0], vec![3.0, 6.0]));
    }
}
