//! The result in a few sentences.

use crate::{Comparison, Report, grouped, naming, number};
use pgduel_model::stats::Verdict;
use pgduel_model::{Concern, job::State};

/// Of each kind.
const MAX_SENTENCES: usize = 4;
/// Of the rows that have one verdict.
const MAX_NAMED: usize = 3;

pub(crate) fn of(report: &Report) -> String {
    let has_only_control = report.comparisons.iter().all(|row| row.is_control);
    let rows = || {
        report
            .comparisons
            .iter()
            .filter(|row| row.is_control == has_only_control && !row.is_unchanged)
    };
    let mut groups = grouped(rows(), |row| (&row.subject.arm, Some(&row.subject.place.host)));
    if groups.len() > MAX_SENTENCES {
        groups = grouped(rows(), |row| (&row.subject.arm, None));
    }
    let unchanged = report.notes.iter().filter(|it| it.code == Concern::SameBinary.code());
    let mut sentences: Vec<_> =
        unchanged.take(MAX_SENTENCES).map(|it| it.message.clone()).collect();
    if sentences.is_empty() {
        sentences.extend(report.reach_sentences().into_iter().take(MAX_SENTENCES));
    }
    sentences.extend(patch_that_matters(report));
    let mut groups: Vec<_> = groups.into_iter().map(|(_, rows)| rows).collect();
    // The arms on the way through a series are there for their patches.
    let is_whole = |arm: &String| report.increments.iter().all(|it| it.comparison.baseline != *arm);
    groups.retain(|rows| is_whole(&rows[0].subject.arm));
    if groups.len() > MAX_SENTENCES {
        groups.iter_mut().for_each(|rows| rows.sort_by(|a, b| Comparison::worst_first(a, b)));
        groups.sort_by(|a, b| a[0].worst_first(b[0]));
        sentences.push(format!("Of {} arms, these did worst.", groups.len()));
    }
    sentences.extend(groups.iter().take(MAX_SENTENCES).map(|rows| sentence(report, rows)));
    let mut summaries: Vec<_> =
        report.summaries.iter().filter(|it| !it.is_control && is_whole(&it.arm)).collect();
    if summaries.len() > MAX_SENTENCES {
        summaries.sort_by_key(|it| (it.verdict != Verdict::Worse, it.verdict == Verdict::Better));
        sentences.push(format!(
            "Here are {MAX_SENTENCES} of {} geometric means, losses first.",
            summaries.len()
        ));
    }
    for summary in summaries.into_iter().take(MAX_SENTENCES) {
        let suite = report.caption(&summary.measure, &summary.place.params, None)
            + &report.host_suffix(&summary.place.host);
        sentences.push(format!(
            "The geometric mean of {suite} for {} against {} is {}.",
            summary.arm,
            summary.baseline,
            summary.text()
        ));
    }
    if sentences.is_empty() && !report.measurements.is_empty() {
        sentences.push(format!(
            "Only {} was measured, so there is no verdict.",
            report.hosts[0].arms[0].name
        ));
    }
    if report.state != State::Done {
        let extent =
            if sentences.is_empty() { "has no results" } else { "its results are partial" };
        let verb = match report.state {
            State::Failed => "has",
            State::Cancelled => "was",
            _ if report.imported => "was",
            _ => "is",
        };
        sentences.push(format!("The job {verb} {}, and {extent}.", report.state_text()));
    } else if sentences.is_empty() {
        sentences.push("The job has no results.".into());
    }
    sentences.join(" ")
}

