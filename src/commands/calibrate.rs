//! `calibrate`: one job of identical arms for each method.

use super::run::{exit_code, run_plan};
use super::{Context, Signals};
use crate::cli::{HostOptions, JobOptions};
use crate::output::{Exit, Format, bad_input, print, print_json};
use anyhow::Result;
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
    options.changes.control = true;
    let methods = options.changes.method.take().map_or(
        ["alternate", "interleave", "lockstep", "timeshare"].map(String::from).into(),
        |method| vec![method],
    );
    let mut reports = Vec::new();
    for method in methods {
        options.changes.method = Some(method);
        match run_plan(context, options.clone(), &host, &mut signals).await? {
            (Some(record), None) if exit_code(&record) == Exit::Done => {
                reports.push(Report::of(&record))
            }
            (_, interruption) => return Ok(interruption.unwrap_or(Exit::Failed)),
        }
    }
    let calibration = Calibration::of(&reports);
    match context.format {
        Format::Text => print(&calibration.to_text()),
        Format::Json => print_json(&serde_json::to_value(calibration)?),
    }
}
