//! Chooses and orders the pieces to apply, and accounts for all the others.

mod strays;

use super::label::{Label, is_patch_name};
use super::{Piece, quilt};
use crate::patch::{Outline, ends_as_empty_commit, why_no_diff};
use pgduel_model::event::Warning;
use pgduel_model::plan::{Patch, Skipped};
use pgduel_model::spec::Patches;
use pgduel_model::{Concern, Digest, limits};

/// One item of a user's list.
pub(crate) struct Named {
    pub name: String,
    pub pieces: Vec<Piece>,
    /// The N of `FILE#N`.
    pub pick: Option<usize>,
}

pub(super) struct Candidate {
    pub piece: Piece,
    pub label: Label,
    outline: Result<Outline, String>,
    /// Its place in the user's list.
    item: usize,
    /// How many diffs of that item come before its own.
    diffs_before: usize,
    /// Counted from 1; otherwise all.
    part: Option<usize>,
}

impl Candidate {
    fn diffs(&self) -> usize {
        self.outline.as_ref().map_or(0, |outline| outline.parts.len())
    }

    fn diffs_so_far(&self) -> usize {
        self.diffs_before + self.diffs()
    }

    /// Also one that cannot be read.
    pub(super) fn may_hold_a_diff(&self) -> bool {
        self.outline.is_err() || self.diffs() > 0
    }

    pub(super) fn is_plain_text(&self) -> bool {
        !self.may_hold_a_diff() && !self.piece.text.is_empty() && self.piece.subject.is_none()
    }

    fn is_empty_commit(&self) -> bool {
        self.piece.subject.is_some()
            && !self.may_hold_a_diff()
            && ends_as_empty_commit(&self.piece.text)
    }

    pub(super) fn folder(&self) -> &str {
        self.piece.name.rsplit_once('/').map_or("", |(folder, _)| folder)
    }

    /// Leaves out a diff, and tells the user how to have it after all.
    fn skip_aloud(&mut self, reason: &str, named: &Named, warnings: &mut Vec<Warning>) {
        let how = match self.diffs() {
            0 => String::new(),
            _ => format!("; name it as {}#{} to apply it", named.name, self.diffs_before + 1),
        };
        let message = format!(
            "The diff in {} was skipped in favour of the patches that came with it{how}.",
            self.piece.name
        );
        warnings.push(Concern::PatchSkipped.warning(message));
        self.skip(format!("{reason}{how}"));
    }

    pub(super) fn is_taken(&self) -> bool {
        self.piece.skip.is_none()
    }

    fn skip(&mut self, reason: impl Into<String>) {
        self.piece.skip.get_or_insert(reason.into());
    }
}

type Refusal = (usize, String);

/// What to apply, and the text of each.
pub(crate) fn select(list: &[Named]) -> Result<(Patches, Vec<Vec<u8>>), Refusal> {
    let mut patches = Patches::default();
    let mut all = Vec::new();
    for (item, named) in list.iter().enumerate() {
        all.extend(decide(item, named, &mut patches.warnings).map_err(|cause| (item, cause))?);
    }
    skip_older_of_a_glob(&mut all, &mut patches.warnings);
    let mut texts = Vec::new();
    for (item, named) in list.iter().enumerate() {
        let own: Vec<_> = all.iter().filter(|candidate| candidate.item == item).collect();
        for candidate in &own {
            let Piece { name, text, skip, .. } = &candidate.piece;
            let is_numbered =
                named.pick.is_some() || own.iter().map(|it| it.diffs()).sum::<usize>() > 1;
            match skip {
                Some(reason) => {
                    patches.skipped.push(Skipped { name: name.clone(), reason: reason.clone() })
                }
                None => {
                    take(named, candidate, is_numbered, &mut patches)
                        .map_err(|cause| (item, format!("patch {name} {cause}")))?;
                    texts.push(text.clone());
                }
            }
        }
        // A file that a glob brought along may give nothing, as long as another gives something.
        let is_excused =
            own.len() == 1 && own[0].piece.is_direct && all.iter().any(Candidate::is_taken);
        if !is_excused && !own.iter().any(|candidate| candidate.is_taken()) {
            return Err((item, nothing_in(named, &own)));
        }
    }
    Ok((patches, texts))
}

