//! Turns each arm into an installation: a given one, a cached build, or a new one.

mod cache;
mod contrib;
mod layouts;
mod make;
mod meson;
mod pgxs;
mod relocation;
mod site;
mod system;
mod toolchain;
mod trees;

pub(crate) use layouts::draw as draw_layouts;
pub use toolchain::check_tools;

use crate::fault::{Blame, Place};
use crate::{files, journal::Journal, workspace::Workspace};
use crate::{installation::Installation, task::Task};
use anyhow::{Context, Result};
use cache::Slot;
use layouts::Layouts;
use make::Make;
use meson::Meson;
use pgduel_model::event::Fault;
use pgduel_model::plan::{Arm, Source};
use pgduel_source::Patched;
use site::Site;
use std::path::{Path, PathBuf};
use std::time::Instant;
use system::BuildSystem;
use toolchain::Recipe;
use trees::Trees;

/// A tree that differs in more files from all that are kept is kept too, so that they follow a branch.
const NEAR_CHANGES: usize = 50;

pub(crate) struct Built {
    pub name: String,
    pub installation: Installation,
    /// `None` for an arm that was given as an installation.
    pub source: Option<Patched>,
    /// The cached builds that it is made of: its server's, then its extensions'.
    builds: Vec<PathBuf>,
    layouts: Option<Layouts>,
}

impl Built {
    /// What samples run: the installation, in its latest layout.
    pub(crate) fn laid_out(&self) -> &Installation {
        self.layouts.as_ref().map_or(&self.installation, |layouts| &layouts.installation)
    }

    pub(crate) fn has_layouts(&self) -> bool {
        self.layouts.is_some()
    }

    /// Fails once the files are no longer those that the report names.
    pub(crate) fn check_unchanged(&self, workspace: &Workspace) -> Result<()> {
        self.installation.check_unchanged(&workspace.account).with_context(|| {
            format!("the installation of arm {} was replaced during the job", self.name)
        })
    }
}

pub(crate) fn all(task: &Task, workspace: &Workspace, journal: &Journal) -> Result<Vec<Built>> {
    check_tools(&task.plan).blame(Fault::Host)?;
    journal.stage("preparing the sources");
    let sources =
        task.plan.arms.iter().map(|arm| task.cache.prepare(arm)).collect::<Result<Vec<_>, _>>()?;
    for warning in sources.iter().flatten().flat_map(Patched::warnings) {
        journal.warn(warning.clone());
    }
    let has_contrib = contrib::is_needed(&task.plan, sources.iter().flatten());
    let clients = task.plan.clients();
    let recipe = |arm: &Arm| {
        Recipe::new(task.plan.build_of(arm), has_contrib, &workspace.account).blame(Fault::Host)
    };
    let install = |arm: &Arm, source: Option<&Patched>| {
        let mut builds = Vec::new();
        let base = match (source, &arm.source) {
            (Some(source), _) => {
                let recipe = recipe(arm)?;
                let root = cached_or_new(&arm.name, source, &recipe, workspace, journal)?;
                let mut installation = Installation::built(&root, &clients, &workspace.account)?;
                installation.binary.source_digest = Some(source.digest());
                installation.binary.configure = recipe.options();
                installation.binary.compiler = recipe.compiler_version;
                installation.binary.cflags = recipe.cflags;
                builds.push(root);
                installation
            }
            (None, Source::Installation { path }) => {
                Installation::given(Path::new(path), &clients, &workspace.account)
                    .blame(Fault::Host)?
            }
            (None, Source::Archive { .. }) => unreachable!("an archive always gives a source"),
        };
        if arm.extensions.is_empty() {
            return anyhow::Ok((base, builds));
        }
        let (extended, build) = pgxs::extend(task, workspace, journal, &recipe(arm)?, arm, &base)?;
        builds.push(build);
        Ok((extended, builds))
    };
    let mut arms = Vec::new();
    for (index, (arm, source)) in task.plan.arms.iter().zip(sources).enumerate() {
        let (installation, builds) =
            install(arm, source.as_ref()).with_context(|| Place::of(index, &arm.name))?;
        arms.push(Built { name: arm.name.clone(), installation, source, builds, layouts: None });
    }
    if task.plan.has_layouts() {
        layouts::prepare(&mut arms, workspace, journal)?;
    }
    task.cache.trim();
    cache::trim(task, workspace).map(|()| arms)
}

fn cached_or_new(
    arm: &str,
    source: &Patched,
    recipe: &Recipe,
    workspace: &Workspace,
    journal: &Journal,
) -> Result<PathBuf> {
    let slot = Slot::of(workspace, &(recipe, recipe.has_contrib, source.digest()));
    let installed = slot.path.clone();
    if slot.is_filled() {
        journal.log(format!("arm {arm}: using the cached build in {}", installed.display()));
        return Ok(installed);
    }
    let start = Instant::now();
    let stage = format!("building {arm}");
    journal.stage(&stage);
    // Every arm is built at this one path, since paths end up in the binaries.
    let tree = workspace.scratch("build");
    let log = slot.new_log();
    let site = &Site { workspace, journal, recipe, stage, tree: &tree, log: &log };
    workspace.remove(&site.staging())?;
    let system: &dyn BuildSystem = if recipe.system.is_make() { &Make(site) } else { &Meson(site) };
    let trees = Trees::new(workspace, recipe);
    let nearest = trees.copy_nearest(system, source, &tree)?;
    let is_incremental = nearest.is_some();
    let is_far = nearest.as_ref().is_none_or(|(changes, _)| changes.len() > NEAR_CHANGES);
    let gains_contrib = recipe.has_contrib && !system.has_built_contrib(&tree);
    if let Some((changes, built_at)) = nearest {
        system.rebuild(source, &changes, built_at)?;
    } else {
        workspace.account.acting(|| {
            files::copy_tree(source.base_folder(), &tree, &workspace.cancel)?;
            source.update(&tree, &source.changed_files())
        })?;
        system.build(source)?;
    }
    system.install()?;
    let staged = site.finish()?;
    let links = system.links(&staged)?;
    workspace.account.acting(|| layouts::links::keep(&links, &tree, &staged, 0))?;
    slot.fill(&staged)?;
    if is_far || gains_contrib {
        trees.keep(source, &tree)?
    } else {
        workspace.remove(&tree)?
    }
    let how = if is_incremental { "incrementally" } else { "from scratch" };
    journal.log(format!(
        "arm {arm}: built {how} in {:.0?}, into {}; log: {}",
        start.elapsed(),
        installed.display(),
        log.display()
    ));
    Ok(installed)
}
