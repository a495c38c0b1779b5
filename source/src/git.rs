//! Reads git repositories, and never writes to a user's.

use super::{input::check_size, reference::spell_out};
use anyhow::{Context, Result, ensure};
use pgduel_model::{history::Revision, limits};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};

pub(super) struct Repository(PathBuf);

#[derive(Clone)]
pub struct Commit {
    pub hash: String,
    pub subject: String,
}

type WithParents = (Commit, Vec<String>);

/// What git prints, or else its complaint.
fn output(git: &mut Command) -> Result<String> {
    let Output { status, stdout, stderr } = git.output().context("cannot run git")?;
    ensure!(status.success(), "git failed ({status}): {}", String::from_utf8_lossy(&stderr).trim());
    Ok(String::from_utf8_lossy(&stdout).trim_end().to_owned())
}

/// From `old` to `new`, both included, along first parents: a merged branch counts as one commit.
pub fn history(folder: &Path, old: &str, new: &str) -> Result<Vec<Commit>> {
    let repository = Repository::open(folder)?;
    let (first, last) = (repository.find(old)?, repository.find(new)?);
    let start = repository.list(&["--max-count=1", &first])?;
    let rest = repository.list(&["--first-parent", "--reverse", &format!("{first}..{last}")])?;
    ensure!(
        rest.first().is_some_and(|(_, parents)| parents.first() == Some(&first)),
        "`{old}` is not among the first parents that lead to `{new}`. If it is on another branch, start from `git merge-base {old} {new}`."
    );
    Ok(start.into_iter().chain(rest).map(|(commit, _)| commit).collect())
}

/// [`history`], with each commit's date and place.
pub fn revisions(folder: &Path, old: &str, new: &str) -> Result<Vec<Revision>> {
    let (commits, repository) = (history(folder, old, new)?, Repository(folder.to_owned()));
    let (first, last) = (revision(folder, &commits[0].hash)?, &commits[commits.len() - 1].hash);
    let range = format!("{}..{last}", first.hash);
    let listing = repository.rev_list(&["--first-parent", "--reverse", "--timestamp", &range])?;
    let dates = listing.lines().map(|line| timestamp(line).unwrap_or(0));
    let later = commits.into_iter().skip(1).zip(dates).zip(first.position + 1..);
    let later = later.map(|((Commit { hash, subject }, date), position)| Revision {
        hash,
        subject: limits::clip(&subject, limits::TITLE_BYTES),
        date,
        position,
    });
    Ok([first].into_iter().chain(later).collect())
}

pub fn revision(folder: &Path, reference: &str) -> Result<Revision> {
    let repository = Repository::open(folder)?;
    let hash = repository.find(reference)?;
    let position = repository.rev_list(&["--first-parent", "--count", &hash])?.parse()?;
    Ok(Revision {
        subject: limits::clip(&repository.subject(&hash)?, limits::TITLE_BYTES),
        date: repository.date(&hash).unwrap_or(0),
        position,
        hash,
    })
}

/// Of a line of `git rev-list --timestamp`.
fn timestamp(line: &str) -> Option<u64> {
    line.split(' ').next()?.parse().ok()
}

impl Repository {
    /// Only the top of a checkout, or a bare repository: a folder within another one is not.
    pub(super) fn at(folder: &Path) -> Option<Self> {
        let is_bare = folder.join("HEAD").is_file() && folder.join("objects").is_dir();
        (is_bare || folder.join(".git").exists()).then(|| Self(folder.to_owned()))
    }

    pub(super) fn open(folder: &Path) -> Result<Self> {
        Self::at(folder)
            .with_context(|| format!("{} is not the top of a git repository", folder.display()))
    }

    /// The checkout that the current folder is in.
    pub(super) fn here() -> Option<(Self, PathBuf)> {
        let folder = std::env::current_dir().ok()?;
        folder.ancestors().find_map(|top| Some((Self::at(top)?, top.to_owned())))
    }

    /// Oldest first. One more than the limit at most.
    pub(super) fn commits_between(&self, from: &str, to: &str) -> Result<Vec<WithParents>> {
        let most = format!("--max-count={}", limits::BUNDLE_FILES + 1);
        self.list(&["--reverse", &most, &format!("{from}..{to}")])
    }

    fn list(&self, arguments: &[&str]) -> Result<Vec<WithParents>> {
        let listing = self.rev_list(&[&["--format=%H %P%x00%s"], arguments].concat())?;
        let commit = |(hashes, subject): (&str, &str)| {
            let mut hashes = hashes.split_whitespace().map(str::to_owned);
            let hash = hashes.next().unwrap_or_default();
            (Commit { hash, subject: subject.to_owned() }, hashes.collect())
        };
        Ok(listing.lines().filter_map(|line| line.split_once('\0')).map(commit).collect())
    }

    pub(super) fn merge_base(&self, one: &str, other: &str) -> Result<String> {
        self.ask(&["merge-base", one, other]).context("the two ends have no commit in common")
    }

    /// By a command that no configuration of the user's changes.
    pub(super) fn diff(&self, from: &str, to: &str) -> Result<Vec<u8>> {
        let mut diff = Vec::new();
        let arguments =
            ["diff-tree", "-p", "--binary", "--no-renames", "--ignore-submodules", from, to, "--"];
        self.stream(&arguments, limits::PATCH_BYTES, &mut diff).map(|()| diff)
    }

