//! A curve in a few lines of text.

use crate::number;
use pgduel_model::{history::Curve, stats::median};

const COLUMNS: usize = 60;
const ROWS: usize = 7;

/// Each column has the median of its commits. Under it, `^` marks a confirmed step, and `x` a failed commit.
pub(super) fn draw(curve: &Curve) -> String {
    let columns: Vec<_> =
        curve.readings.chunks(curve.readings.len().div_ceil(COLUMNS).max(1)).collect();
    let levels: Vec<_> = columns
        .iter()
        .map(|column| median(&column.iter().filter_map(|it| it.change).collect::<Vec<_>>()))
        .collect();
    let (least, most) = levels
        .iter()
        .flatten()
        .fold((0.0_f64, 0.0_f64), |(least, most), level| (least.min(*level), most.max(*level)));
    let rows = if most > least { ROWS } else { 1 };
    let height = (most - least).max(f64::MIN_POSITIVE) / (rows - 1).max(1) as f64;
    let mut text = String::new();
    for row in 0..rows {
        let is_here = |level: f64| ((most - level) / height).round() as usize == row;
        let dots = levels.iter().map(|level| if level.is_some_and(is_here) { '*' } else { ' ' });
        let label = number::percent(most - height * row as f64 + 0.0);
        text += &format!("{label:>7}% |{}\n", dots.collect::<String>().trim_end());
    }
    let steps = curve.steps();
    let marks = columns.iter().zip(&levels).enumerate().map(|(at, (column, level))| {
        let from = at
            .checked_sub(1)
            .and_then(|before| columns[before].last())
            .map_or(0, |it| it.commit().position + 1);
        let positions = from..=column[column.len() - 1].commit().position;
        let mut confirmed = steps.iter().filter(|step| step.is_confirmed);
        match confirmed.any(|step| positions.contains(&step.by.position)) {
            true => '^',
            false if level.is_none() => 'x',
            false => '-',
        }
    });
    text + &format!("{:>9}+{}\n", "", marks.collect::<String>())
}
