//! The tables of one host.

use super::{Page, counts, lead::Lead};
use crate::{Change, Comparison, Host, Measurement, Report, Subject, grouped, number};

use pgduel_model::stats;

/// Longer names of arms give way to "base" and "arm" in a column's heading.
const LONGEST_HEADING: usize = 9;

pub(super) fn arm_headings(row: &Comparison) -> [&str; 2] {
    let names = [&*row.baseline, &row.subject.arm];
    if names.iter().all(|name| name.len() <= LONGEST_HEADING) { names } else { ["base", "arm"] }
}

/// Those that are in no suite. All that can be read alike share a table.
pub(super) fn measures(page: &mut Page, report: &Report, host: &Host) {
    let own = |subject: &Subject| subject.place.host == host.name && subject.member.is_none();
    // A count's unit stands in its title.
    let kind = |it: &Subject| (it.better, it.is_count.then(|| it.unit.clone()));
    let between = report.between.iter().filter(|_| page.is_full);
    let comparisons =
        Vec::from_iter(report.comparisons.iter().chain(between).filter(|row| own(&row.subject)));
    for ((_, against), rows) in grouped(comparisons, |row| (kind(&row.subject), &row.baseline)) {
        let lead = Lead::of(page, report, rows.iter().map(|row| &row.subject));
        page.paragraph(&lead.title(&rows[0].subject.measure, against));
        let [baseline, arm] = arm_headings(rows[0]);
        let values = [baseline, if lead.has("<arm") { "value" } else { arm }];
        if rows[0].subject.is_count {
            counts::table(page, &lead, values, &rows);
            continue;
        }
        let rows = rows.iter().map(|row| {
            (&row.subject.place.params, lead.cells(&row.subject, comparison_cells(row)))
        });
        page.table(
            &lead.headings(&[values[0], values[1], "change", "95% interval", "<verdict"]),
            rows,
        );
    }
    let measurements =
        report.measurements.iter().filter(|row| host.arms.len() == 1 && own(&row.subject));
    for (_, rows) in grouped(measurements, |row| kind(&row.subject)) {
        let lead = Lead::of(page, report, rows.iter().map(|row| &row.subject));
        page.paragraph(&lead.title(&rows[0].subject.measure, ""));
        let rows = rows.iter().map(|row| {
            (&row.subject.place.params, lead.cells(&row.subject, measurement_cells(row)))
        });
        page.table(&lead.headings(&["median", "min", "max", "samples"]), rows);
    }
}

pub(super) fn increments(page: &mut Page, report: &Report, host: &Host) {
    let own = report.increments.iter().filter(|it| it.comparison.subject.place.host == host.name);
    for (measure, increments) in grouped(own.clone(), |it| &it.comparison.subject.measure) {
        let suffix = report.host_suffix(&host.name);
        page.paragraph(&format!(
            "{}{suffix}: what each arm's last patch adds",
            report.label(measure)
        ));
        let rows = increments.iter().map(|increment| {
            let Comparison { subject, change, .. } = &increment.comparison;
            let verdict = increment.comparison.verdict_text();
            let cells =
                [subject.arm.clone(), change.estimate_text(), change.interval_text(), verdict];
            (&subject.place.params, cells.into())
        });
        page.table(&["<arm", "change", "95% interval", "<verdict"], rows);
    }
    let added = grouped(own, |it| (&it.comparison.subject.arm, &it.patch, &it.comparison.baseline));
    let clauses: Vec<_> = added
        .iter()
        .map(|((arm, patch, before), _)| format!("{arm} adds {patch} to {before}."))
        .collect();
    if !clauses.is_empty() {
        page.paragraph(&clauses.join(" "));
    }
}

pub(super) fn cross_checks(page: &mut Page, report: &Report, host: &Host) {
    let rows = report.comparisons.iter().filter(|row| row.subject.place.host == host.name);
    let checked = rows.filter_map(|row| Some((row, row.cross_check.as_ref()?)));
    let checked = checked.filter(|(row, check)| check.is_apart || row.is_overruled());
    for (arm, checked) in grouped(checked, |(row, _)| &row.subject.arm) {
        page.paragraph(&format!("Cross-check of {arm}"));
        let rows = checked.iter().map(|(row, check)| {
            let short = check.overruled.as_ref().map_or(&row.change, |short| &short.change);
            let long = &check.cautious.change;
            let outcome = if row.is_overruled() { "overrules" } else { "differs" }.to_owned();
            let cells = vec![
                report.label(&row.subject.measure).to_owned(),
                short.estimate_text(),
                long.estimate_text(),
                long.interval_text(),
                outcome,
            ];
            (&row.subject.place.params, cells)
        });
        page.table(&["<measure", "turns", "plain", "95% interval", "<outcome"], rows);
    }
}

