//! One arm runs alone, and is watched. Its first look takes plans and answers too; later ones only clear up doubts.

use super::findings::{Brief, Findings, Visit};
use super::observation::{Seen, Stopwatch};
use super::{answers, glimpse::Glimpser, luck, repeats};
use crate::arm::Arm;
use crate::cancel::CHECK_EVERY;
use crate::pass::{self, Bench, Habits, Leg, Lineup};
use crate::postgres::{Answer, Queries, Session, SqlError};
use crate::step::{Reached, Run};
use crate::{fault::Place, host};
use anyhow::{Context, Result};
use pgduel_model::plan::{Auto, Metric, Step};
use pgduel_model::sql;
use std::collections::BTreeSet;
use std::{ops::RangeInclusive, time::Instant};

/// It changes with any write that has been committed, and with what a session keeps.
const STATE_SQL: &str = "SELECT concat_ws(' ', pg_catalog.txid_snapshot_xmax(pg_catalog.txid_current_snapshot()), current_user, \
     (SELECT md5(string_agg(name || setting, ',')) FROM pg_catalog.pg_settings WHERE source = 'session'), \
     (SELECT string_agg(name || prepare_time, ',') FROM pg_catalog.pg_prepared_statements), \
     (SELECT count(*) FROM pg_catalog.pg_cursors), (SELECT count(*) FROM pg_catalog.pg_locks WHERE locktype = 'advisory'))";
/// Whatever statements of these kinds leave behind shows in that state. VACUUM, for one, is not among them.
const TRACEABLE: &str = "select with table values ( set reset show explain prepare execute deallocate declare fetch close \
     begin start commit end copy do";
/// Any of these leaves the buffers other than they were.
const TRACES: [&str; 4] =
    ["Shared Read Blocks", "Shared Dirtied Blocks", "Local Read Blocks", "Local Dirtied Blocks"];

/// A result or a NOTICE is no measure of its own statement.
pub(super) fn has_plan(step: &Step) -> bool {
    step.metric().is_some_and(|it| !matches!(it, Metric::Result | Metric::Notice(_)))
        && step.statements().iter().any(|it| sql::planned_part(it).is_some())
}

struct Look<'a> {
    arm: usize,
    brief: &'a Brief,
    findings: &'a mut Findings,
    visited: BTreeSet<usize>,
}

pub(super) fn take(
    bench: &mut Bench,
    findings: &mut Findings,
    arm: usize,
    brief: &Brief,
) -> Result<()> {
    let mut look = Look { arm, brief, findings, visited: BTreeSet::new() };
    loop {
        let habits = look.findings.habits.clone();
        if !bench.persisting(&habits, |bench| look.pass(bench, &habits))? {
            return Ok(());
        }
    }
}

