//! `bisect`: a job for the ends, one for each step, and one to confirm the answer.

mod duel;
mod outcome;
#[cfg(test)]
mod tests;

use super::duel::{Arena, exit_if_stopped};
use super::{Context, Signals};
use crate::cli::BisectOptions;
use crate::output::{Exit, bad_input, printable};
use anyhow::{Context as _, Result, ensure};
use duel::{Duel, Duels, Failed, Row, Terms, short};
use outcome::{Outcome, describe};
use pgduel_model::history::{Bracket, Narrowed};
use pgduel_source::{Commit, SourceError};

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
    context.print(&printable(&outcome.to_text()), outcome.to_json())?;
    Ok(if outcome.first_changed().is_some() { Exit::Done } else { Exit::Failed })
}

async fn find<'a>(commits: &'a [Commit], mut duels: impl Duel) -> Result<Outcome<'a>> {
    let mut bracket = Bracket { ends: [0, commits.len() - 1], ..Bracket::default() };
    let ends = bracket.ends.map(|end| &commits[end]);
    duels.say(&format!("bisect: comparing the ends, {} commits apart", commits.len() - 1));
    let rows = duels.run(ends, Terms::default()).await?;
    let had_a_choice = rows.len() > 1;
    let mut whole = largest_change(rows)?;
    // The largest of several is too large by chance, and so would be the half that each commit is held to.
    if had_a_choice {
        duels.say(&format!("bisect: measuring {} again", describe(&whole)));
        whole = largest_change(duels.run(ends, Terms { like: Some(&whole), margin: 0.0 }).await?)?;
    }
    duels.say(&format!("bisect: following {}", describe(&whole)));
    bracket.change = change(&whole).unwrap_or_default();
    // Within a quarter of the whole, a commit is clearly like the end that it meets.
    let terms = Terms { like: Some(&whole), margin: bracket.change.abs() / 4.0 };
    while let Narrowed { ends: [old, new], wanted: Some((at, duel)), .. } = bracket.narrowed() {
        let (name, subject) = (short(&commits[at]), &commits[at].subject);
        duels.say(&format!("bisect: {} commits are left; trying {name} {subject}", new - old));
        let found = match duels.run(duel.map(|it| &commits[it]), terms).await {
            Ok(rows) => rows.first().and_then(change),
            Err(error)
                if error.is::<Failed>()
                    || matches!(error.downcast_ref(), Some(SourceError::Refused(_))) =>
            {
                duels.say(&format!("bisect: skipping {name}: {error:#}"));
                None
            }
            Err(error) => return Err(error),
        };
        bracket.duels.extend(found.map(|change| (duel, change)));
        bracket.broken.extend(found.is_none().then_some(at));
        ensure!(
            bracket.broken.len() <= MAX_SKIPPED,
            "over {MAX_SKIPPED} commits could not be measured. The change lies in {}..{}.",
            commits[old].hash,
            commits[new].hash
        );
    }
    let Narrowed { ends: [old, new], unsure, .. } = bracket.narrowed();
    duels.say(&format!("bisect: confirming {}", short(&commits[new])));
    let own =
        duels.run([&commits[old], &commits[new]], Terms { margin: 0.0, ..terms }).await?.pop();
    Ok(Outcome {
        own: own.context("the last comparison gave no value")?,
        whole,
        candidates: &commits[old + 1..=new],
        skipped: bracket.broken.iter().map(|at| &commits[*at]).collect(),
        unsure: unsure.into_iter().map(|at| &commits[at]).collect(),
    })
}

/// In logs. A withheld verdict tells nothing.
fn change(row: &Row) -> Option<f64> {
    Some(row.comparison.change.filter(|_| row.comparison.withheld.is_none())?.value.ln_1p())
}

fn size(row: &Row) -> f64 {
    change(row).map_or(0.0, f64::abs)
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
