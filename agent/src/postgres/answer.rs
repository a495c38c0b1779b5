//! What some statements have returned, in a form in which the order of rows and the last digits of floats do not count.

use crate::hash;
use regex::bytes::Regex;
use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::LazyLock;

const SHOWN_BYTES: usize = 120;
/// A sum of so few digits depends much on its order.
const REAL_TYPES: [u32; 2] = [700, 1021];
const REAL_TOLERANCE: f64 = 1e-3;
/// double precision and numeric, their arrays, and what may hold them: json, jsonb, record and point.
const ROUNDED_TYPES: [u32; 8] = [701, 1700, 1022, 1231, 114, 3802, 2249, 600];
const ROUNDED_TOLERANCE: f64 = 1e-9;

/// In one sum, the tolerances of many rows would hide a few that are wrong.
const BUCKETS: u64 = 4096;

static NUMBER: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?-u)-?\d+(\.\d+)?([eE][-+]?\d+)?").expect("the pattern is valid")
});

#[derive(Clone, Default)]
pub(crate) struct Answer {
    /// Those that were returned or written, as the commands' tags say.
    pub rows: u64,
    /// Of all but the numbers that may be rounded.
    hash: u64,
    /// Of those numbers and of their tolerances, by column and bucket. Each has a weight that follows from the rest of its row.
    sums: BTreeMap<(usize, u64), [f64; 2]>,
    /// Of each column alone.
    column_hashes: Vec<u64>,
    /// For the columns of the statement at hand.
    tolerances: Vec<Option<f64>>,
    /// A value's bytes count in any order, as they must after `array_agg`.
    is_unordered: bool,
    most_kept: usize,
    /// Those with the lowest hashes, so that two answers keep the same of the rows that they share.
    kept: BTreeMap<u64, String>,
}

impl Answer {
    pub(crate) fn new(most_kept: usize, is_unordered: bool) -> Self {
        Self { most_kept, is_unordered, ..Self::default() }
    }

    pub(super) fn describe(&mut self, types: impl Iterator<Item = u32>) {
        let tolerance = |oid| match oid {
            _ if REAL_TYPES.contains(&oid) => Some(REAL_TOLERANCE),
            _ => ROUNDED_TYPES.contains(&oid).then_some(ROUNDED_TOLERANCE),
        };
        self.tolerances = types.map(tolerance).collect();
    }

    pub(super) fn add_row(&mut self, values: &[Option<&[u8]>]) {
        let (mut row, mut numbers) = (DefaultHasher::new(), Vec::new());
        self.column_hashes.resize(self.column_hashes.len().max(values.len()), 0);
        for (column, value) in values.iter().enumerate() {
            self.column_hashes[column] = self.column_hashes[column].wrapping_add(hash(value));
            let mut rest = value.map(<[u8]>::to_vec);
            if let (Some(text), Some(Some(tolerance))) = (&mut rest, self.tolerances.get(column)) {
                let take = |found: &regex::bytes::Captures| match String::from_utf8_lossy(&found[0])
                    .parse::<f64>()
                {
                    Ok(number) if number.is_finite() => {
                        let place = if self.is_unordered { 0 } else { numbers.len() };
                        numbers.push((column, place, number, *tolerance));
                        Vec::new()
                    }
                    _ => found[0].to_vec(),
                };
                *text = NUMBER.replace_all(text, take).into_owned();
            }
            rest.iter_mut().filter(|_| self.is_unordered).for_each(|text| text.sort_unstable());
            rest.hash(&mut row);
        }
        self.hash = self.hash.wrapping_add(row.finish());
        for (column, place, number, tolerance) in numbers {
            let weight = 1.0 + hash((row.finish(), place)) as f64 / u64::MAX as f64;
            let [sum, slack] = self.sums.entry((column, row.finish() % BUCKETS)).or_default();
            // This makes the tolerance relative for large numbers, and absolute near zero.
            *sum += weight * number.asinh();
            *slack += weight * tolerance;
        }
        self.keep(values);
    }

