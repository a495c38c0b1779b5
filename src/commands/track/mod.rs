//! `track` and `history`.

mod effort;
mod hosts;

use super::duel::{Arena, keep_measure};
use super::{Context, Signals};
use crate::cli::TrackOptions;
use crate::output::{Exit, bad_input, print, say};
use anyhow::{Context as _, Result, bail, ensure};
use effort::Effort;
use hosts::next_scan;
use pgduel_model::event::Fault;
use pgduel_model::history::{self, ARMS, Curve, Mark, Purpose, Revision, Tracking, Wanted};
use pgduel_model::job::{JobId, Selector};
use pgduel_model::{Digest, plan::Plan, results::TaskResults};
use pgduel_report::History;
use pgduel_source::SourceError;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{collections::BTreeSet, fs::File};

pub(super) async fn history(context: &Context, name: Option<String>) -> Result<Exit> {
    let marks =
        context.target.repeatably(async |mut client| client.marks(name.clone()).await).await?;
    if let Some(name) = name.filter(|_| marks.is_empty()) {
        return Err(bad_input(format!("there is no series `{name}`; `pgduel history` shows all")));
    }
    print(&History::of(&marks).render(context.reporting.format))
}

pub(super) async fn track(
    context: &Context,
    options: TrackOptions,
    signals: Signals,
) -> Result<Exit> {
    let TrackOptions { spec, repo, range, every, anchor, on, fail_if_worse, changes, host } =
        &options;
    let mut arena = Arena { context, spec, repo, changes, host, signals };
    arena.check("track")?;
    let mut line = pgduel_source::revisions(repo, &range.0, &range.1).map_err(bad_input)?;
    let anchor = pgduel_source::revision(repo, anchor.as_ref().unwrap_or(&line[0].hash))
        .map_err(bad_input)?;
    let plan = arena.prepare(ARMS.map(|name| (name, &*anchor.hash))).await?.plan;
    let _alone = lock(context, &plan.name)?;
    let mut marks = context
        .target
        .repeatably(async |mut client| client.marks(Some(plan.name.clone())).await)
        .await?;
    let mut tracker = Tracker { arena, spec_key: spec_key(&plan) };
    marks.retain(|mark| mark.spec_key == tracker.spec_key);
    // What has kept an earlier run's duel from a verdict may have passed.
    marks
        .retain(|mark| mark.purpose == Purpose::Scan || !mark.is_withheld || !mark.rows.is_empty());
    check_branch(repo, &marks, &line[line.len() - 1]).map_err(bad_input)?;
    let mut hosts = hosts::find(context, on, &marks).await?;

    let earlier_marks = marks.len();
    let ends = [line[0].position, line[line.len() - 1].position];
    let (mut faults_in_a_row, mut lasting_fault) = (0, None);
    loop {
        let chosen: Vec<_> = line
            .iter()
            .filter(|it| it.position % *every == 0 || ends.contains(&it.position))
            .collect();
        let curves;
        let (wanted, curve, on) = match next_scan(&marks, &hosts, &anchor, &chosen) {
            Some((wanted, on)) => (wanted, None, on),
            None => {
                curves = history::curves(&marks);
                let Some(next) = curves.iter().rev().find_map(|curve| {
                    let host = hosts.iter().find(|host| *host == curve.host)?;
                    Some((history::next_duel(curve, &line)?, Some(curve), vec![host]))
                }) else {
                    break;
                };
                next
            }
        };
        let commit = wanted.commits[1].clone();
        match tracker.run(wanted, curve, &on).await {
            Ok(new) => {
                marks.extend(new);
                faults_in_a_row = 0;
            }
            Err(error) if error.is::<HostFault>() && faults_in_a_row + 1 < TRIES => {
                say(&format!("track: trying again, since {error:#}"));
                faults_in_a_row += 1;
                tracker.arena.pause(PAUSE_AFTER_A_FAULT * faults_in_a_row).await?;
            }
            // The other hosts go on.
            Err(error) if error.is::<HostFault>() => {
                let failing: Vec<_> = on.into_iter().cloned().collect();
                hosts.retain(|host| !failing.contains(host));
                (faults_in_a_row, lasting_fault) = (0, Some(error));
            }
            Err(error) if matches!(error.downcast_ref(), Some(SourceError::Refused(_))) => {
                say(&format!("track: passing over {:.10}: {error:#}", commit.hash));
                line.retain(|other| *other != commit);
            }
            Err(error) => return Err(error),
        }
    }
    print(&History::of(&marks).render(context.reporting.format))?;
    lasting_fault.map_or(Ok(()), Err)?;
    // A run that confirms a loss may be killed before it can say so.
    let note = own_file(context, &plan.name, "reported");
    let json = std::fs::read(&note).unwrap_or_default();
    let reported = serde_json::from_slice(&json).unwrap_or_default();
    let has_new_loss =
        fail_if_worse.is_some_and(|threshold| !losses(&marks, threshold).is_subset(&reported));
    std::fs::write(
        &note,
        serde_json::to_vec(&losses(&marks, 0.0).union(&reported).collect::<Vec<_>>())?,
    )?;
    let is_undecided =
        fail_if_worse.is_some() && marks[earlier_marks..].iter().any(|mark| mark.is_withheld);
    Ok(match (has_new_loss, is_undecided) {
        (true, _) => Exit::Worse,
        (_, true) => Exit::Undecided,
        _ => Exit::Done,
    })
}

