//! Where one arm spent its time in one measure.

use crate::limits::clip;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};

/// With these, an entry stays under the size from which sled does not sync it.
const MAX_FRAMES: usize = 800;
const MAX_FUNCTIONS: usize = 350;
const NAME_BYTES: usize = 56;

/// How often each stack was seen. A stack starts at its outermost function.
pub type Stacks = BTreeMap<Vec<String>, u64>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Profile {
    pub measure: usize,
    pub arm: usize,
    pub stacks: u64,
    /// The largest: the stacks that end in it, and those that hold it.
    pub functions: BTreeMap<String, (u64, u64)>,
    /// Neither count of a function that is not listed is above these.
    pub floors: (u64, u64),
    /// The largest part of the call tree, each frame before its callees: depth, name, stacks.
    pub frames: Vec<(usize, String, u64)>,
}

/// A count that at most `most` of these exceed.
fn floor(counts: impl Iterator<Item = u64>, most: usize) -> u64 {
    let mut counts: Vec<_> = counts.collect();
    counts.sort_unstable_by(|a, b| b.cmp(a));
    counts.get(most).copied().unwrap_or(0)
}

impl Profile {
    pub fn new(measure: usize, arm: usize, stacks: &Stacks) -> Self {
        let mut functions = BTreeMap::<_, (u64, u64)>::new();
        let mut frames = BTreeMap::<&[String], u64>::new();
        for (stack, count) in stacks {
            for name in stack.iter().collect::<BTreeSet<_>>() {
                let (own, all) = functions.entry(clip(name, NAME_BYTES)).or_default();
                *own += if stack.last() == Some(name) { *count } else { 0 };
                *all += count;
            }
            (1..=stack.len())
                .for_each(|depth| *frames.entry(&stack[..depth]).or_default() += count);
        }
        let own_floor = floor(functions.values().map(|counts| counts.0), MAX_FUNCTIONS);
        let all_floor = floor(functions.values().map(|counts| counts.1), MAX_FUNCTIONS);
        functions.retain(|_, (own, all)| *own > own_floor || *all > all_floor);
        let frame_floor = floor(frames.values().copied(), MAX_FRAMES);
        let frames = frames.into_iter().filter(|(_, count)| *count > frame_floor);
        Self {
            measure,
            arm,
            stacks: stacks.values().sum(),
            functions,
            floors: (own_floor, all_floor),
            frames: frames
                .map(|(path, count)| {
                    (path.len() - 1, clip(&path[path.len() - 1], NAME_BYTES), count)
                })
                .collect(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn recursion_counts_once_and_a_huge_profile_is_cut_to_size() {
        let stack = |text: &str| text.split(' ').map(str::to_owned).collect();
        let profile = Profile::new(0, 0, &[(stack("main f f"), 3), (stack("main g"), 1)].into());
        assert_eq!([profile.functions["f"], profile.functions["main"]], [(3, 3), (0, 4)]);
        let frames: Vec<_> =
            profile.frames.iter().map(|(depth, _, count)| (*depth, *count)).collect();
        assert_eq!(frames, [(0, 4), (1, 3), (2, 3), (1, 1)]);
        let huge =
            (1..5000).map(|count| (stack(&format!("main {count:x<200} {count:y<200}")), count));
        assert!(serde_json::to_vec(&Profile::new(0, 0, &huge.collect())).unwrap().len() < 120_000);
    }
}
