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

/// Drops a byte order mark, and converts the UTF-16 that Windows tools write.
pub(crate) fn without_bom(bytes: Vec<u8>) -> Vec<u8> {
    let from_utf16 = |rest: &[u8], unit: fn([u8; 2]) -> u16| {
        let units: Vec<_> = rest.as_chunks().0.iter().copied().map(unit).collect();
        String::from_utf16_lossy(&units).into_bytes()
    };
    match &bytes[..] {
        [0xef, 0xbb, 0xbf, rest @ ..] => rest.to_vec(),
        [0xff, 0xfe, rest @ ..] => from_utf16(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => from_utf16(rest, u16::from_be_bytes),
        _ => bytes,
    }
}

/// A shell leaves the tilde in NAME=~/path alone, and a spec has no shell.
pub fn expand_home(text: &str) -> PathBuf {
    text.strip_prefix("~/")
        .zip(std::env::home_dir())
        .map_or(text.into(), |(rest, home)| home.join(rest))
}

/// Reads a spec or an SQL file.
pub fn read_text(path: &Path) -> Result<String> {
    String::from_utf8(without_bom(read_limited(path, limits::SPEC_BYTES)?)).map_err(|error| {
        let valid = &error.as_bytes()[..error.utf8_error().valid_up_to()];
        let line = valid.split(|byte| *byte == b'\n').count();
        anyhow::anyhow!("{}:{line}: this is not UTF-8 text; save the file as UTF-8", path.display())
    })
}
