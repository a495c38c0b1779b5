//! Sets what a job's largest point needs against what this host has, before anything is built.

mod demand;
mod installations;
mod largest;
mod locks;

pub(crate) use demand::Demand;
pub(crate) use installations::check_counters;
pub use installations::{check_installations, oldest_version};

use crate::{account::Account, files::Extent, fixture_cache, host, workspace};
use crate::{fault::Blame, journal::Journal, task::Task};
use anyhow::{Context, Result, ensure};
use locks::LockTable;
use nix::sys::resource::{Resource, getrlimit};
use pgduel_model::event::{Fault, Warning};
use pgduel_model::plan::{Plan, Point};
use pgduel_model::{Concern, bytes, describe_params};
use pgduel_source::Cache;
use serde::Serialize;
use std::{path::Path, time::Duration};

/// Below PostgreSQL's default `max_files_per_process`, backends reopen files more often.
const USUAL_OPEN_FILES: u64 = 1000;
/// With a container's default /dev/shm, warning of less would be noise.
const NOTABLE_STATISTICS_BYTES: u64 = 16 << 20;

#[derive(Default, Serialize)]
pub struct Preflight {
    /// Each at the point that comes nearest to its limit.
    resources: Vec<Requirement>,
    /// Without builds, with the fewest and the most pairs.
    seconds: [u64; 2],
    /// False if the spec does not say how long its steps take.
    includes_steps: bool,
    #[serde(skip)]
    pub warnings: Vec<Warning>,
    /// Of a job that does not fit, as in `tables=3400000`.
    #[serde(skip_serializing_if = "Option::is_none")]
    largest_size: Option<String>,
}

#[derive(Serialize)]
struct Requirement {
    name: &'static str,
    needed: u64,
    available: u64,
    fits: bool,
    #[serde(skip)]
    is_in_bytes: bool,
    #[serde(skip)]
    remedy: &'static str,
    #[serde(skip)]
    point: String,
}

struct Capacity {
    /// With the fixture cache, which gives way.
    room: Extent,
    memory: u64,
    dynamic_shared_bytes: u64,
    open_files: u64,
    is_throttled: bool,
    /// By arm, for the size of its lock table.
    versions: Vec<u32>,
}

impl Capacity {
    fn here(
        dir: &Path,
        account: &Account,
        memory_limit: Option<u64>,
        versions: Vec<u32>,
    ) -> Result<Self> {
        let free = host::room(dir).with_context(|| format!("cannot size up {}", dir.display()))?;
        let cached = account
            .acting(|| Ok(fixture_cache::extent(&workspace::home(dir, account), |_| true)))?;
        let dynamic =
            host::SHARED_MEMORY_FOLDER.and_then(|folder| host::room(Path::new(folder)).ok());
        Ok(Self {
            room: [free, cached].into_iter().sum(),
            memory: host::memory()
                .map_or(u64::MAX, |it| it.total)
                .min(memory_limit.unwrap_or(u64::MAX)),
            dynamic_shared_bytes: dynamic.map_or(u64::MAX, |room| room.bytes),
            open_files: getrlimit(Resource::RLIMIT_NOFILE)?.0,
            is_throttled: host::is_throttled(),
            versions,
        })
    }
}

/// Tells the journal what the task will need, and refuses one that cannot fit.
pub(crate) fn check(task: &Task, journal: &Journal) -> Result<()> {
    let versions = locks::versions(&task.plan, &task.cache, &task.account);
    let capacity = Capacity::here(&task.dir, &task.account, task.memory_bytes, versions)?;
    let of_others = (0..task.plan.points.len()).filter(|index| !task.has_point(*index));
    let left_out: Vec<_> = of_others.chain(task.resume.finished_points.iter().copied()).collect();
    let preflight = Preflight::of(&task.plan, &left_out, &capacity);
    journal.log(preflight.to_text());
    preflight.warnings.iter().for_each(|warning| journal.warn(warning.clone()));
    preflight.verdict().blame(Fault::Host)
}

