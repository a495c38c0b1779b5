//! Halves a bracket down to the commit that has made its step. Commits are known by their places in a line.

use std::collections::BTreeSet;

/// A part of a bracket that shows between a quarter and three quarters of its step leaves open which part has it.
const CLOSE_CALL: f64 = 0.5;

/// Changes are in logs.
#[derive(Default)]
pub struct Bracket {
    pub ends: [usize; 2],
    pub change: f64,
    /// In the order in which they were run.
    pub duels: Vec<([usize; 2], f64)>,
    /// They cannot be measured.
    pub broken: BTreeSet<usize>,
}

pub struct Narrowed {
    /// The last commit known to be like the first end, and the first known to be like the second.
    pub ends: [usize; 2],
    /// The commit in question, and the duel that it needs. Without one, the ends are to be confirmed.
    pub wanted: Option<(usize, [usize; 2])>,
    /// The commits that two duels have not clearly placed.
    pub unsure: Vec<usize>,
}

impl Bracket {
    pub fn narrowed(&self) -> Narrowed {
        let ([start, end], half) = (self.ends, self.change / 2.0);
        let change = |duel| self.duels.iter().find(|it| it.0 == duel).map(|it| it.1);
        let (mut ends, mut unsure) = (self.ends, Vec::new());
        while let Some(middle) = self.middle(ends) {
            let wants = |duel| Narrowed { ends, wanted: Some((middle, duel)), unsure: Vec::new() };
            let Some(before) = change([start, middle]) else { return wants([start, middle]) };
            let mut lead = before / half - 1.0;
            // A wrong turn cannot be undone, since a second confirmation would double the false alarms.
            if lead.abs() < CLOSE_CALL {
                let Some(after) = change([middle, end]) else { return wants([middle, end]) };
                lead = (before - after) / self.change;
                unsure.extend((lead.abs() < CLOSE_CALL).then_some(middle));
            }
            ends[usize::from(lead > 0.0)] = middle;
        }
        Narrowed { ends, wanted: None, unsure }
    }

    /// One that has been measured; else the farthest from all that were tried, since broken commits come in runs.
    fn middle(&self, [from, to]: [usize; 2]) -> Option<usize> {
        let measured = self.duels.iter().filter(|it| it.0[0] == self.ends[0]).map(|it| it.0[1]);
        let mut within =
            measured.filter(|it| (from + 1..to).contains(it) && !self.broken.contains(it));
        let tried = [from].into_iter().chain(self.broken.range(from..to).copied()).chain([to]);
        within.next().or_else(|| middle_of_widest_gap(&Vec::from_iter(tried)))
    }
}

pub(super) fn middle_of_widest_gap(sorted: &[usize]) -> Option<usize> {
    let gaps = sorted.array_windows().filter(|[from, to]| to - from > 1);
    gaps.max_by_key(|[from, to]| to - from).map(|[from, to]| from.midpoint(*to))
}

#[cfg(test)]
mod tests {
    use super::Bracket;

    #[test]
    fn search_ends_at_the_measurable_commits_around_the_change() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let count = random.usize(2..200);
            let (culprit, start) = (random.usize(1..count), random.usize(1..count));
            let broken = start..(start + random.usize(..4).pow(3)).min(count - 1);
            let mut bracket = Bracket { ends: [0, count - 1], change: -0.1, ..Bracket::default() };
            while let Some((commit, duel)) = bracket.narrowed().wanted {
                match broken.contains(&commit) {
                    true => assert!(bracket.broken.insert(commit)),
                    false => bracket.duels.push((duel, if commit >= culprit { -0.1 } else { 0.0 })),
                }
            }
            let builds = |commit: &usize| !broken.contains(commit);
            assert_eq!(
                bracket.narrowed().ends.map(Some),
                [(0..culprit).rfind(builds), (culprit..).find(builds)]
            );
            assert!(!broken.is_empty() || bracket.duels.len() <= count.ilog2() as usize + 1);
        }
    }

    #[test]
    fn close_call_is_set_against_the_other_end_too() {
        let duels = vec![([0, 1], 0.06)];
        let mut bracket = Bracket { ends: [0, 2], change: 0.1, duels, ..Bracket::default() };
        assert_eq!(bracket.narrowed().wanted, Some((1, [1, 2])));
        bracket.duels.push(([1, 2], 0.07));
        assert_eq!((bracket.narrowed().ends, bracket.narrowed().unsure), ([1, 2], vec![1]));
    }
}
