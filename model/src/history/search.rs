//! Which job `track` needs next. All that it has learnt is in the marks, so it can be stopped at any time.

use super::narrowing::{Bracket, Narrowed, middle_of_widest_gap};
use super::{Curve, Mark, Purpose, Revision};
use crate::Digest;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

/// When the anchor moves, so many commits are measured against both.
const OVERLAP: usize = 4;

pub struct Wanted<'a> {
    pub purpose: Purpose,
    pub commits: [&'a Revision; 2],
    /// For a scan: the builds of its measured neighbours.
    pub known: Vec<Digest>,
}

/// The ends first, and then the middle of the widest gap, so that a first picture comes early.
/// `marks` are those of one spec, and `commits` those to measure, in order.
pub fn next_scan<'a>(
    marks: &[Mark],
    host: &str,
    anchor: &'a Revision,
    commits: &[&'a Revision],
) -> Option<Wanted<'a>> {
    let scans = || marks.iter().filter(|mark| mark.purpose == Purpose::Scan && mark.host == host);
    let places: HashMap<_, _> =
        commits.iter().enumerate().map(|(place, commit)| (&commit.hash, place)).collect();
    let place_of = |mark: &Mark| places.get(&mark.commits[1].hash).copied();
    let (own, earlier): (Vec<_>, Vec<_>) =
        scans().partition(|mark| mark.commits[0].hash == anchor.hash);

    let conditions = |mark: &Mark| mark.built.map(|built| built.conditions);
    let now = scans().rev().find_map(conditions);
    let mut builds = BTreeMap::<_, Vec<_>>::new();
    for (place, mark) in own.iter().filter_map(|mark| Some((place_of(mark)?, mark))) {
        builds.entry(place).or_default().extend(
            mark.built
                .filter(|_| mark.error.is_none() && conditions(mark) == now)
                .map(|built| built.fingerprints[1]),
        );
    }
    let measured = |marks: &[&Mark]| -> BTreeSet<usize> {
        marks.iter().filter(|mark| mark.error.is_none()).filter_map(|mark| place_of(mark)).collect()
    };
    let overlap =
        measured(&earlier).into_iter().rev().take(OVERLAP).find(|it| !builds.contains_key(it));

    // A new segment begins with the last commit of the old one, or a step between the two would go unseen.
    let last_of_old =
        own.iter().rposition(|mark| conditions(mark).is_some() && conditions(mark) != now);
    let (old, new) = own.split_at(last_of_old.map_or(0, |at| at + 1));
    let seam = measured(old).pop_last();
    let overlap =
        overlap.or(seam.filter(|seam| new.iter().all(|mark| place_of(mark) != Some(*seam))));

    let mut done: Vec<_> = scans().filter_map(place_of).collect();
    done.sort_unstable();
    let middle = middle_of_widest_gap(&done);
    let end = [0, commits.len().checked_sub(1)?].into_iter().find(|end| !done.contains(end));

    let place = overlap.or(end).or(middle)?;
    let neighbours =
        builds.range(..place).next_back().into_iter().chain(builds.range(place..).next());
    let known = neighbours.flat_map(|(_, builds)| builds).copied().collect();
    Some(Wanted { purpose: Purpose::Scan, commits: [anchor, commits[place]], known })
}

/// Tests a candidate across its bracket, halves that down to one commit, and confirms that afresh.
/// `line` has all the commits of the range that can be tried.
pub fn next_duel<'a>(curve: &Curve, line: &'a [Revision]) -> Option<Wanted<'a>> {
    let of_scans = curve.readings.iter().map(|reading| reading.mark);
    let broken: HashSet<_> = of_scans
        .chain(curve.duels.iter().copied())
        .filter(|it| it.error.is_some())
        .map(|it| &it.commits[1].hash)
        .collect();
    let line: Vec<_> = line.iter().filter(|commit| !broken.contains(&commit.hash)).collect();
    let place = |commit: &Revision| line.iter().position(|it| it.hash == commit.hash);
    let wanted = |purpose, [from, to]: [usize; 2]| Wanted {
        purpose,
        commits: [line[from], line[to]],
        known: Vec::new(),
    };
    let result = |wanted: &Wanted| {
        let is_it = |duel: &&&Mark| {
            duel.purpose == wanted.purpose
                && duel.commits.each_ref().map(|it| &it.hash) == wanted.commits.map(|it| &it.hash)
        };
        curve.duels.iter().filter(is_it).find_map(|duel| curve.row_of(duel))
    };
    curve.candidates().iter().find_map(|candidate| {
        let is_rise = candidate.step.change > 0.0;
        let Some(test) = curve.test_of(candidate) else {
            let ends = [place(candidate.step.after)?, place(candidate.step.by)?];
            let is_wide = ends[1] - ends[0] > 1;
            let purpose =
                if is_wide { Purpose::Bracket { is_rise } } else { Purpose::Confirm { is_rise } };
            return Some(wanted(purpose, ends));
        };
        let whole = curve.left_by(test, candidate)?;
        let narrowing = curve.duels.iter().filter(|duel| duel.purpose == Purpose::Narrow);
        let change_of = |duel: &&Mark| {
            let [from, to] = duel.commits.each_ref().map(place);
            Some(([from?, to?], curve.row_of(duel)?.change.ln_1p()))
        };
        let bracket = Bracket {
            ends: [place(whole.after)?, place(whole.by)?],
            // Two estimates of the whole are better than one.
            change: whole.change.ln_1p().midpoint(candidate.step.change.ln_1p()),
            duels: narrowing.filter_map(change_of).collect(),
            ..Bracket::default()
        };
        let Narrowed { ends, wanted: duel, .. } = bracket.narrowed();
        if let Some((_, commits)) = duel {
            return Some(wanted(Purpose::Narrow, commits));
        }
        Some(wanted(Purpose::Confirm { is_rise }, ends)).filter(|duel| result(duel).is_none())
    })
}
