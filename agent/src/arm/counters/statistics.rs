//! The server's cumulative statistics. A backend hands its own in late, and only between transactions.

use crate::postgres::{Queries, Session};
use crate::{arm::cluster::Cluster, host};
use anyhow::{Context, Result, bail, ensure};
use nix::unistd::Pid;
use pgduel_model::plan::{Counter, Step};
use std::collections::BTreeSet;
use std::time::{Duration, Instant};

/// From here on a backend can be told to hand them in.
const SHARED_STATISTICS_FROM: u32 = 15;
/// A little over the least time between two reports of a backend, before that version and from it on.
const REPORT_GAPS: [Duration; 2] = [Duration::from_millis(550), Duration::from_millis(1050)];
/// For the backends of a client that has ended.
const LONGEST_EXIT: Duration = Duration::from_secs(60);

const CLIENTS_SQL: &str = "SELECT count(client_port) FROM pg_catalog.pg_stat_get_activity(NULL) \
     WHERE pid NOT IN (SELECT pid FROM pg_catalog.pg_stat_get_wal_senders())";

pub(super) fn comes_late(counter: &Counter) -> bool {
    !matches!(counter, Counter::WalBytes | Counter::Cpu | Counter::Instructions | Counter::Cycles)
}

/// These are sums over the databases.
pub(super) fn is_by_database(counter: &Counter) -> bool {
    matches!(counter, Counter::Buffers | Counter::Reads | Counter::TempBytes)
}

/// A connection that stays in one transaction, so that its own work never counts.
pub(super) struct Observer {
    session: Session,
    version: u32,
    /// Telling a fresh backend would warm it for the step, and then add its lookups to the count.
    may_tell: bool,
    tracks_counts: bool,
    expects_others: bool,
}

impl Observer {
    pub(super) fn open(
        cluster: &mut Cluster,
        step: &Step,
        version: u32,
        expects_others: bool,
    ) -> Result<Self> {
        let is_fresh = cluster.session(step.connection.as_deref())?.is_fresh;
        let mut session = cluster.open_session()?;
        let tracks_counts = session.value(
            "BEGIN ISOLATION LEVEL READ COMMITTED; SET statement_timeout = 0; SET lock_timeout = '10s'; \
             SET idle_in_transaction_session_timeout = 0; SAVEPOINT unlocked; SHOW track_counts",
        )? == "on";
        let may_tell = version >= SHARED_STATISTICS_FROM && (!is_fresh || step.has_client());
        let mut observer = Self { session, version, may_tell, tracks_counts, expects_others };
        observer.await_clients(cluster).map(|()| observer)
    }

    pub(super) fn pid(&self) -> Pid {
        self.session.pid()
    }

    fn ask(&mut self, sql: &str) -> Result<String> {
        let value = self.session.value(sql)?;
        self.session.execute("SELECT pg_catalog.pg_stat_clear_snapshot(); ROLLBACK TO unlocked")?;
        Ok(value)
    }

    /// Each database, with the time since when it has been counted.
    pub(super) fn epochs(&mut self) -> Result<BTreeSet<String>> {
        // Earlier versions note a time when they first hear of a database.
        let is_shared = self.version >= SHARED_STATISTICS_FROM;
        let all = self.ask(&format!(
            "SELECT string_agg(concat(datid, ' ', stats_reset), ',') FROM pg_catalog.pg_stat_database \
             WHERE {is_shared} OR stats_reset IS NOT NULL"
        ))?;
        Ok(all.split_terminator(',').map(str::to_owned).collect())
    }

    /// Waits until its backend is gone, whose exit would count in the next step's time and CPU.
    pub(super) fn close(self, cluster: &Cluster) -> Result<()> {
        let backend = self.pid();
        drop(self);
        while host::parent(backend) == Some(cluster.server.pid()) {
            cluster.check()?;
            std::thread::sleep(Duration::from_micros(200));
        }
        Ok(())
    }

    /// A backend hands in all that it has as it exits.
    pub(super) fn await_clients(&mut self, cluster: &mut Cluster) -> Result<()> {
        let (start, own) = (Instant::now(), cluster.connections() + 1);
        let stays = "another client stays connected, and would add to the counters";
        let mut clients = self.ask(CLIENTS_SQL)?;
        while !self.expects_others && clients.parse::<usize>()? > own {
            ensure!(start.elapsed() < LONGEST_EXIT, stays);
            std::thread::sleep(Duration::from_millis(2));
            clients = cluster.check().and_then(|()| self.ask(CLIENTS_SQL)).context(stays)?;
        }
        Ok(())
    }

    /// Has the steps' backends hand in what they have.
    pub(super) fn flush(
        &mut self,
        cluster: &mut Cluster,
        step: &Step,
        is_required: bool,
    ) -> Result<()> {
        ensure!(
            !is_required || !cluster.session(step.connection.as_deref())?.is_in_transaction,
            "the server counts only between transactions. Put BEGIN and COMMIT within the step."
        );
        let is_shared = self.version >= SHARED_STATISTICS_FROM;
        let mut used: Vec<_> =
            cluster.sessions().filter(|it| !it.is_fresh && !it.is_in_transaction).collect();
        // The collector of earlier versions also answers from a file of that age.
        if !self.may_tell && (!used.is_empty() || !is_shared) {
            std::thread::sleep(REPORT_GAPS[usize::from(is_shared)]);
        }
        let sql = if self.may_tell { "SELECT pg_catalog.pg_stat_force_next_flush()" } else { "" };
        used.iter_mut().try_for_each(|session| session.execute(sql).map(drop))
    }

    pub(super) fn read(&mut self, counter: &Counter) -> Result<String> {
        let sql = match counter {
            Counter::WalBytes if self.version < 10 => {
                "CASE WHEN pg_catalog.pg_is_in_recovery() THEN pg_catalog.pg_last_xlog_replay_location() \
                 ELSE pg_catalog.pg_current_xlog_insert_location() END - '0/0'"
            }
            Counter::WalBytes => {
                "CASE WHEN pg_catalog.pg_is_in_recovery() THEN pg_catalog.pg_last_wal_replay_lsn() \
                 ELSE pg_catalog.pg_current_wal_insert_lsn() END - '0/0'"
            }
            Counter::WalRecords => "wal_records FROM pg_catalog.pg_stat_wal",
            Counter::Buffers => "sum(blks_hit + blks_read) FROM pg_catalog.pg_stat_database",
            Counter::Reads => "sum(blks_read) FROM pg_catalog.pg_stat_database",
            Counter::TempBytes => "sum(temp_bytes) FROM pg_catalog.pg_stat_database",
            Counter::Writes if self.version < 18 => "sum(writes) FROM pg_catalog.pg_stat_io",
            // From here on `writes` counts operations, each of which may take several blocks.
            Counter::Writes => {
                "sum(write_bytes) / pg_catalog.current_setting('block_size')::int \
                 FROM pg_catalog.pg_stat_io WHERE object <> 'wal'"
            }
            Counter::Cpu | Counter::Instructions | Counter::Cycles | Counter::Sql(_) => {
                bail!("the server does not count this")
            }
        };
        ensure!(!comes_late(counter) || self.tracks_counts, "it needs track_counts");
        self.ask(&format!("SELECT {sql}"))
    }
}