/// All the pieces of one item, in order, with those marked that are skipped.
fn decide(
    item: usize,
    named: &Named,
    warnings: &mut Vec<Warning>,
) -> Result<Vec<Candidate>, String> {
    let mut candidates = Vec::new();
    for piece in named.pieces.iter().cloned() {
        let (label, outline) = (Label::of(&piece), Outline::of(&piece.text));
        let diffs_before = candidates.last().map_or(0, Candidate::diffs_so_far);
        candidates.push(Candidate { piece, label, outline, item, diffs_before, part: None });
    }
    if let Some(number) = named.pick {
        return Ok(vec![pick(named, candidates, number)?]);
    } else if let Some(quilt) = quilt::find(&named.pieces)? {
        return Ok(as_listed(candidates, &quilt, named, warnings));
    }
    arrange(named, &mut candidates, warnings);
    Ok(candidates)
}

fn pick(named: &Named, candidates: Vec<Candidate>, number: usize) -> Result<Candidate, String> {
    let count: usize = candidates.iter().map(Candidate::diffs).sum();
    for mut candidate in candidates {
        // What cannot be read has no numbers, so only in a lone text can it be what is meant.
        if let (Err(cause), true) = (&candidate.outline, candidate.piece.is_direct) {
            return Err(format!("patch {} {cause}", candidate.piece.name));
        } else if (candidate.diffs_before + 1..=candidate.diffs_so_far()).contains(&number) {
            candidate.part = Some(number - candidate.diffs_before);
            (candidate.piece.name, candidate.piece.is_direct) =
                (format!("{}#{number}", named.name), false);
            return Ok(candidate);
        }
    }
    let numbers = if count == 0 {
        "holds no diff".into()
    } else {
        format!("has diffs numbered 1 to {count}")
    };
    Err(format!("patch {}#{number} does not exist: that file {numbers}", named.name))
}

fn as_listed(
    candidates: Vec<Candidate>,
    quilt: &quilt::Quilt,
    named: &Named,
    warnings: &mut Vec<Warning>,
) -> Vec<Candidate> {
    let mut ranked = Vec::new();
    for (place, mut candidate) in candidates.into_iter().enumerate() {
        let rank = quilt.order.iter().position(|listed| *listed == place);
        let reason = "`series` does not list it";
        match rank {
            Some(_) => {}
            None if !candidate.may_hold_a_diff() => candidate.skip("it holds no diff"),
            None if quilt.mentions(&candidate.piece) => candidate.skip(reason),
            None => candidate.skip_aloud(reason, named, warnings),
        }
        ranked.push((rank, candidate));
    }
    ranked.sort_by_key(|(rank, _)| *rank);
    ranked.into_iter().map(|(_, candidate)| candidate).collect()
}