    /// Our own bare repository, made if need be.
    pub(super) fn private(folder: &Path) -> Result<Self> {
        std::fs::create_dir_all(folder)?;
        let repository = Self(folder.to_owned());
        repository.ask(&["init", "--quiet", "--bare"])?;
        Ok(repository)
    }

    fn git(&self) -> Command {
        let mut command = Command::new("git");
        // These would redirect git, as they do inside a hook or `git rebase --exec`.
        for name in
            ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY", "GIT_COMMON_DIR"]
        {
            command.env_remove(name);
        }
        command.current_dir(&self.0).env("GIT_OPTIONAL_LOCKS", "0").stdin(Stdio::null());
        command.args(["-c", "core.autocrlf=false", "-c", "core.fsmonitor=false"]);
        command
    }

    fn ask(&self, arguments: &[&str]) -> Result<String> {
        output(self.git().args(arguments))
    }

    fn rev_list(&self, arguments: &[&str]) -> Result<String> {
        output(self.git().arg("rev-list").args(arguments).arg("--"))
    }

    pub(super) fn commit(&self, reference: &str) -> Result<String> {
        // It fails where there is no ref at all.
        let listing = self.ask(&["show-ref", "--dereference"]).unwrap_or_default();
        self.parse(&spell_out(&listing, reference)?)
    }

    fn find(&self, reference: &str) -> Result<String> {
        let absent = || format!("cannot find `{reference}` in {}", self.0.display());
        self.commit(reference).with_context(absent)
    }

    /// When a commit was committed, in seconds since 1970.
    pub(super) fn date(&self, commit: &str) -> Option<u64> {
        timestamp(&self.rev_list(&["--max-count=1", "--timestamp", commit]).ok()?)
    }

    pub(super) fn subject(&self, commit: &str) -> Result<String> {
        let listing = self.rev_list(&["--max-count=1", "--format=%s", commit])?;
        Ok(listing.lines().nth(1).unwrap_or_default().to_owned())
    }

    /// By their dates, but never one before its descendant.
    pub(super) fn newest(&self, commits: &[String]) -> Result<String> {
        let commits = commits.iter().map(String::as_str);
        self.rev_list(&Vec::from_iter(["--max-count=1", "--date-order"].into_iter().chain(commits)))
    }

    fn parse(&self, reference: &str) -> Result<String> {
        self.ask(&["rev-parse", "--verify", "--end-of-options", &format!("{reference}^{{commit}}")])
    }

    /// Brings a ref of a remote into this private repository, with so much of its history or else all.
    /// Returns its commit.
    pub(super) fn fetch(&self, url: &str, reference: &str, depth: Option<u32>) -> Result<String> {
        let fetch = |options: &[&str], specs: &[&str]| {
            self.ask(&[&["fetch", "--quiet"], options, &["--", url], specs].concat())
        };
        let listing = self.ask(&["ls-remote", "--", url])?;
        let reference = spell_out(&listing, reference)?;
        // A ref of its own, since FETCH_HEAD is shared with other processes.
        let own = format!("refs/pgduel/{}", pgduel_model::Digest::of(&reference));
        // git takes the largest depth for "all".
        let depth = format!("--depth={}", depth.unwrap_or(i32::MAX as u32));
        if fetch(&[&depth], &[&format!("+{reference}:{own}")]).is_ok() {
            return self.parse(&own);
        }
        // A short hash or `master~3` needs the history. A ref that the remote has dropped must go here too.
        let is_shallow = self.0.join("shallow").exists();
        let options: &[&str] = if is_shallow { &["--prune", "--unshallow"] } else { &["--prune"] };
        let all = [
            "+refs/heads/*:refs/heads/*",
            "+refs/tags/*:refs/tags/*",
            "+refs/remotes/*:refs/remotes/*",
        ];
        fetch(options, &all)?;
        // Or `HEAD~3` would start from this host's default branch.
        if listing.lines().any(|line| line.ends_with("\tHEAD")) {
            fetch(&[], &["+HEAD:refs/pgduel/HEAD"])?;
        }
        self.ask(&["symbolic-ref", "HEAD", "refs/pgduel/HEAD"])?;
        self.parse(&reference)
    }

    pub(super) fn archive(&self, commit: &str, to: impl Write) -> Result<()> {
        self.stream(&["archive", "--format=tar", commit], 2 * limits::UNPACKED_BYTES, to)
    }

    fn stream(&self, arguments: &[&str], limit: u64, mut to: impl Write) -> Result<()> {
        let mut child =
            self.git().args(arguments).stdout(Stdio::piped()).spawn().context("cannot run git")?;
        let copied =
            io::copy(&mut child.stdout.take().expect("stdout is piped").take(limit + 1), &mut to);
        let status = child.wait()?;
        check_size("it", copied?, limit)?;
        ensure!(status.success(), "git {} failed ({status})", arguments[0]);
        Ok(())
    }

    /// The files in `folder` that are tracked, or else not ignored.
    pub(super) fn files(&self, folder: &Path) -> Result<Vec<PathBuf>> {
        let mut git = self.git();
        git.arg("--work-tree").arg(folder);
        git.args(["ls-files", "-z", "--cached", "--others", "--exclude-standard"]);
        let mut files: Vec<_> =
            output(&mut git)?.split_terminator('\0').map(PathBuf::from).collect();
        files.sort();
        files.dedup();
        Ok(files)
    }

    pub(super) fn is_dirty(&self) -> Result<bool> {
        Ok(!self.ask(&["status", "--porcelain"])?.is_empty())
    }
}
