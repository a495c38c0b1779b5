//! What a point takes, worked out from its spec. `docs/figures.md` has the measurements behind the constants.

use super::locks::{LockTable, number};
use crate::files::Extent;
use pgduel_model::plan::{Action, Method, Plan, Point, Settings, Share, Stage, Step, Workload};
use pgduel_model::{bytes, sql};

const MB: u64 = 1 << 20;
/// What initdb leaves.
const EMPTY_CLUSTER: Extent = Extent { bytes: 40 * MB, files: 1000 };
/// A table without columns, in the catalogs and their indexes.
const RELATION_BYTES: u64 = 2450;
const RELATION_SECONDS: f64 = 100e-6;
/// To copy a relation's file, and to remove the copy.
const COPY_SECONDS: f64 = 50e-6;
const RESET_SECONDS: f64 = 5e-6;
/// To start and stop a server.
const SAMPLE_SECONDS: f64 = 0.3;
/// On 18, where a process's fast-path locks grow with the table. Older versions take up to a tenth less.
const LOCK_BYTES: u64 = 420;
/// The shared memory that follows neither buffers nor locks.
const OTHER_SHARED_BYTES: u64 = 22 * MB;
/// A buffer's descriptor, and its entry in the lookup table.
const BUFFER_OVERHEAD: u64 = 140;
/// A relation's entry in the shared statistics.
const STATISTICS_BYTES: u64 = 400;
/// What an idle session's backend keeps for itself.
const SESSION_BYTES: u64 = 3 * MB / 2;
/// A server refuses to start with fewer.
const MIN_OPEN_FILES: u64 = 64;

#[derive(Default)]
pub(crate) struct Demand {
    /// The fixtures and their working copies.
    pub room: Extent,
    pub(super) folder_bytes: u64,
    /// Of the largest arm.
    pub(super) shared_bytes: u64,
    pub memory_bytes: u64,
    pub(super) statistics_bytes: u64,
    pub(super) locks: u64,
    pub(super) open_files: u64,
    /// Of one run of the setup.
    pub setup_seconds: f64,
    pub(super) fixture_seconds: f64,
    pub(super) round_seconds: f64,
}

impl Demand {
    pub(crate) fn of(plan: &Plan, point: &Point) -> Self {
        let (needs, arms) = (&point.needs, plan.arms.len() as u64);
        let made = count_created(point, |_| true);
        let relations = needs.relations.unwrap_or(made);
        let files = relations.saturating_sub(count_created(point, has_no_file));
        let data = point.setup.iter().flat_map(Stage::data);
        let data_bytes = data.map(|file| file.bytes).fold(0, u64::saturating_add);
        let servers = point.servers().len() as u64;
        // The setup's stages count once, whichever server they run on, and again in each standby.
        let with_standbys = 1 + servers - point.servers().roots().count() as u64;
        let folder_bytes = (relations.saturating_mul(RELATION_BYTES).saturating_mul(with_standbys))
            .saturating_add(
                needs
                    .disk_bytes
                    .saturating_mul(servers)
                    .max(data_bytes.saturating_mul(with_standbys)),
            )
            .saturating_add(EMPTY_CLUSTER.bytes * servers);
        let files =
            files.saturating_mul(with_standbys).saturating_add(EMPTY_CLUSTER.files * (servers - 1));
        let fixtures = fewest_fixtures(plan);
        let is_one_at_a_time =
            matches!(point.sampling.method, Some(Method::Alternate | Method::Pacer));
        let copies = if is_one_at_a_time { fixtures } else { arms };
        let settings = point.workloads.iter().flat_map(Workload::settings_by_server);
        let wal = settings.map(|all| size(&all, "max_wal_size", MB, 1024 * MB)).max().unwrap_or(0);
        let wal = wal.min(folder_bytes - EMPTY_CLUSTER.bytes);
        let of_all_servers = |workload: &Workload| {
            workload.settings_by_server().map(|it| shared_memory(&it)).fold(0, u64::saturating_add)
        };
        let shared_bytes = point.workloads.iter().map(of_all_servers).max().unwrap_or(0);
        let sessions =
            || point.workloads.iter().map(|it| it.steps.iter().map(sessions_of).sum::<u64>());
        let pgbenches = || point.workloads[0].steps.iter().filter_map(|step| step.action.pgbench());
        let (count, steps) = (files as f64, needs.sample_seconds.unwrap_or(0.0));
        let setup_seconds = made as f64 * RELATION_SECONDS + needs.setup_seconds;
        Self {
            room: Extent {
                bytes: folder_bytes
                    .saturating_mul(fixtures + copies)
                    .saturating_add(wal.saturating_mul(copies)),
                files: files.saturating_add(EMPTY_CLUSTER.files).saturating_mul(fixtures + copies),
            },
            folder_bytes,
            shared_bytes,
            memory_bytes: shared_bytes
                .saturating_add(needs.memory_bytes)
                .saturating_add(sessions().max().unwrap_or(0) * SESSION_BYTES),
            statistics_bytes: relations.saturating_mul(STATISTICS_BYTES),
            locks: needs.locks,
            open_files: pgbenches()
                .map(|it| it.clients.saturating_add(3))
                .fold(MIN_OPEN_FILES + sessions().sum::<u64>(), u64::max),
            setup_seconds,
            fixture_seconds: fixtures as f64 * setup_seconds + copies as f64 * count * COPY_SECONDS,
            round_seconds: arms as f64 * (SAMPLE_SECONDS + count * RESET_SECONDS + steps),
        }
    }
}

