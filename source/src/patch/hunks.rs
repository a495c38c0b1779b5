//! Places one file's hunks with the `patch` program.

use super::{Error, parse::FileDiff};

use anyhow::{Context, Result, bail};
use std::process::{Command, Stdio};
use std::{fs, path::PathBuf, sync::LazyLock};

/// The default of both GNU and BSD patch.
const MAX_FUZZ: u8 = 2;
const REVERSED: &str = "-R";
const ANY_WHITESPACE: &str = "-l";

/// Homebrew names GNU's `gpatch`, and launchd's PATH lacks Homebrew.
static PROGRAM: LazyLock<PathBuf> = LazyLock::new(|| {
    let names = ["gpatch", "/opt/homebrew/bin/gpatch", "/usr/local/bin/gpatch"];
    names.into_iter().find_map(|name| which::which(name).ok()).unwrap_or_else(|| "patch".into())
});

/// BSD's may keep quiet about them.
static TELLS_OFFSETS: LazyLock<bool> = LazyLock::new(|| {
    Command::new(&*PROGRAM)
        .arg("--version")
        .output()
        .is_ok_and(|banner| banner.stdout.starts_with(b"GNU"))
});

struct Try {
    content: Option<Vec<u8>>,
    fuzz: u8,
    messages: String,
}

impl Try {
    fn is_exact(&self) -> bool {
        *TELLS_OFFSETS && !self.messages.contains("offset") && !self.messages.contains("fuzz")
    }

    /// In lines, over all hunks.
    fn distance(&self) -> u64 {
        let offsets = self
            .messages
            .split("(offset ")
            .skip(1)
            .filter_map(|rest| rest.split(' ').next()?.parse::<i64>().ok());
        offsets.map(i64::unsigned_abs).sum()
    }
}

/// The new content, and whether that took fuzz.
pub(super) fn apply(old: &[u8], diff: &FileDiff, name: &str) -> Result<(Vec<u8>, bool), Error> {
    if diff.hunks.is_empty() {
        return Ok((old.to_vec(), false));
    }
    let mut forward = with_least_fuzz(old, diff, MAX_FUZZ, None)?;
    let fits = forward.content.is_some();
    // With an offset or fuzz, lines that are there already can often be added once more.
    if !fits || !forward.is_exact() {
        let backward = with_least_fuzz(old, diff, forward.fuzz, Some(REVERSED))?;
        if backward.content.is_some() && diff.is_recognisable(backward.fuzz) {
            // Added lines push the place where they would fit again away by their own number.
            let slack = if diff.removed == 0 { diff.added as u64 } else { 0 };
            if !fits || backward.distance() <= forward.distance() + slack {
                return Err(Error::AlreadyApplied(name.to_owned()));
            } else if backward.fuzz < forward.fuzz {
                return Err(Error::DoesNotApply(format!(
                    "it fits {name} only with fuzz, and another place there has its changes"
                )));
            }
        }
    }
    if let Some(content) = forward.content.take() {
        return Ok((content, forward.fuzz > 0));
    }
    // Its added lines would be damaged too, so such a patch is not taken.
    if run(old, diff, 0, Some(ANY_WHITESPACE))?.content.is_some() {
        return Err(Error::Unreadable(format!(
            "fits {name} only if spaces and tabs are ignored. If a mail program or an editor changed them, save the original again; otherwise rebase it."
        )));
    }
    let failed = forward.messages.lines().find(|line| line.to_lowercase().contains("failed"));
    let number = failed.and_then(|line| line.strip_prefix("Hunk #")?.split(' ').next());
    Err(Error::DoesNotApply(
        number.map_or(format!("a hunk of {name}"), |number| format!("hunk {number} of {name}")),
    ))
}

/// The first try that fits, or else the last.
fn with_least_fuzz(old: &[u8], diff: &FileDiff, most: u8, option: Option<&str>) -> Result<Try> {
    let mut last = run(old, diff, 0, option)?;
    while last.content.is_none() && last.fuzz < most {
        last = run(old, diff, last.fuzz + 1, option)?;
    }
    Ok(last)
}

fn run(old: &[u8], diff: &FileDiff, fuzz: u8, option: Option<&str>) -> Result<Try> {
    let folder = pgduel_proto::scratch::temporary_folder()?;
    let file = folder.path().join("file");
    fs::write(&file, old)?;
    fs::write(folder.path().join("diff"), [&b"--- file\n+++ file\n"[..], &diff.hunks].concat())?;
    let mut patch = Command::new(&*PROGRAM);
    patch
        .env_clear()
        .envs(std::env::var_os("PATH").map(|path| ("PATH", path)))
        .current_dir(&folder)
        .stdin(Stdio::null());
    patch.args(["-f", "-u", "-F", &fuzz.to_string(), "-i", "diff"]).args(option).arg("file");
    let output =
        patch.output().context("cannot run patch. Install it; Homebrew calls it gpatch")?;
    let messages = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    match output.status.code() {
        // Some versions remove a file that has become empty.
        Some(0) if !file.exists() => Ok(Try { content: Some(Vec::new()), fuzz, messages }),
        Some(0) => Ok(Try { content: Some(fs::read(file)?), fuzz, messages }),
        Some(1) => Ok(Try { content: None, fuzz, messages }),
        _ => bail!("patch failed: {}", messages.trim()),
    }
}
