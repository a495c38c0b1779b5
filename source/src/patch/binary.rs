//! git's binary diffs, which `git apply` decodes and checks against their hashes.

use super::Error;
use super::parse::{FileDiff, Reader};
use anyhow::{Context, Result};
use std::fs;
use std::process::{Command, Stdio};

impl Reader<'_> {
    /// The blocks after `GIT binary patch`: the change, and its reverse.
    pub(super) fn binary_blocks(&mut self) -> Result<Vec<u8>, String> {
        let mut blocks = Vec::new();
        while self.starts(0, "literal ") || self.starts(0, "delta ") {
            while let Some(line) =
                self.line().map(<[u8]>::trim_ascii).filter(|line| !line.is_empty())
            {
                blocks.extend(line.iter().chain(b"\n"));
                self.at += 1;
            }
            blocks.push(b'\n');
            self.at += 1;
        }
        if blocks.is_empty() { Err(self.damaged()) } else { Ok(blocks) }
    }
}

pub(super) fn apply(
    old: &[u8],
    diff: &FileDiff,
    blocks: &[u8],
    name: &str,
) -> Result<Vec<u8>, Error> {
    match run(old, diff, blocks, false)? {
        Ok(new) => Ok(new),
        Err(messages) if messages.contains("corrupt") => {
            Err(Error::Unreadable(format!("is damaged or cut short, in its data for {name}")))
        }
        Err(_) if run(old, diff, blocks, true)?.is_ok() => {
            Err(Error::AlreadyApplied(name.to_owned()))
        }
        Err(messages) => Err(Error::DoesNotApply(format!(
            "the binary file {name} ({})",
            messages.lines().next().unwrap_or_default()
        ))),
    }
}

/// The new content, or git's complaint.
fn run(
    old: &[u8],
    diff: &FileDiff,
    blocks: &[u8],
    reversed: bool,
) -> Result<Result<Vec<u8>, String>> {
    let folder = pgduel_proto::scratch::temporary_folder()?;
    let (root, file) = (folder.path().canonicalize()?, folder.path().join("file"));
    let mode = match (&diff.old, &diff.new) {
        (None, _) => "new file mode 100644\n",
        (_, None) => "deleted file mode 100644\n",
        _ => "",
    };
    if diff.old.is_some() {
        fs::write(&file, old)?;
    }
    let header =
        format!("diff --git a/file b/file\n{mode}index {}\nGIT binary patch\n", diff.hashes);
    fs::write(root.join("diff"), [header.as_bytes(), blocks].concat())?;
    let mut git = Command::new("git");
    git.env_clear()
        .envs(std::env::var_os("PATH").map(|path| ("PATH", path)))
        .current_dir(&root)
        .stdin(Stdio::null());
    // Inside some other repository, git apply would skip the file and succeed.
    git.env("GIT_CEILING_DIRECTORIES", root.parent().unwrap_or(&root));
    git.env("GIT_ALLOC_LIMIT", pgduel_model::limits::BUNDLE_BYTES.to_string());
    let output = git
        .arg("apply")
        .args(reversed.then_some("-R"))
        .arg("diff")
        .output()
        .context("a binary diff needs git")?;
    Ok(match output.status.success() {
        true if diff.new.is_none() => Ok(Vec::new()),
        true => Ok(fs::read(file)?),
        false => Err(String::from_utf8_lossy(&output.stderr).into_owned()),
    })
}