/// Decides within one folder, archive or mailbox.
fn arrange(named: &Named, candidates: &mut [Candidate], warnings: &mut Vec<Warning>) {
    for candidate in candidates.iter_mut().filter(|candidate| candidate.is_taken()) {
        let piece = &candidate.piece;
        let is_meant_as_patch = piece.is_direct
            || is_patch_name(&piece.name)
            || candidate.label.total.is_some() && piece.name.rsplit('/').next() != Some("text");
        if candidate.label.is_cover_letter {
            candidate.skip("it is a cover letter");
        } else if candidate.is_empty_commit() {
            candidate.skip("it changes nothing");
        } else if piece.is_aside {
            candidate.skip_aloud("it is an inline diff beside posted patches", named, warnings);
        } else if candidate.outline.is_ok() && candidate.diffs() == 0 && !is_meant_as_patch {
            candidate.skip("it holds no diff");
        }
    }
    let strays = strays::find(candidates);
    for (candidate, reason) in candidates.iter_mut().zip(strays) {
        reason.into_iter().for_each(|reason| candidate.skip_aloud(reason, named, warnings));
    }
    let mut taken: Vec<_> =
        candidates.iter_mut().filter(|candidate| candidate.is_taken()).collect();
    skip_older_series(&mut taken);
    taken.retain(|candidate| candidate.is_taken());
    skip_older_files(&mut taken);
    follow_the_thread(named, candidates, warnings);

    let taken = || candidates.iter().filter(|candidate| candidate.is_taken());
    let unnumbered = taken().filter(|it| it.label.number.is_none() && it.piece.depth > 0);
    let folders: indexmap::IndexSet<_> = unnumbered.map(Candidate::folder).collect();
    if folders.len() > 1 {
        let message = format!(
            "Patches were taken from several places: {}.",
            Vec::from_iter(folders).join(", ")
        );
        warnings.push(Concern::PatchScattered.warning(message));
    }
    let is_of_series = |empty: &Candidate| {
        !empty.label.is_cover_letter
            && taken().any(|it| {
                (&it.label.version, it.label.total) == (&empty.label.version, empty.label.total)
            })
    };
    let present =
        candidates.iter().filter(|it| it.is_taken() || it.is_empty_commit() && is_of_series(it));
    let mut numbers: Vec<_> = present.filter_map(|candidate| candidate.label.number).collect();
    numbers.sort_unstable();
    let count = numbers.len();
    numbers.dedup();
    let total = taken()
        .filter_map(|candidate| candidate.label.total)
        .chain(numbers.last().copied())
        .max()
        .unwrap_or(0);
    if candidates.len() > 1 && (numbers.len() as u64) < total {
        let message =
            format!("{} has {} of the {total} patches of its series.", named.name, numbers.len());
        warnings.push(Concern::SeriesIncomplete.warning(message));
    }
    // Numbers that repeat are those of several series, which keep the order that they came in.
    if numbers.len() == count {
        candidates.sort_by_key(|candidate| candidate.label.number.unwrap_or(u64::MAX));
    }
}

/// A mail that attaches a first patch starts the series anew. What is less plain than that draws a warning.
fn follow_the_thread(named: &Named, candidates: &mut [Candidate], warnings: &mut Vec<Warning>) {
    let attached_to =
        |it: &Candidate| it.piece.mail.filter(|_| !it.piece.is_mail_text() && it.diffs() > 0);
    let restart = candidates
        .iter()
        .filter(|it| it.is_taken() && it.label.number == Some(1))
        .filter_map(attached_to)
        .max();
    for candidate in
        candidates.iter_mut().filter(|it| attached_to(it).is_some() && it.piece.mail < restart)
    {
        candidate.skip("a later mail starts the series anew");
    }
    let first_taken = candidates.iter().filter(|it| it.is_taken()).filter_map(attached_to).min();
    if first_taken.is_some() && candidates.iter().filter_map(attached_to).max() > first_taken {
        let message = format!(
            "The patches from {} are not just those of its last mail that has any.",
            named.name
        );
        warnings.push(Concern::PatchThread.warning(message));
    }
}

fn skip_older_series(taken: &mut [&mut Candidate]) {
    let Some(newest) = taken.iter().filter_map(|it| it.label.version.clone()).max() else { return };
    let shown = newest.iter().map(u64::to_string).collect::<Vec<_>>().join(".");
    for candidate in taken {
        if candidate.label.version.as_ref().is_some_and(|version| *version < newest) {
            candidate.skip(format!("v{shown} is newer"));
        }
    }
}

