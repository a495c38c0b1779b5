//! The result in a few sentences.

use crate::{Comparison, Report, grouped, naming, number};
use pgduel_model::stats::Verdict;
use pgduel_model::{Concern, job::State};

/// Of each kind.
const MAX_SENTENCES: usize = 4;

pub(crate) fn of(report: &Report) -> String {
    if let Some(review) = &report.review {
        return crate::page::review::answer(report, review);
    }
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
    sentences.extend(groups.iter().take(MAX_SENTENCES).map(|rows| sentence(rows)));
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
        format!(
            " With it, {} goes from {:.1}% to {:.1}% of the profile.",
            it.name,
            100.0 * it.own[0],
            100.0 * it.own[1]
        )
    });
    Some(format!(
        "The patch that matters most is {}: {}.{}",
        most.patch,
        report.name_row(&most.comparison),
        function.unwrap_or_default()
    ))
}

fn sentence(rows: &[&Comparison]) -> String {
    let claim = |row: &Comparison| {
        row.change
            .low
            .or(row.change.difference_low)
            .or(row.exact.filter(|it| *it).map(f64::from))
            .map(|_| row.claim())
            .or(row.withheld.as_ref().map(|_| Verdict::Withheld))
    };
    let mut noun = " comparisons";
    let clause = |verdict| {
        let own: Vec<_> = rows.iter().filter(|row| claim(row) == verdict).collect();
        let first = own.first()?;
        let what = match verdict {
            None => "left with too few pairs for a verdict".into(),
            Some(Verdict::Same) => match own.iter().max_by(|a, b| a.margin.total_cmp(&b.margin))? {
                count if count.margin == 0.0 => "the same".into(),
                widest => widest.verdict_text(),
            },
            Some(Verdict::Withheld) => "left without a verdict".into(),
            Some(Verdict::Unclear) => "not clearly different".into(),
            Some(Verdict::Better | Verdict::Worse) => {
                first.verdict_text()
                    + &sizes(&own).map(|it| format!(" by {it}")).unwrap_or_default()
            }
        };
        Some(match rows.len() {
            1 => format!("{what} on {}", rows[0].subject.measure),
            all if all == own.len() && verdict == Some(Verdict::Unclear) => {
                format!("{what} in any comparison")
            }
            2 if own.len() == 2 => format!("{what} in both comparisons"),
            all if all == own.len() => format!("{what} in all {all} comparisons"),
            all => format!("{what} in {} of {all}{}", own.len(), std::mem::take(&mut noun)),
        })
    };
    let verdicts =
        [Verdict::Withheld, Verdict::Worse, Verdict::Better, Verdict::Same, Verdict::Unclear];
    let mut clauses: Vec<_> =
        verdicts.map(Some).into_iter().chain([None]).filter_map(clause).collect();
    let last = clauses.pop().unwrap_or_default();
    let all = if clauses.is_empty() { last } else { format!("{}, and {last}", clauses.join(", ")) };
    let hosts = naming::list(rows.iter().map(|row| &*row.subject.place.host)).unwrap_or_default();
    let noun =
        if rows.iter().all(|row| row.subject.place.host == hosts) { "host" } else { "hosts" };
    format!(
        "On {noun} {hosts}, against {}, arm {} is {all}.",
        rows[0].baseline, rows[0].subject.arm
    )
}

fn sizes(rows: &[&&Comparison]) -> Option<String> {
    if let [only] = rows
        && let Some(difference) = only.change.difference
    {
        return Some(number::value(difference.abs(), &only.subject.unit));
    }
    let sizes: Vec<_> =
        rows.iter().map(|row| row.change.change.map(f64::abs)).collect::<Option<_>>()?;
    let sizes = || sizes.iter().copied();
    let [least, most] = [sizes().reduce(f64::min)?, sizes().reduce(f64::max)?]
        .map(|size| format!("{}%", number::percent(size).trim_start_matches('+')));
    Some(if least == most { least } else { format!("{least} to {most}") })
}
