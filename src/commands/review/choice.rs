//! Which workloads are worth timing, from what the survey has counted.

use crate::library::{self, Workload};
use indexmap::IndexMap;
use pgduel_model::results::JobRecord;
use std::collections::{HashMap, HashSet};

/// Beyond so many, more pairs tell more than more workloads.
const MOST_WORKLOADS: usize = 40;
/// Where a function runs so much less densely than at its best, it would hardly show.
const FAINTEST: f64 = 0.01;
/// A changed declaration has no count, so calls decide where no workload runs a changed statement.
const RUNS_OF_A_CALL: f64 = 1e-9;
/// For resetting, linking and starting each arm on one fixture.
const SECONDS_TO_START: f64 = 0.6;
/// Of a workload whose repeats are left to the trial: the least, and for all such together.
const SECONDS_REPEATED: [f64; 2] = [0.04, 0.33];
/// So that a very short step does not seem dense by chance.
const SHORTEST_SECONDS: f64 = 0.001;

/// An arm and one of its changed functions.
type Target = (usize, usize);

struct Found<'a> {
    workload: &'a Workload,
    /// In one arm's sample: of the timed part, and of the rest.
    seconds: [f64; 2],
    /// Runs of changed lines in a second.
    densities: HashMap<Target, f64>,
    /// Likewise, of all the lines in the changed files.
    nearby: f64,
    has_failed: bool,
}

pub(super) struct Survey<'a> {
    found: IndexMap<&'a str, Found<'a>>,
    arms: f64,
    pub has_patch: bool,
    has_uncounted_changes: bool,
}

impl<'a> Survey<'a> {
    pub(super) fn of(record: &JobRecord, workloads: &[&'a Workload]) -> Self {
        let unknown = |workload: &&'a Workload| {
            let (seconds, densities, nearby, has_failed) = Default::default();
            (&*workload.name, Found { workload, seconds, densities, nearby, has_failed })
        };
        let mut found: IndexMap<_, _> = workloads.iter().map(unknown).collect();
        let (mut has_patch, mut has_uncounted_changes) = (false, false);
        for (index, results) in
            (0..record.job.tasks.len()).flat_map(|task| record.results(task).points)
        {
            let measures = Vec::from_iter(record.plan.points[index].measures());
            for reach in results.reach {
                has_patch |= reach.changed.is_some();
                has_uncounted_changes |= reach.changed.is_some_and(|it| !it.uncounted.is_empty());
                for tally in reach.measures {
                    let name = measures.get(tally.measure).map_or("", |it| &it.name);
                    let Some(own) = found.get_mut(name) else { continue };
                    let [repeats, seconds] =
                        [tally.repeats as f64, tally.seconds * tally.repeats as f64];
                    let each_second = repeats / seconds.max(SHORTEST_SECONDS);
                    own.seconds =
                        [own.seconds[0].max(seconds), own.seconds[1].max(tally.seconds_before)];
                    own.nearby = own.nearby.max(tally.runs_nearby * each_second);
                    own.has_failed |= tally.error.is_some();
                    let counted = tally
                        .functions
                        .iter()
                        .map(|it| (it.function, it.runs.max(it.calls * RUNS_OF_A_CALL)));
                    // A grammar's lines belong to no function.
                    let loose = tally.functions.is_empty().then_some((usize::MAX, tally.most_runs));
                    for (function, runs) in counted.chain(loose).filter(|(_, runs)| *runs > 0.0) {
                        own.densities.insert((reach.arm, function), runs * each_second);
                    }
                }
            }
        }
        found.retain(|_, it| !it.has_failed);
        Self { found, arms: record.plan.arms.len() as f64, has_patch, has_uncounted_changes }
    }

