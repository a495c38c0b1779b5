//! A pass that is not timed. It takes each measured query's plan, and tries a suite's queries.

use super::action::quoted;
use super::{legs::Leg, sample::Sample, sampler::Sampler};
use crate::postgres::{Lost, Queries, Session, SqlError};
use anyhow::{Context, Result};
use pgduel_model::event::{InForce, QueryPlans};
use pgduel_model::plan::{Metric, Step};
use pgduel_model::{limits, sql};
use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

/// For all of a point's plans, which travel in one message.
const PLAN_BYTES: usize = 1_500_000;
/// It changes with any write that has been committed, and with what a session keeps.
const STATE_SQL: &str = "SELECT concat_ws(' ', pg_catalog.txid_snapshot_xmax(pg_catalog.txid_current_snapshot()), current_user, \
     (SELECT md5(string_agg(setting, ',')) FROM pg_catalog.pg_settings), \
     (SELECT string_agg(name || prepare_time, ',') FROM pg_catalog.pg_prepared_statements), \
     (SELECT count(*) FROM pg_catalog.pg_cursors), (SELECT count(*) FROM pg_catalog.pg_locks WHERE locktype = 'advisory'))";
/// Whatever statements of these kinds leave behind shows in that state. VACUUM, for one, is not among them.
const TRACEABLE: [&str; 21] = [
    "select",
    "with",
    "table",
    "values",
    "(",
    "set",
    "reset",
    "show",
    "explain",
    "prepare",
    "execute",
    "deallocate",
    "declare",
    "fetch",
    "close",
    "begin",
    "start",
    "commit",
    "end",
    "copy",
    "do",
];
/// A longer statement hardly feels the part of a cold backend that planning it leaves.
const SHORT: Duration = Duration::from_millis(50);
/// Any of these leaves the buffers other than they were.
const TRACES: [&str; 4] =
    ["Shared Read Blocks", "Shared Dirtied Blocks", "Local Read Blocks", "Local Dirtied Blocks"];

/// What one arm showed, by step.
#[derive(Default)]
pub(super) struct Survey {
    plans: BTreeMap<usize, String>,
    /// The queries of a suite that leave nothing behind for later steps.
    pub inert: BTreeSet<usize>,
    /// The short steps that change neither the data nor the session.
    repeatable: BTreeSet<usize>,
    visited: BTreeSet<usize>,
}

fn statements(step: &Step) -> Result<Vec<String>> {
    Ok(sql::statements(&step.sql, 1)?)
}

/// A result or a NOTICE is no measure of its own statement.
fn wants_plan(step: &Step) -> bool {
    step.measure.as_ref().is_some_and(|it| !matches!(it.metric, Metric::Result | Metric::Notice(_)))
        && statements(step).is_ok_and(|all| all.iter().any(|it| sql::planned_part(it).is_some()))
}

/// Surveys the arms that the sampler has no survey of yet.
pub(super) fn take(sampler: &mut Sampler) -> Result<()> {
    let context = sampler.context;
    // These passes are cut short, so they must not be asked for their settings.
    sampler.in_force.get_mut().fill(Some(InForce::default()));
    while let Some(workload) = context.point.workloads.get(sampler.surveys.len()) {
        let mut survey = Survey::default();
        let plans_matter = context.arms.len() > 1 || context.task.plan.is_quick;
        let is_wanted = |step: &Step| step.is_member() || plans_matter && wants_plan(step);
        let up_to_last_unvisited = |survey: &Survey, mut leg: Leg| {
            let is_due = |(index, measure): &(usize, Option<usize>)| {
                measure.is_some()
                    && is_wanted(&workload.steps[*index])
                    && !survey.visited.contains(index)
            };
            leg.truncate(leg.iter().rposition(is_due)? + 1);
            Some(leg)
        };
        while let Some(leg) =
            sampler.legs().into_iter().find_map(|leg| up_to_last_unvisited(&survey, leg))
        {
            context.journal.stage(format!("{}: taking the plans", context.label));
            let walk = |samples: &mut [Sample]| survey.walk(sampler, &mut samples[0], &leg);
            let found = sampler.with_samples(&[sampler.surveys.len()], None, walk)?;
            sampler.disturbing.extend(found);
        }
        sampler.surveys.push(survey);
    }
    sampler.in_force.get_mut().fill(None);
    Ok(())
}

/// What a session and its database are like; `None` if the steps' own timeout is too short to tell.
fn state(session: &mut Session) -> Result<Option<(String, bool)>> {
    match session.value(STATE_SQL) {
        Err(error) if SqlError::code_of(&error) == Some(SqlError::TIMEOUT) => Ok(None),
        state => Ok(Some((state?, session.is_in_transaction))),
    }
}

impl Survey {
    /// Stops at a query that turns out to disturb the others, and returns that.
    fn walk(&mut self, sampler: &Sampler, sample: &mut Sample, leg: &Leg) -> Result<Option<usize>> {
        for (place, &(index, measure)) in leg.iter().enumerate() {
            let step = &sample.steps[index];
            if measure.is_none()
                || !wants_plan(step) && !step.is_member()
                || !self.visited.insert(index)
            {
                if !self.inert.contains(&index) {
                    sample.run(index)?;
                }
                continue;
            }
            let may_warm = sampler.context.task.plan.is_quick
                && statements(step)?.iter().all(|it| sql::only_reads(it));
            let is_quiet = match self.visit(
                sample,
                index,
                place + 1 < leg.len() || step.is_member() || may_warm,
            ) {
                Ok(is_quiet) => is_quiet,
                Err(error) => {
                    // After anything but a refusal, the server must start anew.
                    let is_refusal = SqlError::code_of(&error).is_some() && !error.is::<Lost>();
                    if !is_refusal || sample.on(index, |session| Ok(session.is_in_transaction))? {
                        return Err(error);
                    }
                    sampler.give_up_query(error)?;
                    statements(step)?.len() == 1 && step.repeat == 1
                }
            };
            if !is_quiet && step.is_member() && !sampler.disturbing.contains(&index) {
                return Ok(Some(index));
            }
        }
        Ok(None)
    }

