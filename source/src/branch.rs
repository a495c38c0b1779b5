//! A range of commits as a series of patches.

use super::{Cache, git::Repository};
use anyhow::{Context, Result, ensure};
use pgduel_model::plan::{Patch, Skipped};
use pgduel_model::{limits, spec::Patches};

/// The repository, if one is named, and the two ends of `[REPO#]A..B`.
pub(super) fn parse(text: &str) -> Option<(Option<&str>, [&str; 2])> {
    let (repository, range) =
        text.rsplit_once('#').map_or((None, text), |(repository, range)| (Some(repository), range));
    let (from, to) = range.split_once("..")?;
    // Git allows these in no ref, so this is a path.
    let is_path = from.is_empty() || from.ends_with('/') || to.starts_with('/');
    (!is_path).then_some((repository, [from, if to.is_empty() { "HEAD" } else { to }]))
}

/// A patch for each commit. Where merges lie between them, only their sum is sure to apply.
pub(super) fn patches(
    cache: &Cache,
    repository: &Repository,
    name: &str,
    [from, to]: [&str; 2],
) -> Result<Patches> {
    // cfbot merges the series, and adds nothing to it.
    let is_empty_merge = repository.commit(&format!("{to}^1")).is_ok_and(|first| first == from)
        && repository
            .commit(&format!("{to}^2"))
            .is_ok_and(|second| repository.diff(&second, to).is_ok_and(|it| it.is_empty()));
    let to = &if is_empty_merge { repository.commit(&format!("{to}^2"))? } else { to.to_owned() };
    let commits = repository.commits_between(from, to)?;
    ensure!(
        !commits.is_empty(),
        "{name} holds no commit. Write the base first, as in master..BRANCH."
    );
    ensure!(
        commits.len() <= limits::BUNDLE_FILES,
        "{name} holds over {} commits, which is the limit",
        limits::BUNDLE_FILES
    );
    let parts: Vec<_> = if commits.iter().all(|(_, parents)| parents.len() == 1) {
        let part = |(commit, parents): (crate::Commit, Vec<String>)| {
            let title = limits::clip(&commit.subject, limits::TITLE_BYTES);
            (format!("{:.10} {title}", commit.hash), parents[0].clone(), commit.hash)
        };
        commits.into_iter().map(part).collect()
    } else {
        let name = format!("{name} ({to:.10}), as one diff because it has merges");
        vec![(name, repository.merge_base(from, to)?, to.clone())]
    };
    let mut patches = Patches::default();
    for (name, parent, commit) in parts {
        let diff = repository.diff(&parent, &commit).with_context(|| format!("commit {name}"))?;
        if diff.is_empty() {
            patches.skipped.push(Skipped { name, reason: "it changes nothing".into() });
        } else {
            let digest = cache.files().add(&diff[..])?;
            patches.applied.push(Patch { name, digest, part: None, diffs: Vec::new() });
        }
    }
    ensure!(!patches.applied.is_empty(), "the commits of {name} change nothing");
    Ok(patches)
}