/// `topic-v2` replaces `topic-v1`, and a later mail's file one of the same name.
fn skip_older_files(taken: &mut [&mut Candidate]) {
    for at in 0..taken.len() {
        let (own, label) = (&taken[at].piece, &taken[at].label);
        let replaces = |(index, other): &(usize, &&mut Candidate)| {
            let is_namesake = !label.topic.is_empty()
                && (&other.label.topic, other.label.number) == (&label.topic, label.number);
            let is_resent = own.mail.is_some()
                && other.piece.mail > own.mail
                && other.label.own_version == label.own_version;
            let is_newer = other.label.own_version > label.own_version
                || label.version.is_none() && other.label.version.is_some();
            is_namesake && (is_newer || is_resent)
                || *index > at
                    && !own.is_direct
                    && !own.text.is_empty()
                    && other.piece.text == own.text
        };
        if let Some(newer) =
            taken.iter().enumerate().rfind(replaces).map(|(_, other)| other.piece.name.clone())
        {
            taken[at].skip(format!("{newer} replaces it"));
        }
    }
}

/// Files that were named one by one are all applied, in that order, unless they are plainly versions of each other.
fn skip_older_of_a_glob(all: &mut [Candidate], warnings: &mut Vec<Warning>) {
    let mut direct: Vec<_> =
        all.iter_mut().filter(|it| it.piece.is_direct && it.is_taken()).collect();
    let are_versions = |a: &Label, b: &Label| {
        !a.topic.is_empty() && a.topic == b.topic && a.version.is_some() && a.version < b.version
    };
    if direct.iter().any(|a| direct.iter().any(|b| are_versions(&a.label, &b.label))) {
        skip_older_series(&mut direct);
    }
    skip_older_files(&mut direct);
    let names: Vec<_> =
        direct.iter().filter(|it| !it.is_taken()).map(|it| &*it.piece.name).collect();
    if !names.is_empty() {
        let message = format!(
            "Skipped as older versions of other patches that were named: {}. Rename one to apply it too.",
            names.join(", ")
        );
        warnings.push(Concern::PatchSkipped.warning(message));
    }
}

/// Errors continue "patch NAME ...".
fn take(
    named: &Named,
    candidate: &Candidate,
    is_numbered: bool,
    patches: &mut Patches,
) -> Result<(), String> {
    let Candidate { piece: Piece { name, text, subject, .. }, part, .. } = candidate;
    let outline = candidate.outline.as_ref().map_err(String::clone)?;
    if text.len() as u64 > limits::PATCH_BYTES {
        return Err(format!("is over the limit of {}", limits::mib(limits::PATCH_BYTES)));
    } else if outline.parts.is_empty() {
        return Err(match why_no_diff(text) {
            "holds no diff" if subject.is_some() => "is a mail without a patch".into(),
            cause => cause.into(),
        });
    } else if !outline.lone_files.is_empty() {
        return Err(format!(
            "names files that only one side has, without their content: {}. Make it with `diff -N`, or remove those lines.",
            limits::clip(&outline.lone_files.join(", "), 300)
        ));
    }
    let mut diffs = Vec::new();
    for (diff, place) in
        outline.parts.iter().zip(1..).filter(|(_, place)| part.is_none_or(|part| part == *place))
    {
        let number = format!("{}#{}", named.name, candidate.diffs_before + place);
        if is_numbered {
            diffs.push(format!("{number}: {}", limits::clip(&diff.files().join(", "), 200)));
        }
        if diff.follows_signature && part.is_none() {
            patches.warnings.push(Concern::PatchAfterSignature.warning(format!(
                "{number} follows the signature of a patch, and is applied with it."
            )));
        }
        let mode = |file| Skipped {
            name: format!("the mode of {file}"),
            reason: "file modes are not applied".into(),
        };
        patches.skipped.extend(diff.changed_modes().map(mode));
    }
    let digest = Digest::of(text);
    patches.applied.push(Patch { name: name.clone(), digest, part: *part, diffs });
    Ok(())
}

fn nothing_in(named: &Named, own: &[&Candidate]) -> String {
    let reasons = own.iter().take(10).map(|it| {
        format!("\n  {}: {}", it.piece.name, it.piece.skip.as_deref().unwrap_or_default())
    });
    let is_mail = own
        .iter()
        .any(|it| it.piece.subject.is_some() && !it.label.is_cover_letter && it.diffs() == 0);
    let what = if is_mail { "is a mail without a patch" } else { "holds no patch" };
    format!("{} {what}{}", named.name, reasons.collect::<String>())
}
