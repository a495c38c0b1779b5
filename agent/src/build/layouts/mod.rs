//! Links an arm's code anew for each pair, so that where it happens to lie is noise and not bias.

pub(super) mod links;
mod twin;

use super::{Built, site::PREFIX};
use crate::fault::Place;
use crate::process::{Child, Kind};
use crate::{files, host, installation::Installation, journal::Journal, workspace::Workspace};
use anyhow::{Result, anyhow, ensure};
use links::Link;
use pgduel_model::Digest;
use std::collections::BTreeMap;
use std::{fs, path::PathBuf};

/// The system moves whole pages by itself, and a function starts at a multiple of 16 bytes.
const PADDING_STEP: usize = 16;
const PADDING_STEPS: usize = 4096 / PADDING_STEP;

pub(super) struct Layouts {
    /// It has the files of the latest layout.
    pub installation: Installation,
    /// Each with the places of its file, of which a library has several.
    links: Vec<(Link, Vec<PathBuf>)>,
}

/// Readies each arm's server, and those of its modules and clients in which the arms differ. One that is
/// the same in all arms has the same luck in all.
pub(super) fn prepare(arms: &mut [Built], workspace: &Workspace, journal: &Journal) -> Result<()> {
    for index in 0..arms.len() {
        let arm = &arms[index];
        let mut known = BTreeMap::new();
        for build in &arm.builds {
            known.extend(workspace.account.acting(|| links::read(build))?);
        }
        // Beside an installation, which keeps its luck, every file would differ.
        let peers = || arms.iter().filter(|other| other.source.is_some() == arm.source.is_some());
        let (moved, fixed): (Vec<_>, Vec<_>) =
            arm.installation.code.iter().partition(|(name, file)| {
                let differs = |other: &Built| {
                    other.installation.code.get(*name).is_none_or(|it| it.digest != file.digest)
                };
                known.contains_key(&file.digest) && (*name == "postgres" || peers().any(differs))
            });
        let fixed: Vec<_> = fixed.into_iter().map(|(name, file)| (name, file.digest)).collect();
        let fixed_code = Digest::of_value(&fixed);
        let mut layouts = None;
        if let Some(build) = arm.builds.last().filter(|_| !moved.is_empty()) {
            // Of one length for every arm.
            let folder = workspace.scratch(&format!("layout-{index:02}"));
            let installation = twin::make(workspace, &arm.installation, build, &folder)?;
            let mut places = BTreeMap::<_, Vec<_>>::new();
            for (name, file) in moved {
                let place = &installation.code[name].path;
                // Never one outside, which the twin would only refer to.
                ensure!(*place != file.path, "{} is not the arm's own", place.display());
                places.entry(file.digest).or_default().push(place.clone());
            }
            let links: Vec<_> =
                places.into_iter().map(|(it, places)| (known[&it].clone(), places)).collect();
            let mut names: Vec<_> = links.iter().map(|(link, _)| &*link.name).collect();
            names.sort_unstable();
            journal.log(format!("{}: each pair links {} anew", arm.name, names.join(", ")));
            layouts = Some(Layouts { installation, links });
        }
        arms[index].layouts = layouts;
        arms[index].installation.binary.fixed_code = Some(fixed_code);
    }
    Ok(())
}

/// Replaces each arm's layout with one that is drawn from `random`. No server of theirs may be running.
pub(crate) fn draw(arms: &[Built], workspace: &Workspace, mut random: fastrand::Rng) -> Result<()> {
    let (account, staging) = (&workspace.account, workspace.scratch("links"));
    workspace.remove(&staging)?;
    let (mut running, mut done) = (Vec::new(), Vec::new());
    let mut all = Vec::new();
    for (index, arm) in arms.iter().enumerate() {
        all.extend(arm.layouts.iter().flat_map(|it| &it.links).map(|link| (index, link)));
    }
    // The servers take longest, so they go side by side.
    all.sort_by_key(|(_, (link, _))| link.name != "postgres");
    for (number, (arm, (link, places))) in all.into_iter().enumerate() {
        await_until_fewer(workspace, &mut running, host::cores())?;
        let folder = staging.join(number.to_string());
        let (padding, product) = (folder.join("padding.c"), folder.join("bin").join(&link.name));
        account.acting(|| {
            fs::create_dir_all(folder.join("bin"))?;
            fs::create_dir(folder.join("lib"))?;
            Ok(fs::write(&padding, padding_code(&mut random))?)
        })?;
        let mut command = workspace.tool("env");
        command.args(link.shuffled(&mut random, &padding, &product));
        command.current_dir(&link.folder).env("TMPDIR", &folder);
        let log = workspace.new_log(&format!("link-{number}"));
        let child = workspace.processes.spawn(&mut command, Kind::Tool, &log)?;
        let text = format!("arm {}: {} cannot be linked anew", arms[arm].name, link.name);
        running.push(Linker { child, log, failure: Place::saying(arm, text) });
        done.push((folder, product, places));
    }
    await_until_fewer(workspace, &mut running, 1)?;
    for (folder, product, places) in done {
        host::finish_relocation(|tool| account.command(tool), &folder, PREFIX)?;
        for place in places {
            // The old file may be the cache's too, so it is never written.
            account.acting(|| {
                Ok(fs::remove_file(place).and_then(|()| fs::hard_link(&product, place))?)
            })?;
        }
    }
    workspace.remove(&staging)
}

/// It alone moves a module of one object, and the members of an archive. A linker that drops unused
/// code keeps a constructor.
fn padding_code(random: &mut fastrand::Rng) -> String {
    let bytes = PADDING_STEP * random.usize(1..=PADDING_STEPS);
    format!(
        "__attribute__((constructor)) static void pgduel_padding(void) \
         {{ volatile int never = 0; if (never) __asm__(\".space {bytes}\"); }}\n"
    )
}

struct Linker {
    child: Child,
    log: PathBuf,
    failure: Place,
}

fn await_until_fewer(workspace: &Workspace, running: &mut Vec<Linker>, than: usize) -> Result<()> {
    workspace.cancel.wait_for(|| {
        for at in (0..running.len()).rev() {
            let Some(status) = running[at].child.exit_status()? else { continue };
            let Linker { log, failure, .. } = running.remove(at);
            if !status.success() {
                let remedy = "`layouts = 0` under [build] does without that.";
                return Err(anyhow!("{}\n{remedy}", files::tail(&log, 10)).context(failure));
            }
        }
        Ok((running.len() < than).then_some(()))
    })
}
