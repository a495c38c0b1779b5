//! Which commit to try next. Commits are known by their places in the history.

use std::collections::BTreeSet;

pub(super) struct Search {
    /// The last commit known to be like the old end, and the first known to be like the new one.
    pub ends: [usize; 2],
    pub skipped: BTreeSet<usize>,
}

impl Search {
    pub(super) fn new(commits: usize) -> Self {
        Self { ends: [0, commits - 1], skipped: BTreeSet::new() }
    }

    /// The one farthest from all that have been tried, since broken commits come in runs.
    pub(super) fn next(&self) -> Option<usize> {
        let [old, new] = self.ends;
        let tried: Vec<_> = self.skipped.range(old..new).copied().collect();
        let tried = [&[old], &tried[..], &[new]].concat();
        let gaps = tried.array_windows().filter(|[from, to]| to - from > 1);
        gaps.max_by_key(|[from, to]| to - from).map(|[from, to]| from.midpoint(*to))
    }

    /// `None` for a commit that cannot be measured.
    pub(super) fn learn(&mut self, commit: usize, has_changed: Option<bool>) {
        match has_changed {
            Some(has_changed) => self.ends[usize::from(has_changed)] = commit,
            None => drop(self.skipped.insert(commit)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Search;

    #[test]
    fn search_ends_at_the_measurable_commits_around_the_change() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let count = random.usize(2..200);
            let (culprit, start) = (random.usize(1..count), random.usize(1..count));
            let broken = start..(start + random.usize(..4).pow(3)).min(count - 1);
            let (mut search, mut steps) = (Search::new(count), 0);
            while let Some(commit) = search.next() {
                search.learn(commit, (!broken.contains(&commit)).then_some(commit >= culprit));
                steps += 1;
            }
            let builds = |commit: &usize| !broken.contains(commit);
            assert_eq!(
                search.ends.map(Some),
                [(0..culprit).rfind(builds), (culprit..).find(builds)]
            );
            assert!(!broken.is_empty() || steps <= count.ilog2() + 1);
        }
    }
}