impl Preflight {
    /// For a job that `run` would take with its default account, and with at most so many bytes of memory.
    pub fn within(plan: &Plan, dir: &Path, memory: Option<u64>) -> Result<Self> {
        let account = Account::choose(None)?;
        let versions = locks::versions(plan, &Cache::open(dir)?, &account);
        Ok(Self::of(plan, &[], &Capacity::here(dir, &account, memory, versions)?))
    }

    fn of(plan: &Plan, finished: &[usize], capacity: &Capacity) -> Self {
        let mut pending: Vec<_> = (plan.points.iter().enumerate())
            .filter_map(|(index, point)| (!finished.contains(&index)).then_some(point))
            .collect();
        pending.sort_by_key(|point| std::cmp::Reverse(point.size()));
        let mut preflight = Self::of_points(plan, &pending, capacity);
        if !preflight.fits() {
            let fits = |point: &Point| Self::of_points(plan, &[point], capacity).fits();
            preflight.largest_size = largest::size(plan, &pending, fits);
        }
        preflight
    }

    fn of_points(plan: &Plan, points: &[&Point], capacity: &Capacity) -> Self {
        let mut preflight = Self { includes_steps: true, ..Self::default() };
        for point in points {
            preflight.add(point, &Demand::of(plan, point), capacity);
        }
        preflight
    }

    fn fits(&self) -> bool {
        self.resources.iter().all(|resource| resource.fits)
    }

    fn add(&mut self, point: &Point, demand: &Demand, host: &Capacity) {
        const DISK: &str =
            "Choose a smaller size or another --dir; --method alternate needs fewer copies.";
        const MEMORY: &str =
            "Choose a smaller size, or lower shared_buffers or max_locks_per_transaction.";
        const LOCKS: &str = "Raise max_locks_per_transaction.";
        let arms = point.workloads.iter().zip(&host.versions);
        let tables: Vec<_> =
            arms.map(|(it, version)| LockTable::of(&it.settings_of(0), *version)).collect();
        let of_locks =
            tables.iter().map(|it| ("lock table", demand.locks, it.slots, it.slack, false, LOCKS));
        let of_files =
            ("open files", demand.open_files, host.open_files, 0, false, "Raise `ulimit -n`.");
        let of_room = [
            ("disk", demand.room.bytes, host.room.bytes, 0, true, DISK),
            ("inodes", demand.room.files, host.room.files, 0, false, DISK),
            ("memory", demand.memory_bytes, host.memory, 0, true, MEMORY),
            ("shared memory", demand.shared_bytes, host.memory, 0, true, MEMORY),
        ];
        for (name, needed, available, slack, is_in_bytes, remedy) in
            of_room.into_iter().chain(of_locks).chain([of_files])
        {
            let fits = needed <= available.saturating_add(slack);
            let point = describe_params(&point.params);
            let new = Requirement { name, needed, available, fits, is_in_bytes, remedy, point };
            match self.resources.iter_mut().find(|known| known.name == name) {
                Some(known) if new.strain() > known.strain() => *known = new,
                Some(_) => {}
                None => self.resources.push(new),
            }
        }
        self.warn_of(demand, host, tables.iter().map(|it| it.slots).min().unwrap_or(0));
        let rounds = [point.sampling.all_looks()[0].pairs, point.sampling.pairs.most()];
        for (seconds, rounds) in self.seconds.iter_mut().zip(rounds) {
            *seconds = seconds.saturating_add(
                (demand.fixture_seconds + rounds as f64 * demand.round_seconds).ceil() as u64,
            );
        }
        self.includes_steps &= point.needs.sample_seconds.is_some();
    }