pub(super) fn without_pacer(page: &mut Page, report: &Report, host: &Host) {
    let rows = report.comparisons.iter().filter(|row| row.subject.place.host == host.name);
    let paced = rows.filter_map(|row| Some((row, row.plain.as_ref()?)));
    for (arm, paced) in grouped(paced, |(row, _)| &row.subject.arm) {
        page.paragraph(&format!("The same pairs of {arm}, without the pacer"));
        let rows = paced.iter().map(|(row, plain)| {
            let cells = [
                report.label(&row.subject.measure).to_owned(),
                row.change.estimate_text(),
                plain.estimate_text(),
                plain.interval_text(),
            ];
            (&row.subject.place.params, cells.into())
        });
        page.table(&["<measure", "paced", "plain", "95% interval"], rows);
    }
}

impl Change {
    pub(crate) fn estimate_text(&self) -> String {
        self.change.or(self.difference).map_or("-".into(), |estimate| self.show(estimate))
    }

    /// A change in percent, or a difference in the measure's unit, whichever this row has.
    pub(crate) fn show(&self, value: f64) -> String {
        match self.change {
            Some(_) => format!("{}%", number::percent(value)),
            None => format!(
                "{}{}",
                if value < 0.0 { "" } else { "+" },
                number::value(value, &self.unit)
            ),
        }
    }

    pub(crate) fn interval_text(&self) -> String {
        let of_change = self.low.zip(self.high).map(|(low, high)| [low, high].map(number::percent));
        let difference = self.difference_low.zip(self.difference_high);
        let of_difference = difference.map(|(low, high)| [low, high].map(|it| self.show(it)));
        of_change.or(of_difference).map_or("-".into(), |ends| ends.join(".."))
    }
}

impl Comparison {
    pub(crate) fn marked_verdict(&self) -> String {
        self.verdict_text() + if self.plan_differs == Some(true) { " *" } else { "" }
    }

    pub(crate) fn verdict_text(&self) -> String {
        let doubt = if self.holds_among_rows == Some(false) { "?" } else { "" };
        number::verdict(self.verdict, self.margin) + doubt
    }
}

pub(super) fn comparison_cells(row: &Comparison) -> Vec<String> {
    let median = |samples| {
        stats::median(samples)
            .map(|value| number::value(value, &row.subject.unit))
            .unwrap_or_default()
    };
    vec![
        median(&row.change.baseline_samples),
        median(&row.change.arm_samples),
        row.change.estimate_text(),
        row.change.interval_text(),
        row.marked_verdict(),
    ]
}

pub(super) fn measurement_cells(row: &Measurement) -> Vec<String> {
    let extreme = |pick: fn(f64, f64) -> f64| row.samples.iter().copied().fold(row.median, pick);
    let values = [row.median, extreme(f64::min), extreme(f64::max)]
        .map(|it| number::value(it, &row.subject.unit));
    values.into_iter().chain([row.samples.len().to_string()]).collect()
}

pub(super) fn scaling(page: &mut Page, report: &Report, host: &Host) {
    let curves = report.scaling.iter().filter(|curve| curve.place.host == host.name);
    for ((measure, over), curves) in grouped(curves, |curve| (&curve.measure, &curve.over)) {
        page.paragraph(&format!(
            "{}: scaling with {over} (1 is linear, 2 quadratic)",
            report.label(measure)
        ));
        let mut rows = Vec::new();
        for curve in curves {
            for slope in &curve.slopes {
                let cells = vec![
                    curve.arm.clone(),
                    format!("{} to {}", number::size(slope.from), number::size(slope.to)),
                    slope.exponent.map_or("-".into(), number::exponent),
                    slope.interval_text().unwrap_or("-".into()),
                ];
                rows.push((&curve.place.params, cells));
            }
        }
        page.table(&["<arm", over, "exponent", "range"], rows);
    }
}