/// Of a series, the patch with the largest change that has a verdict.
fn patch_that_matters(report: &Report) -> Option<String> {
    report.increments.iter().find(|it| it.comparison.p_value.is_some())?;
    let called = report.increments.iter().filter(|it| it.comparison.holds_among_rows == Some(true));
    let Some(most) =
        called.max_by(|a, b| a.comparison.loss().abs().total_cmp(&b.comparison.loss().abs()))
    else {
        return Some("No single patch shows a clear change.".into());
    };
    let function = most.function.as_ref().map(|it| {
        let [before, after] = crate::profile::shown(it.own, it.own_seconds);
        format!(" With it, {} goes from {before} to {after} in the profile.", it.name)
    });
    Some(format!(
        "The patch that matters most is {}: {}.{}",
        most.patch,
        report.name_row(&most.comparison),
        function.unwrap_or_default()
    ))
}

fn sentence(report: &Report, rows: &[&Comparison]) -> String {
    let claim = |row: &Comparison| {
        row.change
            .low
            .or(row.change.difference_low)
            .or(row.exact.filter(|it| *it).map(f64::from))
            .map(|_| row.claim())
            .or(row.withheld.as_ref().map(|_| Verdict::Withheld))
    };
    let hosts = naming::list(rows.iter().map(|row| &*row.subject.place.host)).unwrap_or_default();
    let has_one_host = rows.iter().all(|row| row.subject.place.host == hosts);
    let name = |row: &Comparison| {
        let host =
            if has_one_host { String::new() } else { report.host_suffix(&row.subject.place.host) };
        report.name_measure(row) + &host
    };
    let clause = |verdict| {
        let mut own: Vec<_> = rows.iter().filter(|row| claim(row) == verdict).collect();
        own.sort_by(|a, b| b.loss().abs().total_cmp(&a.loss().abs()));
        let what = match verdict {
            _ if own.is_empty() => return None,
            None => "left with too few pairs for a verdict".into(),
            Some(Verdict::Same) => match own.iter().max_by(|a, b| a.margin.total_cmp(&b.margin))? {
                count if count.margin == 0.0 => "the same".into(),
                widest => widest.verdict_text(),
            },
            Some(Verdict::Withheld) => "left without a verdict".into(),
            Some(Verdict::Unclear) => "not clearly different".into(),
            Some(Verdict::Better | Verdict::Worse) => {
                let named = own
                    .iter()
                    .take(MAX_NAMED)
                    .map(|row| format!("by {} on {}", size(row), name(row)));
                let more =
                    (own.len() > MAX_NAMED).then(|| format!("in {} more", own.len() - MAX_NAMED));
                return Some(format!(
                    "{} {}",
                    own[0].verdict_text(),
                    in_words(named.chain(more).collect(), " and ")
                ));
            }
        };
        Some(match (own.len(), rows.len()) {
            (1, _) => format!("{what} on {}", name(own[0])),
            (count, all) if count < all => format!("{what} in {count} of {all} comparisons"),
            _ if verdict == Some(Verdict::Unclear) => format!("{what} in any comparison"),
            (2, _) => format!("{what} in both comparisons"),
            (all, _) => format!("{what} in all {all} comparisons"),
        })
    };
    let verdicts =
        [Verdict::Withheld, Verdict::Worse, Verdict::Better, Verdict::Same, Verdict::Unclear];
    let clauses = verdicts.map(Some).into_iter().chain([None]).filter_map(clause);
    let against = match (report.hosts.len(), has_one_host) {
        (1, _) => "Against".to_owned(),
        (_, true) => format!("On host {hosts}, against"),
        (_, false) => format!("On hosts {hosts}, against"),
    };
    format!(
        "{against} {}, arm {} is {}.",
        rows[0].baseline,
        rows[0].subject.arm,
        in_words(clauses.collect(), ", and ")
    )
}

fn in_words(mut parts: Vec<String>, before_last: &str) -> String {
    let last = parts.pop().unwrap_or_default();
    if parts.is_empty() { last } else { parts.join(", ") + before_last + &last }
}

fn size(row: &Comparison) -> String {
    match row.change.difference {
        Some(difference) => number::value(difference.abs(), &row.subject.unit),
        None => format!("{}%", number::percent(row.loss().abs()).trim_start_matches('+')),
    }
}
