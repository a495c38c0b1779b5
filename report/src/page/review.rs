//! A review on one page: the losses, the gains, what is ruled out, and what nothing ran.

use super::{Block, Page, results};
use crate::review::Review;
use crate::{Comparison, Report, grouped, naming, number, reach};
use pgduel_model::job::State;
use pgduel_model::stats::Verdict;

/// A row that cannot rule out a larger loss is listed as open.
const WIDEST_BOUND: f64 = 0.05;
const MOST_ROWS: usize = 12;
const MOST_NAMES: usize = 40;

struct Rows<'a> {
    losses: Vec<&'a Comparison>,
    gains: Vec<&'a Comparison>,
    /// With the largest loss that any of their intervals allows.
    cleared: (Vec<&'a Comparison>, f64),
    open: Vec<&'a Comparison>,
}

impl<'a> Rows<'a> {
    fn of(all: impl IntoIterator<Item = &'a Comparison>) -> Self {
        let mut rows = Self { losses: vec![], gains: vec![], cleared: (vec![], 0.0), open: vec![] };
        for row in all.into_iter().filter(|row| !row.is_control) {
            let bound = if row.is_unchanged { Some(0.0) } else { row.worst_loss() };
            match (row.verdict, bound.filter(|it| *it <= WIDEST_BOUND)) {
                (Verdict::Worse, _) => rows.losses.push(row),
                (Verdict::Better, _) => rows.gains.push(row),
                (Verdict::Withheld, _) | (_, None) => rows.open.push(row),
                (_, Some(bound)) => {
                    rows.cleared.0.push(row);
                    rows.cleared.1 = bound.max(rows.cleared.1);
                }
            }
        }
        rows.gains.sort_by(|a, b| a.loss().total_cmp(&b.loss()));
        for own in [&mut rows.losses, &mut rows.open] {
            own.sort_by(|a, b| b.loss().total_cmp(&a.loss()));
        }
        rows
    }

    /// Rounded up, so that it stays true.
    fn bound(&self) -> String {
        number::margin((self.cleared.1 * 1000.0).ceil().max(1.0) / 1000.0)
    }
}

fn workloads(count: usize) -> String {
    if count == 1 { "1 workload".into() } else { format!("{count} workloads") }
}

pub(crate) fn answer(report: &Report, review: &Review) -> String {
    let mut sentences = Vec::new();
    for (arm, changed) in &review.changes {
        let own = report.reach.iter().filter(|row| row.arm == *arm);
        let patch = report.patch_of(arm);
        if changed.is_empty() {
            sentences.push(format!(
                "{patch} changes no code that is compiled, so there is nothing to time."
            ));
        } else if !own.into_iter().any(|row| row.functions.tally.has_called()) {
            let has_code = changed.lines > 0 || !changed.functions.is_empty();
            let never = format!("{patch} never ran in any of the {}.", workloads(review.tried));
            sentences.extend(
                has_code.then_some(never).into_iter().chain(reach::uncounted_sentence(changed)),
            );
        }
    }
    let all = report.comparisons.iter().filter(|row| !row.is_control);
    for ((arm, host), own) in grouped(all, |row| (&row.subject.arm, &row.subject.place.host)) {
        let (baseline, rows) = (&own[0].baseline, Rows::of(own.iter().copied()));
        let clause = |word, own: &[&Comparison]| {
            let (size, name) = (own.first()?.change.estimate_text(), &own[0].subject.measure);
            Some(match own.len() {
                1 => format!("{word} in {name} ({size})"),
                count => format!("{word} in {}, most in {name} ({size})", workloads(count)),
            })
        };
        let clauses = [clause("worse", &rows.losses), clause("better", &rows.gains)];
        let clauses = Vec::from_iter(clauses.into_iter().flatten()).join(", and ");
        let what = if clauses.is_empty() {
            "shows no loss and no gain".into()
        } else {
            format!("is {clauses}")
        };
        sentences.push(format!("Against {baseline}{}, {arm} {what}.", report.host_suffix(host)));
        if !rows.open.is_empty() {
            sentences.push(format!("That is left open for {}.", workloads(rows.open.len())));
        }
    }
    if report.state != State::Done {
        sentences.push(format!("The review is {}, and so incomplete.", report.state_text()));
    } else if sentences.is_empty() {
        sentences
            .push("This job only counts reach. Any timings are in the review's later jobs.".into());
    }
    sentences.join(" ")
}

