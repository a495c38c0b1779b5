//! Reads git repositories, and never writes to a user's.

use super::reference::References;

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

/// What git prints, or else its complaint.
fn output(git: &mut Command) -> Result<String> {
    let Output { status, stdout, stderr } = git.output().context("cannot run git")?;
    ensure!(status.success(), "git failed ({status}): {}", String::from_utf8_lossy(&stderr).trim());
    Ok(String::from_utf8_lossy(&stdout).trim_end().to_owned())
}

/// From `old` to `new`, both included, along first parents: a merged branch counts as one commit.
pub fn history(folder: &Path, old: &str, new: &str) -> Result<Vec<Commit>> {
    let name = folder.display();
    let repository = Repository::at(folder)
        .with_context(|| format!("{name} is not the top of a git repository"))?;
    let find =
        |it: &str| repository.commit(it).with_context(|| format!("cannot find `{it}` in {name}"));
    let (first, last) = (find(old)?, find(new)?);
    let list = |arguments: &[&str]| {
        output(
            repository.git().args(["rev-list", "--format=%H %P%x00%s"]).args(arguments).arg("--"),
        )
    };
    let start = list(&["--max-count=1", &first])?;
    let rest = list(&["--first-parent", "--reverse", &format!("{first}..{last}")])?;
    let lines: Vec<_> =
        start.lines().chain(rest.lines()).filter_map(|it| it.split_once('\0')).collect();
    ensure!(
        lines.get(1).is_some_and(|(hashes, _)| hashes.split(' ').nth(1) == Some(&first)),
        "`{old}` is not among the first parents that lead to `{new}`. If it is on another branch, start from `git merge-base {old} {new}`."
    );
    let commit = |(hashes, subject): (&str, &str)| Commit {
        hash: hashes.split(' ').take(1).collect(),
        subject: subject.to_owned(),
    };
    Ok(lines.into_iter().map(commit).collect())
}

/// [`history`], with each commit's date and place.
pub fn revisions(folder: &Path, old: &str, new: &str) -> Result<Vec<Revision>> {
    let (commits, repository) = (history(folder, old, new)?, Repository(folder.to_owned()));
    let (first, last) = (revision(folder, &commits[0].hash)?, &commits[commits.len() - 1].hash);
    let listing = output(repository.git().args([
        "rev-list",
        "--first-parent",
        "--reverse",
        "--timestamp",
        &format!("{}..{last}", first.hash),
        "--",
    ]))?;
    let dates = listing
        .lines()
        .map(|line| line.split(' ').next().and_then(|date| date.parse().ok()).unwrap_or(0));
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
    let repository = Repository::at(folder)
        .with_context(|| format!("{} is not the top of a git repository", folder.display()))?;
    let hash = repository
        .commit(reference)
        .with_context(|| format!("cannot find `{reference}` in {}", folder.display()))?;
    let ask =
        |option: &[&str]| output(repository.git().arg("rev-list").args(option).args([&hash, "--"]));
    let position = ask(&["--first-parent", "--count"])?.parse()?;
    Ok(Revision {
        subject: limits::clip(&repository.subject(&hash)?, limits::TITLE_BYTES),
        date: repository.date(&hash).unwrap_or(0),
        position,
        hash,
    })
}

impl Repository {
    /// Only the top of a checkout, or a bare repository: a folder within another one is not.
    pub(super) fn at(folder: &Path) -> Option<Self> {
        let is_bare = folder.join("HEAD").is_file() && folder.join("objects").is_dir();
        (is_bare || folder.join(".git").exists()).then(|| Self(folder.to_owned()))
    }

    /// The checkout that the current folder is in.
    pub(super) fn here() -> Option<(Self, PathBuf)> {
        let folder = std::env::current_dir().ok()?;
        folder.ancestors().find_map(|top| Some((Self::at(top)?, top.to_owned())))
    }

