//! Withholds the verdict on an arm that may be fast because it is wrong.

use super::findings::{Findings, Suspect};
use crate::{context::PointContext, pass::Bench, postgres::Answer};
use pgduel_model::plan::{Expect, Metric, Step};
use pgduel_model::{Concern, sql};

/// Over all answers.
pub(super) const ROWS_KEPT: usize = 200_000;
/// With more doubts, their rows would not fit in one message.
const MOST_WITH_ROWS: usize = 500;
/// Counts that vary by chance are told apart only from here on, and by a factor of two.
const MANY_ROWS: u64 = 20;

/// With these, even an arm that happens to repeat its answer need not. Functions may hide others.
const CHANCE: [&str; 5] =
    ["random", "random_normal", "tablesample", "pg_backend_pid", "inet_client_port"];

/// A utility statement always gives the same tag, and those that describe the server differ by design.
pub(super) fn has_answer(statement: &str) -> bool {
    let copies_out = sql::tokens(statement).any(|it| it.eq_ignore_ascii_case("to"));
    match sql::starts_with(statement, &["copy"]) {
        true => sql::copy_with_client(statement).is_some() || !copies_out,
        false => sql::planned_part(statement).is_some() || sql::starts_with(statement, &["fetch"]),
    }
}

pub(super) fn is_compared(context: &PointContext, step: &Step) -> bool {
    context.arms.len() > 1
        && !context.task.plan.answers_may_differ
        && !matches!(step.expect, Some(Expect::Same | Expect::Different))
        && step.metric().is_some_and(Metric::is_duration)
        && step.statements().iter().any(|it| has_answer(it))
}

fn has_word(statements: &[String], is_chosen: impl Fn(&str) -> bool) -> bool {
    statements
        .iter()
        .flat_map(|it| sql::tokens(it))
        .any(|token| is_chosen(&token.to_ascii_lowercase()))
}

/// Whether the order of rows may show within a value.
pub(super) fn is_unordered(statements: &[String]) -> bool {
    has_word(statements, |word| word.ends_with("agg") || word == "array")
}

/// Whether its text leaves open which rows it gives.
fn is_arbitrary(statements: &[String]) -> bool {
    has_word(statements, |word| CHANCE.contains(&word))
        || has_word(statements, |word| ["limit", "fetch"].contains(&word))
            && !has_word(statements, |word| word == "order")
}

/// Whether two plans may pick other rows among those that sort alike.
fn may_cut_ties(statements: &[String]) -> bool {
    has_word(statements, |word| ["limit", "fetch", "row_number"].contains(&word))
        || has_word(statements, |word| word == "distinct")
            && has_word(statements, |word| word == "on")
}

/// Whether it names one of these columns or tables, or may give all of a table's columns.
fn may_show(statements: &[String], names: &[String]) -> bool {
    let has_all = |pair: &[String]| match [&*pair[0], &*pair[1]] {
        ["select" | "distinct" | "returning" | "," | ".", "*"] | ["table", _] => true,
        [first, second] => first == "copy" && second != "(",
    };
    !names.is_empty() && statements.iter().any(|it| sql::words(it).windows(2).any(has_all))
        || has_word(statements, |word| names.iter().any(|name| name == word.trim_matches('"')))
}

/// Up to that step, apart from what they set.
fn run_the_same(context: &PointContext, arms: [usize; 2], step: usize) -> bool {
    let [first, second] = arms.map(|arm| &context.point.workloads[arm].steps[..=step]);
    let work = |step: &Step| {
        let mut all = step.statements();
        all.retain(|statement| !sql::starts_with(statement, &["set", "reset"]));
        (all, step.has_client().then(|| step.action.clone()))
    };
    let is_sibling =
        |other: &Step| other.number == first[step].number && other.measure != first[step].measure;
    first.iter().zip(second).all(|(a, b)| a == b || is_sibling(a) || work(a) == work(b))
}

/// From the runs of each of two arms.
fn differ(runs: [&[&Answer]; 2], only_counts: bool) -> bool {
    let repeats_itself = runs.map(|own| own.iter().all(|it| it.equals(own[0])));
    if !only_counts && repeats_itself.contains(&true) {
        return !runs[0].iter().any(|one| runs[1].iter().any(|other| one.equals(other)));
    }
    let mut ranges = runs.map(|own| {
        let counts = || own.iter().map(|answer| answer.rows);
        (counts().min().unwrap_or(0), counts().max().unwrap_or(0))
    });
    ranges.sort();
    let [fewer, more] = ranges;
    let are_steady = fewer.0 == fewer.1 && more.0 == more.1;
    are_steady && fewer != more || more.0 >= MANY_ROWS && more.0 > 2 * fewer.1
}

fn finding(names: [&str; 2], answers: [&Answer; 2], shows_rows: bool) -> String {
    let own_row = |side: usize| {
        let row = answers[side].row_missing_from(answers[1 - side]).filter(|_| shows_rows);
        row.map(|row| format!(" Only {} has the row `{row}`.", names[side])).unwrap_or_default()
    };
    let counts = match answers.map(|answer| answer.rows) {
        [first, second] if first == second => String::new(),
        [first, second] => format!(", with {first} and {second} rows"),
    };
    format!(
        "{} and {} give different answers{counts}.{}{}",
        names[0],
        names[1],
        own_row(0),
        own_row(1)
    )
}

pub(super) fn suspects(
    context: &PointContext,
    findings: &Findings,
    steps: &[usize],
) -> Vec<Suspect> {
    findings.suspects(steps, |&(step, arms)| {
        let [first, second] = arms.map(|arm| findings.of(arm, step).answers.first());
        first.zip(second).is_some_and(|(a, b)| !a.equals(b)) && run_the_same(context, arms, step)
    })
}

/// Once the suspects have answered again, which shows whether each repeats its own answer.
pub(super) fn compare(bench: &Bench, findings: &Findings, suspects: &[Suspect]) {
    let context = bench.context;
    for &(index, arms) in suspects {
        let step = &context.point.workloads[0].steps[index];
        // The second has kept its rows.
        let [first, second] = arms.map(|arm| {
            let all = &findings.of(arm, index).answers;
            Vec::from_iter(all[1..].iter().chain(&all[..1]))
        });
        let statements = step.statements();
        let only_counts = is_arbitrary(&statements)
            || may_show(&statements, &bench.fixtures.unlike_by_chance(arms));
        let plans = arms.map(|arm| &findings.of(arm, index).plan);
        // What they are sorted by is then still the same.
        let is_tie = plans[0] != plans[1]
            && may_cut_ties(&statements)
            && first[0].shares_a_column_with(second[0]);
        if !is_tie && differ([&first, &second], only_counts) {
            let names = arms.map(|arm| &*context.arms[arm].name);
            let finding = finding(names, [first[0], second[0]], suspects.len() <= MOST_WITH_ROWS);
            context.journal.withhold(
                step.measures(),
                &arms,
                Concern::AnswersDiffer.warning(finding),
            );
        }
    }
}
