//! From the command line to a plan whose patches are known to apply.

use crate::output::bad_input;
use crate::{
    builtins,
    cli::{Changes, GateOptions, JobOptions},
    library, repeating,
};
use anyhow::{Result, bail, ensure};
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
    /// With which its spec was read.
    pub overrides: Overrides,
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
    let path = options.spec.as_deref().filter(|spec| is_path(spec)).map(Path::new);
    let skips_reach = options.changes.no_reach;
    let folder = path.and_then(Path::parent).unwrap_or(Path::new(""));
    let mut pinner = Pinner::for_spec(&cache, folder, hosts == Hosts::This);
    let plan = match path.filter(|path| repeating::is_export(path)) {
        Some(export) => repeating::plan(export, &options.changes, &cache, &mut pinner)
            .map(|plan| (plan, Overrides::default())),
        None => of_spec(options, &mut pinner),
    };
    let (mut plan, overrides) =
        plan.map_err(|error| if pinner.met_trouble { error } else { bad_input(error) })?;
    plan.profiles |= profile;
    plan.counts_reach &= !skips_reach;
    if each_patch && plan.points[0].increments.is_empty() {
        plan = plan.split_series().map_err(bad_input)?;
    }
    if let Some(threshold) = gate {
        let count = if let Hosts::Others(count) = hosts { count } else { 1 };
        plan.set_gate(threshold, count).map_err(bad_input)?;
    }
    cache.hold(&plan.inputs());
    let sources = plan.arms.iter().map(|arm| cache.prepare(arm)).collect::<Result<_, _>>()?;
    for extension in plan.arms.iter().flat_map(|arm| &arm.extensions) {
        cache.prepare_extension(extension)?;
    }
    cache.trim();
    Ok(Prepared { plan, cache, sources, overrides })
}

/// A file comes before a workload of the library that has its name.
fn is_path(spec: &str) -> bool {
    spec.contains(['/', '.']) && (Path::new(spec).is_file() || library::named(spec).is_empty())
}

fn of_spec(options: JobOptions, pinner: &mut Pinner) -> Result<(Plan, Overrides)> {
    let JobOptions { spec, sql, queries, setup, setup_file, changes, .. } = options;
    for (option, texts, meant) in
        [("--setup", &setup, "--setup-file"), ("--sql", &sql, "--queries")]
    {
        if let Some(path) = texts.iter().find(|text| looks_like_a_file(text)) {
            bail!("{option} takes SQL. For a file, write {meant} {path}");
        }
    }
    let is_dump = |path: &Path| path.join("toc.dat").exists() || path.exists() && !path.is_dir();
    if let Some(path) = setup_file.iter().find(|path| !is_dump(Path::new(path))) {
        bail!(
            "--setup-file takes a script or a dump, and `{path}` is neither. For SQL, write --setup."
        );
    }
    let text = match spec.as_deref() {
        None => {
            spec::Quick { setup_files: setup_file, setup, sql, queries, set: changes.set.clone() }
                .spec()
        }
        Some(path) if is_path(path) => pgduel_source::read_text(Path::new(path))?,
        Some(name) => builtins::spec(name)?,
    };
    let overrides = Overrides { is_quick: spec.is_none(), ..overrides(changes, pinner)? };
    Ok((spec::plan(spec.as_deref().unwrap_or("sql"), &text, &overrides, pinner)?, overrides))
}

/// No statement is one word with a dot or a slash in it.
fn looks_like_a_file(text: &str) -> bool {
    let is_word = text.chars().all(|c| c.is_alphanumeric() || "._-/~".contains(c));
    Path::new(text).is_file() || is_word && text.contains(['.', '/'])
}

fn overrides(mut changes: Changes, pinner: &mut Pinner) -> Result<Overrides> {
    let mut entries = Vec::new();
    if !changes.commitfest.is_empty() {
        let (base, ranges) = pinner.commitfest(&changes.commitfest).map_err(anyhow::Error::msg)?;
        changes.base = changes.base.or(changes.arm.is_empty().then_some(base));
        // On bases of their own, the entries would also differ by what master has gained.
        let patches = std::mem::take(&mut changes.patch);
        for (entry, range) in changes.commitfest.iter().zip(ranges) {
            let name = if changes.commitfest.len() == 1 {
                "patched".into()
            } else {
                format!("cf-{entry}")
            };
            entries.push((name, [vec![range], patches.clone()].concat()));
        }
    }
    ensure!(
        changes.vary.len() < 2,
        "--vary takes one setting. For more, write the arms in a spec."
    );
    let variant = |(name, list): (String, String)| {
        let is_one = pgduel_source::expand_home(&list).exists();
        (name, if is_one { vec![list] } else { list.split(',').map(str::to_owned).collect() })
    };
    Ok(Overrides {
        arms: changes.arm,
        base: changes.base,
        patches: changes.patch,
        variants: entries.into_iter().chain(changes.variant.into_iter().map(variant)).collect(),
        vary: changes.vary.pop(),
        extensions: changes.extension,
        instrument: changes.instrument,
        params: changes.set,
        settings: changes.setting,
        counters: changes.counter,
        cflags: (!changes.cflags.is_empty()).then(|| changes.cflags.join(" ")),
        configure: changes.configure,
        meson: changes.meson,
        locale: changes.locale,
        skips_upkeep: changes.no_analyze,
        answers_may_differ: changes.answers_may_differ,
        pairs: changes.pairs,
        time: changes.time,
        repeat: changes.repeat,
        delay: changes.delay,
        is_quick: false,
        method: changes.method,
        control: changes.control,
    })
}