    /// Oldest first, each with its parents. One more than the limit at most.
    pub(super) fn commits_between(
        &self,
        from: &str,
        to: &str,
    ) -> Result<Vec<(Commit, Vec<String>)>> {
        let most = format!("--max-count={}", limits::BUNDLE_FILES + 1);
        let listing = output(self.git().args([
            "rev-list",
            "--format=%H %P%x00%s",
            "--reverse",
            &most,
            &format!("{from}..{to}"),
            "--",
        ]))?;
        let commit = |(hashes, subject): (&str, &str)| {
            let mut hashes = hashes.split_whitespace().map(str::to_owned);
            (
                Commit { hash: hashes.next().unwrap_or_default(), subject: subject.to_owned() },
                hashes.collect(),
            )
        };
        Ok(listing.lines().filter_map(|line| line.split_once('\0')).map(commit).collect())
    }

    pub(super) fn merge_base(&self, one: &str, other: &str) -> Result<String> {
        output(self.git().args(["merge-base", one, other]))
            .context("the two ends have no commit in common")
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
        output(repository.git().args(["init", "--quiet", "--bare"]))?;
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

    pub(super) fn commit(&self, reference: &str) -> Result<String> {
        // It fails where there is no ref at all.
        let listing = output(self.git().args(["show-ref", "--dereference"])).unwrap_or_default();
        self.parse(&References::listed(&listing).spell_out(reference)?)
    }

    /// When a commit was committed, in seconds since 1970.
    pub(super) fn date(&self, commit: &str) -> Option<u64> {
        let listing =
            output(self.git().args(["rev-list", "--max-count=1", "--timestamp", commit, "--"]));
        listing.ok()?.split(' ').next()?.parse().ok()
    }

    pub(super) fn subject(&self, commit: &str) -> Result<String> {
        let listing =
            output(self.git().args(["rev-list", "--max-count=1", "--format=%s", commit, "--"]))?;
        Ok(listing.lines().nth(1).unwrap_or_default().to_owned())
    }

    /// By their dates, but never one before its descendant.
    pub(super) fn newest(&self, commits: &[String]) -> Result<String> {
        output(
            self.git().args(["rev-list", "--max-count=1", "--date-order"]).args(commits).arg("--"),
        )
    }

    fn parse(&self, reference: &str) -> Result<String> {
        output(self.git().args([
            "rev-parse",
            "--verify",
            "--end-of-options",
            &format!("{reference}^{{commit}}"),
        ]))
    }

    /// Brings a ref of a remote into this private repository, with so much of its history or else all.
    /// Returns its commit.
    pub(super) fn fetch(&self, url: &str, reference: &str, depth: Option<u32>) -> Result<String> {
        let fetch = |options: &[&str], specs: &[&str]| {
            output(
                self.git().args(["fetch", "--quiet"]).args(options).args(["--", url]).args(specs),
            )
        };
        let listing = output(self.git().args(["ls-remote", "--", url]))?;
        let reference = References::listed(&listing).spell_out(reference)?;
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
        ensure!(copied? <= limit, "it is over the limit of {}", limits::mib(limit));
        ensure!(status.success(), "git {} failed ({status})", arguments[0]);
        Ok(())
    }

    /// The files in `folder` that are tracked, or else not ignored.
    pub(super) fn files(&self, folder: &Path) -> Result<Vec<PathBuf>> {
        let mut git = self.git();
        git.arg("--work-tree").arg(folder).args([
            "ls-files",
            "-z",
            "--cached",
            "--others",
            "--exclude-standard",
        ]);
        let mut files: Vec<_> =
            output(&mut git)?.split_terminator('\0').map(PathBuf::from).collect();
        files.sort();
        files.dedup();
        Ok(files)
    }

    pub(super) fn is_dirty(&self) -> Result<bool> {
        Ok(!output(self.git().args(["status", "--porcelain"]))?.is_empty())
    }
}
