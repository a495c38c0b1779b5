//! Reads the files that users name.

use anyhow::{Context, Result, ensure};
use pgduel_model::limits::{self, BUNDLE_FILES};
use std::path::{Path, PathBuf};
use std::{fmt::Display, fs::File, io::Read};

pub(crate) fn check_size(name: impl Display, bytes: u64, limit: u64) -> Result<()> {
    ensure!(bytes <= limit, "{name} is over the limit of {}", limits::mib(limit));
    Ok(())
}

pub(crate) fn read_limited(path: &Path, limit: u64) -> Result<Vec<u8>> {
    let name = path.display().to_string();
    take_limited(File::open(path).with_context(|| format!("cannot read {name}"))?, limit, &name)
}

pub(crate) fn take_limited(input: impl Read, limit: u64, name: &str) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    input.take(limit + 1).read_to_end(&mut bytes).with_context(|| format!("cannot read {name}"))?;
    check_size(name, bytes.len() as u64, limit)?;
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

/// The files that a path or a pattern stands for, by name. A folder stands for those in it that have
/// the extension. Hidden files, such as an editor's, match only where the dot is written.
pub(crate) fn matching(base: &Path, text: &str, extension: Option<&str>) -> Result<Vec<PathBuf>> {
    let (given, escaped) =
        (expand_home(text), |path: &Path| glob::Pattern::escape(&path.to_string_lossy()));
    let path = base.join(&given);
    let pattern = match path.metadata() {
        Ok(found) if found.is_dir() => {
            Path::new(&escaped(&path)).join(extension.map_or("*".into(), |it| format!("*.{it}")))
        }
        Ok(_) => return Ok(vec![path]),
        Err(_) => Path::new(&escaped(base)).join(given),
    };
    let options = glob::MatchOptions {
        case_sensitive: !path.is_dir(),
        require_literal_separator: true,
        require_literal_leading_dot: true,
    };
    let found = glob::glob_with(&pattern.to_string_lossy(), options)
        .with_context(|| format!("cannot read the pattern {text}"))?;
    let files = found.filter(|it| !it.as_ref().is_ok_and(|path| path.is_dir()));
    let files = files.take(BUNDLE_FILES + 1).collect::<Result<Vec<_>, _>>()?;
    ensure!(!files.is_empty(), "no file matches {}", pattern.display());
    ensure!(files.len() <= BUNDLE_FILES, "{text} stands for over {BUNDLE_FILES} files");
    Ok(files)
}

/// Reads a spec or an SQL file.
pub fn read_text(path: &Path) -> Result<String> {
    String::from_utf8(decoded(&read_limited(path, limits::SPEC_BYTES)?)).map_err(|error| {
        let valid = &error.as_bytes()[..error.utf8_error().valid_up_to()];
        let line = valid.split(|byte| *byte == b'\n').count();
        anyhow::anyhow!("{}:{line}: this is not UTF-8 text; save the file as UTF-8", path.display())
    })
}
