//! Which ref a user's name means. git itself would take a tag over a branch, with only a warning.

use anyhow::{Result, bail};
use std::collections::{BTreeMap, BTreeSet};

/// A revision such as `x~2`, with its ref's full name. What names no ref is left to git.
/// `listing` is that of `git ls-remote` or `git show-ref --dereference`.
pub(super) fn spell_out(listing: &str, revision: &str) -> Result<String> {
    // The line for what an annotated tag points to follows the tag's own, and replaces it.
    let lines = listing.lines().filter_map(|line| line.split_once([' ', '\t']));
    let refs: BTreeMap<_, _> =
        lines.map(|(hash, name)| (name.trim_end_matches("^{}"), hash)).collect();
    let end = revision.find(['~', '^']).unwrap_or(revision.len());
    let (name, steps) = revision.split_at(end);
    let own = ["refs", "refs/tags", "refs/heads", "refs/remotes"].map(|at| format!("{at}/{name}"));
    let is_of_a_remote = |full: &str| {
        let rest = full.strip_prefix("refs/remotes/").and_then(|rest| rest.split_once('/'));
        name != "HEAD" && rest.is_some_and(|(_, branch)| branch == name)
    };
    let mut found: Vec<_> =
        refs.iter().filter(|(full, _)| own.iter().any(|it| it == *full)).collect();
    if found.is_empty() {
        found.extend(refs.iter().filter(|(full, _)| is_of_a_remote(full)));
    }
    if found.iter().map(|(_, hash)| hash).collect::<BTreeSet<_>>().len() > 1 {
        let choices: Vec<_> =
            found.iter().map(|(full, hash)| format!("{full} ({hash:.10})")).collect();
        bail!("the name is ambiguous. Write the one that you mean: {}", choices.join(" or "));
    }
    Ok(found.first().map_or(revision.to_owned(), |(full, _)| format!("{full}{steps}")))
}
