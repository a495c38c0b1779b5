//! Builds one source of PostgreSQL, from the nearest built tree if one will do.

use super::system::{BuildSystem, Change};
use super::trees::{Start, Trees};
use super::{cache::Slot, layouts::links, make::Make, meson::Meson, notes};
use super::{shim::Shim, site::Site, toolchain::Recipe};
use crate::{files, journal::Journal, workspace::Workspace};
use anyhow::Result;
use pgduel_model::plan::Arm;
use pgduel_source::Patched;
use std::{path::PathBuf, time::Instant};

pub(super) fn inputs(recipe: &Recipe, source: &Patched) -> impl serde::Serialize {
    (recipe, recipe.has_contrib, source.digest())
}

/// Returns the cached build. With a shim it is one that counts, which leaves no tree.
pub(super) fn cached_or_new(
    (workspace, journal): (&Workspace, &Journal),
    arm: &Arm,
    source: &Patched,
    recipe: &Recipe,
    shim: Option<&Shim>,
) -> Result<PathBuf> {
    let (slot, name) = match shim {
        None => (Slot::of(workspace, &inputs(recipe, source)), format!("arm {}", arm.name)),
        Some(shim) => (
            Slot::of(workspace, &(inputs(recipe, source), shim.key())),
            format!("the probe of {}", arm.name),
        ),
    };
    let installed = slot.path.display();
    if slot.is_filled() {
        journal.log(format!("{name}: using the cached build in {installed}"));
        journal.stage(format!("{name} is cached"));
        return Ok(slot.path);
    }
    let (began, account) = (Instant::now(), &workspace.account);
    let trees = Trees::new(&workspace.home, recipe);
    let mut start = account.acting(|| Ok(trees.nearest(&trees.all(), source)))?;
    let (how, reason) = match &start {
        Ok(near) => ("incremental", near.reason()),
        Err(reason) => ("full", reason.clone()),
    };
    let stage = match shim {
        None => format!("building {} ({how}: {reason})", arm.name),
        Some(_) => format!("building {name} ({how})"),
    };
    journal.stage(&stage);
    if let (Ok(near), Some(shim)) = (&mut start, shim) {
        near.changes.extend(shim.files.iter().map(|path| Change::of_content(path)));
    }
    // Every arm is built at this one path, since paths end up in the binaries.
    let (tree, log) = (&workspace.scratch("build"), &slot.new_log());
    let site = &Site { workspace, journal, recipe, shim, stage, tree, log };
    slot.fill(&build(site, source, &start)?)?;
    match shim {
        None => account.acting(|| trees.keep(source, &arm.source, &start, tree))?,
        Some(_) => workspace.remove(tree)?,
    }
    journal.log(format!(
        "{name}: built {} in {:.0?}, into {installed}; {reason}; log: {}",
        if start.is_ok() { "incrementally" } else { "from scratch" },
        began.elapsed(),
        log.display()
    ));
    Ok(slot.path)
}

/// Returns the staged installation.
fn build(site: &Site, source: &Patched, start: &Start) -> Result<PathBuf> {
    let Site { workspace, tree, .. } = *site;
    let Workspace { account, cancel, .. } = workspace;
    workspace.remove(&site.staging()).and_then(|()| workspace.remove(tree))?;
    let is_make = site.recipe.system.is_make();
    let system: &dyn BuildSystem = if is_make { &Make(site) } else { &Meson(site) };
    if let Ok(near) = start {
        system.rebuild(source, &near.changes, account.acting(|| near.copy_to(tree, cancel))?)?;
    } else {
        account.acting(|| {
            files::copy_tree(source.base_folder(), tree, cancel)?;
            source.update(tree, &source.changed_files())
        })?;
        system.build(source)?;
    }
    system.install()?;
    let staged = site.finish()?;
    match site.shim {
        Some(shim) => notes::keep(workspace, shim, tree, &staged)?,
        None => {
            let commands = system.links(&staged)?;
            account.acting(|| links::keep(&commands, tree, &staged, 0))?;
        }
    }
    Ok(staged)
}
