//! Which charts a report gets.

use super::axis::Axis;
use super::chart::{Chart, Mark, Series};
use crate::scaling::Scaling;
use crate::{Comparison, Measurement, Report, Subject, grouped, naming, number};
use maud::{Markup, html};
use pgduel_model::plan::Better;

/// In one section. A sweep of a thousand points must not make a page that no browser opens.
pub(super) const MAX_CHARTS: usize = 48;

pub(super) fn section(
    report: &Report,
    heading: &str,
    note: &str,
    charts: impl Iterator<Item = Chart>,
) -> Markup {
    let charts: Vec<_> = charts.take(MAX_CHARTS + 1).collect();
    let content = html! {
        p.note { (note) }
        div.figures { @for chart in charts.iter().take(MAX_CHARTS) { (chart.draw()) } }
        @if charts.len() > MAX_CHARTS { p.note { "Only " (MAX_CHARTS) " charts are drawn. The tables have every row." } }
    };
    html! { @if !charts.is_empty() { (super::section(report, heading, content)) } }
}

/// So that the worst is never among those that are left out.
fn worst_first<T>(report: &Report, items: &mut [T], worst: impl Fn(&T) -> Option<&Comparison>) {
    if report.is_large() {
        items.sort_by(|a, b| {
            worst(a).zip(worst(b)).map_or(std::cmp::Ordering::Equal, |(a, b)| a.worst_first(b))
        });
    }
}

pub(crate) fn percent_axis(better: Better, values: impl Iterator<Item = f64>) -> Axis {
    let label = format!("change in % ({better} is better)");
    let show = |tick: f64| match tick {
        ..-1.0 => String::new(),
        1.0.. => format!("{}%", number::percent(tick)),
        1e-9.. => format!("+{}", number::margin(tick)),
        _ => number::margin(tick + 0.0),
    };
    Axis::linear(&label, values, show)
}

/// With zero. Charts that stand side by side all get the same.
fn extremes(changes: impl Iterator<Item = f64>) -> [f64; 2] {
    changes.fold([0.0; 2], |[least, most], it| [it.min(least), it.max(most)])
}

fn size_axis(name: &str, sizes: impl Iterator<Item = i64>) -> Axis {
    let sizes: std::collections::BTreeSet<_> = sizes.collect();
    Axis::at(name, sizes.into_iter().map(|size| (size as f64, number::size(size))).collect(), true)
}

fn size_of(subject: &Subject, name: &str) -> Option<i64> {
    subject.place.params.get(name)?.integer().filter(|size| *size > 0)
}

impl Report {
    fn host_style(&self, name: &str) -> (usize, String) {
        let found = self.hosts.iter().enumerate().find(|(_, host)| host.name == name);
        found.map(|(index, host)| (index, host.label())).unwrap_or_default()
    }
}

pub(super) fn changes(report: &Report) -> Markup {
    let rows = || {
        report
            .comparisons
            .iter()
            .filter(|row| row.change.change.is_some() && row.subject.member.is_none())
    };
    let over = report.scaling.first().map(|curve| &*curve.over);
    let over = over.filter(|name| rows().all(|row| size_of(&row.subject, name).is_some()));
    let mut charts = grouped(rows(), |row| {
        let Subject { measure, arm, place, .. } = &row.subject;
        let lead = format!("{}: {arm} against {}", report.label(measure), row.baseline);
        if over.is_some() { report.caption(&lead, &place.params, over) } else { lead }
    });
    worst_first(report, &mut charts, |(_, rows)| {
        rows.iter().copied().min_by(|a, b| a.worst_first(b))
    });
    let ends = |row: &Comparison| {
        [row.change.change, row.change.low, row.change.high, Some(-row.margin), Some(row.margin)]
    };
    let range = extremes(rows().flat_map(ends).flatten());
    section(
        report,
        "Change",
        "Each mark is an estimate, with its 95% interval. The grey strip is the margin. A row counts as unchanged only if its whole interval lies within that. All charts have one scale.",
        charts.into_iter().map(|(caption, rows)| change_chart(report, caption, &rows, over, range)),
    )
}

