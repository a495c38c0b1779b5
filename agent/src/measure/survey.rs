//! A pass that is not timed. It takes each measured query's plan and answer, and tries a suite's queries.

use super::action::quoted;
use super::{answers, legs::Leg, luck, sample::Sample, sampler::Sampler};
use crate::postgres::{Answer, Lost, Queries, Session, SqlError};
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
     (SELECT md5(string_agg(name || setting, ',')) FROM pg_catalog.pg_settings WHERE source = 'session'), \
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
    pub plans: BTreeMap<usize, String>,
    pub answers: BTreeMap<usize, Answer>,
    /// Of the steps that have run to their end.
    pub times: BTreeMap<usize, Duration>,
    /// The steps whose plans have changed when the statistics were drawn again.
    pub fickle: BTreeSet<usize>,
    /// The queries of a suite that leave nothing behind for later steps.
    pub inert: BTreeSet<usize>,
    /// The short steps that change neither the data nor the session.
    repeatable: BTreeSet<usize>,
    visited: BTreeSet<usize>,
}

/// What a survey looks at.
#[derive(Default)]
pub(super) struct Brief {
    pub steps: BTreeSet<usize>,
    /// Of each answer, to show one.
    pub rows_kept: usize,
    pub redraws_statistics: bool,
}

/// A step, and two arms that differ in it.
pub(super) type Suspect = (usize, [usize; 2]);

/// Among all steps, for every two arms.
pub(super) fn suspects(sampler: &Sampler, is_suspect: impl Fn(&Suspect) -> bool) -> Vec<Suspect> {
    let (arms, steps) = (0..sampler.context.arms.len(), sampler.steps());
    let pairs = arms.flat_map(|second| (0..second).map(move |first| [first, second]));
    let all = pairs.flat_map(|arms| steps.iter().map(move |(step, _)| (*step, arms)));
    all.filter(is_suspect).collect()
}

pub(super) fn suspect_steps(suspects: &[Suspect], arm: usize) -> BTreeSet<usize> {
    suspects.iter().filter(|(_, arms)| arms.contains(&arm)).map(|(step, _)| *step).collect()
}

pub(super) fn statements(step: &Step) -> Result<Vec<String>> {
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
    let plans_matter = context.arms.len() > 1 || context.task.plan.is_quick;
    while let Some(workload) = context.point.workloads.get(sampler.surveys.len()) {
        let is_wanted = |index: &usize| {
            let step = &workload.steps[*index];
            step.is_member()
                || plans_matter && wants_plan(step)
                || answers::is_compared(context, step)
        };
        let brief = Brief {
            steps: (0..workload.steps.len()).filter(is_wanted).collect(),
            ..Brief::default()
        };
        let survey = of_arm(sampler, sampler.surveys.len(), &brief)?;
        sampler.surveys.push(survey);
    }
    Ok(())
}

pub(super) fn of_arm(sampler: &mut Sampler, arm: usize, brief: &Brief) -> Result<Survey> {
    let (context, mut survey) = (sampler.context, Survey::default());
    let up_to_last_due = |survey: &Survey, mut leg: Leg| {
        leg.truncate(leg.iter().rposition(|step| survey.is_due(brief, *step))? + 1);
        Some(leg)
    };
    while let Some(leg) = sampler.legs().into_iter().find_map(|leg| up_to_last_due(&survey, leg)) {
        context.journal.stage(format!("{}: taking the plans and the answers", context.label));
        // This pass is cut short, so it must not be asked for its settings.
        sampler.in_force.get_mut()[arm] = Some(InForce::default());
        let walk = |samples: &mut [Sample]| survey.walk(sampler, &mut samples[0], &leg, brief);
        let found = sampler.with_samples(&[arm], None, walk);
        sampler.in_force.get_mut()[arm] = None;
        sampler.disturbing.extend(found?);
    }
    Ok(survey)
}

/// What a session and its database are like; `None` if the steps' own timeout is too short to tell.
fn state(session: &mut Session) -> Result<Option<(String, bool)>> {
    match session.value(STATE_SQL) {
        Err(error) if SqlError::code_of(&error) == Some(SqlError::TIMEOUT) => Ok(None),
        state => Ok(Some((state?, session.is_in_transaction))),
    }
}

impl Survey {
    fn is_due(&self, brief: &Brief, (index, measure): (usize, Option<usize>)) -> bool {
        measure.is_some() && brief.steps.contains(&index) && !self.visited.contains(&index)
    }

