//! A pass that is not timed. It takes each measured query's plan, and tries a suite's queries.

use super::action::quoted;
use super::{sample::Sample, sampler::Sampler};
use crate::postgres::{Lost, Queries, Session, SqlError};
use anyhow::{Context, Result};
use pgduel_model::event::QueryPlans;
use pgduel_model::plan::{Metric, Step};
use pgduel_model::{limits, order, sql};
use std::collections::{BTreeMap, BTreeSet};

/// For all of a point's plans, which travel in one message.
const PLAN_BYTES: usize = 1_500_000;
const NEXT_TRANSACTION_SQL: &str =
    "SELECT pg_catalog.txid_snapshot_xmax(pg_catalog.txid_current_snapshot())";
/// Any of these leaves the buffers other than they were.
const TRACES: [&str; 4] =
    ["Shared Read Blocks", "Shared Dirtied Blocks", "Local Read Blocks", "Local Dirtied Blocks"];

/// What one arm showed, by step.
#[derive(Default)]
pub(super) struct Survey {
    plans: BTreeMap<usize, String>,
    /// The queries of a suite that leave nothing behind for later steps.
    pub inert: BTreeSet<usize>,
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
    let layout = order::layout(&context.point.sampling, 0, false);
    while let Some(workload) = context.point.workloads.get(sampler.surveys.len()) {
        let mut survey = Survey::default();
        let is_wanted =
            |step: &Step| step.is_member() || context.arms.len() > 1 && wants_plan(step);
        if let Some(last) = workload.steps.iter().rposition(is_wanted) {
            context.journal.stage(format!("{}: taking the plans", context.label));
            let walk = |samples: &mut [Sample]| survey.walk(sampler, &mut samples[0], last);
            sampler.with_samples(&[sampler.surveys.len()], layout, None, walk)?;
        }
        sampler.surveys.push(survey);
    }
    // Those passes were cut short.
    sampler.in_force.get_mut().fill(None);
    Ok(())
}

impl Survey {
    fn walk(&mut self, sampler: &Sampler, sample: &mut Sample, last: usize) -> Result<()> {
        for (index, _) in sampler.steps().into_iter().filter(|(index, _)| *index <= last) {
            let step = &sample.steps[index];
            if !wants_plan(step) && !step.is_member() {
                sample.run(index)?;
            } else if let Err(error) = self.visit(sample, index, index < last || step.is_member()) {
                // After anything but a refusal, the server must start anew.
                let is_refusal = SqlError::code_of(&error).is_some() && !error.is::<Lost>();
                let can_go_on =
                    is_refusal && !sample.on(index, |session| Ok(session.is_in_transaction))?;
                if can_go_on { sampler.give_up_query(error)? } else { return Err(error) }
            }
        }
        Ok(())
    }

    fn visit(&mut self, sample: &mut Sample, index: usize, runs_it: bool) -> Result<()> {
        let step = &sample.steps[index];
        let (all, mut lines) = (statements(step)?, Vec::new());
        let may_be_inert = step.is_member() && all.len() == 1 && step.settings_changed().is_empty();
        let is_inert = sample.on(index, |session| {
            for (statement, number) in all.iter().zip(1..) {
                let plan = plan(session, statement)?;
                let is_whole = !plan.is_empty() && sql::planned_part(statement) == Some(statement);
                if may_be_inert && is_whole && !session.is_in_transaction {
                    lines = plan;
                    return leaves_nothing(session, statement).with_context(|| quoted(statement));
                } else if runs_it || number < all.len() {
                    session.execute(statement).with_context(|| quoted(statement))?;
                }
                lines.extend(plan);
            }
            Ok(false)
        })?;
        self.plans
            .extend((wants_plan(step) && !lines.is_empty()).then(|| (index, lines.join("\n"))));
        if is_inert {
            self.inert.insert(index);
        } else if runs_it {
            for repeat in 2..=step.repeat {
                let all = sql::statements(&step.sql, repeat)?;
                sample.on(index, |session| {
                    all.iter().try_for_each(|it| {
                        session.execute(it).map(drop).with_context(|| quoted(it))
                    })
                })?;
            }
        }
        Ok(())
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

/// Runs it, and sees whether it has written anything or changed what is in the buffers.
fn leaves_nothing(session: &mut Session, statement: &str) -> Result<bool> {
    let before = session.value(NEXT_TRANSACTION_SQL)?;
    let output = session
        .value(&format!("EXPLAIN (ANALYZE, BUFFERS, TIMING OFF, FORMAT JSON) {statement}"))?;
    let output: serde_json::Value = serde_json::from_str(&output).unwrap_or_default();
    Ok(TRACES.iter().all(|field| output[0]["Plan"][field] == 0)
        && session.value(NEXT_TRANSACTION_SQL)? == before)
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