pub(crate) fn write(page: &mut Page, report: &Report, review: &Review) {
    for (error, broken) in grouped(&review.broken, |it| &it.error).into_iter().take(3) {
        let names = naming::list(broken.iter().map(|it| &*it.measure)).unwrap_or_default();
        page.paragraph(&format!("{names} failed in {}:", broken[0].arm));
        page.blocks.push(Block::Verbatim(error.clone()));
    }
    let groups = grouped(&report.comparisons, |row| (&row.subject.arm, &row.subject.place.host));
    for ((arm, host), own) in groups.iter().filter(|(_, own)| !own[0].is_control) {
        if groups.len() > 1 {
            page.heading(&format!("{arm}{}", report.host_suffix(host)));
        }
        let rows = Rows::of(own.iter().copied());
        table(page, "Losses, confirmed by fresh pairs", &rows.losses);
        table(page, "Gains, confirmed by fresh pairs", &rows.gains);
        if let [first, others @ ..] = &rows.cleared.0[..] {
            let these = if others.is_empty() {
                "this workload".into()
            } else {
                format!("these {}", workloads(1 + others.len()))
            };
            let names = [first].into_iter().chain(others).map(|row| &*row.subject.measure);
            page.paragraph(&format!(
                "No loss above {} in {these}: {}.",
                rows.bound(),
                by_topic(names)
            ));
        }
        table(page, "Left open, and so no finding", &rows.open);
    }
    if report.comparisons.is_empty() && !review.workloads.is_empty() {
        chosen(page, report, review);
    }
    if !review.unreached.is_empty() {
        let names = review.unreached.iter().map(|it| &*it.name);
        page.paragraph(&format!(
            "Changed functions that nothing ran: {}.",
            some_of(names.collect())
        ));
    }
    if !review.passed_by.is_empty() {
        let names = some_of(review.passed_by.iter().map(|it| &*it.name).collect());
        page.paragraph(&format!("Called, but without running a changed statement: {names}."));
    }
    page.paragraph(&method(report, review));
}

fn table(page: &mut Page, title: &str, rows: &[&Comparison]) {
    let Some(first) = rows.first() else { return };
    let more = if rows.len() > MOST_ROWS {
        format!(", the first {MOST_ROWS} of {}", rows.len())
    } else {
        String::new()
    };
    page.paragraph(&format!("{title}{more}"));
    let [baseline, arm] = results::arm_headings(first);
    let cells = |row: &&Comparison| {
        let mut cells = results::comparison_cells(row);
        cells.pop();
        [vec![row.subject.measure.clone()], cells].concat()
    };
    let headings = ["<workload", baseline, arm, "change", "95% interval"];
    page.table_without_params(&headings, rows.iter().take(MOST_ROWS).map(cells));
}

fn chosen(page: &mut Page, report: &Report, review: &Review) {
    page.paragraph(&format!("A review would time {}:", workloads(review.workloads.len())));
    let cells = |name: &String| {
        let own = report.reach.iter().find(|row| row.measure == *name);
        let most =
            own.and_then(|row| row.functions.all().max_by(|a, b| a.calls.total_cmp(&b.calls)));
        let [function, calls] =
            most.map(|it| [it.function.name.clone(), number::count(it.calls)]).unwrap_or_default();
        vec![name.clone(), own.map_or(0, |row| row.lines_run).to_string(), function, calls]
    };
    page.table_without_params(
        &["<workload", "lines", "<most called", "calls"],
        review.workloads.iter().map(cells),
    );
}

/// As in `joins/ hash, merge; sorts/ top`, and only the topics of very many.
fn by_topic<'a>(names: impl Iterator<Item = &'a str>) -> String {
    let parts = Vec::from_iter(names.map(|name| name.split_once('/').unwrap_or((name, ""))));
    let is_long = parts.len() > MOST_NAMES;
    let topic = |(topic, own): (&str, Vec<(&str, &str)>)| match &own[..] {
        _ if is_long => format!("{} of {topic}", own.len()),
        [(_, only)] => format!("{topic}/{only}"),
        _ => format!("{topic}/{{{}}}", Vec::from_iter(own.iter().map(|it| it.1)).join(", ")),
    };
    Vec::from_iter(grouped(parts, |it| it.0).into_iter().map(topic)).join(", ")
}

fn some_of(mut names: Vec<&str>) -> String {
    let more = names.drain(names.len().min(MOST_NAMES)..).count();
    names.join(", ") + &if more > 0 { format!(" and {more} more") } else { String::new() }
}

fn method(report: &Report, review: &Review) -> String {
    let mut sentences = Vec::new();
    if review.reaching > 0 {
        sentences.push(format!(
            "Of the library's {}, {} run changed code.",
            workloads(review.tried),
            review.reaching
        ));
        sentences.extend(review.changes.iter().filter_map(|(_, it)| reach::uncounted_sentence(it)));
    }
    if !report.comparisons.is_empty() {
        sentences.push(format!(
            "The review timed {}, each in pairs of both arms.",
            review.workloads.len()
        ));
    }
    sentences.push("`pgduel show NAME` prints a workload as a spec.".into());
    sentences.join(" ")
}
