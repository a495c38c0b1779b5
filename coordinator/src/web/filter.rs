//! The search among jobs.

use maud::{Markup, html};
use pgduel_model::{event::timestamp, job::Job};
use serde::{Deserialize, Serialize};

const STATES: [&str; 6] = ["", "queued", "running", "done", "failed", "cancelled"];

/// An empty field matches every job.
#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(default)]
pub(super) struct Filter {
    name: String,
    user: String,
    host: String,
    state: String,
    /// Days in UTC, as 2026-01-31. Both ends count.
    from: String,
    to: String,
}

impl Filter {
    pub(super) fn matches(&self, job: &Job) -> bool {
        let has =
            |text: &str, part: &str| text.to_lowercase().contains(&part.trim().to_lowercase());
        let day = format!("{:.10}", timestamp(job.submitted_at));
        let is_number = self.name.trim().trim_start_matches('#') == job.id.to_string();
        (is_number || has(&job.name, &self.name))
            && has(&job.submitter, &self.user)
            && job.tasks.iter().any(|task| has(&task.host_name(), &self.host))
            && has(&job.state().to_string(), &self.state)
            && self.from <= day
            && (self.to.is_empty() || day <= self.to)
    }

    pub(super) fn query(&self) -> String {
        serde_urlencoded::to_string(self).expect("all fields are text")
    }

    pub(super) fn form(&self) -> Markup {
        html! {
            form.filter action="/#jobs" {
                @for (name, value) in [("name", &self.name), ("user", &self.user), ("host", &self.host)] {
                    label { (name) @if name == "name" { " or number" } input name=(name) value=(value); }
                }
                label { "state" select name="state" { @for state in STATES { option selected[state == self.state] { (state) } } } }
                @for (name, value) in [("from", &self.from), ("to", &self.to)] {
                    label { (name) input type="date" name=(name) value=(value); }
                }
                button { "Search" }
            }
        }
    }
}
