//! What a job's hosts did, line by line.

use pgduel_model::event::{Event, Filed};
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
    let lines = record.entries.iter().filter_map(|filed| {
        let attempt =
            record.job.tasks.get(filed.task as usize)?.attempts.get(filed.attempt as usize)?;
        let at = pgduel_model::event::timestamp(filed.entry.at);
        Some(LogLine { at, host: attempt.agent.clone(), line: line(record, filed)? })
    });
    lines.collect()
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
        | Event::Round { .. } => return None,
    })
}