    fn keep(&mut self, values: &[Option<&[u8]>]) {
        if self.most_kept > 0 {
            let texts: Vec<_> =
                values.iter().map(|it| it.map_or("NULL".into(), String::from_utf8_lossy)).collect();
            self.kept.insert(
                hash(values),
                pgduel_model::limits::clip(texts.join(" | ").trim_end(), SHOWN_BYTES),
            );
            if self.kept.len() > self.most_kept {
                self.kept.pop_last();
            }
        }
    }

    /// Such as `UPDATE 7`.
    pub(super) fn add_tag(&mut self, tag: &str) {
        self.rows += tag.rsplit(' ').next().and_then(|count| count.parse().ok()).unwrap_or(0);
        self.tolerances.clear();
    }

    pub(crate) fn equals(&self, other: &Self) -> bool {
        let is_near = |(key, [sum, slack]): (_, &[f64; 2])| {
            other.sums.get(key).is_some_and(|other| (sum - other[0]).abs() <= slack.max(other[1]))
        };
        (self.rows, self.hash, self.sums.len()) == (other.rows, other.hash, other.sums.len())
            && self.sums.iter().all(is_near)
    }

    pub(crate) fn shares_a_column_with(&self, other: &Self) -> bool {
        self.rows == other.rows
            && self.column_hashes.iter().zip(&other.column_hashes).any(|(own, other)| own == other)
    }

    /// One of those that were kept.
    pub(crate) fn row_missing_from(&self, other: &Self) -> Option<&str> {
        let last_known =
            other.kept.last_key_value().filter(|_| other.kept.len() == other.most_kept);
        let comparable = self.kept.range(..=last_known.map_or(u64::MAX, |(key, _)| *key));
        comparable.into_iter().find(|(key, _)| !other.kept.contains_key(key)).map(|(_, row)| &**row)
    }
}

#[cfg(test)]
mod tests {
    use super::Answer;

    /// Of a text and a double precision.
    fn answer(rows: &[[&str; 2]]) -> Answer {
        let mut answer = Answer::new(10, false);
        answer.describe([25, 701].into_iter());
        rows.iter().for_each(|row| answer.add_row(&row.map(|it| Some(it.as_bytes()))));
        answer.add_tag(&format!("SELECT {}", rows.len()));
        answer
    }

    #[test]
    fn one_wrong_number_shows_among_many_rows() {
        let ranks = |last: &str| {
            let mut answer = Answer::new(0, false);
            answer.describe([23, 700].into_iter());
            for id in 0..20_000 {
                let rank = if id == 7 { last } else { "0.06" };
                answer.add_row(&[Some(id.to_string().as_bytes()), Some(rank.as_bytes())]);
            }
            answer
        };
        assert!(ranks("0.06").equals(&ranks("0.0600001")) && !ranks("0.06").equals(&ranks("0")));
    }

    #[test]
    fn only_order_and_last_digits_are_ignored() {
        let first = answer(&[["a", "1"], ["b", "2.5e+20"], ["c", "0"]]);
        assert!(first.equals(&answer(&[
            ["c", "1e-17"],
            ["b", "2.5000000000001e+20"],
            ["a", "0.99999999999999"]
        ])));
        for rows in [
            [["a", "1.0001"], ["b", "2.5e+20"], ["c", "0"]],
            [["a", "0"], ["b", "2.5e+20"], ["c", "1"]],
            [["a", "1"], ["b", "2.5e+20"], ["c", "NaN"]],
            [["a", "1"], ["b", "2.5e+20"], ["d", "0"]],
        ] {
            assert!(!first.equals(&answer(&rows)), "{rows:?}");
        }
        assert_eq!(first.row_missing_from(&answer(&[["a", "1"], ["c", "0"]])), Some("b | 2.5e+20"));
    }
}
