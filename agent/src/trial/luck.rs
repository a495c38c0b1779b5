//! Withholds the verdict where the arms' plans differ by the luck of ANALYZE's sample.

use super::findings::{Findings, Suspect};
use crate::pass::{self, Bench};
use crate::postgres::{Queries, Session};
use anyhow::Result;
use pgduel_model::Concern;
use std::collections::BTreeSet;

/// Two arms that have drawn different plans both repeat their own so often at most once in a thousand times.
const DRAWS: usize = 5;

/// For arms whose fixtures could not be given equal statistics.
pub(super) fn suspects(bench: &Bench, findings: &Findings, steps: &[usize]) -> Vec<Suspect> {
    findings.suspects(steps, |&(step, arms)| {
        let [first, second] = arms.map(|arm| &findings.of(arm, step).plan);
        first != second
            && !bench.fixtures.unequal_tables.is_empty()
            && !bench.fixtures.are_shared(arms)
    })
}

/// Once the suspects' statistics have been drawn again.
pub(super) fn rule_out(bench: &Bench, findings: &Findings, suspects: &[Suspect]) {
    let context = bench.context;
    for &(step, arms) in suspects {
        if let Some(arm) = arms.into_iter().find(|arm| findings.of(*arm, step).is_fickle) {
            let on = context.point.workloads[0].steps[step].on;
            let finding = match context.point.servers()[on].standby_of {
                Some(_) => "The arms have different plans and statistics, and a standby cannot draw those again.".into(),
                None => format!(
                    "The arms have different plans, but the plan of {} itself changes from one ANALYZE to the next.",
                    context.arms[arm].name
                ),
            };
            context.journal.withhold(
                context.point.workloads[0].steps[step].measures(),
                &arms,
                Concern::AnalyzeDiffers.warning(finding),
            );
        }
    }
}

/// Draws the statistics of the plan's tables again, and leaves them as they were.
pub(super) fn changes_plan(
    unequal_tables: &BTreeSet<String>,
    session: &mut Session,
    statement: &str,
    plan: &[String],
) -> Result<bool> {
    let is_in_plan = |table: &&String| {
        let name = table.rsplit('.').next().unwrap_or_default();
        plan.iter().any(|line| line.contains(name))
    };
    let analysis: String =
        unequal_tables.iter().filter(is_in_plan).map(|it| format!("ANALYZE {it};")).collect();
    if !analysis.is_empty() && session.value("SELECT pg_catalog.pg_is_in_recovery()")? == "t" {
        return Ok(true);
    }
    let [begin, end] = if session.is_in_transaction {
        ["SAVEPOINT pgduel_draw", "ROLLBACK TO pgduel_draw"]
    } else {
        ["BEGIN", "ROLLBACK"]
    };
    for _ in (0..DRAWS).filter(|_| !analysis.is_empty()) {
        session.execute(&format!("{begin}; SET LOCAL statement_timeout = 0"))?;
        session.execute(&analysis)?;
        let drawn = pass::plan(session, statement)?;
        session.execute(end)?;
        if drawn != plan {
            return Ok(true);
        }
    }
    Ok(false)
}