    pub(super) fn all(&self) -> Vec<&'a Workload> {
        self.found.values().map(|it| it.workload).collect()
    }

    /// Those that run the changed code most, as far as a round of so many seconds holds them.
    pub(super) fn choose(&self, seconds: f64, stretch: i64) -> Vec<&'a Workload> {
        let targets =
            HashSet::<_>::from_iter(self.found.values().flat_map(|it| it.densities.keys()));
        let ranking = |density: &dyn Fn(&Found) -> f64| {
            let all = self
                .found
                .values()
                .map(|it| (it.workload.topic(), &*it.workload.name, density(it)));
            all.filter(|(.., density)| *density > 0.0).collect::<Vec<_>>()
        };
        let mut rankings = Vec::from_iter(
            targets
                .into_iter()
                .map(|target| ranking(&|it| it.densities.get(target).copied().unwrap_or(0.0))),
        );
        // A changed type or macro has no counts, so the code near it must do, or else a bit of everything.
        if rankings.is_empty() && self.has_uncounted_changes {
            let is_any_near = self.found.values().any(|it| it.nearby > 0.0);
            rankings.push(ranking(&|it| if is_any_near { it.nearby } else { 1.0 }));
        }
        self.as_many_as_fit(&interleaved(rankings), seconds, stretch)
    }

    /// The first always does. They come in the library's order.
    pub(super) fn as_many_as_fit(
        &self,
        names: &[impl AsRef<str>],
        seconds: f64,
        stretch: i64,
    ) -> Vec<&'a Workload> {
        let mut places = Vec::new();
        for place in names.iter().filter_map(|name| self.found.get_index_of(name.as_ref())) {
            places.push(place);
            if places.len() > 1 && self.seconds_of_a_round(&places, stretch) > seconds {
                places.pop();
            }
        }
        places.sort_unstable();
        places.into_iter().map(|place| self.found[place].workload).collect()
    }

    fn seconds_of_a_round(&self, places: &[usize], stretch: i64) -> f64 {
        let all = || places.iter().map(|place| &self.found[*place]);
        let fixtures = library::fixtures(&Vec::from_iter(all().map(|it| it.workload)));
        let fixtures = HashSet::<_>::from_iter(fixtures).len() as f64;
        let length = |Found { workload, seconds: [timed, rest], .. }: &Found| {
            rest + timed * if workload.can_stretch() { stretch as f64 } else { 1.0 }
        };
        let fixed: f64 = all().filter(|it| !it.workload.is_repeated()).map(length).sum();
        let repeated = match all().filter(|it| it.workload.is_repeated()).count() as f64 {
            0.0 => 0.0,
            count => (count * SECONDS_REPEATED[0]).max(SECONDS_REPEATED[1]),
        };
        self.arms * (fixtures * SECONDS_TO_START + fixed + repeated)
    }
}

/// Each ranking has topics, names and densities. They take turns to name their best, the densest first.
/// A topic counts for less with each of its workloads, since a loss may show only in other surroundings.
fn interleaved<'a>(mut rankings: Vec<Vec<(&'a str, &'a str, f64)>>) -> Vec<&'a str> {
    let best = |ranking: &[(_, _, f64)]| ranking.iter().map(|it| it.2).fold(0.0, f64::max);
    for ranking in &mut rankings {
        let faintest = best(ranking) * FAINTEST;
        ranking.retain(|(.., density)| *density >= faintest);
    }
    rankings.sort_by(|a, b| best(b).total_cmp(&best(a)));
    let (mut names, mut of_topic) = (Vec::new(), HashMap::<_, f64>::new());
    // One that another ranking has named already takes up this one's turn.
    while rankings.iter().any(|ranking| !ranking.is_empty()) && names.len() < MOST_WORKLOADS {
        for ranking in &mut rankings {
            let worth =
                |at: &usize| ranking[*at].2 / (1.0 + of_topic.get(ranking[*at].0).unwrap_or(&0.0));
            let top = (0..ranking.len()).rev().max_by(|a, b| worth(a).total_cmp(&worth(b)));
            let Some((topic, name, _)) = top.map(|at| ranking.remove(at)) else { continue };
            if !names.contains(&name) {
                names.push(name);
                *of_topic.entry(topic).or_default() += 1.0;
            }
        }
    }
    names.truncate(MOST_WORKLOADS);
    names
}

#[cfg(test)]
mod tests {
    use super::interleaved;

    #[test]
    fn rare_function_gets_its_workload_before_a_hot_one_gets_its_second() {
        let hot = vec![("a", "second", 900.0), ("b", "first", 1000.0), ("c", "faint", 9.0)];
        assert_eq!(interleaved(vec![vec![("d", "rare", 1.0)], hot]), ["first", "rare", "second"]);
    }

    #[test]
    fn one_topic_does_not_crowd_out_the_others() {
        let calls = ["a", "b", "c"].map(|name| ("calls", name, 100.0));
        let ranking = calls.into_iter().chain([("joins", "hash", 40.0)]).collect();
        assert_eq!(interleaved(vec![ranking]), ["a", "b", "hash", "c"]);
    }
}
