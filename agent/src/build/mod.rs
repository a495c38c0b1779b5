//! Turns each arm into an installation: a given one, a cached build, or a new one.

mod cache;
mod contrib;
mod forecast;
mod gcov;
mod layouts;
mod make;
mod meson;
mod notes;
mod patch;
mod pgxs;
mod probe;
mod relocation;
mod server;
mod shim;
mod site;
mod system;
mod toolchain;
mod trees;

pub use forecast::BuildForecast;
pub(crate) use layouts::draw as draw_layouts;
pub(crate) use probe::{Counts, Probe, Reader};
pub use toolchain::check_tools;

use crate::fault::{Blame, Place};
use crate::{installation::Installation, task::Task};
use crate::{journal::Journal, workspace::Workspace};
use anyhow::{Context, Result};
use layouts::Layouts;
use patch::{Marked, Patch};
use pgduel_model::plan::{Arm, BuildSystem, Source};
use pgduel_model::{Concern, event::Fault};
use pgduel_source::Patched;
use shim::Shim;
use std::path::{Path, PathBuf};
use toolchain::Recipe;

/// What it takes to count an arm's changes to the baseline.
#[derive(Default)]
pub(crate) struct Probes {
    /// The arm's own come first.
    pub all: Vec<Probe>,
    pub uncounted: Vec<String>,
}

pub(crate) struct Built {
    pub name: String,
    pub installation: Installation,
    /// `None` for an arm that was given as an installation.
    pub source: Option<Patched>,
    /// The cached builds that it is made of: its server's, then its extensions'.
    builds: Vec<PathBuf>,
    layouts: Option<Layouts>,
    /// Where the job counts reach, and the arm is a patch to the baseline.
    pub probes: Option<Probes>,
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
    let builder = Builder { task, workspace, journal, sources: &sources, has_contrib };
    let mut made = Vec::new();
    for (index, arm) in task.plan.arms.iter().enumerate() {
        let built =
            builder.install(index, [None; 2]).with_context(|| Place::of(index, &arm.name))?;
        // At once, while the arm's tree is the latest.
        let probes = match builder.probes(index) {
            Err(error) if task.plan.is_survey() || task.cancel.is_requested() => {
                return Err(error.context(format!("cannot count the changes of arm {}", arm.name)));
            }
            Err(error) => {
                let finding = format!("The reach of arm {} is unknown: {error:#}", arm.name);
                journal.warn(Concern::NoReach.warning(finding));
                None
            }
            Ok(probes) => probes,
        };
        made.push((built, probes));
    }
    let mut arms = Vec::new();
    for ((arm, source), ((installation, builds), probes)) in
        task.plan.arms.iter().zip(sources).zip(made)
    {
        let name = arm.name.clone();
        arms.push(Built { name, installation, source, builds, layouts: None, probes });
    }
    if task.plan.has_layouts() && !task.plan.is_survey() {
        layouts::prepare(&mut arms, workspace, journal)?;
    }
    task.cache.trim();
    cache::trim(task, workspace).map(|()| arms)
}

struct Builder<'a> {
    task: &'a Task,
    workspace: &'a Workspace,
    journal: &'a Journal,
    sources: &'a [Option<Patched>],
    has_contrib: bool,
}

impl Builder<'_> {
    fn recipe(&self, arm: &Arm) -> Result<Recipe> {
        Recipe::new(self.task.plan.build_of(arm), self.has_contrib, &self.workspace.account)
            .blame(Fault::Host)
    }

    /// Also gives the cached builds that it is made of. `shims` are for the server and for the extensions.
    fn install(
        &self,
        index: usize,
        shims: [Option<&Shim>; 2],
    ) -> Result<(Installation, Vec<PathBuf>)> {
        let Self { task, workspace, journal, .. } = *self;
        let (arm, clients, mut builds) = (&task.plan.arms[index], task.plan.clients(), Vec::new());
        let base = match (&self.sources[index], &arm.source) {
            (Some(source), _) => {
                let recipe = self.recipe(arm)?;
                let root =
                    server::cached_or_new((workspace, journal), arm, source, &recipe, shims[0])?;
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
            return Ok((base, builds));
        }
        let (extended, build) =
            pgxs::extend(task, workspace, journal, &self.recipe(arm)?, arm, &base, shims[1])?;
        builds.push(build);
        Ok((extended, builds))
    }

    /// `None` unless the arm is a patch to the baseline's server or to its extensions.
    fn probes(&self, index: usize) -> Result<Option<Probes>> {
        let Task { plan, cache, .. } = self.task;
        let [baseline, arm] = [0, index].map(|it| &plan.arms[it]);
        let mut patches = Vec::new();
        if !plan.counts_reach || arm.extensions.len() != baseline.extensions.len() {
            return Ok(None);
        }
        match (&self.sources[0], &self.sources[index]) {
            (Some(old), Some(new)) if old.digest() != new.digest() => {
                patches
                    .push((Part::Server, Patch::between([old, new], plan.build_of(arm).system)?));
            }
            (Some(_), Some(_)) => {}
            _ if baseline.source == arm.source => {}
            _ => return Ok(None),
        }
        for (old, new) in baseline.extensions.iter().zip(&arm.extensions) {
            let [old, new] = [cache.prepare_extension(old)?, cache.prepare_extension(new)?];
            if old.digest() != new.digest() {
                patches.push((Part::Extensions, Patch::between([&old, &new], BuildSystem::Make)?));
            }
        }
        if patches.is_empty() || patches.iter().any(|(_, patch)| patch.is_none()) {
            return Ok(None);
        }
        let mut probes = Probes::default();
        for (part, Patch { added, deleted, uncounted }) in
            patches.into_iter().filter_map(|(part, patch)| Some((part, patch?)))
        {
            for (arm, marked) in [(index, added), (0, deleted)] {
                if !marked.is_empty() {
                    probes.all.push(self.probe(arm, part, marked)?);
                }
            }
            probes.uncounted.extend(uncounted);
        }
        probes.all.sort_by_key(|probe| probe.arm == 0);
        Ok(Some(probes))
    }

    fn probe(&self, arm: usize, part: Part, marked: Marked) -> Result<Probe> {
        let recipe = self.recipe(&self.task.plan.arms[arm])?;
        let shim = Shim::new(self.workspace, &recipe, marked.keys().cloned().collect())?;
        let mut shims = [None; 2];
        shims[part as usize] = Some(&shim);
        let (installation, mut builds) = self.install(arm, shims)?;
        let build = builds.swap_remove(if part == Part::Server { 0 } else { builds.len() - 1 });
        Ok(Probe { arm, installation, build, gcov: shim.gcov, marked })
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Part {
    Server,
    Extensions,
}
