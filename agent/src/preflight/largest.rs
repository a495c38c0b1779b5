//! How far a job that does not fit must shrink.

use pgduel_model::plan::{Plan, Point};
use pgduel_model::spec;

/// To two digits, as in `tables=3400000`. `points` start with the largest.
pub(super) fn size(
    plan: &Plan,
    points: &[&Point],
    fits: impl Fn(&Point) -> bool,
) -> Option<String> {
    let too_large = points.first()?.size();
    let largest: Vec<_> = points.iter().take_while(|point| point.size() == too_large).collect();
    let all_fit = |size: &i64| {
        let resized = |point| spec::resized(plan, point, *size);
        largest.iter().all(|point| resized(point).is_some_and(|(_, point)| fits(&point)))
    };
    let round = (0..17).flat_map(|zeros| (10..100).map(move |digits| digits * 10_i64.pow(zeros)));
    let sizes: Vec<_> = (1..10).chain(round).take_while(|size| *size < too_large).collect();
    let size = *sizes[..sizes.partition_point(all_fit)].last()?;
    Some(format!("{}={size}", spec::resized(plan, largest[0], size)?.0))
}
