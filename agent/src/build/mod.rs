//! Turns each arm into an installation: a given one, a cached build, or a new one.

mod contrib;
mod incremental;
mod installation;
mod inventory;
mod make;
mod toolchain;

pub(crate) use installation::Installation;
pub use toolchain::{can_link_layouts, check_tools};

use crate::{files, host, journal::Journal, runner::Task, workspace::Workspace};
use anyhow::{Context, Result};
use incremental::Trees;
use make::Make;
use pgduel_model::Digest;
use pgduel_model::plan::{Arm, Source};
use pgduel_source::Patched;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Instant, SystemTime};
use toolchain::Recipe;

pub(crate) struct Built {
    pub name: String,
    pub installation: Installation,
    /// `None` for an arm that was given as an installation.
    pub source: Option<Patched>,
}

impl Built {
    /// Fails once the files are no longer those that the report names.
    pub(crate) fn check_unchanged(&self, workspace: &Workspace) -> Result<()> {
        let checked = workspace.account.acting(|| self.installation.inventory.check_unchanged());
        checked.with_context(|| {
            format!("the installation of arm {} was replaced during the job", self.name)
        })
    }
}

/// The name of the server's program in `bin`.
pub(crate) fn server_name(layout: Option<usize>) -> String {
    layout.map_or("postgres".into(), |layout| format!("postgres-{layout:02}"))
}

pub(crate) fn all(task: &Task, workspace: &Workspace, journal: &Journal) -> Result<Vec<Built>> {
    check_tools(&task.plan)?;
    journal.stage("preparing the sources");
    let sources =
        task.plan.arms.iter().map(|arm| task.cache.prepare(arm)).collect::<Result<Vec<_>, _>>()?;
    sources
        .iter()
        .flatten()
        .flat_map(Patched::warnings)
        .for_each(|warning| journal.warn(warning.clone()));
    let has_contrib = contrib::is_needed(&task.plan, sources.iter().flatten());
    let clients = task.plan.clients();
    let install = |arm: &Arm, source: Option<&Patched>| match (source, &arm.source) {
        (Some(source), _) => {
            let recipe = Recipe::new(&task.plan.build, has_contrib, &workspace.account)?;
            let root = cached_or_new(&arm.name, source, &recipe, workspace, journal)?;
            Installation::built(&root, source.digest(), &recipe, &clients, &workspace.account)
        }
        (None, Source::Installation { path }) => {
            Installation::given(Path::new(path), &clients, &workspace.account)
        }
        (None, Source::Archive { .. }) => unreachable!("an archive always gives a source"),
    };
    let build = |(arm, source): (&Arm, Option<Patched>)| {
        let installation =
            install(arm, source.as_ref()).with_context(|| format!("arm {}", arm.name))?;
        Ok(Built { name: arm.name.clone(), installation, source })
    };
    task.plan.arms.iter().zip(sources).map(build).collect()
}

fn cached_or_new(
    arm: &str,
    source: &Patched,
    recipe: &Recipe,
    workspace: &Workspace,
    journal: &Journal,
) -> Result<PathBuf> {
    // Of one length for every build, so that no arm has longer paths than another.
    let key = Digest::of_value(&(recipe, recipe.layouts, recipe.has_contrib, source.digest()))
        .to_string()[..32]
        .to_owned();
    let installed = workspace.home.join("builds").join(&key);
    if installed.exists() {
        journal.log(format!("arm {arm}: using the cached build in {}", installed.display()));
        return Ok(installed);
    }
    let start = Instant::now();
    let stage = format!("building {arm}");
    journal.stage(&stage);
    // Every arm is built at this one path, since paths end up in the binaries.
    let tree = workspace.scratch("build");
    let make = Make {
        workspace,
        journal,
        stage,
        tree: &tree,
        log: workspace.new_log(&format!("build-{key}")),
    };
    let trees = Trees::new(workspace, recipe);
    let is_incremental = trees.lay_out_nearest(source, &tree)?;
    if !is_incremental {
        workspace.account.acting(|| {
            files::copy_tree(source.base_folder(), &tree, &workspace.cancel)?;
            source.update(&tree, &source.changed_files())
        })?;
        make.configure(recipe)?;
    }
    let gains_contrib = recipe.has_contrib && !contrib::is_built(&tree);
    let expected_objects =
        if is_incremental { 0 } else { make::count_objects(&source.manifest(), recipe) };
    let began = SystemTime::now();
    make.compile(recipe, expected_objects)?;
    if is_incremental
        && workspace.account.acting(|| incremental::outdate_stale_links(&tree, began))?
    {
        make.compile(recipe, 0)?;
    }
    let staged = make.install(recipe)?;
    make.link_layouts(recipe, source.digest(), &staged)?;
    workspace.account.acting(|| {
        fs::create_dir_all(workspace.home.join("builds"))?;
        // After a power loss, a build that has its name must also have its content.
        host::flush(&staged)?;
        Ok(fs::rename(&staged, &installed)?)
    })?;
    if !is_incremental || gains_contrib {
        trees.keep(source, &tree)?
    } else {
        workspace.remove(&tree)?
    }
    let how = if is_incremental { "incrementally" } else { "from scratch" };
    journal.log(format!(
        "arm {arm}: built {how} in {:.0?}, into {}; log: {}",
        start.elapsed(),
        installed.display(),
        make.log.display()
    ));
    Ok(installed)
}
