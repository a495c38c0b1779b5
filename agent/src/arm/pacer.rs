//! A fixed query on a small server of its own. Its time shows the host's speed.

use super::cluster::Cluster;
use crate::postgres::{self, Server, ServerSpec};
use crate::{context::PointContext, fixture, host};
use anyhow::{Context, Result};
use nix::unistd::Pid;
use std::fs;
use std::path::{Path, PathBuf};

/// Under a millisecond of parsing, planning, scanning and cache lookups. It leaves nothing behind.
const QUERY: &str = "SELECT count(*), max(pg_get_userbyid(relowner)::text) FROM pg_class c \
     JOIN pg_namespace n ON n.oid = relnamespace WHERE has_table_privilege(c.oid, 'SELECT')";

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

    pub(crate) fn backend(&mut self) -> Result<Pid> {
        Ok(self.0.session(None)?.pid())
    }

    /// The query's CPU time, in seconds.
    pub(crate) fn time(&mut self) -> Result<f64> {
        let session = self.0.session(None)?;
        let mut run = || {
            session
                .execute(QUERY)
                .and_then(|_| host::usage_at_rest(session.pid()))
                .context("the pacer")
        };
        // The first wins back the CPU's caches, so that what an arm has evicted does not count.
        let before = run()?.cpu;
        Ok((run()?.cpu - before).as_secs_f64())
    }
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