    /// Stops at a query that turns out to disturb the others, and returns that.
    fn walk(
        &mut self,
        sampler: &Sampler,
        sample: &mut Sample,
        leg: &Leg,
        brief: &Brief,
    ) -> Result<Option<usize>> {
        for (place, &(index, measure)) in leg.iter().enumerate() {
            let step = &sample.steps[index];
            if !self.is_due(brief, (index, measure)) {
                let known = sampler.surveys.get(sample.arm).unwrap_or(self);
                if !known.inert.contains(&index) {
                    sample.run(index)?;
                }
                continue;
            }
            self.visited.insert(index);
            let is_quiet = match self.visit(sampler, sample, index, brief, place + 1 < leg.len()) {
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
    fn visit(
        &mut self,
        sampler: &Sampler,
        sample: &mut Sample,
        index: usize,
        brief: &Brief,
        has_successor: bool,
    ) -> Result<bool> {
        let (context, step) = (sampler.context, &sample.steps[index]);
        let (first, mut lines) = (statements(step)?, Vec::new());
        let only_reads = first.iter().all(|it| sql::only_reads(it));
        let mut answer = answers::is_compared(context, step)
            .then(|| Answer::new(brief.rows_kept, answers::is_unordered(&first)));
        let runs_it = has_successor
            || answer.is_some()
            || step.is_member()
            || context.task.plan.is_quick && only_reads;
        // A prepared statement may turn to a generic plan, so the one that counts is that of the middle repeat.
        let is_prepared = first.iter().any(|it| sql::starts_with(it, &["execute"]));
        let planned_repeat = if is_prepared { step.repeat / 2 + 1 } else { 1 };
        let may_be_inert = step.is_member()
            && first.len() == 1
            && only_reads
            && !sampler.disturbing.contains(&index);
        let (mut is_inert, mut is_fickle, mut time) = (false, false, Duration::ZERO);
        let is_quiet = sample.on(index, |session| {
            let before = state(session)?;
            if may_be_inert && !session.is_in_transaction {
                is_inert = leaves_buffers(session, &first[0]).with_context(|| quoted(&first[0]))?;
                if before.is_none() || state(session)? != before {
                    // A function of its writes, so it must meet the fixture again.
                    self.visited.remove(&index);
                    return Ok(false);
                }
                // The timeout is for one run.
                session.deadline = Some(
                    Instant::now()
                        + Duration::from_secs_f64(context.point.sampling.timeout_seconds),
                );
            }
            let is_constant = sql::statements(&step.sql, step.repeat)? == first;
            let repeats =
                if is_inert && is_constant || !runs_it { planned_repeat } else { step.repeat };
            for repeat in 1..=repeats {
                let all = sql::statements(&step.sql, repeat)?;
                for (statement, number) in all.iter().zip(1..) {
                    if repeat == planned_repeat {
                        let plan = plan(session, statement)?;
                        is_fickle |= brief.redraws_statistics
                            && luck::changes_plan(sampler, session, statement, &plan)?;
                        lines.extend(plan);
                    }
                    if runs_it || repeat < planned_repeat || number < all.len() {
                        let counts =
                            (repeat == 1 || !is_constant) && answers::has_answer(statement);
                        let start = Instant::now();
                        session.answer = answer.take_if(|_| counts);
                        let outcome = session.execute(statement);
                        answer = answer.take().or(session.answer.take());
                        outcome.with_context(|| quoted(statement))?;
                        time += start.elapsed().mul_f64(step.repeat as f64 / repeats as f64);
                    }
                }
            }
            // Within a transaction, a write shows only at its end.
            let is_traceable = match before {
                Some((_, false)) => first.iter().all(|it| sql::starts_with(it, &TRACEABLE)),
                _ => only_reads,
            };
            let sets_unlisted = step.settings_changed().iter().any(|name| name.contains('.'));
            Ok(runs_it
                && !sets_unlisted
                && is_traceable
                && before.is_some()
                && state(session)? == before)
        })?;
        self.plans
            .extend((wants_plan(step) && !lines.is_empty()).then(|| (index, lines.join("\n"))));
        self.answers.extend(answer.map(|answer| (index, answer)));
        self.times.insert(index, time);
        self.fickle.extend(is_fickle.then_some(index));
        self.inert.extend((is_quiet && is_inert).then_some(index));
        self.repeatable.extend((is_quiet && time < SHORT).then_some(index));
        Ok(is_quiet)
    }
}

/// Empty for what EXPLAIN does not take. A statement that is wrong then fails by itself.
pub(super) fn plan(session: &mut Session, statement: &str) -> Result<Vec<String>> {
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
