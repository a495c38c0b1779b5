//! Points that are read anew for a plan whose inputs are pinned already.

use super::{Anchor, Inputs, Overrides, Patches};
use crate::Digest;
use crate::plan::{Extension, Plan, Point, Source};

/// For a plan of which only the points are used.
struct NoInputs;

impl Inputs for NoInputs {
    fn source(&mut self, _: Option<(&str, Anchor)>) -> Result<Source, String> {
        let digest = Digest::of_value(&());
        Ok(Source::Archive { digest, origin: String::new(), commit: None, committed_at: None })
    }

    fn patches(&mut self, _: &[(&str, Anchor)]) -> Result<Patches, (usize, String)> {
        Ok(Patches::default())
    }

    fn extension(&mut self, _: &str, _: Anchor) -> Result<Extension, String> {
        Ok(Extension { digest: Digest::of_value(&()), origin: String::new(), commit: None })
    }

    fn sql_file(&mut self, _: &str) -> Result<String, String> {
        Err("a plan does not keep the spec's files".into())
    }
}

/// The same arms, with the points of another spec that names no files. `overrides` are the plan's own.
pub fn with_spec(plan: &Plan, text: &str, overrides: &Overrides) -> Result<Plan, super::SpecError> {
    let Plan { points, spec, spec_as_run, .. } =
        super::plan(&plan.name, text, overrides, &mut NoInputs)?;
    Ok(Plan { points, spec, spec_as_run, ..plan.clone() })
}

/// The name of the point's size, and the point with the setup, steps, needs and settings of another.
/// `None` where the plan's copy of the spec does not tell.
pub fn resized<'a>(plan: &Plan, point: &'a Point, size: i64) -> Option<(&'a str, Point)> {
    let (name, _) = point.params.iter().find(|(_, value)| value.integer().is_some())?;
    let at = |size: i64| {
        let params = point.params.iter().map(|(key, value)| {
            (key.clone(), if key == name { size.to_string() } else { value.to_string() })
        });
        let overrides = Overrides { params: params.collect(), ..Overrides::default() };
        super::plan(&plan.name, &plan.spec, &overrides, &mut NoInputs).ok()?.points.pop()
    };
    let (same, other) = (at(point.size()).filter(|it| it.setup == point.setup)?, at(size)?);
    let mut resized =
        Point { params: other.params, setup: other.setup, needs: other.needs, ..point.clone() };
    for (arm, workload) in resized.workloads.iter_mut().enumerate() {
        // The arms that the command line adds are like the spec's first.
        let [before, after] = [&same.workloads, &other.workloads]
            .map(|workloads| workloads.get(arm).unwrap_or(&workloads[0]));
        // Anything else comes from the command line, and stays.
        if before.steps == workload.steps {
            workload.steps.clone_from(&after.steps);
        }
        for (name, setting) in &mut workload.settings {
            if before.settings.get(name) == Some(setting) {
                *setting = after.settings.get(name)?.clone();
            }
        }
    }
    Some((name, resized))
}