fn change_chart(
    report: &Report,
    caption: String,
    rows: &[&Comparison],
    over: Option<&str>,
    range: [f64; 2],
) -> Chart {
    let places = grouped(rows, |row| &row.subject.place.params);
    let x_of = |row: &Comparison| match over {
        Some(name) => size_of(&row.subject, name).unwrap_or(1) as f64,
        None => places.iter().take_while(|(it, _)| **it != row.subject.place.params).count() as f64,
    };
    let x = match over {
        Some(name) => size_axis(name, rows.iter().filter_map(|row| size_of(&row.subject, name))),
        None => {
            let label = |params| {
                report.varying(params).map(|(_, value)| value).collect::<Vec<_>>().join(", ")
            };
            let labels =
                naming::shortened(places.iter().map(|(params, _)| label(params)).collect(), 14);
            let ticks = places.iter().map(|(_, rows)| x_of(rows[0])).zip(labels);
            let names: Vec<_> =
                report.varying(places[0].0).map(|(name, _)| name.as_str()).collect();
            Axis::at(&names.join(", "), ticks.collect(), false)
        }
    };
    let mark = |row: &Comparison| {
        let (y, interval) = (row.change.change?, row.change.low.zip(row.change.high));
        Some(Mark { x: x_of(row), y, interval, tooltip: report.name_row(row), link: None })
    };
    let series = grouped(rows, |row| &row.subject.place.host).into_iter().map(|(host, rows)| {
        let mut marks: Vec<_> = rows.into_iter().filter_map(|row| mark(row)).collect();
        marks.sort_by(|a, b| a.x.total_cmp(&b.x));
        let (style, label) = report.host_style(host);
        Series { label, style, marks }
    });
    let margin = rows.iter().map(|row| row.margin).fold(f64::MAX, f64::min);
    Chart {
        caption,
        x,
        y: percent_axis(rows[0].subject.better, range.into_iter()),
        series: series.collect(),
        is_joined: over.is_some(),
        rule: Some(0.0),
        shade: Some((-margin, margin)),
        flags: Vec::new(),
    }
}

pub(super) fn scaling(report: &Report) -> Markup {
    let charts = grouped(&report.scaling, |curve| (&curve.place, &curve.measure, &curve.over));
    section(
        report,
        "Scaling",
        "Medians, on log scales. The exponent is the slope between the two largest sizes: 1 is linear, 2 quadratic.",
        charts.iter().filter_map(|(_, curves)| scaling_chart(report, curves)),
    )
}

fn scaling_chart(report: &Report, curves: &[&Scaling]) -> Option<Chart> {
    let Scaling { place, measure, over, .. } = curves[0];
    let is_drawn = |row: &&Measurement| {
        let Subject { place: own, measure: name, .. } = &row.subject;
        (&own.host, name) == (&place.host, measure)
            && row.median > 0.0
            && place.params.iter().all(|(name, value)| own.params.get(name) == Some(value))
    };
    let rows = report.measurements.iter().filter(is_drawn);
    let mut rows: Vec<_> =
        rows.filter_map(|row| Some((size_of(&row.subject, over)?, row))).collect();
    rows.sort_by_key(|(size, _)| *size);
    let unit = &rows.first()?.1.subject.unit;
    let alike =
        report.measurements.iter().filter(|row| row.subject.unit == *unit && row.median > 0.0);
    let series = curves.iter().enumerate().map(|(style, Scaling { arm, top, .. })| {
        let own = rows.iter().filter(|(_, row)| row.subject.arm == *arm);
        let marks = own.map(|(size, row)| {
            let median = number::value(row.median, unit);
            let tooltip = format!("{arm} at {}: {median}", number::size(*size));
            Mark { x: *size as f64, y: row.median, tooltip, ..Mark::default() }
        });
        let exponent =
            top.exponent.map(|exponent| format!(": exponent {}", number::exponent(exponent)));
        let interval = top.interval_text().map(|interval| format!(" ({interval})"));
        let label =
            format!("{arm}{}{}", exponent.unwrap_or_default(), interval.unwrap_or_default());
        Series { label, style, marks: marks.collect() }
    });
    let lead = format!("{}{}", report.label(measure), report.host_suffix(&place.host));
    Some(Chart {
        caption: report.caption(&lead, &place.params, None),
        x: size_axis(over, rows.iter().map(|(size, _)| *size)),
        y: Axis::log("median", alike.map(|row| row.median), |tick| number::value(tick, unit)),
        series: series.collect(),
        is_joined: true,
        rule: None,
        shade: None,
        flags: Vec::new(),
    })
}

