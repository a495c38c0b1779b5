//! What a job's hosts did, line by line.

use pgduel_model::event::{Event, Filed, timestamp};
use pgduel_model::job::State;
use pgduel_model::results::JobRecord;
use serde::Serialize;

#[derive(Serialize)]
pub struct LogLine {
    at: String,
    host: String,
    line: String,
}

impl std::fmt::Display for LogLine {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        writeln!(f, "{} {}: {}", self.at, self.host, self.line)
    }
}

pub fn log(record: &JobRecord) -> Vec<LogLine> {
    let (record, mut lines) = (&record.without_secrets(), Vec::new());
    for (index, task) in (0..).zip(&record.job.tasks) {
        let mut at = record.job.submitted_at;
        for (number, attempt) in (0..).zip(&task.attempts) {
            let mut add = |at, line| {
                lines.push(LogLine { at: timestamp(at), host: attempt.agent.clone(), line })
            };
            let mut has_ended = false;
            for filed in record.entries.iter().filter(|it| (it.task, it.attempt) == (index, number))
            {
                (at, has_ended) = (filed.entry.at, matches!(filed.entry.event, Event::Ended(_)));
                line(record, filed).into_iter().for_each(|line| add(at, line));
            }
            if !has_ended && (!attempt.open || task.state == State::Queued) {
                add(
                    at,
                    format!(
                        "attempt {} was lost: its agent stopped answering, or was restarted",
                        number + 1
                    ),
                );
            }
        }
    }
    lines
}

fn line(record: &JobRecord, filed: &Filed) -> Option<String> {
    Some(match &filed.entry.event {
        Event::Started(_) => format!("attempt {} started", filed.attempt + 1),
        Event::Log(line) => line.clone(),
        Event::Warning(warning) => format!("warning: {}", warning.message),
        Event::PointEnded { point, error } => {
            let params = pgduel_model::describe_params(&record.plan.points.get(*point)?.params);
            let name =
                if params.is_empty() { "the point".into() } else { format!("point {params}") };
            error
                .as_ref()
                .map_or(format!("{name} is done"), |error| format!("{name} failed: {error}"))
        }
        Event::Ended(outcome) => outcome.to_string(),
        Event::Unknown { kind, .. } => {
            format!("an entry of the kind `{kind}`, which this pgduel cannot read")
        }
        Event::Built(_)
        | Event::Chosen { .. }
        | Event::Conditions(_)
        | Event::PointStarted { .. }
        | Event::Profile { .. }
        | Event::Reach { .. }
        | Event::Round { .. } => return None,
    })
}
