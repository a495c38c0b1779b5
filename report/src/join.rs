//! Several jobs of one experiment, reported as if they were the hosts of one.

use pgduel_model::plan::{Plan, Point};
use pgduel_model::results::JobRecord;

/// A review's later jobs can also be read alone, as ordinary ones.
pub(super) fn are_one_review(records: &[JobRecord]) -> Result<bool, String> {
    let Some(survey) = records.iter().find(|record| record.plan.is_survey()) else {
        return Ok(false);
    };
    let id = |record: &JobRecord| record.plan.review.map(|review| review.id);
    records.iter().find(|other| id(other) != id(survey)).map_or(Ok(true), |other| {
        Err(format!(
            "job {} is no part of the review that began with job {}",
            other.job.id, survey.job.id
        ))
    })
}

/// Jobs may differ in their sampling, and in where their sources came from: content is compared later.
pub(super) fn check(first: &JobRecord, other: &JobRecord) -> Result<(), String> {
    let (a, b) = (&first.plan, &other.plan);
    let points_differ = |same: fn(&Point, &Point) -> bool| {
        a.points.len() != b.points.len() || !a.points.iter().zip(&b.points).all(|(a, b)| same(a, b))
    };
    let names = |plan: &Plan| plan.arms.iter().map(|arm| arm.name.clone()).collect::<Vec<_>>();
    let patches = |plan: &Plan| {
        let patches = plan.arms.iter().flat_map(|arm| arm.patches.iter().map(move |it| (arm, it)));
        patches.map(|(arm, patch)| (arm.name.clone(), patch.digest, patch.part)).collect::<Vec<_>>()
    };
    let differences = [
        (names(a) != names(b), "arms"),
        (patches(a) != patches(b), "patches"),
        (
            !a.arms.iter().map(|arm| a.build_of(arm)).eq(b.arms.iter().map(|arm| b.build_of(arm))),
            "build options",
        ),
        (points_differ(|a, b| a.params == b.params), "params"),
        (
            (a.share, &a.initdb, &a.locale, a.skips_upkeep)
                != (b.share, &b.initdb, &b.locale, b.skips_upkeep)
                || points_differ(|a, b| a.setup == b.setup),
            "setup",
        ),
        (
            a.is_quick != b.is_quick || points_differ(|a, b| a.workloads == b.workloads),
            "steps or settings",
        ),
    ];
    differences.into_iter().find(|(differs, _)| *differs).map_or(Ok(()), |(_, what)| {
        Err(format!(
            "jobs {} and {} are not the same experiment: they differ in their {what}. To repeat a job, run its export.",
            first.job.id, other.job.id
        ))
    })
}

/// Tasks that wait for the same kind of host have no name of their own yet, and every `run` has the same.
pub(super) fn host_name(
    all: &[JobRecord],
    JobRecord { job, .. }: &JobRecord,
    task: usize,
) -> String {
    let name = job.tasks[task].host_name();
    let others = all.iter().filter(|other| other.job.id != job.id);
    let is_shared = others.flat_map(|other| &other.job.tasks).any(|it| it.host_name() == name);
    let earlier = job.tasks[..task].iter().filter(|it| it.host_name() == name).count();
    let name = if is_shared { format!("{name}#{}", job.id) } else { name };
    if earlier == 0 { name } else { format!("{name} ({})", earlier + 1) }
}
