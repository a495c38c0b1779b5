//! Samples that are not counted, taken to see which method each measure allows.

use super::choice::{self, Situation};
use super::method::{self, alternate};
use super::{footprint::Fit, observation::Seen, placement, rehearsal::rehearse};
use super::{sampler::Sampler, solo::Solos};
use anyhow::Result;
use pgduel_model::plan::{Method, Step};
use pgduel_model::{Concern, event::Choice};

/// A step that only just fails gets another trial, since one hiccup can do that. A real wait fails again.
const NEAR_MISS: f64 = 0.15;

/// One choice for each step that has a measure.
pub(super) fn choose(sampler: &mut Sampler) -> Result<Vec<Choice>> {
    let context = sampler.context;
    let sampling = &context.point.sampling;
    let steps: Vec<_> =
        context.point.workloads[0].steps.iter().filter(|step| step.measure.is_some()).collect();
    if context.arms.len() == 1 || sampling.method == Some(Method::Alternate) {
        let reason = if context.arms.len() == 1 { "there is one arm" } else { "as asked" };
        let mut choices = vec![alternate::choice(reason); steps.len()];
        place(sampler, &mut choices, &Solos::empty(steps.len()));
        return Ok(choices);
    }
    let mut trial = watch(sampler, &steps)?;
    let decide = |trial: &Solos, fits_in_memory| -> (Vec<_>, Vec<_>) {
        let situation = Situation::of(context.point, fits_in_memory);
        steps
            .iter()
            .zip(&trial.seen)
            .map(|(step, seen)| choice::choose(step, seen, &situation))
            .unzip()
    };
    let free = context.task.free_memory();
    let fit = trial.footprint.fit(free);
    let (mut choices, mut objections) = decide(&trial, fit != Fit::Not);
    if fit != Fit::Easily {
        context.journal.log(format!("{}: {}", context.label, trial.footprint.describe(free)));
    }
    sampler.is_tight =
        fit == Fit::Tightly && choices.iter().any(|it| method::needs_all_servers(&it.pace));
    if sampler.is_tight {
        let files: Vec<_> = trial.footprint.linkable.keys().cloned().collect();
        context.journal.log(format!(
            "{}: the arms have {} files in common",
            context.label,
            files.len()
        ));
        sampler.fixtures.link(context.workspace, files);
    }

    place(sampler, &mut choices, &trial);
    let clocked = rehearse(sampler, &choices, &steps, &mut trial)?;
    if sampler.has_read_from_disk.take() {
        context.journal.log(format!("{}: together, the arms read from the disk", context.label));
        (choices, objections) = decide(&trial, false);
    }
    for measure in clocked {
        let reason = "it ends by the clock, which goes on while it is stopped";
        (choices[measure], objections[measure]) =
            (alternate::choice(reason), sampling.method.map(|_| reason));
    }
    place(sampler, &mut choices, &trial);
    for (index, ((measure, choice), objection)) in
        context.point.measures().zip(&choices).zip(objections).enumerate()
    {
        placement::warn_of_few_cores(context, &measure.name, choice, &trial.seen[index]);
        let (Some(asked), Some(objection), name) = (sampling.method, objection, &measure.name)
        else {
            continue;
        };
        let used = choice.pace.method;
        if used == asked {
            let finding = format!("It was taken by {asked} as asked, but {objection}.");
            context.journal.withhold(
                steps[index].measures(),
                &[],
                Concern::MethodDoubtful.warning(finding),
            );
        } else {
            let finding = format!(
                "{name} was taken by {used}, because {asked} would give a wrong number: {objection}."
            );
            context.journal.warn(Concern::MethodRefused.warning(finding));
        }
    }
    Ok(choices)
}

/// Watches each step's backend, and then the whole arm where timeshare may suit it.
fn watch(sampler: &Sampler, steps: &[&Step]) -> Result<Solos> {
    let context = sampler.context;
    let situation = Situation::of(context.point, true);
    if steps.iter().all(|step| choice::must_alternate(step, &situation).is_some()) {
        return Ok(Solos::empty(steps.len()));
    }
    context.journal.stage(format!("{}: trial", context.label));
    let of_clients: Vec<_> = steps.iter().map(|step| step.client.is_some()).collect();
    let wanted = |trial: &Solos| -> Vec<_> {
        let measures = steps.iter().zip(&trial.seen);
        measures.map(|(step, seen)| choice::may_timeshare(step, seen, &situation)).collect()
    };
    let any = |trial: &Solos, holds: fn(&Seen) -> bool| trial.seen.iter().flatten().any(holds);
    let mut trial = Solos::take(sampler, &of_clients)?;
    if any(&trial, |seen| {
        seen.backend.is_some_and(|it| it.escape().is_some() && it.idle_share() < NEAR_MISS)
    }) {
        trial.keep_the_quicker(Solos::take(sampler, &of_clients)?);
    }
    let wholly = wanted(&trial);
    if wholly.iter().zip(&of_clients).any(|(is_wanted, is_taken)| *is_wanted && !is_taken) {
        trial.keep_the_quicker(Solos::take(sampler, &wholly)?);
    }
    if any(&trial, |seen| seen.whole.is_some_and(|it| it.may_fail_by_chance(NEAR_MISS))) {
        trial.keep_the_quicker(Solos::take(sampler, &wholly)?);
    }
    Ok(trial)
}

fn place(sampler: &mut Sampler, choices: &mut [Choice], trial: &Solos) {
    for (choice, seen) in choices.iter_mut().zip(&trial.seen) {
        choice.cores = placement::cores(sampler.context, choice, seen, trial.may_pin);
    }
    sampler.cores = choices.iter().map(|choice| choice.cores.clone()).collect();
}
