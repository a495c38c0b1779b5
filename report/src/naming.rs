//! Names for rows and charts, without what all of them share.

use super::{Comparison, Report, number::short};
use pgduel_model::{Params, describe_params};

impl Report {
    pub(super) fn varying<'a>(
        &self,
        params: &'a Params,
    ) -> impl Iterator<Item = (&'a String, String)> {
        let varies =
            |name, value| self.points.iter().any(|it| it.place.params.get(name) != Some(value));
        params
            .iter()
            .filter(move |(name, value)| varies(*name, *value))
            .map(|(name, value)| (name, short(value)))
    }

    /// The measure, and the params that tell this chart from others.
    pub(super) fn caption(&self, lead: &str, params: &Params, but: Option<&str>) -> String {
        let others = self.varying(params).filter(|(name, _)| Some(name.as_str()) != but);
        others.fold(lead.to_owned(), |text, (name, value)| format!("{text}, {name} = {value}"))
    }

    pub(super) fn host_suffix(&self, name: &str) -> String {
        if self.hosts.len() > 1 { format!(" on {name}") } else { String::new() }
    }

    /// The first few by name, and how many more there are; `None` if there is none.
    pub(super) fn name_rows<'a>(
        &self,
        mut rows: impl Iterator<Item = &'a Comparison>,
    ) -> Option<String> {
        let mut names: Vec<_> = rows.by_ref().take(5).map(|row| self.name_row(row)).collect();
        names.extend(
            Some(rows.count()).filter(|more| *more > 0).map(|more| format!("and {more} more")),
        );
        (!names.is_empty()).then(|| names.join("; "))
    }

    /// `GRANT of patched at catalog=clean on a: -1.9% (-3.5..-1.0)`
    pub(super) fn name_row(&self, row: &Comparison) -> String {
        let (subject, change) = (&row.subject, &row.change);
        let params =
            self.varying(&subject.place.params).map(|(name, value)| format!("{name}={value}"));
        let params = params.collect::<Vec<_>>().join(", ");
        let parts = [
            Some(subject.measure.clone()),
            (self.hosts[0].arms.len() > 2).then(|| format!(" of {}", subject.arm)),
            (!params.is_empty()).then(|| format!(" at {params}")),
            Some(self.host_suffix(&subject.place.host)),
            Some(format!(", {}", change.estimate_text())),
            change.low.or(change.difference_low).map(|_| format!(" ({})", change.interval_text())),
        ];
        parts.into_iter().flatten().collect()
    }
}

/// ` at size=1000`, or nothing for a point without params.
pub(super) fn at(params: &Params) -> String {
    if params.is_empty() { String::new() } else { format!(" at {}", describe_params(params)) }
}

/// Each name once, and of many only the first few; `None` if there is none.
pub(super) fn list<'a>(names: impl Iterator<Item = &'a str>) -> Option<String> {
    const LISTED: usize = 6;
    let mut names = Vec::from_iter(indexmap::IndexSet::<_>::from_iter(names));
    let more = if names.len() > LISTED + 1 {
        format!(" and {} more", names.drain(LISTED..).count())
    } else {
        String::new()
    };
    (!names.is_empty()).then(|| names.join(", ") + &more)
}

/// Labels of at most so many characters, which still differ. What all of them share goes first.
pub(super) fn shortened(labels: Vec<String>, most: usize) -> Vec<String> {
    const CUT: &str = "..";
    let all: Vec<Vec<char>> = labels.iter().map(|label| label.chars().collect()).collect();
    if all.iter().all(|label| label.len() <= most) {
        return labels;
    }
    let shortest = all.iter().map(Vec::len).min().filter(|_| all.len() > 1).unwrap_or(0);
    let shared = |at: &dyn Fn(&[char], usize) -> char, within: usize| {
        let count = (0..within)
            .take_while(|index| all.iter().all(|label| at(label, *index) == at(&all[0], *index)))
            .count();
        if count > CUT.len() { count } else { 0 }
    };
    let start = shared(&|label, index| label[index], shortest.saturating_sub(1));
    let end =
        shared(&|label, index| label[label.len() - 1 - index], shortest.saturating_sub(start + 1));
    let mark = |cut: usize| if cut > 0 { CUT } else { "" }.chars();
    let fit = |label: &[char], most: usize| -> String {
        let own: Vec<_> = mark(start)
            .chain(label[start..label.len() - end].iter().copied())
            .chain(mark(end))
            .collect();
        let half = most.saturating_sub(CUT.len()) / 2;
        if own.len() <= most {
            own.iter().collect()
        } else {
            String::from_iter(&own[..half]) + CUT + &String::from_iter(&own[own.len() - half..])
        }
    };
    let short: indexmap::IndexSet<_> = all.iter().map(|label| fit(label, most)).collect();
    if short.len() == all.len() {
        return short.into_iter().collect();
    }
    (1..).zip(&all).map(|(number, label)| format!("{number} {}", fit(label, most - 3))).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn long_labels_keep_what_tells_them_apart() {
        for (labels, short) in [
            (["clean", "bloated"], ["clean", "bloated"]),
            (
                ["partitioned_by_hash_then_indexed", "partitioned_by_range_then_indexed"],
                ["..hash..", "..range.."],
            ),
            (
                ["a very long label, first", "b very long label, second"],
                ["a very.. first", "b very..second"],
            ),
        ] {
            assert_eq!(super::shortened(labels.map(String::from).into(), 14), short);
        }
        let alike = super::shortened(
            ["x", "a long one 1 and more", "a long one 2 and more"].map(String::from).into(),
            14,
        );
        assert!(alike[1] != alike[2] && alike.iter().all(|label| label.len() <= 14), "{alike:?}");
    }
}