/// Commits are put in order by their depth, which two branches have in common.
fn check_branch(repo: &Path, marks: &[Mark], tip: &Revision) -> Result<()> {
    let Some(mark) = marks.iter().max_by_key(|mark| mark.commits[1].position) else {
        return Ok(());
    };
    let mut ends = [&mark.commits[1], tip];
    ends.sort_by_key(|it| it.position);
    ensure!(
        ends[0].hash == ends[1].hash
            || pgduel_source::history(repo, &ends[0].hash, &ends[1].hash).is_ok(),
        "the series {} has the commit {:.10}, which is not on this branch. For another branch, give the spec another `name`.",
        mark.series,
        mark.commits[1].hash
    );
    Ok(())
}

fn own_file(context: &Context, series: &str, kind: &str) -> PathBuf {
    context.target.dir.join(format!("track-{}.{kind}", Digest::of(series).short()))
}

/// How many pairs are taken, and how, changes no true ratio.
fn spec_key(plan: &Plan) -> Digest {
    let points: Vec<_> =
        plan.points.iter().map(|point| (&point.params, &point.setup, &point.workloads)).collect();
    let instrument: Vec<_> =
        plan.arms[0].patches.iter().map(|patch| (patch.digest, patch.part)).collect();
    let locale = plan.locale.iter().map(|name| format!("--locale={name}"));
    let fixture = plan.initdb.iter().cloned().chain(locale);
    let fixture: Vec<_> = fixture.chain(plan.skips_upkeep.then(|| "--no-analyze".into())).collect();
    Digest::of_value(&(points, instrument, &plan.build, fixture))
}

/// The jobs that have confirmed a loss of more than this.
fn losses(marks: &[Mark], threshold: f64) -> BTreeSet<(JobId, String)> {
    let of_curve = |curve: &Curve| -> Vec<_> {
        let losses = curve.steps().into_iter().filter(|step| {
            step.is_confirmed && step.is_loss(curve.better) && step.change.abs() > threshold
        });
        losses.filter_map(|step| Some((step.job?, curve.measure.to_owned()))).collect()
    };
    history::curves(marks).iter().flat_map(of_curve).collect()
}

/// A timer may start the next run before this one has ended.
fn lock(context: &Context, series: &str) -> Result<File> {
    let lock = File::create(own_file(context, series, "lock"))?;
    lock.try_lock()
        .ok()
        .with_context(|| format!("another `pgduel track` is following {series} in this folder"))?;
    Ok(lock)
}

/// Of one job, on a host that is itself at fault.
const TRIES: u32 = 3;
const PAUSE_AFTER_A_FAULT: Duration = Duration::from_secs(5);

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct HostFault(String);

struct Tracker<'a> {
    arena: Arena<'a>,
    spec_key: Digest,
}

impl Tracker<'_> {
    /// `curve` is the one whose step is sought.
    async fn run(
        &mut self,
        Wanted { purpose, commits, known }: Wanted<'_>,
        curve: Option<&Curve<'_>>,
        on: &[&String],
    ) -> Result<Vec<Mark>> {
        say(&format!("track: {}", describe(purpose, commits)));
        let is_exact = |curve: &Curve| {
            curve.readings.iter().filter_map(|it| it.interval).all(|(low, high)| low == high)
        };
        let effort = Effort {
            is_noisy_duel: curve.is_some_and(|curve| !is_exact(curve)),
            asked_pairs: self.arena.changes.pairs,
        };
        let (spec, spec_key) = (self.arena.spec, self.spec_key);
        let adjust = |plan: &mut Plan| {
            ensure!(
                self::spec_key(plan) == spec_key,
                "{spec} has changed meanwhile. Run this again, which starts a new segment."
            );
            plan.tracking =
                Some(Tracking { spec_key, purpose, commits: commits.map(Clone::clone), known });
            curve.map_or(Ok(()), |curve| keep_measure(plan, curve.measure, Some(curve.params)))?;
            effort.apply(plan);
            Ok(())
        };

        let on: Vec<_> = on.iter().map(|host| Selector::named(host)).collect();
        let record =
            self.arena.run([0, 1].map(|arm| (ARMS[arm], &*commits[arm].hash)), &on, adjust).await?;
        let marks = Mark::all(&record);
        marks.iter().filter_map(|mark| mark.error.as_ref()).for_each(|error| {
            say(&format!("track: passing over {:.10}: {error}", commits[1].hash))
        });
        // Without a result, the same job would be wanted again and again.
        if marks.iter().all(|mark| {
            curve.is_some_and(|it| {
                mark.error.is_none() && mark.rows.iter().all(|row| row.measure != it.measure)
            })
        }) {
            let TaskResults { error, fault, .. } = TaskResults::of(&record.job, 0, &record.entries);
            let cause = error.as_deref().or(record.job.error());
            let message = format!(
                "job {} gave no result: {}",
                record.job.id,
                cause.unwrap_or("its values have no ratio")
            );
            match fault {
                Some(Fault::Host | Fault::Transient) => bail!(HostFault(message)),
                _ => bail!(message),
            }
        }
        Ok(marks)
    }
}

fn describe(purpose: Purpose, [from, to]: [&Revision; 2]) -> String {
    match purpose {
        Purpose::Scan => format!("measuring {:.10} {}", to.hash, to.subject),
        Purpose::Bracket { .. } => {
            format!("testing a possible step within {:.10}..{:.10}", from.hash, to.hash)
        }
        Purpose::Narrow => format!("narrowing it, at {:.10} {}", to.hash, to.subject),
        Purpose::Confirm { .. } => format!("confirming {:.10} {}", to.hash, to.subject),
    }
}
