//! Whether a job needs contrib, which is a good part of every build.

use crate::postgres::may_read_files;
use pgduel_model::plan::{Action, Plan, Point, Stage, Step, Work, Workload};
use pgduel_source::Patched;

pub(super) fn is_needed<'a>(plan: &Plan, mut sources: impl Iterator<Item = &'a Patched>) -> bool {
    let patches_it =
        |source: &Patched| source.changed_files().iter().any(|path| path.starts_with("contrib/"));
    let is_opaque = plan.has_shell() || plan.stages().any(|stage| stage.script().is_some());
    // An extension may require one of contrib's.
    let has_extensions = plan.arms.iter().any(|arm| !arm.extensions.is_empty());
    // The jobs of a review must all have the same builds.
    let is_review = plan.review.is_some();
    is_opaque
        || has_extensions
        || is_review
        || plan.points.iter().any(may_use)
        || sources.any(patches_it)
}

fn may_use(point: &Point) -> bool {
    let steps = || point.workloads.iter().flat_map(|workload| &workload.steps);
    // A program may be one of contrib's, or read any SQL from a file.
    let in_step = |it: &Step| matches!(&it.action, Action::Program(words) if may_read_files(words));
    let in_stage = |it: &Stage| matches!(&it.work, Work::Program(words) if may_read_files(words));
    let settings = Vec::from_iter(point.workloads.iter().flat_map(Workload::settings_by_server));
    steps().any(in_step)
        || point.setup.iter().any(in_stage)
        || may_load(&(&point.setup, settings, steps().collect::<Vec<_>>()))
}

/// By any way in which SQL or a setting can reach a module. A false alarm costs only time.
fn may_load(texts: &impl serde::Serialize) -> bool {
    let text = pgduel_proto::to_json(texts);
    let unescaped = ["\\n", "\\r", "\\t"].iter().fold(text, |text, space| text.replace(space, " "));
    regex::regex!(r"(?i)extension|load|librar|libdir|language\W+c\b|replication|subscription")
        .is_match(&unescaped)
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_way_to_a_module_is_noticed() {
        for (text, expected) in [
            ("create\nExtension pg_trgm", true),
            ("LOAD 'auto_explain'", true),
            ("shared_preload_libraries", true),
            ("CREATE FUNCTION f() RETURNS trigger AS 'autoinc' LANGUAGE\n\t'C'", true),
            ("SELECT pg_create_logical_replication_slot('s', 'test_decoding')", true),
            ("CREATE FUNCTION f() RETURNS int LANGUAGE plpgsql AS ''", false),
        ] {
            assert_eq!(super::may_load(&text), expected, "{text}");
        }
    }
}
