//! Draws a chart as SVG. Series differ in marker and dash as well as in colour, which CSS sets.

use super::axis::Axis;
use maud::{Markup, html};

const WIDTH: f64 = 460.0;
const HEIGHT: f64 = 270.0;
const LEFT: f64 = 76.0;
const RIGHT: f64 = WIDTH - 12.0;
const TOP: f64 = 10.0;
const BOTTOM: f64 = HEIGHT - 44.0;
/// In a wide font.
const HALF_A_CHARACTER: f64 = 3.9;
/// Between series at one place, so that none hides another.
const DODGE: f64 = 7.0;
/// A circle, a square, a triangle and a diamond, each around the pen.
const MARKERS: [&str; 4] = [
    "m-4 0a4 4 0 1 0 8 0a4 4 0 1 0-8 0",
    "m-3.6-3.6h7.2v7.2h-7.2z",
    "m0-5l4.8 8.4h-9.6z",
    "m0-5l5 5l-5 5l-5-5z",
];
const STYLES: usize = 5;
/// More would hide the band, which says the same.
const MOST_BARS: usize = 24;

pub(crate) struct Chart {
    pub caption: String,
    pub x: Axis,
    pub y: Axis,
    pub series: Vec<Series>,
    /// Lines join a series' marks, and its intervals make a band.
    pub is_joined: bool,
    /// A height to mark with a line, and a range to shade.
    pub rule: Option<f64>,
    pub shade: Option<(f64, f64)>,
    /// Places along the bottom axis to mark with a line, each with a short text.
    pub flags: Vec<(f64, String)>,
}

pub(crate) struct Series {
    pub label: String,
    /// Picks the colour, marker and dash.
    pub style: usize,
    pub marks: Vec<Mark>,
}

#[derive(Default)]
pub(crate) struct Mark {
    pub x: f64,
    pub y: f64,
    pub interval: Option<(f64, f64)>,
    pub tooltip: String,
    pub link: Option<String>,
}

fn round(coordinate: f64) -> f64 {
    (coordinate * 10.0).round() / 10.0
}

impl Series {
    fn class(&self) -> String {
        format!("series s{}", self.style % STYLES)
    }

    fn marker(&self, x: f64, y: f64) -> String {
        format!("M{x} {y}{}", MARKERS[self.style % MARKERS.len()])
    }
}

impl Chart {
    fn across(&self, value: f64) -> f64 {
        round(LEFT + self.x.share(value) * (RIGHT - LEFT))
    }

    fn down(&self, value: f64) -> f64 {
        round(BOTTOM - self.y.share(value) * (BOTTOM - TOP))
    }

    pub(crate) fn draw(&self) -> Markup {
        let level = |y| format!("M{LEFT} {}H{RIGHT}", self.down(y));
        html! {
            figure {
                figcaption { (self.caption) }
                svg viewBox={ "0 0 " (WIDTH) " " (HEIGHT) } role="img" aria-label=(self.caption) {
                    @if let Some((low, high)) = self.shade {
                        path.shade d={ (level(low)) "V" (self.down(high)) "H" (LEFT) "z" } {}
                    }
                    @for (value, label) in &self.y.ticks {
                        path.grid d=(level(*value)) {}
                        text x=(LEFT - 8.0) y=(self.down(*value) + 4.0) text-anchor="end" { (label) }
                    }
                    @for (value, label) in &self.x.ticks {
                        (self.centred(*value, BOTTOM + 18.0, label))
                    }
                    @for (value, label) in &self.flags {
                        path.flag d=(format!("M{} {}V{BOTTOM}", self.across(*value), TOP + 14.0)) {}
                        (self.centred(*value, TOP + 10.0, label))
                    }
                    @if let Some(value) = self.rule { path.rule d=(level(value)) {} }
                    text x=(LEFT.midpoint(RIGHT)) y=(HEIGHT - 6.0) text-anchor="middle" { (self.x.label) }
                    text transform="rotate(-90)" x=(-TOP.midpoint(BOTTOM)) y="12" text-anchor="middle" { (self.y.label) }
                    @for (place, series) in self.series.iter().enumerate() { (self.draw_series(place, series)) }
                }
                ul.legend { @for series in &self.series { li {
                    svg class=(series.class()) viewBox="0 0 30 12" aria-hidden="true" {
                        @if self.is_joined { path.line d="M0 6H30" {} }
                        path.mark d=(series.marker(15.0, 6.0)) {}
                    }
                    (series.label)
                } } }
            }
        }
    }

    /// It moves left as far as it must to stay whole.
    fn centred(&self, value: f64, y: f64, label: &str) -> Markup {
        let x = self.across(value).min(WIDTH - HALF_A_CHARACTER * label.chars().count() as f64);
        html! { text x=(round(x)) y=(y) text-anchor="middle" { (label) } }
    }

    fn draw_series(&self, place: usize, series: &Series) -> Markup {
        let has_intervals = series.marks.iter().any(|mark| mark.interval.is_some());
        let from_middle = place as f64 - (self.series.len() - 1) as f64 / 2.0;
        let shift = if has_intervals { (DODGE * from_middle).clamp(-18.0, 18.0) } else { 0.0 };
        let x = |mark: &Mark| round(self.across(mark.x) + shift);
        let corner = |mark: &Mark, y| format!("{},{} ", x(mark), self.down(y));
        let line: String = series.marks.iter().map(|mark| corner(mark, mark.y)).collect();
        let bounded = || series.marks.iter().filter_map(|mark| Some((mark, mark.interval?)));
        let lows = bounded().map(|(mark, (low, _))| corner(mark, low));
        let band: String =
            lows.chain(bounded().rev().map(|(mark, (_, high))| corner(mark, high))).collect();
        html! {
            g class=(series.class()) {
                @if self.is_joined { polygon.band points=(band) {} polyline.line points=(line) {} }
                @for (mark, (low, high)) in bounded().filter(|_| !self.is_joined || series.marks.len() <= MOST_BARS) {
                    path.bar d=(format!("M{} {}h8m-4 0V{}m-4 0h8", x(mark) - 4.0, self.down(low), self.down(high))) {}
                }
                @for mark in &series.marks {
                    @let drawn = html! { path.mark d=(series.marker(x(mark), self.down(mark.y))) { title { (mark.tooltip) } } };
                    @if let Some(link) = &mark.link { a href=(link) { (drawn) } } @else { (drawn) }
                }
            }
        }
    }
}