fn sessions_of(step: &Step) -> u64 {
    if let Action::Sessions { count, .. } = step.action { count } else { 0 }
}

fn has_no_file(statement: &str) -> bool {
    let words = sql::words(statement);
    words.iter().take(4).any(|it| it == "foreign" || it == "view")
        && !words.iter().take(2).any(|it| it == "materialized")
        || words.windows(3).any(|it| it == [")", "partition", "by"])
}

/// A lower bound: it misses what functions create, and the indexes that constraints imply.
fn count_created(point: &Point, is_counted: fn(&str) -> bool) -> u64 {
    let of_stage = |stage: &Stage| {
        let [first, second] =
            [1, 2].map(|counter| sql::statements(stage.sql(), counter).unwrap_or_default());
        let creates = |it: &&String| {
            sql::creates(it, &["table", "index", "sequence", "view"]) && is_counted(it)
        };
        let (created, dropped) = (
            first.iter().filter(creates),
            first.iter().filter(|it| sql::starts_with(it, &["drop"])),
        );
        // The same names each time make the same relations.
        let times = if first == second { stage.times.min(1) } else { stage.times };
        times.saturating_mul(created.count().saturating_sub(dropped.count()) as u64)
    };
    point.setup.iter().map(of_stage).fold(0, u64::saturating_add)
}

/// Whether arms of one source may share shows only once they have run the setup.
fn fewest_fixtures(plan: &Plan) -> u64 {
    let kinds: Vec<_> = plan.arms.iter().map(|arm| &arm.source).collect();
    match plan.share {
        Share::Always => 1,
        Share::Never => kinds.len() as u64,
        Share::Auto => {
            (0..kinds.len()).filter(|arm| !kinds[..*arm].contains(&kinds[*arm])).count() as u64
        }
    }
}

/// A bare number counts `unit`s.
fn size(settings: &Settings, name: &str, unit: u64, default: u64) -> u64 {
    let with_unit = || bytes::parse(&settings.get(name)?.value).ok();
    number(settings, name)
        .map(|count| count.saturating_mul(unit))
        .or_else(with_unit)
        .unwrap_or(default)
}

fn shared_memory(settings: &Settings) -> u64 {
    let buffers = size(settings, "shared_buffers", 8192, 128 * MB);
    // The newest version's is the largest.
    let locks = LockTable::of(settings, u32::MAX).slots;
    [buffers, buffers / 8192 * BUFFER_OVERHEAD, locks.saturating_mul(LOCK_BYTES)]
        .into_iter()
        .fold(OTHER_SHARED_BYTES, u64::saturating_add)
}
