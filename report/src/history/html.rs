//! A curve with its band.

use super::{reading_text, step_text, subtitle, title};
use crate::format::html::axis::Axis;
use crate::format::html::chart::{Chart, Mark, Series};
use crate::format::html::figures::percent_axis;
use maud::{Markup, html};
use pgduel_model::event::timestamp;
use pgduel_model::history::{Curve, Reading, Step};

/// Dates along the axis.
const TICKS: usize = 4;

pub(crate) fn body(curves: &[Curve], jobs_at: Option<&str>) -> Markup {
    let link = |job: Option<pgduel_model::job::JobId>, text: String| {
        html! {
            @if let Some((at, job)) = jobs_at.zip(job) { a href={ (at) (job) } { (text) } } @else { (text) }
        }
    };
    html! {
        @if curves.is_empty() { p.note { "No commit has been measured yet. " code { "pgduel track" } " does that." } }
        @for curve in curves {
            h2 { (title(curve)) }
            @for step in &curve.steps() {
                p.worse[step.is_confirmed && step.is_loss(curve.better)] .better[step.is_confirmed && !step.is_loss(curve.better)] {
                    (link(step.job, step_text(curve, step)))
                }
            }
            (chart(curve, jobs_at).draw())
            details {
                summary { "Every commit, newest first" }
                ul { @for reading in curve.readings.iter().rev() { li { (link(Some(reading.job()), reading_text(reading))) } } }
            }
        }
    }
}

fn chart(curve: &Curve, jobs_at: Option<&str>) -> Chart {
    let mark = |reading: &Reading| {
        Some(Mark {
            x: reading.commit().position as f64,
            y: reading.change?,
            interval: reading.interval,
            tooltip: reading_text(reading),
            link: jobs_at.map(|at| format!("{at}{}", reading.job())),
        })
    };
    let marks: Vec<_> = curve.readings.iter().filter_map(mark).collect();
    let last = curve.readings.len().saturating_sub(1);
    let ticks = (0..TICKS)
        .filter_map(|tick| curve.readings.get(tick * last / (TICKS - 1)))
        .map(Reading::commit);
    let mut ticks: Vec<_> = ticks
        .map(|commit| (commit.position as f64, format!("{:.10}", timestamp(commit.date))))
        .collect();
    ticks.dedup();
    let values = marks.iter().flat_map(|mark| {
        [Some(mark.y), mark.interval.map(|it| it.0), mark.interval.map(|it| it.1)]
    });
    let confirmed = curve.steps().into_iter().filter(|step| step.is_confirmed);
    let word = |step: &Step| if step.is_loss(curve.better) { "worse" } else { "better" };
    let flags = confirmed.map(|step| (step.by.position as f64, word(&step).to_owned()));
    Chart {
        caption: subtitle(curve),
        x: Axis::at("commits, in order", ticks, false),
        y: percent_axis(curve.better, values.flatten().chain([0.0])),
        series: vec![Series {
            label: "the change against the anchor, with its 95% interval".into(),
            style: 0,
            marks,
        }],
        is_joined: true,
        rule: Some(0.0),
        shade: None,
        flags: flags.collect(),
    }
}
