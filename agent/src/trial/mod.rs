//! Every pass that is not counted. Each arm gets a look alone, and further looks only clear up doubts. Then
//! the methods that stop an arm get a rehearsal, and a patch has its reach counted.

mod answers;
mod choice;
mod collector;
mod findings;
mod footprint;
mod glimpse;
mod look;
mod luck;
mod observation;
mod paces;
mod placement;
mod reach;
mod rehearsal;
mod repeats;

pub(crate) use reach::survey;

use crate::pass::{Bench, Habits};
use crate::turns;
use anyhow::Result;
use choice::Situation;
use findings::{Brief, Findings, Suspect};
use footprint::Fit;
use pgduel_model::Concern;
use pgduel_model::event::{Choice, QueryPlans};
use pgduel_model::plan::{Method, Step};
use rehearsal::Rehearsed;
use std::collections::BTreeSet;

/// A step that only just fails gets another look, since one hiccup can do that. A real wait fails again.
const NEAR_MISS: f64 = 0.15;
/// Taking in more rows keeps a backend waiting.
const MANY_ROWS: u64 = 500;

pub(crate) struct Trial {
    /// For each of the point's measures.
    pub choices: Vec<Choice>,
    pub plans: Vec<QueryPlans>,
    pub habits: Habits,
}

/// A step's method, and what is wrong with the one that was asked for, if anything.
type Decision = (Choice, Option<&'static str>);

pub(crate) fn take(bench: &mut Bench) -> Result<Trial> {
    let context = bench.context;
    let (point, mut findings) = (context.point, Findings::new(context.point));
    let steps = &point.workloads[0].steps;
    let measured: Vec<_> = (0..steps.len()).filter(|step| steps[*step].measure.is_some()).collect();
    look_at_all(bench, &mut findings, &measured)?;

    let free = context.task.free_memory();
    let fit = findings.footprint.fit(free);
    let mut decisions = decide(bench, &findings, &measured, fit != Fit::Not);
    if fit != Fit::Easily {
        context.journal.log(format!("{}: {}", context.label, findings.footprint.describe(free)));
    }
    findings.habits.is_tight =
        fit == Fit::Tightly && decisions.iter().any(|(it, _)| turns::needs_all_arms(&it.pace));
    if findings.habits.is_tight {
        let files: Vec<_> = findings.footprint.linkable.keys().cloned().collect();
        context.journal.log(format!(
            "{}: the arms have {} files in common",
            context.label,
            files.len()
        ));
        bench.fixtures.link(context.workspace, files);
    }
    let clocked = loop {
        let choices: Vec<_> = decisions.iter().map(|(choice, _)| choice.clone()).collect();
        match rehearsal::take(bench, &mut findings, &measured, &choices)? {
            Rehearsed::Clocked(measures) => break measures,
            // Only a tight fit is watched for that, so it comes once.
            Rehearsed::TooTight => findings.habits.is_tight = false,
        }
        context.journal.log(format!("{}: together, the arms read from the disk", context.label));
        decisions = decide(bench, &findings, &measured, false);
    };
    for measure in clocked {
        let reason = "it ends by the clock, which goes on while it is stopped";
        decisions[measure] = (paces::alternate(reason), point.sampling.method.map(|_| reason));
        decisions[measure].0.cores = placement::cores(
            context,
            &decisions[measure].0,
            &findings.seen(measured[measure]),
            findings.may_pin,
        );
    }
    for (step, decision) in measured.iter().zip(&mut decisions) {
        decision.0.repeat = findings.habits.steps[*step].auto;
        remark(bench, &findings, *step, decision);
    }
    let mut choices: Vec<_> = decisions.into_iter().map(|(choice, _)| choice).collect();
    for (step, own) in measured.iter().zip(choices.clone()) {
        // A count owes nothing to turns.
        choices.extend(steps[*step].extras.iter().map(|extra| match extra.metric.is_count() {
            true => Choice { cross_check: None, ruling: None, ..own.clone() },
            false => own.clone(),
        }));
    }
    reach::take(bench, &findings.habits)?;
    Ok(Trial { choices, plans: findings.plans(&bench.steps()), habits: findings.habits })
}

/// Why there is nothing to choose, if so.
fn foregone(bench: &Bench) -> Option<&'static str> {
    let is_asked = bench.context.point.sampling.method == Some(Method::Alternate);
    (bench.context.arms.len() == 1).then_some("there is one arm").or(is_asked.then_some("as asked"))
}