impl Look<'_> {
    fn is_due(&self, (step, measure): (usize, Option<usize>)) -> bool {
        measure.is_some() && self.brief.steps.contains(&step) && !self.visited.contains(&step)
    }

    /// False if there was nothing left to look at.
    fn pass(&mut self, bench: &mut Bench, habits: &Habits) -> Result<bool> {
        let last_due = |leg: Leg| Some((leg.iter().rposition(|step| self.is_due(*step))?, leg));
        let Some((last, leg)) = bench.legs(habits).into_iter().find_map(last_due) else {
            return Ok(false);
        };
        let (arms, start) = (bench.context.arms, Instant::now());
        bench.announce(&arms[self.arm].name, 2 * arms.len() - self.arm);
        // What the arm takes in all shows only at the end.
        let is_whole = self.brief.is_first && !self.brief.watched.is_empty();
        let leg = &leg[..if is_whole { leg.len() } else { last + 1 }];
        let (memory, _) =
            bench.pass(Lineup { arms: &[self.arm], ..Lineup::default() }, |bench, arms| {
                let arm = &mut arms[0];
                let place = Place::of(arm.index, &arm.built().name);
                let shared_bytes = if is_whole { arm.shared_bytes().context(place)? } else { 0 };
                self.findings.may_pin = arm.server_leaders().into_iter().all(host::may_pin);
                if !self.walk(bench, habits, arm, leg)? || !is_whole {
                    return Ok(None);
                } else if bench.fixtures.is_memory_scarce {
                    arm.checkpoint()?;
                }
                let memory = arm.memory_bytes(shared_bytes);
                bench.read_settings(arm).map(|()| Some(memory))
            })?;
        if self.brief.is_first {
            bench.sample_seconds = start.elapsed().as_secs_f64();
        }
        if let Some(bytes) = memory {
            self.findings.footprint.add(
                self.arm,
                bytes,
                bench.fixtures.traffic(bench.context.workspace, self.arm)?,
            );
        }
        Ok(true)
    }

    /// False if it has stopped at a step that turns out to disturb the others.
    fn walk(
        &mut self,
        bench: &mut Bench,
        habits: &Habits,
        arm: &mut Arm,
        leg: &[(usize, Option<usize>)],
    ) -> Result<bool> {
        for &(index, measure) in leg {
            let step = &arm.steps[index];
            if !self.is_due((index, measure)) {
                if !self.findings.of(self.arm, index).is_inert {
                    bench.run(habits, arm, index)?;
                }
                continue;
            }
            let is_quiet = match self.visit(bench, habits, arm, index) {
                Ok(is_quiet) => is_quiet,
                // After anything but a refusal, the server must start anew.
                Err(error)
                    if SqlError::is_refusal(&error)
                        && !arm.on(index, |session| Ok(session.is_in_transaction))? =>
                {
                    bench.give_up_query(habits, error)?;
                    step.statements().len() == 1 && step.repeat == 1
                }
                Err(error) => return Err(error),
            };
            let disturbs = &mut self.findings.habits.steps[index].disturbs;
            let is_news = !is_quiet && step.is_member() && !std::mem::replace(disturbs, true);
            if is_news || self.is_due((index, measure)) && !bench.failures.contains_key(&index) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// True if the step has changed neither the data nor the session.
    fn visit(
        &mut self,
        bench: &mut Bench,
        habits: &Habits,
        arm: &mut Arm,
        index: usize,
    ) -> Result<bool> {
        let (step, mut visit) = (&arm.steps[index], Visit::default());
        let (habit, is_counted) = (&habits.steps[index], self.findings.counted.contains(&index));
        let last = *habit.repeats(step).end();
        let repeats = 1..=if is_counted { last } else { step.repeat };
        if !self.brief.is_first {
            if habit.auto.is_none() {
                bench.warm(habits, arm, index)?;
            }
            run(self.brief, bench, arm, (index, repeats), &mut visit)?;
            if habit.auto.is_some() && !is_counted {
                visit.seen = self.gauge(bench, arm, index, last)?.seen;
            }
            self.visited.insert(index);
            self.findings.add_later(self.arm, index, visit);
            return Ok(true);
        }
        let first = step.statements();
        let only_reads = first.iter().all(|it| sql::only_reads(it));
        let may_be_quiet = step.is_member() || step.auto.is_some();
        let state = |arm: &mut Arm| if may_be_quiet { arm.on(index, state) } else { Ok(None) };
        let before = state(arm)?;
        let is_outside = before.as_ref().is_some_and(|(_, is_in_transaction)| !is_in_transaction);
        if step.is_member()
            && first.len() == 1
            && only_reads
            && is_outside
            && !habits.steps[index].disturbs
        {
            visit.is_inert = arm.on(index, |session| leaves_buffers(session, &first[0]))?;
            if state(arm)? != before {
                // A function of its writes, so it must meet the fixture again.
                return Ok(false);
            }
            // The timeout is for one run.
            arm.allow_again();
        }
        run(self.brief, bench, arm, (index, repeats), &mut visit)?;
        // Within a transaction, a write shows only at its end.
        let traceable = Vec::from_iter(TRACEABLE.split(' '));
        let is_traceable = if is_outside {
            first.iter().all(|it| sql::starts_with(it, &traceable))
        } else {
            only_reads
        };
        let sets_unlisted = step.settings_changed().iter().any(|name| name.contains('.'));
        let is_traceable = is_traceable && !sets_unlisted && !self.findings.single.contains(&index);
        let is_quiet = is_traceable && before.is_some() && state(arm)? == before;
        visit = Visit { is_quiet, is_inert: visit.is_inert && is_quiet, ..visit };
        let is_open = !is_counted && !self.findings.single.contains(&index);
        let last = repeats::last_to_gauge(bench.context.point, step, &visit, !is_outside);
        if let Some(last) = last.filter(|_| is_open) {
            let warm = self.gauge(bench, arm, index, last)?;
            if step.auto == Some(Auto::IfQuiet)
                && (repeats::has_run_dry(&visit, &warm) || state(arm)? != before)
            {
                // It must meet the fixture again.
                self.findings.single.insert(index);
                return Ok(false);
            }
            visit.seen = warm.seen;
            visit.warm_seconds = Some(warm.time.as_secs_f64() / (last - 1) as f64);
        }
        self.visited.insert(index);
        self.findings.add_first(self.arm, index, visit);
        Ok(is_quiet)
    }

    /// Goes on with a step that has run once, up to that repeat. Its samples will be as warm as these.
    fn gauge(&self, bench: &mut Bench, arm: &mut Arm, index: usize, last: u64) -> Result<Visit> {
        let Brief { watched, glimpsed, .. } = self.brief.clone();
        let (brief, mut warm) = (Brief { watched, glimpsed, ..Brief::default() }, Visit::default());
        arm.allow_again();
        run(&brief, bench, arm, (index, 2..=last), &mut warm).map(|()| warm)
    }
}

/// Runs some repeats of a step, and between their statements does what the brief asks for.
fn run(
    brief: &Brief,
    bench: &mut Bench,
    arm: &mut Arm,
    (index, repeats): (usize, RangeInclusive<u64>),
    visit: &mut Visit,
) -> Result<()> {
    let (step, tables) = (&arm.steps[index], &bench.fixtures.unequal_tables);
    let first = step.statements();
    let redraws = brief.redrawn.contains(&index);
    let wants_plan = redraws || brief.planned.contains(&index);
    let planned_repeat = if repeats::is_prepared(step) { repeats.end() / 2 + 1 } else { 1 };
    let is_constant = repeats::is_constant(step, *repeats.end());
    let mut answer = brief
        .answered
        .contains(&index)
        .then(|| Answer::new(brief.rows_kept, answers::is_unordered(&first)));
    let mut glimpser =
        brief.glimpsed.contains(&index).then(|| Glimpser::begin(arm, index)).transpose()?;
    let is_timed = glimpser.is_none() && brief.watched.contains(&index) && !step.has_client();
    let mut stopwatch = is_timed.then(|| Stopwatch::new(arm, index)).transpose()?;
    let mut run = Run::begin(arm, index, repeats)?;
    if matches!(step.metric(), Some(Metric::Explain(_))) && (wants_plan || answer.is_some()) {
        run = run.unmetered();
    }
    let mut reached = Reached::Repeat;
    while reached != Reached::End {
        if let Some((repeat, statement)) = run.upcoming()? {
            arm.on(index, |session| {
                if wants_plan && repeat == planned_repeat {
                    let plan = pass::plan(session, statement)?;
                    visit.is_fickle |=
                        redraws && luck::changes_plan(tables, session, statement, &plan)?;
                    visit.plan.extend(plan);
                }
                session.answer = answer
                    .take_if(|_| (repeat == 1 || !is_constant) && answers::has_answer(statement));
                stopwatch.iter_mut().try_for_each(Stopwatch::start)
            })?;
        }
        let start = Instant::now();
        let polled = run.poll(arm, glimpser.as_ref().map_or(start + CHECK_EVERY, Glimpser::next));
        let time = start.elapsed();
        visit.time += time;
        if !step.has_client() && !matches!(polled, Ok(Reached::Time)) {
            answer = answer.or(arm.session(index).ok().and_then(|session| session.answer.take()));
        }
        reached = polled?;
        let has_ended = reached != Reached::Time;
        arm.at(index, |_| stopwatch.iter_mut().try_for_each(|it| it.add(time, has_ended)))?;
        if reached != Reached::End {
            glimpser.iter_mut().try_for_each(|it| it.glimpse(arm, has_ended))?;
        }
    }
    let means = run.finish(arm)?;
    let backend = stopwatch.map(|it| it.finish(arm, means.repeats));
    bench.check_rows(arm, index, &means)?;
    visit.last_replies = means.last_replies;
    let whole =
        glimpser.map(|it| it.finish(arm, means.values.first().copied().flatten())).transpose()?;
    (visit.seen, visit.answers) = (Seen { backend, whole }, Vec::from_iter(answer));
    Ok(())
}

/// What a session and its database are like, and whether it is in a transaction; `None` if the steps' own
/// timeout is too short to tell.
fn state(session: &mut Session) -> Result<Option<(String, bool)>> {
    match session.value(STATE_SQL) {
        Err(error) if SqlError::code_of(&error) == Some(SqlError::TIMEOUT) => Ok(None),
        state => Ok(Some((state?, session.is_in_transaction))),
    }
}

/// Runs it, and sees whether it leaves the buffers as they were.
fn leaves_buffers(session: &mut Session, statement: &str) -> Result<bool> {
    let output =
        session.value(&format!("EXPLAIN (ANALYZE, BUFFERS, TIMING OFF, FORMAT JSON) {statement}"));
    let output = output.with_context(|| crate::postgres::cited(statement))?;
    let output: serde_json::Value = serde_json::from_str(&output).unwrap_or_default();
    Ok(TRACES.iter().all(|field| output[0]["Plan"][field] == 0))
}
