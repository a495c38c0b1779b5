//! Names for rows and charts, without what all of them share.

use super::{Comparison, Report, number::short};
use pgduel_model::{Params, describe_params, plan::Plan};

/// For the statements of a quick job and their counters, whose names are cut-off SQL.
pub(super) fn labels(plan: &Plan) -> Vec<(String, String)> {
    let steps = plan.points.iter().take(1).flat_map(|point| &point.workloads[0].steps);
    let steps = Vec::from_iter(steps.filter(|it| plan.is_quick && !it.is_member()));
    let mut all = Vec::new();
    for (number, step) in (1..).zip(&steps) {
        let label = if steps.len() > 1 { format!("SQL {number}") } else { "SQL".into() };
        let own = step.measure.as_ref().map_or("", |it| &it.name);
        let rest = |name: &str| name.strip_prefix(own).unwrap_or_default().to_owned();
        all.extend(step.measures().map(|it| (it.name.clone(), label.clone() + &rest(&it.name))));
    }
    all
}

impl Report {
    /// What a reader is shown for a measure's name.
    pub(super) fn label<'a>(&'a self, measure: &'a str) -> &'a str {
        self.labels.iter().find(|(name, _)| name == measure).map_or(measure, |(_, label)| label)
    }

    /// `GRANT at catalog=clean`
    pub(super) fn name_measure(&self, row: &Comparison) -> String {
        let params =
            self.varying(&row.subject.place.params).map(|(name, value)| format!("{name}={value}"));
        let params = Vec::from_iter(params).join(", ");
        let at = if params.is_empty() { "" } else { " at " };
        format!("{}{at}{params}", self.label(&row.subject.measure))
    }

    pub(super) fn varying<'a>(
        &self,
        params: &'a Params,
    ) -> impl Iterator<Item = (&'a String, String)> {
        // A workload's name says all.
        let points = self.points.iter().filter(|_| self.review.is_none());
        let varies =
            move |name, value| points.clone().any(|it| it.place.params.get(name) != Some(value));
        params
            .iter()
            .filter(move |(name, value)| varies(*name, *value))
            .map(|(name, value)| (name, short(value)))
    }

    /// The measure, and the params that tell this chart from others.
    pub(super) fn caption(&self, lead: &str, params: &Params, but: Option<&str>) -> String {
        let others = self.varying(params).filter(|(name, _)| Some(name.as_str()) != but);
        others.fold(self.label(lead).to_owned(), |text, (name, value)| {
            format!("{text}, {name} = {value}")
        })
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

    /// `GRANT at catalog=clean in patched on a, -1.9% (-3.5..-1.0)`
    pub(super) fn name_row(&self, row: &Comparison) -> String {
        let (subject, change) = (&row.subject, &row.change);
        let parts = [
            Some(self.name_measure(row)),
            (self.hosts[0].arms.len() > 2).then(|| format!(" in {}", subject.arm)),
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
