//! A little work on a small server of its own. Its time shows the host's speed.

use super::cluster::Cluster;
use crate::fixture::{self, Miniature};
use crate::postgres::{self, Plug, Server, ServerSpec};
use crate::{context::PointContext, host};
use anyhow::{Context, Result, ensure};
use nix::unistd::Pid;
use pgduel_model::{plan::Step, sql, stats::median};
use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

/// For steps that have no miniature: under a millisecond of parsing, planning, scanning and cache lookups.
const QUERY: &str = "SELECT count(*), max(pg_get_userbyid(relowner)::text) FROM pg_class c \
     JOIN pg_namespace n ON n.oid = relnamespace WHERE has_table_privilege(c.oid, 'SELECT')";
/// What the longest step should take in miniature.
const MINIATURE_SECONDS: f64 = 0.001;
/// For all that a timing runs. With more, the pacer would take longer than the arms.
const MOST_SECONDS: f64 = 0.01;
/// Dead rows would slow the pacer more and more.
const TIMINGS_FOR_A_VACUUM: u64 = 32;
const TRYING_TIME: Duration = Duration::from_secs(10);
/// The arms need the memory, and a step's warning would come a hundred times a second.
const SETTINGS: [(&str, &str); 6] = [
    ("log_min_messages", "error"),
    ("shared_buffers", "16MB"),
    ("min_wal_size", "32MB"),
    ("max_wal_size", "32MB"),
    ("full_page_writes", "off"),
    ("fsync", "off"),
];

/// One backend of the baseline's for all arms and rounds, since two would differ steadily in speed.
pub(crate) struct Pacer<'a> {
    cluster: Cluster<'a>,
    /// By step: the statements that lead up to it, and its own.
    scripts: BTreeMap<usize, [Vec<String>; 2]>,
    timings: u64,
}

impl<'a> Pacer<'a> {
    /// `lengths` has the baseline's time for each step that is to be paced.
    ///
    /// Whatever slows a host slows different code differently, so the best gauge for a step is that step.
    pub(crate) fn start(
        context: &PointContext<'a>,
        lengths: &BTreeMap<usize, Duration>,
    ) -> Result<Self> {
        let PointContext { workspace, journal, label, .. } = context;
        let (folder, installation) =
            (&fixture::point_folder(workspace).join("pacer"), context.arms[0].laid_out());
        let start = || {
            let copy = || copy_of(&installation.program("postgres"), &folder.join("pgsql"));
            let program = &workspace.account.acting(copy)?;
            Self::in_miniature(context, program, folder, lengths).or_else(|error| {
                context.task.cancel.check()?;
                journal.log(format!("{label}: the pacer runs a fixed query, because {error:#}"));
                let data = &folder.join("empty");
                postgres::initdb(workspace, installation, &[], data)?;
                let mut pacer = Self::on(context, program, data, Vec::new(), None)?;
                pacer.time(0).map(|_| pacer)
            })
        };
        start().context("cannot start the pacer")
    }

    fn on(
        context: &PointContext<'a>,
        program: &Path,
        data: &Path,
        mut settings: Vec<(String, String)>,
        database: Option<String>,
    ) -> Result<Self> {
        settings.extend(SETTINGS.map(|(name, value)| (name.into(), value.into())));
        let plug = Plug::alone(context.workspace, context.arms.len())?;
        let spec = ServerSpec { program, data, settings: &settings, plug };
        let mut server = Server::start(context.workspace, &spec)?;
        database.into_iter().for_each(|name| server.login.database = name);
        Ok(Self { cluster: Cluster::of(server)?, scripts: BTreeMap::new(), timings: 0 })
    }

    fn in_miniature(
        context: &PointContext<'a>,
        program: &Path,
        folder: &Path,
        lengths: &BTreeMap<usize, Duration>,
    ) -> Result<Self> {
        let longest = lengths.values().max().context("no step is paced")?.as_secs_f64();
        let size = (context.point.size() as f64 * MINIATURE_SECONDS / longest).max(1.0);
        let Miniature { size, steps, data, database, settings } =
            Miniature::make(context, size as i64, &folder.join("miniature"))?;
        let mut pacer = Self::on(context, program, &data, settings, Some(database))?;
        for &step in lengths.keys() {
            pacer.scripts.insert(step, script(&steps, step)?);
            pacer.cluster.deadline = Some(Instant::now() + TRYING_TIME);
            let backend = pacer.backend()?;
            let cost = |_| {
                let before = host::usage_at_rest(backend)?.cpu;
                pacer.time(step)?;
                Ok((host::usage_at_rest(backend)?.cpu - before).as_secs_f64())
            };
            let costs: Vec<_> = (0..TIMINGS_FOR_A_VACUUM).map(cost).collect::<Result<_>>()?;
            ensure!(median(&costs) < Some(MOST_SECONDS), "its steps are not short at {size}");
        }
        pacer.cluster.deadline = None;
        context.journal.log(format!("{}: the pacer runs the steps at {size}", context.label));
        Ok(pacer)
    }

    pub(crate) fn backend(&mut self) -> Result<Pid> {
        Ok(self.cluster.session(None)?.pid())
    }

    /// The CPU time of its work for that step, in seconds.
    pub(crate) fn time(&mut self, step: usize) -> Result<f64> {
        let (session, fixed) = (self.cluster.session(None)?, [Vec::new(), vec![QUERY.into()]]);
        let [lead, own] = self.scripts.get(&step).unwrap_or(&fixed);
        self.timings += 1;
        if !self.scripts.is_empty() && self.timings.is_multiple_of(TIMINGS_FOR_A_VACUUM) {
            session.execute("VACUUM")?;
        }
        let mut run = || {
            session.execute("BEGIN")?;
            let [before, after] = [lead, own].map(|statements| {
                statements.iter().try_for_each(|it| session.execute(it).map(drop))?;
                host::usage_at_rest(session.pid())
            });
            let (before, after) = (before?.cpu, after?.cpu);
            session.execute("ROLLBACK").map(|_| (after - before).as_secs_f64())
        };
        // The first wins back the CPU's caches, so that what an arm has evicted does not count.
        run().and_then(|_| run()).context("the pacer")
    }
}

/// It is rolled back each time, so that it always meets the same data.
fn script(steps: &[Step], step: usize) -> Result<[Vec<String>; 2]> {
    let own = steps.get(step).context("it has other steps at a smaller size")?.statements();
    let lead = steps[..step].iter().filter(|it| !it.is_member()).flat_map(Step::statements);
    let script = [lead.collect(), own];
    let ends_it = |it: &String| sql::starts_with(it, &["commit", "end", "rollback", "abort"]);
    ensure!(!script.iter().flatten().any(ends_it), "its steps end a transaction");
    Ok(script)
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
