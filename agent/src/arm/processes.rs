//! All of an arm's processes at once: where they run, and what they have used.

use super::{Arm, cluster::Cluster, load::Load};
use crate::host::{self, Pinned};
use crate::postgres::{Queries, RunningProgram};
use anyhow::Result;
use nix::unistd::Pid;
use pgduel_model::Cores;
use std::time::Duration;

/// A server's start and pgduel's own questions take less.
const NOTABLE_EXITED_CPU: Duration = Duration::from_millis(100);
/// With the lock table, where the server tells the whole.
const SHARED_BYTES_SQL: &str = "SELECT pg_catalog.pg_size_bytes(coalesce(\
     pg_catalog.current_setting('shared_memory_size', true), pg_catalog.current_setting('shared_buffers')))";

/// Keeps the arms' servers and clients to these cores during a step.
pub(crate) fn pin(arms: &[Arm], step: usize, cores: Option<&Cores>) -> Result<Option<Pinned>> {
    let running: Vec<_> = arms.iter().flat_map(Arm::server_leaders).collect();
    match arms[0].steps[step].server_verb() {
        Some(_) => Pinned::across_a_restart(running, cores),
        // Without a server, the step's program may start its own, which would get the client's cores.
        None if running.is_empty() => Ok(None),
        None => Pinned::new(running, cores),
    }
}

impl Arm<'_> {
    /// Every other process of a server is a child of one of these.
    pub(crate) fn server_leaders(&self) -> Vec<Pid> {
        self.servers.iter().filter(|it| it.is_running).map(|it| it.server.pid()).collect()
    }

    /// Each leads a process group.
    pub(crate) fn client_leaders(&self) -> Vec<Pid> {
        let of_loads = self
            .loads
            .values()
            .filter_map(|it| if let Load::Client(it) = it { Some(it) } else { None });
        self.clients.values().chain(of_loads).map(RunningProgram::pid).collect()
    }

    pub(super) fn working_children(&self) -> Vec<Pid> {
        self.servers.iter().filter(|it| it.is_running).flat_map(Cluster::working_children).collect()
    }

    /// Without the idle sessions' backends.
    pub(crate) fn server_processes(&self) -> Vec<Pid> {
        [self.working_children(), self.server_leaders()].concat()
    }

    fn usage_of_idle_sessions(&self) -> impl Iterator<Item = host::Usage> {
        self.servers.iter().flat_map(Cluster::idle_backends).filter_map(host::usage)
    }

    pub(crate) fn cpu_of_idle_sessions(&self) -> Duration {
        self.usage_of_idle_sessions().map(|it| it.cpu).sum()
    }

    /// The CPU time of the servers' processes, also of those that have exited, but for one backend's own.
    pub(crate) fn helpers_cpu(&self, backend: Pid) -> Duration {
        self.server_leaders().into_iter().map(|it| host::helpers_cpu(it, backend)).sum()
    }

    /// By the servers so far. On Linux a postmaster's count includes its dead children.
    pub(crate) fn bytes_read_from_disk(&self) -> Result<u64> {
        let all = self.server_processes().into_iter();
        self.context
            .workspace
            .account
            .acting(|| Ok(all.filter_map(host::bytes_read_from_disk).sum()))
    }

    /// Of the postmasters and the steps' backends: the bytes from the disk, if the system tells, and the CPU time.
    pub(crate) fn reads_and_cpu(&self) -> Result<(Option<u64>, Duration)> {
        let all = || {
            self.servers
                .iter()
                .flat_map(Cluster::processes)
                .filter_map(|pid| Some((pid, host::usage(pid)?)))
        };
        let reads = || Ok(all().map(|(pid, _)| host::bytes_read_from_disk(pid)).sum());
        Ok((self.context.workspace.account.acting(reads)?, all().map(|(_, usage)| usage.cpu).sum()))
    }

    /// Of all servers. Ask before any step, which may stop one.
    pub(crate) fn shared_bytes(&mut self) -> Result<u64> {
        let of_server = |cluster: &mut Cluster| {
            let mut connection = cluster.server.connect_plainly(None)?;
            let bytes: u64 = connection.value(SHARED_BYTES_SQL)?.parse()?;
            connection.close().map(|()| bytes)
        };
        self.servers.iter_mut().map(of_server).sum()
    }

    /// The most that the servers have taken, given how much they could share.
    pub(crate) fn memory_bytes(&self, shared_bytes: u64) -> u64 {
        let usage: Vec<_> =
            self.servers.iter().flat_map(Cluster::processes).filter_map(host::usage).collect();
        let touched = usage.iter().map(|it| it.shared_bytes).sum::<u64>().min(shared_bytes);
        // Parallel workers and the backends of programs have gone, and may have touched it all.
        let has_others = |it: &Cluster| {
            !it.is_running || host::exited_children_cpu(it.server.pid()) > NOTABLE_EXITED_CPU
        };
        let private: u64 =
            usage.into_iter().chain(self.usage_of_idle_sessions()).map(|it| it.peak_bytes).sum();
        private
            + if self.is_busy() || self.servers.iter().any(has_others) {
                shared_bytes
            } else {
                touched
            }
    }

    /// Writes the dirty buffers, which otherwise reach their files only in some samples.
    pub(crate) fn checkpoint(&mut self) -> Result<()> {
        for cluster in self.servers.iter_mut().filter(|it| it.is_running) {
            let mut connection = cluster.server.connect_plainly(None)?;
            connection.execute("CHECKPOINT").and_then(|()| connection.close())?;
        }
        Ok(())
    }
}