    /// Of what may still work. The largest point comes first, and so gives the numbers.
    fn warn_of(&mut self, demand: &Demand, host: &Capacity, lock_slots: u64) {
        let mut warn = |holds: bool, concern: Concern, message: String| {
            if holds && self.warnings.iter().all(|warning| warning.code != concern.code()) {
                self.warnings.push(concern.warning(message));
            }
        };
        let throttled = "pgduel was started as background work, which macOS throttles and may keep on efficiency cores.";
        warn(host.is_throttled, Concern::Throttled, throttled.into());
        let resident = demand.memory_bytes.saturating_add(demand.folder_bytes);
        let [takes, has] = [resident, host.memory].map(bytes::show);
        let message = format!("A server and its data take about {takes}, and this host has {has}.");
        warn(resident > host.memory, Concern::MemoryTight, message);

        let (statistics, shm) = (demand.statistics_bytes, host.dynamic_shared_bytes);
        let [takes, has] = [statistics, shm].map(bytes::show);
        let message = format!(
            "Statistics on every relation would take about {takes} of /dev/shm, which has {has}."
        );
        warn(statistics > shm.max(NOTABLE_STATISTICS_BYTES), Concern::ShmSmall, message);

        let (locks, files) = (demand.locks, host.open_files);
        let message = format!(
            "A transaction takes {locks} locks, and the lock table is sized for {lock_slots}."
        );
        warn(locks > lock_slots, Concern::LockTableTight, message);
        let message = format!(
            "A process may open only {files} files, so backends reopen them more often than usual."
        );
        warn(files < USUAL_OPEN_FILES, Concern::FewOpenFiles, message);
    }

    /// Refuses a job that cannot fit, with the numbers.
    pub fn verdict(&self) -> Result<()> {
        let short = self.resources.iter().filter(|resource| !resource.fits);
        let largest = self.largest_size.iter();
        let lines: Vec<_> = short
            .map(|it| {
                let at =
                    if it.point.is_empty() { String::new() } else { format!(", at {}", it.point) };
                format!("  {}{at}. {}", it.describe(), it.remedy)
            })
            .chain(largest.map(|size| format!("The largest size that fits is about {size}.")))
            .collect();
        ensure!(lines.is_empty(), "the job does not fit on this host:\n{}", lines.join("\n"));
        Ok(())
    }

    pub fn to_text(&self) -> String {
        let mut times = self.seconds.map(rounded).to_vec();
        times.dedup();
        let time = match self.includes_steps {
            true => format!("roughly {}, plus builds and cross-checks", times.join(" to ")),
            false => format!(
                "unknown until the steps have run; without them and without builds, at least {}",
                times[0]
            ),
        };
        let lines = self.resources.iter().map(|resource| format!("\n  {}", resource.describe()));
        format!("preflight:{}\n  time: {time}", lines.collect::<String>())
    }
}

impl Requirement {
    fn strain(&self) -> (bool, f64) {
        (!self.fits, self.needed as f64 / self.available.max(1) as f64)
    }

    fn describe(&self) -> String {
        let show = |amount| match amount {
            u64::MAX => "no limit".into(),
            _ if self.is_in_bytes => bytes::show(amount),
            _ => amount.to_string(),
        };
        format!("{}: needs {}, has {}", self.name, show(self.needed), show(self.available))
    }
}

fn rounded(seconds: u64) -> String {
    const DAY: u64 = 86_400;
    match [DAY, 3600, 60].into_iter().find(|step| seconds >= 5 * step).unwrap_or(10) {
        // humantime's months are no whole number of days, which would bring the seconds back.
        DAY => format!("{} days", seconds.div_ceil(DAY)),
        step => humantime::format_duration(Duration::from_secs(seconds.next_multiple_of(step)))
            .to_string(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_only_just_fits_is_named() {
        let codes = |host: &Capacity| {
            let demand = Demand {
                memory_bytes: 90,
                folder_bytes: 20,
                statistics_bytes: 1 << 30,
                ..Demand::default()
            };
            let mut preflight = Preflight::default();
            preflight.warn_of(&demand, host, 0);
            preflight.warnings.into_iter().map(|it| it.code).collect::<Vec<_>>()
        };
        let host = |memory, dynamic_shared_bytes, open_files, is_throttled| Capacity {
            room: Extent::default(),
            versions: Vec::new(),
            memory,
            dynamic_shared_bytes,
            open_files,
            is_throttled,
        };
        assert_eq!(codes(&host(110, 1 << 30, 1024, false)), [""; 0]);
        assert_eq!(
            codes(&host(100, 64 << 20, 256, true)),
            ["throttled", "memory-tight", "shm-small", "few-open-files"]
        );
    }

    #[test]
    fn estimate_is_no_finer_than_a_guess_deserves() {
        let rounded = [41, 4403, 20_000, 3_750_000].map(super::rounded);
        assert_eq!(rounded, ["50s", "1h 14m", "6h", "44 days"]);
    }
}
