//! How many more rounds a point is likely to take, going by its noise so far.

use super::{Series, compare::width_wanted, cross_check::checks_left, median, pair_deviation};
use crate::event::{Choice, Round, RoundKind};
use crate::plan::Point;

/// Half an interval, in standard errors, at the level of a look.
const HALF_WIDTH: f64 = 2.6;

/// The fewest and the most, of any kind. At most `spare` of them only narrow an interval.
pub fn rounds_left(point: &Point, choices: &[Choice], rounds: &[Round], spare: f64) -> [usize; 2] {
    let (sampling, all) = (&point.sampling, Series::all(point, choices, rounds));
    let needed = |by_arm: &[Vec<f64>], arms: [usize; 2]| {
        let [baseline, arm] = arms.map(|arm| &by_arm[arm]);
        let change = (median(arm)? / median(baseline)?).ln().abs();
        let noise = HALF_WIDTH * pair_deviation(baseline, arm)?;
        let to_decide = (noise / change.max(sampling.margin - change)).powi(2);
        let to_narrow = (2.0 * noise / width_wanted(change, sampling.margin)).powi(2);
        Some(to_narrow.min(to_decide.max(baseline.len() as f64) + spare).max(to_decide))
    };
    // Turns and the plain pairs that have overruled some are taken in rounds of their own.
    let of_kind = |is_overruled: bool| {
        let own = all.iter().filter(|it| it.choice.is_overruled() == is_overruled);
        let samples = own.filter(|it| !it.measure.metric.is_count()).map(|series| {
            &series.cross_check.as_ref().filter(|_| is_overruled).unwrap_or(&series.main).by_arm
        });
        let done = match is_overruled {
            true => samples.clone().map(|by_arm| by_arm[0].len()).max().unwrap_or(0),
            false => RoundKind::Main.count_in(rounds),
        };
        let needs = samples.flat_map(|it| point.matches().filter_map(|arms| needed(it, arms)));
        let range = needs.reduce(f64::max).map_or([0.0, f64::MAX], |it| [it / 2.0, it * 2.0]);
        let look = |pairs: f64| {
            let mut looks = sampling.all_looks().into_iter().map(|look| look.pairs);
            looks.find(|it| *it > done && *it as f64 >= pairs).unwrap_or(sampling.pairs.most())
        };
        let is_taken = choices.iter().any(|it| it.is_overruled() == is_overruled);
        range.map(|pairs| if is_taken { look(pairs).saturating_sub(done) } else { 0 })
    };
    let (in_turns, plain) = (of_kind(false), of_kind(true));
    [0, 1].map(|end| in_turns[end] + plain[end] + checks_left(sampling, choices, rounds))
}
