//! A branch's history, as JSON, as text and as HTML.

mod html;
mod plot;

use crate::{Format, naming, number, table::ascii};
use pgduel_model::event::timestamp;
use pgduel_model::history::{Curve, Mark, Reading, Step, curves};
use pgduel_model::stats::Estimate;
use serde_json::{Value, json};

/// Of those that failed, in text.
const LISTED_COMMITS: usize = 5;

pub struct History<'a>(pub(crate) Vec<Curve<'a>>);

impl<'a> History<'a> {
    pub fn of(marks: &'a [Mark]) -> Self {
        Self(curves(marks))
    }

    pub fn render(&self, format: Format) -> String {
        match format {
            Format::Json => format!(
                "{:#}\n",
                json!({ "series": self.0.iter().map(to_json).collect::<Vec<_>>() })
            ),
            Format::Html => crate::html::document("pgduel history", None, self.html(None)),
            _ if self.0.is_empty() => {
                "No commit has been measured yet. `pgduel track` does that.\n".into()
            }
            Format::Text | Format::Markdown | Format::Csv => {
                ascii(&self.0.iter().map(to_text).collect::<Vec<_>>().join("\n"))
            }
        }
    }

    /// With the address under which jobs have their pages, each commit links to its job.
    pub fn html(&self, jobs_at: Option<&str>) -> maud::Markup {
        html::body(&self.0, jobs_at)
    }
}

pub(crate) fn title(curve: &Curve) -> String {
    let params = naming::at(curve.params);
    format!("{}: {}{params} on {}", curve.series, curve.measure, curve.host)
}

pub(crate) fn subtitle(curve: &Curve) -> String {
    let scatter = Some(100.0 * curve.scatter()).filter(|percent| *percent >= 0.05);
    let caution = scatter
        .map(|it| {
            format!(". They scatter by {it:.1}%, so a step of about that size can be missed.")
        })
        .unwrap_or_default();
    format!(
        "{} commits against {:.10} ({} is better){caution}",
        curve.readings.len(),
        curve.anchor.hash,
        curve.better
    )
}

pub(crate) fn step_text(curve: &Curve, step: &Step) -> String {
    let size = Estimate { value: step.change, interval: step.interval };
    let verdict = if step.is_loss(curve.better) { "worse" } else { "better" };
    let place = match step.by.position.saturating_sub(step.after.position) {
        1 => format!("at {:.10} {}", step.by.hash, step.by.subject),
        commits => {
            format!("within the {commits} commits {:.10}..{:.10}", step.after.hash, step.by.hash)
        }
    };
    if step.is_confirmed {
        format!("{size}, {verdict}, {place}")
    } else {
        format!("not confirmed: {size} {place}")
    }
}

pub(crate) fn reading_text(reading: &Reading) -> String {
    let outcome =
        reading.change.map_or("failed".into(), |change| format!("{}%", number::percent(change)));
    format!(
        "{:.10} {}: {outcome} (job {})",
        reading.commit().hash,
        reading.commit().subject,
        reading.job()
    )
}

fn to_text(curve: &Curve) -> String {
    let mut text = format!("{}\n{}\n{}", title(curve), subtitle(curve), plot::draw(curve));
    let steps = curve.steps();
    text.extend(steps.iter().map(|step| format!("* {}\n", step_text(curve, step))));
    text += if steps.is_empty() { "No step has been found.\n" } else { "" };
    let failed: Vec<_> = curve.readings.iter().rev().filter(|it| it.change.is_none()).collect();
    text.extend(failed.iter().take(LISTED_COMMITS).map(|it| format!("x {}\n", reading_text(it))));
    if failed.len() > LISTED_COMMITS {
        text += &format!("x and {} more\n", failed.len() - LISTED_COMMITS);
    }
    text
}

fn to_json(curve: &Curve) -> Value {
    let reading = |it: &Reading| {
        let ((low, high), commit) = (it.interval.unzip(), it.commit());
        json!({
            "commit": commit.hash, "subject": commit.subject, "date": timestamp(commit.date), "change": it.change, "low": low, "high": high,
            "job": it.job().to_string(), "error": it.mark.error,
        })
    };
    let step = |it: &Step| {
        let (low, high) = it.interval.unzip();
        json!({
            "after": it.after.hash, "by": it.by.hash, "subject": it.by.subject, "change": it.change, "low": low, "high": high,
            "confirmed": it.is_confirmed, "job": it.job.map(|job| job.to_string()),
        })
    };
    let mut object = json!({
        "name": curve.series, "host": curve.host, "params": curve.params, "measure": curve.measure, "better": curve.better, "anchor": curve.anchor.hash,
    });
    object["commits"] = curve.readings.iter().map(reading).collect();
    object["steps"] = curve.steps().iter().map(step).collect();
    object
}
