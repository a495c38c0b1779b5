//! `[needs]`.

use super::SpecError;
use super::node::{Names, Node, Table};
use crate::{bytes, plan::Needs};

const KEYS: [&str; 6] = ["relations", "locks", "disk", "memory", "setup_time", "sample_time"];

pub(super) fn read(root: &Table, names: &Names) -> Result<Needs, SpecError> {
    let table = root.table("needs", &KEYS)?;
    let count = |node: Node| Ok(node.integer(0..=i64::from(u32::MAX), names)? as u64);
    let size = |node: Node| {
        bytes::parse(&node.scalar(names)?.to_string()).map_err(|cause| node.error(cause))
    };
    let time = |node: Node| node.seconds(0.0..=1e9, "such as \"90s\"", names);
    Ok(Needs {
        relations: table.read("relations", count)?,
        locks: table.read("locks", count)?.unwrap_or(0),
        disk_bytes: table.read("disk", size)?.unwrap_or(0),
        memory_bytes: table.read("memory", size)?.unwrap_or(0),
        setup_seconds: table.read("setup_time", time)?.unwrap_or(0.0),
        sample_seconds: table.read("sample_time", time)?,
    })
}
