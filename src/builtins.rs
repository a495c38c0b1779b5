//! The benchmarks that are part of the binary.

use crate::{library, output::bad_input};
use pgduel_model::did_you_mean;

pub(crate) const ALL: [(&str, &str); 18] = [
    ("analytics", include_str!("../benchmarks/analytics.toml")),
    ("backend-memory", include_str!("../benchmarks/backend-memory.toml")),
    ("cold-scan", include_str!("../benchmarks/cold-scan.toml")),
    ("create-tables", include_str!("../benchmarks/create-tables.toml")),
    ("drop-tables", include_str!("../benchmarks/drop-tables.toml")),
    ("first-query", include_str!("../benchmarks/first-query.toml")),
    ("grant-revoke", include_str!("../benchmarks/grant-revoke.toml")),
    ("idle-connections", include_str!("../benchmarks/idle-connections.toml")),
    ("information-schema", include_str!("../benchmarks/information-schema.toml")),
    ("logical-apply", include_str!("../benchmarks/logical-apply.toml")),
    ("notify", include_str!("../benchmarks/notify.toml")),
    ("oltp", include_str!("../benchmarks/oltp.toml")),
    ("pgbench-partitions", include_str!("../benchmarks/pgbench-partitions.toml")),
    ("recovery", include_str!("../benchmarks/recovery.toml")),
    ("round-trips", include_str!("../benchmarks/round-trips.toml")),
    ("standby-replay", include_str!("../benchmarks/standby-replay.toml")),
    ("vacuum-scan", include_str!("../benchmarks/vacuum-scan.toml")),
    ("wal-volume", include_str!("../benchmarks/wal-volume.toml")),
];

pub(crate) const KNOWN_ANSWERS: &str = "known-answers";

/// Not listed, since they compare nothing of interest.
const OF_CALIBRATE: [(&str, &str); 2] = [
    (crate::cli::CALIBRATION, include_str!("../benchmarks/calibration.toml")),
    (KNOWN_ANSWERS, include_str!("../benchmarks/known-answers.toml")),
];

/// Of a benchmark, or of a part of the library.
pub(crate) fn spec(name: &str) -> anyhow::Result<String> {
    let found = ALL
        .iter()
        .chain(&OF_CALIBRATE)
        .find(|(builtin, _)| *builtin == name)
        .map(|(_, spec)| (*spec).to_owned());
    let of_library = || {
        let workloads = Some(library::named(name)).filter(|it| !it.is_empty())?;
        let since = workloads.iter().map(|it| it.since).max()?;
        let spec = library::spec(name, &workloads, 1);
        Some(format!("# It runs from PostgreSQL {since} on.\n{spec}"))
    };
    found.or_else(of_library).ok_or_else(|| {
        let is_file = std::path::Path::new(name).is_file();
        let hint = if is_file {
            format!("; for the file, write ./{name}")
        } else if name.contains('/') {
            did_you_mean(name, library::in_detail().map(|it| &it.name))
        } else {
            did_you_mean(name, ALL.map(|(name, _)| name))
        };
        bad_input(format!("there is no built-in benchmark `{name}`{hint}"))
    })
}
