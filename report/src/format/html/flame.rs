//! A differential flame graph. It holds both arms' frames, so that code which a patch removes still shows.

use super::figures::MAX_CHARTS;
use crate::Report;
use crate::profile::{self, Profiles};
use maud::{Markup, html};

const WIDTH: f64 = 960.0;
const ROW: f64 = 16.0;
const CHARACTER: f64 = 6.7;
/// A frame whose time changed by this part of the largest change gets an arrow.
const MARKED_FROM: f64 = 0.25;

struct Frame<'a> {
    name: &'a str,
    depth: usize,
    left: f64,
    shares: [f64; 2],
}

pub(super) fn graphs(report: &Report) -> Markup {
    let content = html! {
            p.note { "Callees lie below their callers. A frame's width is the mean of its shares in both arms. Blue with ▼ marks less time than in the baseline, and orange with ▲ more. A measure that is not a time has only shares, and when one of those shrinks, the rest grow." }
            @for profiles in report.profiles.iter().take(MAX_CHARTS) { (graph(report, profiles)) }
    };
    html! { @if !report.profiles.is_empty() { (super::section(report, "Profiles", content)) } }
}

fn mean([before, after]: [f64; 2]) -> f64 {
    before.midpoint(after)
}

fn lay_out(profiles: &Profiles) -> Vec<Frame<'_>> {
    // Where the next frame of each depth starts.
    let mut starts = vec![0.0];
    let mut frames = Vec::new();
    for (path, shares) in &profiles.frames {
        let depth = path.len() - 1;
        starts.truncate(depth + 1);
        let left = starts[depth];
        starts[depth] += mean(*shares);
        starts.push(left);
        frames.push(Frame { name: &path[depth], depth, left, shares: *shares });
    }
    frames.retain(|frame| mean(frame.shares) * WIDTH >= 2.0);
    // Of the callers that nearly every stack has, the innermost is enough.
    let trunk = frames.iter().filter(|frame| mean(frame.shares) > 0.97).count().saturating_sub(1);
    frames.retain_mut(|frame| {
        frame.depth.checked_sub(trunk).map(|depth| frame.depth = depth).is_some()
    });
    frames
}

fn graph(report: &Report, profiles: &Profiles) -> Markup {
    let frames = lay_out(profiles);
    let growth = profiles.seconds.map_or(1.0, |[before, after]| after / before);
    let change = |frame: &Frame| frame.shares[1] * growth - frame.shares[0];
    let largest = frames.iter().map(|frame| change(frame).abs()).fold(0.02, f64::max);
    let height = ROW * frames.iter().map(|frame| frame.depth + 1).max().unwrap_or(0) as f64;
    let lead = format!(
        "{}: {}{}",
        report.label(&profiles.measure),
        profiles.arm,
        report.host_suffix(&profiles.place.host)
    );
    let caption = report.caption(&lead, &profiles.place.params, None);
    html! {
        figure.flame {
            figcaption { (caption) }
            svg viewBox={ "0 0 " (WIDTH) " " (height) } role="img" aria-label=(caption) {
                @for frame in &frames { (draw(frame, change(frame) / largest, profiles.seconds)) }
            }
        }
    }
}

/// `strength` is from -1 to 1.
fn draw(frame: &Frame, strength: f64, seconds: Option<[f64; 2]>) -> Markup {
    let (left, width) = (frame.left * WIDTH, mean(frame.shares) * WIDTH);
    let (class, arrow) = if strength < 0.0 { ("s0", "▼") } else { ("s1", "▲") };
    let arrow = if strength.abs() >= MARKED_FROM { arrow } else { "" };
    let room = ((width - 4.0) / CHARACTER) as usize;
    let label: String = arrow.chars().chain(frame.name.chars()).take(room).collect();
    let top = frame.depth as f64 * ROW;
    let outline = format!("M{left:.1} {top}h{:.1}v{}H{left:.1}z", width - 1.0, ROW - 1.0);
    let [before, after] =
        profile::shown(frame.shares, seconds.map(|it| profile::of_time(frame.shares, it)));
    html! {
        g class=(class) {
            title { (frame.name) ": " (before) " to " (after) }
            path.shade d=(outline) {}
            path.mark d=(outline) opacity=(format!("{:.2}", 0.55 * strength.abs())) {}
            @if room > 2 { text x=(format!("{:.1}", left + 2.0)) y=(top + 11.5) { (label) } }
        }
    }
}
