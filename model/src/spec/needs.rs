//! `[[needs]]`. The sections that apply at a point add up.

use super::node::{Names, Node, Table};
use super::{Result, params::Grid};
use crate::{bytes, plan::Needs};

const KEYS: [&str; 7] =
    ["relations", "locks", "disk", "memory", "setup_time", "sample_time", "when"];

pub(super) fn read(root: &Table, grid: &Grid, names: &Names) -> Result<Needs> {
    let count = |node: Node| Ok(node.integer(0..=1 << 48, names)? as u64);
    let size = |node: Node| {
        bytes::parse(&node.scalar(names)?.to_string()).map_err(|cause| node.error(cause))
    };
    let time = |node: Node| node.seconds(0.0..=1e12, "such as \"90s\"", names);
    let mut needs = Needs::default();
    for section in root.sections("needs") {
        let table = section.table(&KEYS)?;
        if !grid.applies(&table, names)? {
            continue;
        }
        if let Some(more) = table.read("relations", count)? {
            needs.relations = Some(needs.relations.unwrap_or(0).saturating_add(more));
        }
        let add = |sum: u64, more: Option<u64>| sum.saturating_add(more.unwrap_or(0));
        needs.locks = add(needs.locks, table.read("locks", count)?);
        needs.disk_bytes = add(needs.disk_bytes, table.read("disk", size)?);
        needs.memory_bytes = add(needs.memory_bytes, table.read("memory", size)?);
        needs.setup_seconds += table.read("setup_time", time)?.unwrap_or(0.0);
        if let Some(more) = table.read("sample_time", time)? {
            *needs.sample_seconds.get_or_insert(0.0) += more;
        }
    }
    Ok(needs)
}
