//! From the command line to a plan whose patches are known to apply.

use crate::output::{bad_input, say};
use crate::{
    builtins,
    cli::{Changes, JobOptions},
};
use anyhow::Result;
use pgduel_agent::{Cache, Patched, Pinner};
use pgduel_model::plan::Plan;
use pgduel_model::spec::{self, Overrides};
use std::path::Path;

pub(crate) struct Prepared {
    pub plan: Plan,
    /// Holds the plan's inputs.
    pub cache: Cache,
    /// For each arm; `None` for an installation.
    pub sources: Vec<Option<Patched>>,
}

pub(crate) async fn prepare(
    dir: &Path,
    options: JobOptions,
    is_for_this_host: bool,
) -> Result<Prepared> {
    let dir = dir.to_owned();
    tokio::task::spawn_blocking(move || read(&dir, options, is_for_this_host)).await?
}

fn read(dir: &Path, options: JobOptions, is_for_this_host: bool) -> Result<Prepared> {
    let JobOptions { spec, sql, setup, changes } = options;
    let Changes { base, patch, arm, instrument, set, setting, cflags, pairs, method, control } =
        changes;
    let label = spec.unwrap_or_else(|| "sql".into());
    let text = if !sql.is_empty() {
        spec::quick(&setup, &sql, &set)
    } else if label.contains(['/', '.']) {
        pgduel_agent::read_text(Path::new(&label)).map_err(bad_input)?
    } else {
        builtins::spec(&label)?.to_owned()
    };
    let cflags = (!cflags.is_empty()).then(|| cflags.join(" "));
    let overrides = Overrides {
        arms: arm,
        base,
        patches: patch,
        instrument,
        params: set,
        settings: setting,
        cflags,
        pairs,
        method,
        control,
    };
    let cache = Cache::open(dir)?;
    let spec_folder = Path::new(&label).parent().unwrap_or(Path::new(""));
    let mut pinner = Pinner::new(&cache, spec_folder, is_for_this_host, say);
    let plan = spec::plan(&label, &text, &overrides, &mut pinner);
    let plan =
        plan.map_err(|error| if pinner.met_trouble { error.into() } else { bad_input(error) })?;
    let sources = plan.arms.iter().map(|arm| cache.prepare(arm)).collect::<Result<_, _>>()?;
    Ok(Prepared { plan, cache, sources })
}
