//! Withholds the verdict where the arms' plans differ by the luck of ANALYZE's sample.

use super::sampler::Sampler;
use super::survey::{self, Brief, Suspect};
use crate::postgres::Session;
use anyhow::Result;
use pgduel_model::Concern;

/// Two arms that have drawn different plans both repeat their own so often at most once in a thousand times.
const DRAWS: usize = 5;

/// For arms whose fixtures could not be given equal statistics.
pub(super) fn rule_out(sampler: &mut Sampler) -> Result<()> {
    let (context, fixtures) = (sampler.context, sampler.fixtures);
    if fixtures.unequal_tables.is_empty() {
        return Ok(());
    }
    let all_arms = 0..context.arms.len();
    let is_suspect = |&(step, arms): &Suspect| {
        let [first, second] = arms.map(|arm| sampler.surveys[arm].plans.get(&step));
        first != second && !fixtures.are_shared(arms)
    };
    let suspects = survey::suspects(sampler, is_suspect);
    let mut fickle = Vec::new();
    for arm in all_arms {
        let steps = survey::suspect_steps(&suspects, arm);
        fickle.push(
            survey::of_arm(
                sampler,
                arm,
                &Brief { steps, redraws_statistics: true, ..Brief::default() },
            )?
            .fickle,
        );
    }
    for (step, arms) in suspects {
        if let Some(arm) = arms.into_iter().find(|arm| fickle[*arm].contains(&step)) {
            let finding = format!(
                "The arms have different plans, but the plan of {} itself changes from one ANALYZE to the next.",
                context.arms[arm].name
            );
            context.journal.withhold(
                context.point.workloads[0].steps[step].measures(),
                &arms,
                Concern::AnalyzeDiffers.warning(finding),
            );
        }
    }
    Ok(())
}

/// Draws the statistics of the plan's tables again, and leaves them as they were.
pub(super) fn changes_plan(
    sampler: &Sampler,
    session: &mut Session,
    statement: &str,
    plan: &[String],
) -> Result<bool> {
    let is_in_plan = |table: &&String| {
        let name = table.rsplit('.').next().unwrap_or_default();
        plan.iter().any(|line| line.contains(name))
    };
    let analysis: String = sampler
        .fixtures
        .unequal_tables
        .iter()
        .filter(is_in_plan)
        .map(|it| format!("ANALYZE {it};"))
        .collect();
    let [begin, end] = if session.is_in_transaction {
        ["SAVEPOINT pgduel_draw", "ROLLBACK TO pgduel_draw"]
    } else {
        ["BEGIN", "ROLLBACK"]
    };
    for _ in (0..DRAWS).filter(|_| !analysis.is_empty()) {
        session.execute(&format!("{begin}; SET LOCAL statement_timeout = 0"))?;
        session.execute(&analysis)?;
        let drawn = survey::plan(session, statement)?;
        session.execute(end)?;
        if drawn != plan {
            return Ok(true);
        }
    }
    Ok(false)
}
