//! `check`: what a job would do.

use super::Context;
use crate::cli::JobOptions;
use crate::output::{Exit, Format, bad_input, print, print_json, printable};
use crate::planning::{self, Hosts, Prepared};
use anyhow::Result;
use pgduel_agent::{BuildForecast, Preflight};
use pgduel_model::Concern;
use pgduel_model::event::Warning;
use pgduel_model::plan::{Pairs, Source};
use pgduel_source::Patched;
use serde_json::json;

const LISTED_MEASURES: usize = 8;

pub(super) async fn check(
    context: &Context,
    options: JobOptions,
    memory: Option<u64>,
) -> Result<Exit> {
    let mut prepared = planning::prepare(&context.target.dir, options, Hosts::This).await?;
    pgduel_agent::check_installations(&prepared.plan).map_err(bad_input)?;
    let preflight = Preflight::within(&prepared.plan, &context.target.dir, memory)?;
    let builds =
        BuildForecast::of_each(&prepared.plan, &prepared.sources, (&context.target.dir, None))?;
    pgduel_model::Secrets::of(&prepared.plan).hide_in_plan(&mut prepared.plan);
    let Prepared { plan, sources, .. } = &prepared;
    let mut warnings: Vec<_> = plan
        .warnings
        .iter()
        .chain(sources.iter().flatten().flat_map(Patched::warnings))
        .chain(&preflight.warnings)
        .chain(builds.iter().flat_map(|build| &build.hint))
        .cloned()
        .collect();
    // Not an error, for the job may be meant for other hosts.
    warnings.extend(
        pgduel_agent::check_tools(plan)
            .err()
            .map(|missing| Concern::ToolsMissing.warning(missing.to_string())),
    );
    if context.format == Format::Text {
        print(&printable(&text(&prepared, &builds, &preflight, &warnings)))?;
        return preflight.verdict().map(|()| Exit::Done);
    }
    let (notes, warnings): (Vec<_>, Vec<_>) = warnings.into_iter().partition(Warning::is_note);
    let arms = plan.arms.iter().zip(sources).zip(&builds).map(|((arm, source), build)| {
        json!({
            "name": arm.name,
            "build": build.build,
            "build_reason": build.build_reason,
            "source_digest": source.as_ref().map(Patched::digest),
            "patches": arm.patches.iter().map(|patch| json!({ "name": patch.name, "sha256": patch.digest, "diffs": patch.diffs })).collect::<Vec<_>>(),
            "skipped": arm.skipped,
            "changed_files": source.as_ref().map(Patched::changed_files).unwrap_or_default(),
        })
    });
    print_json(
        &json!({ "name": plan.name, "points": plan.points.len(), "arms": arms.collect::<Vec<_>>(), "preflight": preflight, "warnings": warnings, "notes": notes }),
    )?;
    preflight.verdict().map(|()| Exit::Done)
}

fn text(
    Prepared { plan, sources, .. }: &Prepared,
    builds: &[BuildForecast],
    preflight: &Preflight,
    warnings: &[Warning],
) -> String {
    let mut lines = vec![plan.name.clone()];
    for ((arm, source), build) in plan.arms.iter().zip(sources).zip(builds) {
        lines.push(match &arm.source {
            Source::Installation { path } => format!("arm {}: the installation {path}", arm.name),
            Source::Archive { origin, commit, .. } => {
                let commit =
                    commit.as_ref().map(|commit| format!(" (commit {commit})")).unwrap_or_default();
                let build = plan.build_of(arm);
                let system = if build.system.is_make() { "" } else { "Meson and " };
                format!("arm {}: {origin}{commit}, built with {system}{}", arm.name, build.cflags)
            }
        });
        lines.extend(arm.extensions.iter().map(|it| format!("  extension {}", it.origin)));
        for patch in &arm.patches {
            lines.push(format!("  patch {} (sha256 {})", patch.name, patch.digest.short()));
            lines.extend(patch.diffs.iter().map(|diff| format!("    {diff}")));
        }
        lines.extend(arm.skipped.iter().map(|it| format!("  skipped {}: {}", it.name, it.reason)));
        lines.extend(
            source.iter().flat_map(Patched::changed_files).map(|path| format!("  changes {path}")),
        );
        lines.extend(source.iter().map(|source| format!("  source digest {}", source.digest())));
        let BuildForecast { build, build_reason, .. } = build;
        lines.extend(source.iter().map(|_| format!("  build {build}: {build_reason}")));
    }
    for (index, point) in plan.points.iter().enumerate() {
        let mut measures: Vec<_> =
            point.measures().take(LISTED_MEASURES).map(|it| it.name.clone()).collect();
        measures.extend(
            point
                .measures()
                .count()
                .checked_sub(LISTED_MEASURES + 1)
                .map(|it| format!("and {} more", it + 1)),
        );
        let pairs = match point.sampling.pairs {
            Pairs::Exactly(pairs) => format!("{pairs} pairs"),
            Pairs::AtMost(most) => {
                format!("{} to {most} pairs", point.sampling.all_looks()[0].pairs)
            }
        };
        lines.push(
            format!("point {}: {}", index + 1, pgduel_model::describe_params(&point.params))
                .trim_end()
                .to_owned(),
        );
        lines.push(format!("  {pairs} of {}", measures.join(", ")));
    }
    lines.push(preflight.to_text());
    lines.extend(warnings.iter().map(Warning::to_string));
    lines.join("\n") + "\n"
}