fn look_at_all(bench: &mut Bench, findings: &mut Findings, measured: &[usize]) -> Result<()> {
    let (context, is_open) = (bench.context, foregone(bench).is_none());
    let (steps, situation) =
        (&context.point.workloads[0].steps, Situation::of(context.point, true));
    let those = |holds: &dyn Fn(usize) -> bool| {
        BTreeSet::from_iter(measured.iter().copied().filter(|it| holds(*it)))
    };
    let watched =
        those(&|step| is_open && choice::must_alternate(&steps[step], &situation).is_none());
    let plans_matter = context.arms.len() > 1 || context.task.plan.is_quick;
    let first = |arm: usize| {
        let own = &context.point.workloads[arm].steps;
        let brief = Brief {
            is_first: true,
            steps: those(&|step| {
                own[step].is_member() || own[step].auto.is_some() || context.task.plan.is_quick
            }),
            planned: those(&|step| {
                (plans_matter || own[step].is_member()) && look::has_plan(&own[step])
            }),
            answered: those(&|step| answers::is_compared(context, &own[step])),
            glimpsed: those(&|step| {
                watched.contains(&step) && situation.needs_whole_arm(&own[step])
            }),
            watched: watched.clone(),
            ..Brief::default()
        };
        brief.completed()
    };
    loop {
        (0..context.arms.len())
            .try_for_each(|arm| look::take(bench, findings, arm, &first(arm)))?;
        if !repeats::count(context.point, findings) {
            break;
        }
        bench.forget_rows();
    }
    let left = Vec::from_iter(those(&|step| !bench.failures.contains_key(&step)));
    let (of_answers, of_luck) =
        (answers::suspects(context, findings, &left), luck::suspects(bench, findings, &left));
    // All arms answer once before any answers twice, so that the clock meets them alike.
    for again in 0..3 {
        let is_near_miss = |step: usize| {
            (0..context.arms.len()).map(|arm| findings.of(arm, step)).any(|visit| {
                let has_many_rows = visit.answers.first().is_some_and(|it| it.rows > MANY_ROWS);
                visit.seen.backend.is_some_and(|it| {
                    it.escape().is_some()
                        && (it.idle_share() < NEAR_MISS || has_many_rows)
                        && !it.has_helpers()
                })
            })
        };
        let wants_glimpses = |step: usize| {
            let seen = findings.seen(step);
            let is_open = |it: &observation::Seen| {
                it.whole.is_none_or(|it| again < 2 && it.may_fail_by_chance(NEAR_MISS))
            };
            let is_wanted = choice::may_timeshare(&steps[step], &seen, &situation)
                || seen.iter().any(observation::Seen::seems_to_wait);
            is_wanted && seen.iter().any(is_open)
        };
        let common = Brief {
            watched: those(&|step| again == 0 && watched.contains(&step) && is_near_miss(step)),
            glimpsed: those(&|step| watched.contains(&step) && wants_glimpses(step)),
            rows_kept: if again == 0 {
                answers::ROWS_KEPT / (2 * of_answers.len()).max(1)
            } else {
                0
            },
            ..Brief::default()
        };
        for arm in 0..context.arms.len() {
            let own = |all: &[Suspect], is_due: bool| {
                all.iter()
                    .filter(|(_, arms)| is_due && arms.contains(&arm))
                    .map(|(step, _)| *step)
                    .collect()
            };
            let brief = Brief {
                answered: own(&of_answers, again < 2),
                redrawn: own(&of_luck, again == 0),
                ..common.clone()
            };
            look::take(bench, findings, arm, &brief.completed())?;
        }
    }
    answers::compare(bench, findings, &of_answers);
    luck::rule_out(bench, findings, &of_luck);
    Ok(())
}

fn decide(
    bench: &Bench,
    findings: &Findings,
    measured: &[usize],
    fits_in_memory: bool,
) -> Vec<Decision> {
    let (context, situation) = (bench.context, Situation::of(bench.context.point, fits_in_memory));
    let decide = |step: &usize| {
        let seen = findings.seen(*step);
        let (mut choice, objection) = match foregone(bench) {
            Some(reason) => (paces::alternate(reason), None),
            None if bench.failures.contains_key(step) => (paces::alternate("it has failed"), None),
            None => {
                let own = &situation.steps[*step];
                let repeat = findings.habits.steps[*step].auto.unwrap_or(own.repeat);
                choice::choose(&Step { repeat, ..own.clone() }, &seen, &situation)
            }
        };
        choice.cores = placement::cores(context, &choice, &seen, findings.may_pin);
        (choice, objection)
    };
    measured.iter().map(decide).collect()
}

fn remark(bench: &Bench, findings: &Findings, index: usize, (choice, objection): &Decision) {
    let (context, used) = (bench.context, choice.pace.method);
    let step = &context.point.workloads[0].steps[index];
    let name = step.measure.as_ref().map_or("", |it| &it.name);
    placement::warn_of_few_cores(context, name, choice, &findings.seen(index));
    match context.point.sampling.method.zip(*objection) {
        Some((asked, objection)) if asked == used => {
            let finding = format!("It was taken by {asked} as asked, but {objection}.");
            context.journal.withhold(
                step.measures(),
                &[],
                Concern::MethodDoubtful.warning(finding),
            );
        }
        Some((asked, objection)) => {
            let finding = format!(
                "{name} was taken by {used}, because {asked} would give a wrong number: {objection}."
            );
            context.journal.warn(Concern::MethodRefused.warning(finding));
        }
        None => {}
    }
}
