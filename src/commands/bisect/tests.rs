//! The whole search, on simulated timings.

use super::*;
use pgduel_model::event::{Choice, Doubt, Reading};
use pgduel_model::job::JobId;
use pgduel_model::plan::{Pace, Source};
use pgduel_model::results::PointResults;
use pgduel_model::spec::{self, Anchor, Inputs, Overrides, Patches};
use pgduel_model::stats::{self, Verdict};
use pgduel_model::{Concern, Digest};

const STEP: f64 = 0.03;
const LAYOUT_DEVIATION: f64 = 0.006;
const PAIR_DEVIATION: f64 = 0.012;

struct Simulation {
    random: fastrand::Rng,
    culprit: usize,
    has_layouts: bool,
    /// Any job with this commit gives another answer.
    broken: Option<usize>,
}

impl Inputs for Simulation {
    fn source(&mut self, _: Option<(&str, Anchor)>) -> Result<Source, String> {
        Ok(Source::Archive {
            digest: Digest::of(""),
            origin: String::new(),
            commit: None,
            committed_at: None,
        })
    }

    fn patches(&mut self, _: &[(&str, Anchor)]) -> Result<Patches, (usize, String)> {
        Ok(Patches::default())
    }

    fn sql_file(&mut self, path: &str) -> Result<String, String> {
        Err(format!("there is no {path}"))
    }
}

fn normal(random: &mut fastrand::Rng, deviation: f64) -> f64 {
    deviation * ((0..12).map(|_| random.f64()).sum::<f64>() - 6.0)
}

impl Duel for Simulation {
    fn say(&self, _: &str) {}

    async fn run(&mut self, commits: [&Commit; 2], terms: Terms<'_>) -> Result<Vec<Row>> {
        let text =
            "arm = [{ name = 'a' }, { name = 'b' }]\nstep = [{ measure = 'm', sql = 'TABLE t' }]";
        let mut plan = spec::plan("spec", text, &Overrides::default(), self)?;
        terms.apply(&mut plan)?;
        let point = &plan.points[0];
        let mut choice = Choice::new(Pace::ALTERNATE, None, "");
        if commits.iter().any(|commit| commit.subject.parse().ok() == self.broken) {
            choice
                .doubts
                .push(Doubt { arms: Vec::new(), reason: Concern::AnswersDiffer.warning("") });
        }
        let mut taken = PointResults { choices: vec![choice], ..Default::default() };
        while let Some(due) = stats::next_round(point, &taken.choices, &taken.rounds, false) {
            let mut round = due.round(point, 0, 0);
            let time = |commit: &Commit| {
                // Without layouts, a cached build keeps its luck.
                let layout = self.has_layouts.then(|| self.random.u64(..));
                let build = Digest::of_value(&(&commit.hash, layout)).short();
                let layout = normal(
                    &mut fastrand::Rng::with_seed(u64::from_str_radix(&build, 16).unwrap()),
                    LAYOUT_DEVIATION,
                );
                let step = if commit.subject.parse::<usize>().unwrap() >= self.culprit {
                    STEP
                } else {
                    0.0
                };
                (step + layout + normal(&mut self.random, PAIR_DEVIATION / 2_f64.sqrt())).exp()
            };
            round.readings = vec![Reading {
                measure: 0,
                values: commits.map(time).into(),
                ..Reading::default()
            }];
            taken.rounds.push(round);
        }
        Ok(Row::all(JobId(1), point, &taken, &[], |_| self.has_layouts))
    }
}

fn history(seed: u64) -> Vec<Commit> {
    let commit = |place: usize| Commit {
        hash: Digest::of_value(&(seed, place)).to_string(),
        subject: place.to_string(),
    };
    (0..64).map(commit).collect()
}

#[tokio::test]
async fn commit_without_a_verdict_is_never_named_and_each_doubt_is() {
    let commits = history(0);
    let search = |broken| {
        find(
            &commits,
            Simulation {
                random: fastrand::Rng::with_seed(1),
                culprit: 20,
                has_layouts: true,
                broken,
            },
        )
    };
    assert!(search(Some(63)).await.err().unwrap().to_string().contains("withheld"));
    let mut outcome = search(Some(20)).await.unwrap();
    assert_eq!((outcome.first_changed().is_none(), outcome.candidates.len()), (true, 2));

    outcome.unsure.push(&commits[1]);
    outcome.own.comparison.verdict = Verdict::Unclear;
    let json = outcome.to_json();
    assert_eq!(
        [0, 1].map(|at| &json["notes"][at]["code"]),
        ["bisect-unconfirmed", "bisect-unsure"]
    );
}

#[tokio::test]
async fn small_step_amid_layout_noise_is_never_pinned_on_the_wrong_commit() {
    for has_layouts in [true, false] {
        let (mut right, mut wrong) = (0, 0);
        for seed in 0..300 {
            let (commits, mut random) = (history(seed), fastrand::Rng::with_seed(seed));
            let culprit = random.usize(1..commits.len());
            let outcome =
                find(&commits, Simulation { random, culprit, has_layouts, broken: None }).await;
            match outcome.ok().and_then(|outcome| {
                outcome.first_changed().map(|it| it.hash == commits[culprit].hash)
            }) {
                Some(true) => right += 1,
                Some(false) => wrong += 1,
                None => {}
            }
        }
        println!("with layouts: {has_layouts}; {right} right, {wrong} wrong");
        assert!(wrong <= 1 && (right >= 270 || !has_layouts), "{right} right, {wrong} wrong");
    }
}
