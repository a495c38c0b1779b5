//! Glimpses of a whole arm while it runs alone. They show whether it would go on by itself while stopped.

use crate::host::{self, Activity};
use crate::postgres::{Queries, Session};
use crate::{arm::Arm, pass::NOTABLE_READS_A_SECOND};
use anyhow::Result;
use pgduel_model::Template;
use pgduel_model::plan::Action;
use serde::Deserialize;
use std::time::{Duration, Instant};

const SHORTEST_GAP: Duration = Duration::from_millis(2);
/// A gap is at least so many times as long as a glimpse.
const GAP_OVER_COST: u32 = 4;
/// A greater share of waits would show in a result. A single one may be chance.
const NOTABLE_WAITS: f64 = 0.02;

/// Of a step's time. With more, the idle sessions would work in another arm's turn.
const NOTABLE_IDLE_CPU: f64 = 0.01;

const READS: &str = "it reads from the disk";

/// A worker has no client's port.
const SERVER_SQL: &str = "SELECT count(client_port) AS clients, count(*) FILTER (WHERE client_port IS NULL) AS workers, \
     count(*) FILTER (WHERE wait_event_type = 'Timeout' AND wait_event <> 'SpinDelay' OR wait_event ~ 'Sync$') AS waiting \
     FROM pg_catalog.pg_stat_get_activity(NULL) WHERE pid <> pg_catalog.pg_backend_pid() \
     AND pid NOT IN (SELECT pid FROM pg_catalog.pg_stat_get_wal_senders()) \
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

    pub(super) fn has_waited(&self) -> bool {
        self.obstacle == Some(READS) || self.waits_notably()
    }

    /// By few waits, or by reading what may be a library at its first use.
    pub(super) fn may_fail_by_chance(&self, near_miss: f64) -> bool {
        self.obstacle == Some(READS) || self.waits_notably() && self.waiting_share() < near_miss
    }

    pub(super) fn objection(&self) -> Option<&'static str> {
        self.obstacle.or(self.waits_notably().then_some("its server or its client sleeps or waits"))
    }
}

/// Takes the glimpses of one step.
pub(super) struct Glimpser {
    step: usize,
    seen: Glimpses,
    watcher: Option<Session>,
    /// On the other servers.
    elsewhere: Vec<Session>,
    read_before: u64,
    idle_cpu_before: Duration,
    start: Instant,
    next: Instant,
}

impl Glimpser {
    pub(super) fn begin(arm: &mut Arm, step: usize) -> Result<Self> {
        let clients = arm.steps[step].pgbench().map_or(0, |it| it.clients);
        let seen = Glimpses {
            obstacle: paces_itself(&arm.steps[step].action),
            clients,
            is_parallel: arm.is_busy(),
            ..Glimpses::default()
        };
        // The connection that asks this counts too, in the place of the watcher's.
        let has_room = arm
            .at(step, |arm| Ok(arm.ask(step, FREE_CONNECTIONS_SQL)?.parse::<u64>()? >= clients))?;
        let watcher = has_room.then(|| arm.open_session(step)).transpose()?;
        let (elsewhere, idle_cpu_before) =
            (arm.open_sessions_elsewhere(step), arm.cpu_of_idle_sessions());
        let (read_before, start) = (arm.bytes_read_from_disk()?, Instant::now());
        Ok(Self {
            step,
            seen,
            watcher,
            elsewhere,
            read_before,
            idle_cpu_before,
            start,
            next: start + SHORTEST_GAP,
        })
    }

    pub(super) fn next(&self) -> Instant {
        self.next
    }

    /// If one is due. `is_idle` where nothing of the step is under way.
    pub(super) fn glimpse(&mut self, arm: &mut Arm, is_idle: bool) -> Result<()> {
        let began = Instant::now();
        if began < self.next {
            return Ok(());
        }
        let is_still = self.look_at_processes(arm);
        let waits_for_pgduel = is_idle || arm.on(self.step, |it| it.is_ready())?;
        // A crash shows better in the step itself.
        let ask =
            |it: &mut Session| it.rows::<Sessions>(SERVER_SQL).ok().and_then(|mut it| it.pop());
        let sessions = self.watcher.as_mut().and_then(ask).unwrap_or_default();
        let waiting: u64 = self.elsewhere.iter_mut().filter_map(ask).map(|it| it.waiting).sum();
        self.seen.count += 1;
        self.seen.waits +=
            usize::from(is_still && !waits_for_pgduel || sessions.waiting + waiting > 0);
        self.seen.clients = self.seen.clients.max(sessions.clients);
        self.seen.is_parallel |= sessions.workers > 0;
        self.next = Instant::now() + SHORTEST_GAP.max(GAP_OVER_COST * began.elapsed());
        Ok(())
    }

    pub(super) fn finish(mut self, arm: &Arm, value: Option<f64>) -> Result<Glimpses> {
        let seconds = self.start.elapsed().as_secs_f64();
        let read = arm.bytes_read_from_disk()?.saturating_sub(self.read_before);
        let idle_cpu = arm.cpu_of_idle_sessions().saturating_sub(self.idle_cpu_before);
        let obstacle = match &mut self.watcher {
            _ if idle_cpu.as_secs_f64() > NOTABLE_IDLE_CPU * seconds => {
                Some("its idle sessions do part of the work")
            }
            // The kernel reads ahead, so no process need be seen waiting.
            _ if read as f64 > NOTABLE_READS_A_SECOND * seconds => Some(READS),
            None => Some("its clients take all connections, so that the trial cannot watch them"),
            Some(watcher) => self
                .elsewhere
                .iter_mut()
                .chain([watcher])
                .try_fold(false, |has, it| {
                    has_timers(it, arm.context.arms.len()).map(|own| has || own)
                })?
                .then_some("autovacuum or timed checkpoints would go by the wall clock"),
        };
        let obstacle = self.seen.obstacle.or(obstacle);
        Ok(Glimpses { obstacle, seconds, value: value.unwrap_or_default(), ..self.seen })
    }

    /// Whether a process waits for the disk, or all are asleep at once.
    fn look_at_processes(&mut self, arm: &Arm) -> bool {
        let clients = arm.client_leaders();
        let helpers: Vec<_> = clients.iter().flat_map(|client| host::children(*client)).collect();
        self.seen.is_parallel |= !helpers.is_empty();
        let mut all = [arm.server_processes(), clients, helpers].concat();
        all.retain(|it| self.watcher.iter().chain(&self.elsewhere).all(|own| own.pid() != *it));
        self.seen.processes = self.seen.processes.max(all.len());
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
pub(super) fn paces_itself(action: &Action) -> Option<&'static str> {
    let is_paced = match action {
        Action::Pgbench(pgbench) => {
            let sleeps =
                |text: &Template| String::from(text.clone()).to_lowercase().contains("\\sleep");
            pgbench.has_option("--rate") || pgbench.texts().any(sleeps)
        }
        Action::Program(words) => {
            let words: Vec<_> = words.iter().cloned().map(String::from).collect();
            words.first().is_some_and(|name| name == "pgbench")
                && words.iter().any(|word| word.starts_with("-R") || word.starts_with("--rate"))
        }
        _ => false,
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
