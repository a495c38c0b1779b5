//! From the command line to a plan whose patches are known to apply.

use crate::output::bad_input;
use crate::{
    builtins,
    cli::{Changes, GateOptions, JobOptions},
    repeating,
};
use anyhow::Result;
use pgduel_model::plan::Plan;
use pgduel_model::spec::{self, Overrides};
use pgduel_source::{Cache, Patched, Pinner};
use std::path::Path;

pub(crate) struct Prepared {
    pub plan: Plan,
    /// Holds the plan's inputs.
    pub cache: Cache,
    /// For each arm; `None` for an installation.
    pub sources: Vec<Option<Patched>>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Hosts {
    This,
    /// So many of a fleet.
    Others(usize),
}

pub(crate) async fn prepare(dir: &Path, options: JobOptions, hosts: Hosts) -> Result<Prepared> {
    let dir = dir.to_owned();
    tokio::task::spawn_blocking(move || read(&dir, options, hosts)).await?
}

fn read(dir: &Path, options: JobOptions, hosts: Hosts) -> Result<Prepared> {
    let JobOptions { each_patch, profile, gate: GateOptions { fail_if_worse: gate }, .. } = options;
    let cache = Cache::open(dir)?;
    let path = options.spec.as_deref().filter(|spec| spec.contains(['/', '.'])).map(Path::new);
    let folder = path.and_then(Path::parent).unwrap_or(Path::new(""));
    let mut pinner = Pinner::for_spec(&cache, folder, hosts == Hosts::This);
    let plan = match path.filter(|path| repeating::is_export(path)) {
        Some(export) => repeating::plan(export, &options.changes, &cache, &mut pinner),
        None => of_spec(options, &mut pinner),
    };
    let mut plan =
        plan.map_err(|error| if pinner.met_trouble { error } else { bad_input(error) })?;
    plan.profiles |= profile;
    if each_patch && plan.points[0].increments.is_empty() {
        plan = plan.split_series().map_err(bad_input)?;
    }
    if let Some(threshold) = gate {
        let count = if let Hosts::Others(count) = hosts { count } else { 1 };
        plan.set_gate(threshold, count).map_err(bad_input)?;
    }
    let sources = plan.arms.iter().map(|arm| cache.prepare(arm)).collect::<Result<_, _>>()?;
    Ok(Prepared { plan, cache, sources })
}

fn of_spec(options: JobOptions, pinner: &mut Pinner) -> Result<Plan> {
    let JobOptions { spec, sql, queries, setup, changes, .. } = options;
    let is_quick = spec.is_none();
    let Changes {
        base,
        patch,
        arm,
        instrument,
        set,
        setting,
        counter,
        cflags,
        pairs,
        method,
        control,
    } = changes;
    let label = spec.unwrap_or_else(|| "sql".into());
    let text = if is_quick {
        spec::Quick { setup, sql, queries, set: set.clone() }.spec()
    } else if label.contains(['/', '.']) {
        pgduel_source::read_text(Path::new(&label))?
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
        counters: counter,
    };
    Ok(Plan { loads_buffers: is_quick, ..spec::plan(&label, &text, &overrides, pinner)? })
}
