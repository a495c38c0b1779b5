//! Glimpses of a whole arm while it runs alone. They show whether it would go on by itself while stopped.

use super::{footprint::NOTABLE_READS_A_SECOND, meter::Meter, sample::Sample};
use crate::host::{self, Activity};
use crate::postgres::{Queries, Session};
use anyhow::Result;
use nix::unistd::Pid;
use pgduel_model::Template;
use pgduel_model::plan::{Client, Step};
use serde::Deserialize;
use std::time::{Duration, Instant};

const SHORTEST_GAP: Duration = Duration::from_millis(2);
/// A gap is at least so many times as long as a glimpse.
const GAP_OVER_COST: u32 = 4;
/// A greater share of waits would show in a result. A single one may be chance.
const NOTABLE_WAITS: f64 = 0.02;

const READS: &str = "it reads from the disk";

/// A worker has no client's port.
const SERVER_SQL: &str = "SELECT count(client_port) AS clients, count(*) FILTER (WHERE client_port IS NULL) AS workers, \
     count(*) FILTER (WHERE wait_event_type = 'Timeout' AND wait_event <> 'SpinDelay' OR wait_event ~ 'Sync$') AS waiting \
     FROM pg_catalog.pg_stat_get_activity(NULL) WHERE pid <> pg_catalog.pg_backend_pid() \
     AND (state = 'active' OR state IS NOT NULL AND application_name <> 'pgduel')";
const FREE_CONNECTIONS_SQL: &str = "SELECT pg_catalog.current_setting('max_connections')::int - count(client_port) \
     FROM pg_catalog.pg_stat_get_activity(NULL)";

#[derive(Default, Deserialize)]
struct Sessions {
    clients: u64,
    workers: u64,
    waiting: u64,
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Glimpses {
    /// The measure's value, and the length of the whole step.
    pub value: f64,
    pub seconds: f64,
    pub count: usize,
    /// Those in which the arm waited for the disk or the clock.
    pub waits: usize,
    /// The most at one time.
    pub processes: usize,
    pub clients: u64,
    /// It has parallel workers, or a client of several processes.
    pub is_parallel: bool,
    /// What else rules out stopping it.
    pub obstacle: Option<&'static str>,
}

impl Glimpses {
    fn waiting_share(&self) -> f64 {
        self.waits.saturating_sub(1) as f64 / self.count.max(1) as f64
    }

    fn waits_notably(&self) -> bool {
        self.waiting_share() > NOTABLE_WAITS
    }

    /// By few waits, or by reading what may be a library at its first use.
    pub(super) fn may_fail_by_chance(&self, near_miss: f64) -> bool {
        self.obstacle == Some(READS) || self.waits_notably() && self.waiting_share() < near_miss
    }

    pub(super) fn objection(&self) -> Option<&'static str> {
        self.obstacle.or(self.waits_notably().then_some("its server or its client sleeps or waits"))
    }

