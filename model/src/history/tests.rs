//! Whole series, simulated.

use super::*;
use crate::stats::of_ratios;

const PAIR_SD: f64 = 0.012;
const LAYOUT_SD: f64 = 0.006;

struct World {
    random: fastrand::Rng,
    line: Vec<Revision>,
    /// Each commit's true level, in logs.
    levels: Vec<f64>,
    /// Scales all noise.
    noise: f64,
    compiler: &'static str,
    marks: Vec<Mark>,
}

impl World {
    fn new(seed: u64, levels: Vec<f64>, noise: f64) -> Self {
        let revision = |position: u64| Revision {
            hash: position.to_string(),
            subject: String::new(),
            date: 0,
            position,
        };
        let line = (0..levels.len() as u64).map(revision).collect();
        Self {
            random: fastrand::Rng::with_seed(seed),
            line,
            levels,
            noise,
            compiler: "cc",
            marks: Vec::new(),
        }
    }

    fn normal(&mut self, deviation: f64) -> f64 {
        self.noise
            * deviation
            * (-2.0 * (1.0 - self.random.f64()).ln()).sqrt()
            * (std::f64::consts::TAU * self.random.f64()).cos()
    }

    /// A scan has 6 pairs on one layout, and any other duel 2 on each of 24.
    fn run(&mut self, purpose: Purpose, commits: [Revision; 2]) {
        let [from, to] = commits.each_ref().map(|commit| self.levels[commit.position as usize]);
        let (is_scan, layout) = (purpose == Purpose::Scan, self.normal(LAYOUT_SD));
        let ratio = |_| match is_scan {
            true => to - from + layout + self.normal(PAIR_SD),
            false => to - from + self.normal(LAYOUT_SD) + self.normal(PAIR_SD / 2_f64.sqrt()),
        };
        let ratios: Vec<_> = (0..if is_scan { 6 } else { 24 }).map(ratio).map(f64::exp).collect();
        let is_broken = to.is_nan();
        let row = Row::new(&Params::new(), "m", Better::Lower, &of_ratios(&ratios), !is_scan);
        let built = Built {
            conditions: Digest::of(self.compiler),
            fingerprints: commits.each_ref().map(|it| Digest::of(&it.hash)),
        };
        self.marks.push(Mark {
            job: JobId(self.marks.len() as u64),
            series: "s".into(),
            host: "h".into(),

            spec_key: Digest::of("spec"),
            purpose,
            commits,
            built: (!is_broken).then_some(built),
            error: is_broken.then(|| "it does not build".into()),
            is_withheld: false,
            rows: row.into_iter().filter(|_| !is_broken).collect(),
        });
    }

    fn scan(&mut self, anchor: usize, commits: impl Iterator<Item = usize>) -> Vec<u64> {
        let (line, before) = (self.line.clone(), self.marks.len());
        let chosen: Vec<_> = commits.map(|place| &line[place]).collect();
        while let Some(wanted) = next_scan(&self.marks, "h", &line[anchor], &chosen) {
            self.run(wanted.purpose, wanted.commits.map(Clone::clone));
        }
        self.marks[before..].iter().map(|mark| mark.commits[1].position).collect()
    }

    /// Each step's ends, and whether it is confirmed.
    fn steps(&mut self) -> Vec<(u64, u64, bool)> {
        let line = self.line.clone();
        while let Some(wanted) =
            curves(&self.marks).iter().find_map(|curve| next_duel(curve, &line))
        {
            self.run(wanted.purpose, wanted.commits.map(Clone::clone));
        }
        let all = curves(&self.marks);
        all.iter()
            .flat_map(Curve::steps)
            .map(|step| (step.after.position, step.by.position, step.is_confirmed))
            .collect()
    }
}

fn noisy_steps(seed: u64, level: impl Fn(u64) -> f64) -> Vec<(u64, u64, bool)> {
    let mut world = World::new(seed, (0..200).map(level).collect(), 1.0);
    for commit in world.line.clone() {
        world.run(Purpose::Scan, [world.line[0].clone(), commit]);
    }
    world.steps()
}

