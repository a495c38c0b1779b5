//! What EXPLAIN says of a statement.

use crate::arm::Arm;
use crate::postgres::{Session, SqlError};
use anyhow::Result;
use pgduel_model::sql;

/// Empty for what EXPLAIN does not take. A statement that is wrong then fails by itself.
pub(crate) fn plan(session: &mut Session, statement: &str) -> Result<Vec<String>> {
    let Some(statement) = sql::planned_part(statement) else { return Ok(Vec::new()) };
    let is_guarded = session.is_in_transaction;
    if is_guarded {
        session.execute("SAVEPOINT pgduel_plan")?;
    }
    let lines = match session.lines(&format!("EXPLAIN (COSTS OFF) {statement}")) {
        Err(error) if SqlError::is_refusal(&error) => Vec::new(),
        lines => lines?,
    };
    if is_guarded {
        session.execute("ROLLBACK TO pgduel_plan; RELEASE pgduel_plan")?;
    }
    Ok(lines)
}

/// Warms the backend's caches as running the step would.
pub(super) fn only_plan(arm: &mut Arm, step: usize) -> Result<()> {
    let all = arm.steps[step].statements();
    all.iter().try_for_each(|statement| arm.on(step, |session| plan(session, statement).map(drop)))
}
