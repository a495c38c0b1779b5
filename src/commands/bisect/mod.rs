//! `bisect`: a job for the ends, one for each step, and one to confirm the answer.

mod duel;
mod outcome;
mod search;
#[cfg(test)]
mod tests;

use super::duel::{Arena, exit_if_stopped};
use super::{Context, Signals};
use crate::cli::BisectOptions;
use crate::output::{Exit, Format, bad_input, print, print_json, printable};
use anyhow::{Context as _, Result, ensure};
use duel::{Duel, Duels, Failed, Row, Terms, short};
use outcome::{Outcome, describe};
use pgduel_model::plan::{Better, Gate};
use pgduel_model::stats::{self, GateOutcome, Verdict};
use pgduel_source::{Commit, SourceError};
use search::Search;

/// Beyond this, the fault is more likely the host's than the commits'.
const MAX_SKIPPED: usize = 20;

pub(super) async fn bisect(
    context: &Context,
    options: BisectOptions,
    signals: Signals,
) -> Result<Exit> {
    let BisectOptions { spec, repo, changes, host, measure, on, .. } = &options;
    let arena = Arena { context, spec, repo, changes, host, signals };
    arena.check("bisect")?;
    let duels = Duels {
        arena,
        measure: measure.as_ref(),
        on: on.clone().unwrap_or_default(),
        first_points: None,
    };
    let commits =
        pgduel_source::history(&options.repo, &options.old, &options.new).map_err(bad_input)?;
    let outcome = match find(&commits, duels).await {
        Ok(outcome) => outcome,
        Err(error) => return exit_if_stopped(error),
    };
    match context.format {
        Format::Text => print(&printable(&outcome.to_text()))?,
        Format::Json => print_json(&outcome.to_json())?,
    };
    Ok(if outcome.first_changed().is_some() { Exit::Done } else { Exit::Failed })
}

async fn find<'a>(commits: &'a [Commit], mut duels: impl Duel) -> Result<Outcome<'a>> {
    let mut search = Search::new(commits.len());
    let ends = search.ends.map(|end| &commits[end]);
    duels.say(&format!("bisect: comparing the ends, {} commits apart", commits.len() - 1));
    let rows = duels.run(ends, Terms::default()).await?;
    let had_a_choice = rows.len() > 1;
    let mut whole = largest_change(rows)?;
    // The largest of several is too large by chance, and the threshold below would be too.
    if had_a_choice {
        duels.say(&format!("bisect: measuring {} again", describe(&whole)));
        let terms = Terms { like: Some(&whole), threshold: None };
        whole = largest_change(duels.run(ends, terms).await?)?;
    }
    let terms = Terms { like: Some(&whole), threshold: None };
    duels.say(&format!("bisect: following {}", describe(&whole)));
    // Each commit meets the better end, and is worse than it by more than half the change, or not.
    let is_gain = whole.comparison.verdict == Verdict::Better;
    let half = (size(&whole) / 2.0).exp();
    let threshold = if whole.better == Better::Lower { half - 1.0 } else { 1.0 - 1.0 / half };
    let mut unsure = Vec::new();
    while let Some(at) = search.next() {
        let (commit, left) = (&commits[at], search.ends[1] - search.ends[0]);
        duels.say(&format!(
            "bisect: {left} commits are left; trying {} {}",
            short(commit),
            commit.subject
        ));
        let is_worse = match duels
            .run(
                [ends[usize::from(is_gain)], commit],
                Terms { threshold: Some(threshold), ..terms },
            )
            .await
        {
            Ok(rows) => {
                rows.first().and_then(|row| is_past(row, threshold)).map(|(is_worse, is_sure)| {
                    unsure.extend((!is_sure).then_some(commit));
                    is_worse
                })
            }
            Err(error)
                if error.is::<Failed>()
                    || matches!(error.downcast_ref(), Some(SourceError::Refused(_))) =>
            {
                duels.say(&format!("bisect: skipping {}: {error:#}", short(commit)));
                None
            }
            Err(error) => return Err(error),
        };
        search.learn(at, is_worse.map(|is_worse| is_worse != is_gain));
        let [old, new] = search.ends.map(|end| &commits[end].hash);
        ensure!(
            search.skipped.len() <= MAX_SKIPPED,
            "over {MAX_SKIPPED} commits could not be measured. The change lies in {old}..{new}."
        );
    }
    let [old, new] = search.ends;
    duels.say(&format!("bisect: confirming {}", short(&commits[new])));
    let own = duels.run([&commits[old], &commits[new]], terms).await?.pop();
    Ok(Outcome {
        own: own.context("the last comparison gave no value")?,
        whole,
        candidates: &commits[old + 1..=new],
        skipped: search.skipped.iter().map(|at| &commits[*at]).collect(),
        unsure,
    })
}

/// In logs.
fn size(row: &Row) -> f64 {
    row.comparison.change.map_or(0.0, |change| change.value.ln_1p().abs())
}

fn largest_change(rows: Vec<Row>) -> Result<Row> {
    let seen: String = rows.iter().map(|row| format!("\n  {}", describe(row))).collect();
    // The search halves a ratio, which a difference does not have.
    let called = rows
        .into_iter()
        .filter(|row| row.comparison.change.is_some() && row.comparison.is_called());
    called.max_by(|a, b| size(a).total_cmp(&size(b))).with_context(|| {
        format!("the ends do not clearly differ by a ratio, so there is nothing to bisect:{seen}")
    })
}

/// Whether the loss is over the threshold, and whether that is sure. A withheld verdict tells nothing.
fn is_past(row: &Row, threshold: f64) -> Option<(bool, bool)> {
    let change = row.comparison.change.filter(|_| row.comparison.withheld.is_none())?.value;
    let loss = if row.better == Better::Lower { change } else { -change };
    let outcomes = stats::gate_outcomes(&[row.comparison.gate], Gate { threshold, rows: 1 });
    Some((loss > threshold, outcomes != [GateOutcome::Undecided]))
}