#[test]
fn step_of_one_percent_is_bracketed_in_nine_series_of_ten() {
    let (mut bracketed, mut named, mut misnamed) = (0, 0, 0);
    for seed in 0..400 {
        let culprit = 20 + seed * 160 / 400;
        let steps = noisy_steps(seed, |commit| if commit >= culprit { 0.01 } else { 0.0 });
        bracketed +=
            usize::from(steps.iter().any(|(after, by, _)| (after + 1..=*by).contains(&culprit)));
        named += usize::from(steps.contains(&(culprit - 1, culprit, true)));
        misnamed +=
            usize::from(steps.iter().any(|(_, by, is_confirmed)| *is_confirmed && *by != culprit));
    }
    println!(
        "of 400 steps, {bracketed} are bracketed, {named} named and confirmed, and in {misnamed} another commit is"
    );
    assert!(bracketed >= 360 && misnamed <= 4);
}

#[test]
fn under_one_series_in_a_hundred_raises_a_false_alarm_also_with_drift() {
    for drift in [0.0, 0.02] {
        let is_alarmed = |seed: &u64| {
            noisy_steps(*seed, |commit| drift * commit as f64 / 200.0).iter().any(|step| step.2)
        };
        let alarms = (0..500).filter(is_alarmed).count();
        println!("with a drift of {drift}, {alarms} of 500 series raise an alarm");
        assert!(alarms < 5);
    }
}

#[test]
fn scan_goes_from_coarse_to_fine_and_then_takes_only_what_is_new() {
    let mut world = World::new(1, vec![0.0; 11], 0.0);
    assert_eq!(world.scan(0, 0..9)[..5], [0, 8, 4, 6, 2]);
    assert_eq!(world.scan(0, 0..11), [10, 9]);
}

#[test]
fn step_is_narrowed_among_commits_that_were_skipped_or_do_not_build() {
    let level = |commit| {
        if commit == 22 {
            f64::NAN
        } else {
            [0.0, 0.1, 0.05][usize::from(commit >= 13) + usize::from(commit >= 23)]
        }
    };
    let mut world = World::new(1, (0..41).map(level).collect(), 0.01);
    world.scan(0, (0..41).step_by(5));
    assert_eq!(world.steps(), [(12, 13, true), (21, 23, true)]);
}

#[test]
fn new_anchor_joins_the_curve_and_a_new_compiler_starts_another() {
    let mut world =
        World::new(1, (0..30).map(|commit| if commit >= 5 { 0.2 } else { 0.0 }).collect(), 0.0);
    world.scan(0, 0..12);
    assert_eq!(world.scan(11, 0..20)[..5], [11, 10, 9, 8, 19]);
    world.compiler = "newer";
    world.levels[12..].iter_mut().for_each(|level| *level = 0.5);
    world.levels[20..].iter_mut().for_each(|level| *level = 0.6);
    world.scan(11, 0..30);
    assert_eq!(world.steps(), [(4, 5, true), (19, 20, true)]);
    let all = curves(&world.marks);
    assert_eq!(all.iter().map(|curve| curve.readings.len()).collect::<Vec<_>>(), [20, 11]);
    assert!((all[0].readings[2].change.unwrap().ln_1p() + 0.2).abs() < 1e-9);
}

#[test]
fn bracket_that_is_too_noisy_to_tell_is_still_narrowed() {
    for (interval, steps) in [((-0.01, 0.11), vec![(12, 13, true)]), ((-0.01, 0.05), vec![])] {
        let mut world = World::new(
            1,
            (0..41).map(|commit| if commit >= 13 { 0.09 } else { 0.0 }).collect(),
            0.01,
        );
        world.scan(0, (0..41).step_by(5));
        world.run(Purpose::Bracket { is_rise: true }, [10, 15].map(|at| world.line[at].clone()));
        let row = &mut world.marks.last_mut().unwrap().rows[0];
        (row.change, row.interval, row.p_value) = (0.04, Some(interval), Some(0.13));
        assert_eq!(world.steps(), steps);
    }
}

#[test]
fn close_call_is_settled_by_the_other_part_of_the_bracket() {
    let levels = (0..21).map(|commit| if commit >= 13 { 0.09 } else { 0.0 });
    let mut world = World::new(1, levels.collect(), 0.0);
    world.scan(0, (0..21).step_by(5));
    world.run(Purpose::Narrow, [10, 12].map(|at| world.line[at].clone()));
    world.marks.last_mut().unwrap().rows[0].change = 0.05;
    assert_eq!(world.steps(), [(12, 13, true)]);
}
