//! `calibrate`: for each method, one job of identical arms and one with known answers.

use super::run::{exit_code, run_plan};
use super::{Context, Signals};
use crate::builtins::KNOWN_ANSWERS;
use crate::cli::{Changes, HostOptions, JobOptions};
use crate::output::{Exit, bad_input};
use anyhow::Result;
use pgduel_model::plan::Source;
use pgduel_report::{Calibration, Report};

pub(super) async fn calibrate(
    context: &Context,
    mut options: JobOptions,
    host: HostOptions,
    mut signals: Signals,
) -> Result<Exit> {
    if !options.changes.patch.is_empty()
        || options.changes.arm.len() + usize::from(options.changes.base.is_some()) > 1
    {
        return Err(bad_input(
            "calibrate compares one arm with itself: give at most --base, and no --patch",
        ));
    }
    let Changes { base, arm, cflags, configure, meson, .. } = options.changes.clone();
    let base = base.or(arm.into_iter().next().map(|(_, source)| source));
    let changes = Changes { base, cflags, configure, meson, ..Changes::default() };
    let mut known =
        JobOptions { spec: Some(KNOWN_ANSWERS.into()), changes, ..JobOptions::default() };
    options.changes.control = true;
    let methods = options.changes.method.take().map_or(
        ["alternate", "interleave", "lockstep", "timeshare"].map(String::from).into(),
        |method| vec![method],
    );
    let mut reports = [Vec::new(), Vec::new()];
    for method in &methods {
        for (is_known, reports) in [false, true].into_iter().zip(&mut reports) {
            let mut job = if is_known { known.clone() } else { options.clone() };
            job.changes.method = Some(method.clone());
            match run_plan(context, job, &host, &mut signals).await? {
                (Some(record), None) if exit_code(&record) == Exit::Done => {
                    // The user's spec may name the source.
                    let (Source::Installation { path: source }
                    | Source::Archive { origin: source, .. }) = &record.plan.arms[0].source;
                    known.changes.base.get_or_insert_with(|| source.clone());
                    reports.push(Report::of(&record))
                }
                (_, interruption) => return Ok(interruption.unwrap_or(Exit::Failed)),
            }
        }
    }
    let calibration = Calibration::of(&reports[0], methods.iter().zip(&reports[1]));
    context.print(&calibration.to_text(), serde_json::to_value(&calibration)?)?;
    Ok(if calibration.is_right() { Exit::Done } else { Exit::Failed })
}
