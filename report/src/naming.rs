//! Names for rows and charts, without what all of them share.

use super::{Comparison, Report, page::short};
use pgduel_model::Params;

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
