//! Where a series of noisy values may step, by the largest CUSUM statistic. It only proposes: a fresh
//! comparison must confirm each, so it can afford to be eager.

use super::median;
use std::ops::{Range, RangeInclusive};

/// Makes a median of absolute differences the SD of one normal value.
const MEDIAN_TO_DEVIATION: f64 = 1.4826 / std::f64::consts::SQRT_2;
/// For exact values, which have no noise.
const LEAST_DEVIATION: f64 = 1e-9;
/// A place is in the bracket while its squared statistic is within this of the best. That covers 99%.
const BRACKET_DROP: f64 = 11.0;

/// A place is the index of the first value at the new level.
#[derive(Debug, PartialEq)]
pub(crate) struct ChangePoint {
    pub likeliest: usize,
    pub places: RangeInclusive<usize>,
    pub size: f64,
}

/// The sums of all starts of the series.
struct Sums(Vec<f64>);

impl Sums {
    fn size(&self, span: &Range<usize>, at: usize) -> f64 {
        let mean = |from: usize, to: usize| (self.0[to] - self.0[from]) / (to - from) as f64;
        mean(at, span.end) - mean(span.start, at)
    }

    /// In units of one value's variance.
    fn squared_statistic(&self, span: &Range<usize>, at: usize) -> f64 {
        self.size(span, at).powi(2) * ((at - span.start) * (span.end - at)) as f64
            / span.len() as f64
    }

    fn best(&self, span: Range<usize>) -> Option<(f64, usize)> {
        (span.start + 1..span.end)
            .map(|at| (self.squared_statistic(&span, at), at))
            .max_by(|a, b| a.0.total_cmp(&b.0))
    }

    /// Also within overlapping parts, since a loss and a later gain hide each other in the whole.
    fn best_of_parts(&self, span: &Range<usize>) -> Option<(f64, usize)> {
        let lengths = std::iter::successors(Some(span.len()), |length| {
            (*length >= 16).then_some(length.div_ceil(2))
        });
        let parts = lengths.flat_map(|length| {
            (span.start..span.end)
                .step_by(length.div_ceil(2).max(1))
                .map(move |start| start..span.end.min(start + length))
        });
        parts.filter_map(|part| self.best(part)).max_by(|a, b| a.0.total_cmp(&b.0))
    }
}

/// The SD of one value, from the jumps between neighbours. Steps inflate their mean square, and values
/// with two humps, as alignment gives, inflate their median. So the smaller estimate counts.
pub(crate) fn scatter(values: &[f64]) -> f64 {
    let jumps: Vec<_> = values.array_windows().map(|[a, b]| (b - a).abs()).collect();
    let by_squares =
        (jumps.iter().map(|jump| jump * jump).sum::<f64>() / (2 * jumps.len()) as f64).sqrt();
    // Of very few, the one step may be the median.
    median(&jumps)
        .filter(|_| jumps.len() >= 3)
        .map_or(0.0, |jump| by_squares.min(jump * MEDIAN_TO_DEVIATION))
}

pub(crate) fn change_points(values: &[f64]) -> Vec<ChangePoint> {
    let variance = scatter(values).max(LEAST_DEVIATION).powi(2);
    let threshold = variance * (2.0 * (values.len() as f64).ln() + 1.0);
    let mut sums = Sums(vec![0.0]);
    values.iter().for_each(|value| sums.0.push(sums.0[sums.0.len() - 1] + value));

    let (mut places, mut spans) =
        (vec![0, values.len()], Vec::from([Range { start: 0, end: values.len() }]));
    while let Some(span) = spans.pop() {
        if let Some((_, at)) =
            sums.best_of_parts(&span).filter(|(statistic, _)| *statistic > threshold)
        {
            places.push(at);
            spans.extend([span.start..at, at..span.end]);
        }
    }
    places.sort_unstable();
    let located = |[before, _, after]: &[usize; 3]| {
        let span = *before..*after;
        let (best, likeliest) = sums.best(span.clone())?;
        let mut likely = (span.start + 1..span.end)
            .filter(|at| best - sums.squared_statistic(&span, *at) <= BRACKET_DROP * variance);
        let first = likely.next()?;
        Some(ChangePoint {
            likeliest,
            places: first..=likely.next_back().unwrap_or(first),
            size: sums.size(&span, likeliest),
        })
    };
    places.array_windows().filter_map(located).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn step_is_seen_among_values_with_two_humps() {
        let value =
            |at: usize| [0.0, 0.028, 0.028, 0.0, 0.028][at % 5] - if at >= 20 { 0.03 } else { 0.0 };
        let found = super::change_points(&(0..30).map(value).collect::<Vec<_>>());
        assert!(found.iter().any(|step| step.places.contains(&20)), "{found:?}");
    }
}