    /// Runs a whole step.
    pub(super) fn take(sample: &mut Sample, step: usize, arms: usize) -> Result<Self> {
        let (postmaster, whole) = (sample.postmaster(), &sample.steps[step]);
        let mut seen = Self { obstacle: paces_itself(whole), ..Self::default() };
        if let Some(Client::Pgbench(pgbench)) = &whole.client {
            seen.clients = pgbench.clients;
        }
        // The connection that asks this counts too, in the place of the watcher's.
        let has_room = sample.fact(FREE_CONNECTIONS_SQL)?.parse::<u64>()? >= seen.clients;
        let mut watcher = has_room.then(|| sample.open_session()).transpose()?;
        let (mut meter, read_before) = (Meter::new(whole)?, sample.bytes_read_from_disk()?);
        let mut progress = sample.begin(step, 1..=whole.repeat, 1)?;
        let (start, mut gap) = (Instant::now(), SHORTEST_GAP);
        while sample.advance(&mut progress, &mut meter, Instant::now() + gap)? {
            let began = Instant::now();
            let is_still = seen.look_at_processes(postmaster, progress.program(), watcher.as_ref());
            let waits_for_pgduel =
                progress.is_between_repeats() || sample.on(step, |it| it.is_ready())?;
            let sessions = watcher.as_mut().map(|it| it.rows::<Sessions>(SERVER_SQL)).transpose();
            // A crash shows better in the step itself.
            let sessions = sessions.ok().flatten().and_then(|mut it| it.pop()).unwrap_or_default();
            seen.count += 1;
            seen.waits += usize::from(is_still && !waits_for_pgduel || sessions.waiting > 0);
            seen.clients = seen.clients.max(sessions.clients);
            seen.is_parallel |= sessions.workers > 0;
            gap = SHORTEST_GAP.max(GAP_OVER_COST * began.elapsed());
        }
        seen.seconds = start.elapsed().as_secs_f64();
        seen.value = sample.conclude(step, &meter)?.unwrap_or_default();
        let read = sample.bytes_read_from_disk()?.saturating_sub(read_before);
        let obstacle = match &mut watcher {
            // The kernel reads ahead, so no process need be seen waiting.
            _ if read as f64 > NOTABLE_READS_A_SECOND * seen.seconds => Some(READS),
            None => Some("its clients take all connections, so that the trial cannot watch them"),

            Some(watcher) => has_timers(watcher, arms)?
                .then_some("autovacuum or timed checkpoints would go by the wall clock"),
        };
        Ok(Self { obstacle: seen.obstacle.or(obstacle), ..seen })
    }

    /// Whether a process waits for the disk, or all are asleep at once.
    fn look_at_processes(
        &mut self,
        postmaster: Pid,
        program: Option<Pid>,
        watcher: Option<&Session>,
    ) -> bool {
        let helpers = program.map(host::children).unwrap_or_default();
        self.is_parallel |= !helpers.is_empty();
        let mut all: Vec<_> = [postmaster].into_iter().chain(program).chain(helpers).collect();
        all.extend(
            host::children(postmaster)
                .into_iter()
                .filter(|it| Some(*it) != watcher.map(Session::pid)),
        );
        self.processes = self.processes.max(all.len());
        let look = || all.iter().map(|pid| host::activity(*pid)).collect::<Vec<_>>();
        let first = look();
        match first.iter().max() {
            Some(Activity::WaitingForDisk) => true,
            // One may have woken another between the looks at the two.
            Some(Activity::Asleep(_)) => look() == first,
            Some(Activity::Running) | None => false,
        }
    }
}

/// A client that sleeps is not seen while others keep the server busy.
fn paces_itself(step: &Step) -> Option<&'static str> {
    let is_paced = match step.client.as_ref()? {
        Client::Pgbench(pgbench) => {
            let sleeps =
                |text: &Template| String::from(text.clone()).to_lowercase().contains("\\sleep");
            pgbench.has_option("--rate") || pgbench.texts().any(sleeps)
        }
        Client::Shell(_) | Client::Server(_) => false,
        Client::Program(words) => {
            let words: Vec<_> = words.iter().cloned().map(String::from).collect();
            words.first().is_some_and(|name| name == "pgbench")
                && words.iter().any(|word| word.starts_with("-R") || word.starts_with("--rate"))
        }
    };
    is_paced.then_some("its client sleeps or waits")
}

/// Whether a timer would fire during a sample that the arms share, and so more often for the work done.
fn has_timers(session: &mut Session, arms: usize) -> Result<bool> {
    let sql = format!(
        "SELECT pg_catalog.current_setting('autovacuum')::bool OR pg_catalog.current_setting('checkpoint_timeout')::interval \
         < (pg_catalog.clock_timestamp() - pg_catalog.pg_postmaster_start_time()) * {arms} * 1.25"
    );
    Ok(session.value(&sql)? == "t")
}
