//! Applies patches to a source in memory. pgduel reads the headers and decides which file is meant;
//! the `patch` program places the hunks, so offsets and fuzz behave as hackers know them.

mod binary;
mod context;
mod hunks;
mod outline;
mod parse;
#[cfg(test)]
mod tests;

pub(super) use outline::{Outline, ends_as_empty_commit, why_no_diff};

use super::{Patched, archive::is_inside};
use parse::FileDiff;
use std::path::Path;

#[derive(Debug)]
pub(super) enum Error {
    /// Continues "patch NAME ...".
    Unreadable(String),
    DoesNotApply(String),
    NoFile(String),
    AlreadyApplied(String),
    Other(anyhow::Error),
}

impl From<anyhow::Error> for Error {
    fn from(error: anyhow::Error) -> Self {
        Self::Other(error)
    }
}

impl Error {
    pub(super) fn explain(&self, patch: &str, target: &str) -> String {
        match self {
            Self::Unreadable(cause) => format!("patch {patch} {cause}"),
            Self::DoesNotApply(cause) => format!(
                "patch {patch} does not apply to {target}: {cause}. Rebase it, or pick another base with --base."
            ),
            Self::NoFile(file) => {
                Self::DoesNotApply(format!("there is no file {file}")).explain(patch, target)
            }
            Self::AlreadyApplied(file) => format!(
                "patch {patch} is already applied to {target}: {file} has its changes. Pick an older base with --base."
            ),
            Self::Other(error) => format!("patch {patch}: {error:#}"),
        }
    }
}

/// Returns the files that needed fuzz.
pub(super) fn apply(
    source: &mut Patched,
    text: Vec<u8>,
    part: Option<usize>,
) -> Result<Vec<String>, Error> {
    let before = source.digest();
    let mut fuzzed = Vec::new();
    // The first file that has its changes already, and the first that lacks them.
    let (mut present, mut lacking) = (None, None);
    // A file that is gone may have been deleted by this patch, or may never have been there.
    let mut gone = None;
    let outline = Outline::of(&text).map_err(Error::Unreadable)?;
    let is_chosen = |(_, number): &(_, usize)| part.is_none_or(|part| part == *number);
    let chosen: Vec<_> = outline.parts.iter().zip(1..).filter(is_chosen).collect();
    if chosen.is_empty() {
        return Err(Error::Unreadable("holds no diff".into()));
    }
    for (part, _) in chosen {
        // A copy is made from the file as it was before the commit.
        let (copies, others): (Vec<_>, Vec<_>) = part.diffs.iter().partition(|diff| diff.is_copy);
        for diff in copies.into_iter().chain(others) {
            match apply_file(source, diff) {
                Ok(file) => {
                    fuzzed.extend(file);
                    if !diff.is_mode_only() {
                        lacking.get_or_insert_with(|| diff.name().to_owned());
                    }
                }
                Err(Error::AlreadyApplied(file)) => drop(present.get_or_insert(file)),
                Err(Error::NoFile(file)) if diff.new.is_none() => drop(gone.get_or_insert(file)),
                Err(error) => return Err(error),
            }
        }
    }
    match (present, lacking, gone) {
        (Some(present), Some(lacking), _) => {
            Err(Error::DoesNotApply(format!("{present} has its changes, but {lacking} does not")))
        }
        (Some(present), None, _) => Err(Error::AlreadyApplied(present)),
        (None, _, Some(gone)) => Err(Error::NoFile(gone)),
        (None, _, None) if source.digest() == before => {
            Err(Error::Unreadable("changes nothing".into()))
        }
        (None, _, None) => Ok(fuzzed),
    }
}

fn apply_file(source: &mut Patched, diff: &FileDiff) -> Result<Option<String>, Error> {
    let (mut from, to) = paths(source, diff)?;
    // Some tools give a new file its own name on the old side too.
    if let Some(path) = to.as_ref().filter(|_| diff.starts_from_nothing()) {
        let is_new = match source.read(path)? {
            Some(content) => content == hunks::apply(&[], diff, path)?.0,
            None => true,
        };
        from.take_if(|from| is_new && from == path);
    }
    let name = to.as_ref().or(from.as_ref()).cloned().unwrap_or_default();
    let old = match &from {
        None => Vec::new(),
        Some(path) => match source.read(path)? {
            Some(content) => content,
            None if is_renamed(source, diff, to.as_deref())? => {
                return Err(Error::AlreadyApplied(name));
            }
            None => return Err(Error::NoFile(path.clone())),
        },
    };
    let (new, needed_fuzz) = match &diff.binary {
        Some(data) => (binary::apply(&old, diff, data, &name)?, false),
        None => hunks::apply(&old, diff, &name)?,
    };
    match &to {
        Some(path) if to != from && source.has(path) => {
            let is_same = source.read(path)? == Some(new);
            return Err(if is_same {
                Error::AlreadyApplied(name)
            } else {
                Error::DoesNotApply(format!("{path} exists already"))
            });
        }
        Some(path) => source.write(path, Some(new)),
        None if new.is_empty() => {}
        None => {
            return Err(Error::DoesNotApply(format!("{name} holds more than the patch deletes")));
        }
    }
    if let Some(path) = from.as_ref().filter(|_| to != from && !diff.is_copy) {
        source.write(path, None);
    }
    Ok(needed_fuzz.then_some(name))
}

/// A file of the new name proves nothing, unless it has the changes that come with it.
fn is_renamed(source: &Patched, diff: &FileDiff, to: Option<&str>) -> Result<bool, Error> {
    let Some(to) = to else { return Ok(false) };
    let Some(content) = source.read(to)? else { return Ok(false) };
    Ok(diff.hunks.is_empty()
        || matches!(hunks::apply(&content, diff, to), Err(Error::AlreadyApplied(_))))
}

/// The file that is read and the one that is written.
fn paths(source: &Patched, diff: &FileDiff) -> Result<(Option<String>, Option<String>), Error> {
    let resolve = |name: &Option<String>| {
        name.as_deref().map(|name| in_tree(source, name, diff.is_move)).transpose()
    };
    if diff.is_move || diff.old.is_none() || diff.new.is_none() {
        return Ok((resolve(&diff.old)?, resolve(&diff.new)?));
    }
    // `diff -u x.c.orig x.c` names one file twice, and only one of the names may be usable.
    let path = match (resolve(&diff.new), resolve(&diff.old)) {
        (Ok(Some(new)), _) if source.has(&new) => Some(new),
        (_, Ok(Some(old))) if source.has(&old) => Some(old),
        (new, _) => new?,
    };
    Ok((path.clone(), path))
}

/// Takes a name as `-p0` if it starts like a path in the tree, and otherwise as `-p1`.
fn in_tree(source: &Patched, name: &str, is_exact: bool) -> Result<String, Error> {
    let mut parts: Vec<_> = name.split('/').filter(|part| !["", "."].contains(part)).collect();
    if !is_exact
        && parts.len() > 1
        && (["a", "b", ".."].contains(&parts[0]) || !source.has_top_level(parts[0]))
    {
        parts.remove(0);
    }
    let path = parts.join("/");
    if name.starts_with('/') || !is_inside(Path::new(&path)) || !source.is_writable(&path) {
        return Err(Error::Unreadable(format!(
            "names {name}, which is not a plain file inside the source tree"
        )));
    }
    Ok(path)
}
