//! How each arm's profile differs from the baseline's.

use super::{Place, Report, number};
use pgduel_model::Concern;
use pgduel_model::event::Warning;
use pgduel_model::plan::{Plan, Point};
use pgduel_model::profile::Profile;
use serde::Serialize;
use std::collections::{BTreeMap, BTreeSet};

/// By own share, and as many again by the share with callees.
const LISTED: usize = 6;

#[derive(Serialize)]
pub(super) struct Profiles {
    #[serde(flatten)]
    pub place: Place,
    pub measure: String,
    pub baseline: String,
    pub arm: String,
    /// Here and below: the baseline's, then the arm's.
    pub stacks: [u64; 2],
    #[serde(skip)]
    pub seconds: Option<[f64; 2]>,
    pub functions: Vec<Function>,
    /// The shares of both call trees, by the path to each frame.
    #[serde(skip)]
    pub frames: BTreeMap<Vec<String>, [f64; 2]>,
}

#[derive(Clone, Serialize)]
pub(super) struct Function {
    pub name: String,
    pub own: [f64; 2],
    pub with_callees: [f64; 2],
    /// Those shares of the measure's time, where it has one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub own_seconds: Option<[f64; 2]>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub with_callees_seconds: Option<[f64; 2]>,
}

pub(super) fn of_time(shares: [f64; 2], seconds: [f64; 2]) -> [f64; 2] {
    [0, 1].map(|arm| shares[arm] * seconds[arm])
}

/// Times if there are any, since a share also grows when only other functions get faster.
pub(super) fn shown(shares: [f64; 2], seconds: Option<[f64; 2]>) -> [String; 2] {
    let percentages = || shares.map(|share| format!("{:.1}%", 100.0 * share));
    seconds.map_or_else(percentages, |both| both.map(|it| number::value(it, "s")))
}

impl Report {
    pub(super) fn add_profiles(
        &mut self,
        plan: &Plan,
        point: &Point,
        place: &Place,
        all: &[Profile],
    ) {
        for increment in
            self.increments.iter_mut().filter(|it| it.comparison.subject.place == *place)
        {
            let row = &increment.comparison;
            let measure = point.measures().position(|it| it.name == row.subject.measure);
            let of_arm = |name: &String| {
                all.iter().find(|it| {
                    Some(it.measure) == measure
                        && it.stacks > 0
                        && plan.arms.get(it.arm).is_some_and(|arm| arm.name == *name)
                })
            };
            let functions = of_arm(&row.baseline)
                .zip(of_arm(&row.subject.arm))
                .into_iter()
                .flat_map(|both| most_changed(both.into(), row.seconds()));
            // Only one that has moved the way that the whole has.
            let growth = |it: &Function| {
                let [before, after] = it.own_seconds.unwrap_or(it.own);
                (after - before) * row.change.change.unwrap_or(1.0).signum()
            };
            increment.function = functions
                .filter(|it| growth(it) > 0.0)
                .max_by(|a, b| growth(a).total_cmp(&growth(b)));
        }
        for profile in all.iter().filter(|it| it.arm > 0 || plan.arms.len() == 1) {
            let baseline = all.iter().find(|it| (it.arm, it.measure) == (0, profile.measure));
            let (Some(baseline), Some(measure), Some(arm)) =
                (baseline, point.measures().nth(profile.measure), plan.arms.get(profile.arm))
            else {
                continue;
            };
            let stacks = [baseline.stacks, profile.stacks];
            for warning in [baseline, profile].into_iter().filter_map(weakness) {
                if !self.warnings.contains(&warning) {
                    self.warnings.push(warning);
                }
            }
            let seconds = self.seconds(place, &measure.name, &arm.name);
            self.profiles.extend((!stacks.contains(&0)).then(|| Profiles {
                place: place.clone(),
                measure: measure.name.clone(),
                baseline: plan.arms[0].name.clone(),
                arm: arm.name.clone(),
                stacks,
                seconds,
                functions: most_changed([baseline, profile], seconds),
                frames: merged([baseline, profile]),
            }));
        }
    }
}

fn weakness(profile: &Profile) -> Option<Warning> {
    let unnamed = profile.functions.get("[unknown]").map_or(0, |(own, _)| *own);
    let message = "Over a fifth of a profile is in functions without symbols.";
    (5 * unnamed > profile.stacks).then(|| Concern::ProfileUnnamed.warning(message))
}

/// By their times, if the measure has any. One arm alone gets its largest functions instead.
fn most_changed(both: [&Profile; 2], seconds: Option<[f64; 2]>) -> Vec<Function> {
    let names: BTreeSet<_> = both.iter().flat_map(|profile| profile.functions.keys()).collect();
    let function = |name: &String| {
        let shares = |pick: fn((u64, u64)) -> u64| {
            let share = |it: &Profile, counts| pick(counts) as f64 / it.stacks as f64;
            let listed = both.map(|it| it.functions.get(name).map(|counts| share(it, *counts)));
            let known = listed[0].or(listed[1]).unwrap_or(0.0);
            // A function too small to be listed must not seem to have changed more than it can have.
            [0, 1].map(|at| listed[at].unwrap_or(share(both[at], both[at].floors).min(known)))
        };
        let (own, with_callees) = (shares(|it| it.0), shares(|it| it.1));
        Function {
            name: name.clone(),
            own,
            with_callees,
            own_seconds: seconds.map(|whole| of_time(own, whole)),
            with_callees_seconds: seconds.map(|whole| of_time(with_callees, whole)),
        }
    };
    let mut all: Vec<_> = names.into_iter().map(function).collect();
    let size = |shares| {
        let [before, after] = of_time(shares, seconds.unwrap_or([1.0; 2]));
        if both[1].arm == 0 { after } else { (after - before).abs() }
    };
    all.sort_by(|a, b| size(b.own).total_cmp(&size(a.own)));
    let by_callees =
        |a: &Function, b: &Function| size(b.with_callees).total_cmp(&size(a.with_callees));
    // Alone, the largest with callees would only be `main` and its like.
    let by_own = if both[1].arm == 0 { 2 * LISTED } else { LISTED }.min(all.len());
    all[by_own..].sort_by(by_callees);
    all.truncate(2 * LISTED);
    all.sort_by(by_callees);
    all
}

fn merged(both: [&Profile; 2]) -> BTreeMap<Vec<String>, [f64; 2]> {
    let mut frames = BTreeMap::<_, [f64; 2]>::new();
    for (side, profile) in both.into_iter().enumerate() {
        let mut path = Vec::new();
        for (depth, name, count) in &profile.frames {
            path.truncate(*depth);
            path.push(name.clone());
            frames.entry(path.clone()).or_default()[side] += *count as f64 / profile.stacks as f64;
        }
    }
    frames
}
