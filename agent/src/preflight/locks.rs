//! How many locks a server can hold, by its version and its settings.

use crate::account::Account;
use pgduel_model::plan::{Plan, Settings};
use pgduel_source::Cache;

/// From here on the table cannot grow, and its default size is twice as large.
const FIXED_FROM: u32 = 19;
/// Before that it can take about as much again, and this many more, from spare shared memory.
const SPARE_LOCKS: u64 = 20_000;
/// Stands in for an unknown version, since it holds the most.
const ROOMIEST: u32 = 18;

pub(super) struct LockTable {
    /// What it is sized for.
    pub slots: u64,
    /// How many more may fit.
    pub slack: u64,
}

impl LockTable {
    pub(super) fn of(settings: &Settings, version: u32) -> Self {
        let setting = |name, default| number(settings, name).unwrap_or(default);
        let processes = [
            setting("max_connections", 100),
            setting("max_prepared_transactions", 0),
            setting("max_worker_processes", 8),
            if version < 12 { 0 } else { setting("max_wal_senders", 10) },
            match version {
                ..18 => setting("autovacuum_max_workers", 3),
                18.. => setting("autovacuum_worker_slots", 16),
            },
            // The autovacuum launcher, and later the slot synchroniser.
            if version < 17 { 1 } else { 2 },
        ];
        let is_fixed = version >= FIXED_FROM;
        let each = setting("max_locks_per_transaction", if is_fixed { 128 } else { 64 });
        let slots = processes.into_iter().fold(0, u64::saturating_add).saturating_mul(each);
        Self { slots, slack: if is_fixed { 0 } else { slots.saturating_add(SPARE_LOCKS) } }
    }
}

/// The major version of each arm, or else one that is never refused.
pub(super) fn versions(plan: &Plan, cache: &Cache, account: &Account) -> Vec<u32> {
    let version = |arm| super::installations::major_version(arm, cache, account);
    plan.arms.iter().map(|arm| version(arm).unwrap_or(ROOMIEST)).collect()
}

pub(super) fn number(settings: &Settings, name: &str) -> Option<u64> {
    settings.get(name)?.value.trim().parse().ok()
}

#[cfg(test)]
mod tests {
    #[test]
    fn default_table_is_that_of_each_version() {
        let slots = [9, 11, 12, 16, 17, 18, 19]
            .map(|it| super::LockTable::of(&Default::default(), it).slots);
        assert_eq!(slots, [7168, 7168, 7808, 7808, 7872, 8704, 17408]);
    }
}
