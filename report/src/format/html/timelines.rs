//! pgbench's timelines, with the arms overlaid.

use super::axis::Axis;
use super::chart::{Chart, Mark, Series};
use super::figures::section;
use crate::{Report, grouped, number, timeline::Timeline};
use maud::Markup;

/// In one series.
const MOST_MARKS: usize = 120;

pub(super) fn charts(report: &Report) -> Markup {
    let all = grouped(&report.timelines, |it| (&it.place, &it.measure));
    let highest = report.timelines.iter().flat_map(|it| it.typical()).copied().fold(0.0, f64::max);
    section(
        report,
        "Timeline",
        "The TPS of each interval. Of each arm's samples, the one whose slowest interval is the median is drawn.",
        all.into_iter().map(|(_, arms)| chart(report, &arms, highest)),
    )
}

fn chart(report: &Report, arms: &[&Timeline], highest: f64) -> Chart {
    let series: Vec<_> = arms.iter().enumerate().map(|(style, it)| series(style, it)).collect();
    let longest = series.iter().flat_map(|it| &it.marks).map(|it| it.x).fold(0.0, f64::max);
    let axis =
        |label, end| Axis::linear(label, [0.0, end].into_iter(), |tick| number::value(tick, ""));
    let Timeline { measure, place, .. } = arms[0];
    let lead = format!("{measure}{}", report.host_suffix(&place.host));
    Chart {
        caption: report.caption(&lead, &place.params, None),
        x: axis("seconds", longest),
        y: axis("TPS", highest),
        series,
        is_joined: true,
        rule: None,
        shade: None,
        flags: Vec::new(),
    }
}

/// Where intervals are too many to draw, each mark is the slowest of some.
fn series(style: usize, timeline: &Timeline) -> Series {
    let values = Vec::from_iter(timeline.typical().iter().copied().zip(1..));
    let mark = |some: &[(f64, u32)]| {
        let (y, number) = *some.iter().min_by(|a, b| a.0.total_cmp(&b.0))?;
        let x = f64::from(number) * timeline.interval_seconds;
        let tooltip = format!("{} up to {}", number::value(y, "tps"), number::value(x, "s"));
        Some(Mark { x, y, tooltip, ..Mark::default() })
    };
    let marks = values.chunks(values.len().div_ceil(MOST_MARKS)).filter_map(mark).collect();
    Series { label: timeline.arm.clone(), style, marks }
}
