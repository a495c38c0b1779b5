//! Diffs that only came along with the patches, as in an archive of results.

use super::Candidate;
use crate::bundle::label::is_patch_name;

/// Why each candidate is none of the patches, for those that are not.
pub(super) fn find(candidates: &[Candidate]) -> Vec<Option<&'static str>> {
    let diffs = || candidates.iter().filter(|it| it.is_taken() && it.may_hold_a_diff());
    let looks_posted = |it: &Candidate| is_patch_name(&it.piece.name) || it.piece.subject.is_some();
    let top = diffs().filter(|it| looks_posted(it)).map(|it| it.piece.depth).min();
    let outermost = || diffs().filter(|it| looks_posted(it) && Some(it.piece.depth) == top);
    // A newer version of the series may well come packed, beside a loose older one.
    let succeeds = |new: &Candidate| {
        outermost().any(|old| {
            let (own, other) = (&new.label, &old.label);
            let is_later = (&own.version, &own.own_version, new.piece.mail)
                > (&other.version, &other.own_version, old.piece.mail);
            // Only then is the old one left out in its place.
            let starts_anew = own.number == Some(1)
                && new.piece.subject.is_some()
                && (other.version.is_some() || new.piece.mail > old.piece.mail);
            is_later && (own.topic == other.topic || starts_anew)
        })
    };
    let lies_with_a_successor =
        |it: &Candidate| diffs().any(|other| other.folder() == it.folder() && succeeds(other));
    let is_folder_of_patches = |it: &Candidate| {
        let mut neighbours = candidates.iter().filter(|other| other.folder() == it.folder());
        neighbours.all(|other| !other.is_plain_text() || other.label.topic.starts_with("readme"))
    };
    let has_folder_of_patches = outermost().any(is_folder_of_patches);
    let reason = |it: &Candidate| match top? {
        _ if !it.is_taken() || !it.may_hold_a_diff() => None,
        top if it.piece.depth > top && !lies_with_a_successor(it) => {
            Some("it lies in an archive or a folder beside the patches")
        }
        _ if !looks_posted(it) && it.label.number.is_none() && it.label.version.is_none() => {
            Some("it is not named as a patch, and lies beside some that are")
        }
        _ if has_folder_of_patches
            && !is_folder_of_patches(it)
            && it.label.number.is_none()
            && it.piece.depth > 0 =>
        {
            Some("it lies among other files, beside a folder or an archive of patches")
        }
        _ => None,
    };
    candidates.iter().map(reason).collect()
}