    /// True if it has run the step, and that has changed neither the data nor the session.
    fn visit(&mut self, sample: &mut Sample, index: usize, runs_it: bool) -> Result<bool> {
        let step = &sample.steps[index];
        let (first, mut lines) = (statements(step)?, Vec::new());
        // A prepared statement may turn to a generic plan, so the one that counts is that of the middle repeat.
        let is_prepared = first.iter().any(|it| sql::starts_with(it, &["execute"]));
        let planned_repeat = if is_prepared { step.repeat / 2 + 1 } else { 1 };
        let may_be_inert = step.is_member() && first.len() == 1 && !is_prepared;
        let (mut is_inert, mut time) = (false, Duration::ZERO);
        let is_quiet = sample.on(index, |session| {
            let before = state(session)?;
            for repeat in 1..=if runs_it { step.repeat } else { planned_repeat } {
                let all = sql::statements(&step.sql, repeat)?;
                for (statement, number) in all.iter().zip(1..) {
                    let plan = if repeat == planned_repeat {
                        plan(session, statement)?
                    } else {
                        Vec::new()
                    };
                    let is_whole =
                        !plan.is_empty() && sql::planned_part(statement) == Some(statement);
                    let start = Instant::now();
                    if may_be_inert && is_whole && !session.is_in_transaction {
                        is_inert = leaves_buffers(session, statement)
                            .with_context(|| quoted(statement))?;
                    } else if runs_it || repeat < planned_repeat || number < all.len() {
                        session.execute(statement).with_context(|| quoted(statement))?;
                    }
                    time += start.elapsed();
                    lines.extend(plan);
                }
                if is_inert {
                    break;
                }
            }
            // Within a transaction, a write shows only at its end.
            let is_traceable = |statement: &String| match before {
                Some((_, false)) => sql::starts_with(statement, &TRACEABLE),
                _ => sql::only_reads(statement),
            };
            let sets_unlisted = step.settings_changed().iter().any(|name| name.contains('.'));
            Ok(runs_it
                && !sets_unlisted
                && first.iter().all(is_traceable)
                && before.is_some()
                && state(session)? == before)
        })?;
        self.plans
            .extend((wants_plan(step) && !lines.is_empty()).then(|| (index, lines.join("\n"))));
        self.inert.extend((is_quiet && is_inert).then_some(index));
        self.repeatable.extend((is_quiet && time < SHORT).then_some(index));
        Ok(is_quiet)
    }
}

/// Empty for what EXPLAIN does not take. A statement that is wrong then fails by itself.
fn plan(session: &mut Session, statement: &str) -> Result<Vec<String>> {
    let Some(statement) = sql::planned_part(statement) else { return Ok(Vec::new()) };
    let is_guarded = session.is_in_transaction;
    if is_guarded {
        session.execute("SAVEPOINT pgduel_plan")?;
    }
    let lines = match session.lines(&format!("EXPLAIN (COSTS OFF) {statement}")) {
        Err(error) if SqlError::code_of(&error).is_some() && !error.is::<Lost>() => Vec::new(),
        lines => lines?,
    };
    if is_guarded {
        session.execute("ROLLBACK TO pgduel_plan; RELEASE pgduel_plan")?;
    }
    Ok(lines)
}

/// Runs it, and sees whether it leaves the buffers as they were.
fn leaves_buffers(session: &mut Session, statement: &str) -> Result<bool> {
    let output = session
        .value(&format!("EXPLAIN (ANALYZE, BUFFERS, TIMING OFF, FORMAT JSON) {statement}"))?;
    let output: serde_json::Value = serde_json::from_str(&output).unwrap_or_default();
    Ok(TRACES.iter().all(|field| output[0]["Plan"][field] == 0))
}

/// In a quick job, spares a step the first use of its backend's caches.
pub(super) fn warm(sampler: &Sampler, sample: &mut Sample, step: usize) -> Result<()> {
    if !sampler.context.task.plan.is_quick {
        Ok(())
    } else if sampler.surveys.iter().all(|survey| survey.repeatable.contains(&step)) {
        sample.run(step).map(drop)
    } else {
        only_plan(sample, step)
    }
}

/// In place of an inert query: warms the backend's caches as that would.
pub(super) fn only_plan(sample: &mut Sample, step: usize) -> Result<()> {
    let all = statements(&sample.steps[step])?;
    sample
        .on(step, |session| all.iter().try_for_each(|statement| plan(session, statement).map(drop)))
}

/// Of the steps that have one in every arm.
pub(super) fn plans(sampler: &Sampler) -> Vec<QueryPlans> {
    let of_step = |(step, measure): (usize, Option<usize>)| {
        let mut texts = indexmap::IndexSet::new();
        let by_arm = sampler
            .surveys
            .iter()
            .map(|survey| Some(texts.insert_full(survey.plans.get(&step)?.clone()).0));
        let by_arm = by_arm.collect::<Option<_>>()?;
        Some(QueryPlans { measure: measure?, texts: texts.into_iter().collect(), by_arm })
    };
    let mut all: Vec<_> = sampler.steps().into_iter().filter_map(of_step).collect();
    let each = PLAN_BYTES / all.iter().map(|plans| plans.texts.len()).sum::<usize>().max(1);
    all.iter_mut()
        .flat_map(|plans| &mut plans.texts)
        .for_each(|text| *text = limits::clip(text, each));
    all
}
