//! Input beyond these sizes is refused. `docs/limits.md` lists them.

const MIB: u64 = 1 << 20;

pub const SPEC_BYTES: u64 = MIB;
pub const PATCH_BYTES: u64 = 16 * MIB;
/// All that one archive, folder or mailbox of patches holds.
pub const BUNDLE_BYTES: u64 = 64 * MIB;
pub const BUNDLE_FILES: usize = 1000;
pub const BUNDLE_DEPTH: usize = 8;
pub const UPLOAD_BYTES: u64 = 512 * MIB;
/// A dump, or another file of a setup.
pub const DATA_BYTES: u64 = 64 * 1024 * MIB;
pub const IMPORT_BYTES: u64 = 4096 * MIB;
pub const UNPACKED_BYTES: u64 = 2048 * MIB;
pub const UNPACKED_FILES: usize = 100_000;
/// A spec with every point and arm spelled out.
pub const PLAN_BYTES: u64 = 16 * MIB;
pub(crate) const POINTS: usize = 1000;
pub(crate) const ARMS: usize = 32;
pub const PAIRS: usize = 1000;
pub const MEASURES: usize = 1000;
pub const HOSTS: usize = 256;
pub(crate) const LAYOUTS: std::ops::RangeInclusive<i64> = 0..=99;
pub(crate) const SLICE_SECONDS: std::ops::RangeInclusive<f64> = 0.001..=1.0;
pub(crate) const NAME_BYTES: usize = 64;
pub const TITLE_BYTES: usize = 200;
pub(crate) const PGBENCH_CLIENTS: i64 = 10_000;
pub(crate) const SESSIONS: i64 = 100_000;
/// In each arm.
pub(crate) const SERVERS: usize = 8;
pub const DELAY_SECONDS: std::ops::RangeInclusive<f64> = 0.0..=10.0;
/// In one sample's timeline.
pub const INTERVALS: usize = 5000;
/// Of a program whose numbers are read.
pub const OUTPUT_BYTES: u64 = 64 * MIB;
pub(crate) const REPEAT: i64 = 1_000_000;
/// With those that warm the step.
pub const AUTO_REPEAT: u64 = 20_000;

/// A size for a message.
pub fn mib(bytes: u64) -> String {
    format!("{} MiB", bytes / MIB)
}

pub(crate) fn plan_too_large() -> String {
    format!(
        "with all its points and arms spelled out, the spec is over the limit of {}",
        mib(PLAN_BYTES)
    )
}

/// Names of arms, agents and labels end up in paths, selectors and table headings.
pub fn check_name(name: &str) -> Result<(), String> {
    let allowed = |c: char| c.is_ascii_alphanumeric() || "-_.+".contains(c);
    let starts_well = name.starts_with(|c: char| c.is_ascii_alphanumeric());
    if starts_well && name.len() <= NAME_BYTES && name.chars().all(allowed) {
        return Ok(());
    }
    Err(format!(
        "{:?} is not a valid name: use up to {NAME_BYTES} ASCII letters, digits and - _ . +, \
         starting with a letter or a digit",
        clip(name, 80)
    ))
}

/// At most about `bytes` of the text, with a mark where it was cut.
pub fn clip(text: &str, bytes: usize) -> String {
    if text.len() <= bytes {
        return text.to_owned();
    }
    format!("{}...", &text[..text.floor_char_boundary(bytes)])
}