pub(super) fn pairs(report: &Report) -> Markup {
    if report.hosts[0].arms.len() == 1 {
        let shares = report
            .measurements
            .iter()
            .flat_map(|row| row.samples.iter().map(|it| it / row.median - 1.0));
        let range = extremes(shares.filter(|it| it.is_finite()));
        let charts = report.measurements.iter().map(|row| sample_chart(report, row, range));
        return section(
            report,
            "Every sample",
            "In the order in which they were taken. The line is their median. Each chart reaches as far from that, in percent.",
            charts,
        );
    }
    let mut rows: Vec<_> = report.comparisons.iter().collect();
    rows.retain(|row| row.change.change.is_some() && !row.subject.is_count);
    worst_first(report, &mut rows, |row| Some(*row));
    let range = extremes(rows.iter().flat_map(|row| pair_changes(row)).map(|(change, _)| change));
    section(
        report,
        "Every pair",
        "In the order in which they were taken, so that drift and two-humped noise show. The line is the estimate, and the grey strip its interval.",
        rows.into_iter().map(|row| pair_chart(report, row, range)),
    )
}

/// Each with its two values in words.
fn pair_changes(row: &Comparison) -> Vec<(f64, String)> {
    let pairs = row.change.baseline_samples.iter().zip(&row.change.arm_samples);
    let show = |value: &f64| number::value(*value, &row.subject.unit);
    let change = |(baseline, arm): (&f64, &f64)| {
        ((arm / baseline - 1.0).min(1e300), format!("{} against {}", show(arm), show(baseline)))
    };
    pairs.map(change).collect()
}

fn pair_chart(report: &Report, row: &Comparison, range: [f64; 2]) -> Chart {
    let y = percent_axis(row.subject.better, range.into_iter());
    let chart = in_order(report, &row.subject, "pair", pair_changes(row), y);
    Chart { rule: row.change.change, shade: row.change.low.zip(row.change.high), ..chart }
}

fn sample_chart(report: &Report, row: &Measurement, range: [f64; 2]) -> Chart {
    let show = |value| number::value(value, &row.subject.unit);
    let values = row.samples.iter().map(|value| (*value, show(*value))).collect();
    let ends = range.map(|share| row.median * (1.0 + share));
    let y = Axis::linear("value", row.samples.iter().copied().chain(ends), show);
    Chart { rule: Some(row.median), ..in_order(report, &row.subject, "sample", values, y) }
}

fn in_order(
    report: &Report,
    subject: &Subject,
    noun: &str,
    values: Vec<(f64, String)>,
    y: Axis,
) -> Chart {
    let mark = |(x, (y, tooltip))| Mark { x: f64::from(x), y, tooltip, ..Mark::default() };
    let marks: Vec<_> = (1..).zip(values).map(mark).collect();
    let lead =
        format!("{}{}", report.label(&subject.measure), report.host_suffix(&subject.place.host));
    let label = format!("{}, by {}", subject.arm, subject.pace);
    Chart {
        caption: report.caption(&lead, &subject.place.params, None),
        x: Axis::at(noun, marks.iter().map(|mark| (mark.x, mark.x.to_string())).collect(), false),
        y,
        series: vec![Series { label, style: report.host_style(&subject.place.host).0, marks }],
        is_joined: false,
        rule: None,
        shade: None,
        flags: Vec::new(),
    }
}
