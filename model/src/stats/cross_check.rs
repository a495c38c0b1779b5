//! Whether turns bias a result. The host's speed drifts and each layout has its luck, so a plain pair
//! is only ever set against the turns right before it.

use super::series::{Samples, Series};
use super::{deviation, log_ratios, mean, median, significance::by_student};
use crate::event::{Choice, Overrule, Round, RoundKind, Ruling};
use crate::plan::{Method, Metric, PAIRS_FOR_INTERVAL, Pace, Point, Sampling};

/// So many plain pairs, among so many first rounds, are enough where nothing speaks against turns.
const FIRST_CHECKS: usize = 4;
const FIRST_ROUNDS: usize = 8;
/// Otherwise so many decide.
const DECIDING_CHECKS: usize = 16;
/// A smaller bias is of no account, nor is one under a tenth of the change.
const NOTABLE_BIAS: f64 = 0.01;
/// Plain pairs hint at a bias from this level on.
const HINT: f64 = 0.1;
/// Turns cancel noise to about the first of these SDs. Beyond the last, the arms react differently to the caches.
const NOISE: [f64; 3] = [0.02, 0.025, 0.03];
/// In logs.
const NOTABLE_SLOWDOWN: f64 = 0.11;
/// In logs: what it costs to stop and wake all of an arm's processes.
const SLOWDOWN_OF_TIMESHARE: f64 = 0.15;

/// How many plain pairs a pending ruling wants after so many main rounds, or `None` for one after each.
pub(super) fn checks_due(sampling: &Sampling, mains: usize) -> Option<usize> {
    let rounds = sampling.pairs.most().min(FIRST_ROUNDS);
    (mains < rounds).then_some(mains * first_checks(sampling) / rounds)
}

/// Until the ruling, as far as can be told.
pub(super) fn checks_left(sampling: &Sampling, choices: &[Choice], rounds: &[Round]) -> usize {
    let checks = RoundKind::Check.count_in(rounds);
    match (choices.iter().any(Choice::awaits_ruling), first_checks(sampling)) {
        (false, _) => 0,
        (true, first) if checks < first => first - checks,
        (true, _) => DECIDING_CHECKS.saturating_sub(checks),
    }
}

fn first_checks(sampling: &Sampling) -> usize {
    if sampling.pairs.most() < PAIRS_FOR_INTERVAL { 1 } else { FIRST_CHECKS }
}

/// Makes the rulings that these rounds allow. True if there are any.
///
/// After an overrule the pairs start afresh, since those that were singled out for differing would give an
/// interval that is off.
pub fn rule(point: &Point, choices: &mut [Choice], rounds: &[Round]) -> bool {
    if !choices.iter().any(Choice::awaits_ruling)
        || rounds.last().is_none_or(|last| last.kind != RoundKind::Check)
        || checks_due(&point.sampling, RoundKind::Main.count_in(rounds)).is_some()
    {
        return false;
    }
    let (checks, before) = (RoundKind::Check.count_in(rounds), choices.to_vec());
    let is_final = checks >= DECIDING_CHECKS;
    if checks > FIRST_CHECKS && !is_final {
        return false;
    }
    let all = Series::all(point, &before, rounds);
    let is_misled = |series: &&Series| {
        checks >= FIRST_CHECKS
            && series.choice.awaits_ruling()
            && point.matches().any(|arms| misleads(series, arms, is_final) == Some(true))
    };
    // The measures of one step come from one run, and so go together, even its counts.
    let misled: Vec<_> = all.iter().filter(is_misled).map(|series| series.step).collect();
    for (index, ((step, _), choice)) in point.measures_by_step().zip(&mut *choices).enumerate() {
        let made = Ruling { is_made: true, ..Ruling::default() };
        if !misled.contains(&step) && choice.awaits_ruling() {
            let scaled_by = all.iter().find(|it| it.index == index).and_then(to_undisturbed_level);
            choice.ruling = Some(Ruling { scaled_by, ..made });
        } else if misled.contains(&step) && is_final {
            let pace = choice.cross_check.unwrap_or(Pace::ALTERNATE);
            let overrule = Some(Overrule { pace, after_rounds: rounds.len() });
            choice.ruling = Some(Ruling { is_overruled: true, overrule, ..made });
            choice.cross_check = Some(Pace::ALTERNATE);
        }
    }
    choices != before
}

/// On a quiet host, plain pairs contradict a biased ratio. On a noisy one they cannot, but arms that evict
/// each other from the caches are slower in turns, and their noise does not cancel.
///
/// Giving up turns costs a precise result, so that takes more than a doubt does.
fn misleads(series: &Series, arms: [usize; 2], is_final: bool) -> Option<bool> {
    let plain = series.cross_check.as_ref()?;
    let ratios = |samples: &Samples| log_ratios(&samples.by_arm[arms[0]], &samples.by_arm[arms[1]]);
    let mut in_turns = ratios(&series.main)?;
    in_turns.extend(series.companions.iter().filter_map(ratios).flatten());
    let slowdowns = arms.map(|arm| series.slowdowns(plain, arm));
    let mut biases: Vec<_> = slowdowns[1].iter().zip(&slowdowns[0]).map(|(b, a)| b - a).collect();
    let sign = mean(&biases).signum();
    biases.iter_mut().for_each(|bias| *bias *= sign);
    let is_notable = mean(&biases) > NOTABLE_BIAS.max(mean(&in_turns).abs() / 10.0);
    let is_contradicted =
        |level| is_notable && by_student(&biases).is_some_and(|p| 2.0 * p < level);
    let usual =
        if series.main.pace.method == Method::Timeshare { SLOWDOWN_OF_TIMESHARE } else { 0.0 };
    let noise = steady_deviation(in_turns)?;
    // The noisier the turns, the less it takes.
    let notable = usual + NOTABLE_SLOWDOWN * (NOISE[2] / noise).powi(2).min(1.0);
    let is_slowed = slowdowns.iter().any(|own| mean(own) > notable);
    if !is_final {
        // So few plain pairs can miss a slowdown.
        let may_be_slowed = slowdowns.iter().any(|own| {
            deviation(own)
                .is_none_or(|it| mean(own) + 2.0 * it / (own.len() as f64).sqrt() > notable)
        });
        let is_suspect = is_slowed && noise > NOISE[0] || may_be_slowed && noise > NOISE[1];
        return Some(is_contradicted(HINT) || is_suspect);
    }
    let is_noisy = noise > NOISE[2] || noise > NOISE[1] && is_contradicted(HINT / 2.0);
    Some(is_contradicted(0.005) || is_slowed && is_noisy)
}

/// Without the farthest value, which one hiccup can make. The factor makes up for its loss in normal noise.
fn steady_deviation(mut values: Vec<f64>) -> Option<f64> {
    let centre = median(&values)?;
    values.sort_by(|a, b| (a - centre).abs().total_cmp(&(b - centre).abs()));
    Some(deviation(values.split_last()?.1)? * (1.0 + 2.8 / values.len() as f64))
}

/// A value that the server gives may be rounded, which a factor would hide.
fn to_undisturbed_level(series: &Series) -> Option<f64> {
    let is_own = matches!(series.measure.metric, Metric::Time | Metric::Tps);
    let factor = series.level_of_checks().filter(|_| is_own)?;
    // A plain pair's wall time also has what other programs have taken.
    Some(if series.main.pace.method.gives_cpu_time() { factor.min(1.0) } else { factor })
}
