//! Reads the files that users name.

use anyhow::{Context, Result, bail};
use pgduel_model::limits;
use std::path::{Path, PathBuf};
use std::{fs::File, io::Read};

pub(crate) fn read_limited(path: &Path, limit: u64) -> Result<Vec<u8>> {
    let name = path.display().to_string();
    take_limited(File::open(path).with_context(|| format!("cannot read {name}"))?, limit, &name)
}

pub(crate) fn take_limited(input: impl Read, limit: u64, name: &str) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if input
        .take(limit + 1)
        .read_to_end(&mut bytes)
        .with_context(|| format!("cannot read {name}"))? as u64
        > limit
    {
        bail!("{name} is over the limit of {}", limits::mib(limit));
    }
    Ok(bytes)
}

pub(crate) fn decoded(bytes: &[u8]) -> Vec<u8> {
    let mut text = Vec::new();
    pgduel_model::decoded(bytes).read_to_end(&mut text).expect("memory can always be read");
    text
}

/// A shell leaves the tilde in NAME=~/path alone, and a spec has no shell.
pub fn expand_home(text: &str) -> PathBuf {
    text.strip_prefix("~/")
        .zip(std::env::home_dir())
        .map_or(text.into(), |(rest, home)| home.join(rest))
}

/// Reads a spec or an SQL file.
pub fn read_text(path: &Path) -> Result<String> {
    String::from_utf8(decoded(&read_limited(path, limits::SPEC_BYTES)?)).map_err(|error| {
        let valid = &error.as_bytes()[..error.utf8_error().valid_up_to()];
        let line = valid.split(|byte| *byte == b'\n').count();
        anyhow::anyhow!("{}:{line}: this is not UTF-8 text; save the file as UTF-8", path.display())
    })
}
