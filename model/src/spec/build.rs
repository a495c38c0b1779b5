//! `[build]`, and an arm's own `cflags` and `configure`.

use super::node::{Names, Node, Table};
use super::{Overrides, Result, SpecError, draft::ArmDraft};
use crate::plan::{Arm, Build, BuildSystem, Plan, Transport};
use crate::{Concern, limits};

const USUAL_CFLAGS: &str = "-O2";

pub(super) fn read(build: &Table, overrides: &Overrides, constants: &Names) -> Result<Build> {
    let mut configure = options(build, constants)?.unwrap_or_default();
    for option in &overrides.configure {
        let refusal = |cause| SpecError::new(format!("--configure: {cause}"));
        configure.push(checked(option.clone()).map_err(refusal)?);
    }
    let systems = [("make", BuildSystem::Make), ("meson", BuildSystem::Meson)];
    let system = build.read("system", |node| node.choice(&systems, constants))?.unwrap_or_default();
    let cflags = build.read("cflags", |node| node.text(constants))?;
    Ok(Build {
        cflags: replace(&replace(USUAL_CFLAGS, cflags), overrides.cflags.clone()),
        layouts: build
            .read("layouts", |node| Ok(node.integer(limits::LAYOUTS, constants)? as usize))?,
        system: if overrides.meson { BuildSystem::Meson } else { system },
        configure,
    })
}

/// The old level of optimisation stays unless the new flags give one, for a compiler's default is none.
fn replace(old: &str, new: Option<String>) -> String {
    fn level(flags: &str) -> Option<&str> {
        flags.split_whitespace().rfind(|flag| flag.starts_with("-O"))
    }
    let Some(new) = new else { return old.to_owned() };
    match (level(old), level(&new)) {
        (Some(kept), None) => format!("{kept} {new}").trim_end().to_owned(),
        _ => new,
    }
}

fn options(table: &Table, constants: &Names) -> Result<Option<Vec<String>>> {
    let option = |node: Node| checked(node.text(constants)?).map_err(|cause| node.error(cause));
    table.read("configure", |list| list.items().into_iter().map(option).collect())
}

fn checked(argument: String) -> Result<String, String> {
    let option = argument.split('=').next().unwrap_or_default();
    let moves_files =
        option.starts_with('-') && (option.ends_with("prefix") || option.ends_with("dir"));
    if ["CFLAGS", "-Dc_args", "-Doptimization", "--optimization", "-Dbuildtype", "--buildtype"]
        .contains(&option)
    {
        Err("give compiler flags as `cflags`".into())
    } else if moves_files
        || option.ends_with("-depend")
        || option.ends_with("rpath")
        || option == "-Dc_link_args"
    {
        Err(format!("pgduel sets {option} itself"))
    } else {
        Ok(argument)
    }
}

/// Gives arms their own builds, once the sources are known, and checks all against the system.
pub(super) fn complete(
    plan: &mut Plan,
    drafts: &[ArmDraft],
    overrides: &Overrides,
    constants: &Names,
) -> Result<()> {
    for (arm, ArmDraft { table, .. }) in plan.arms.iter_mut().zip(drafts) {
        let Some(given) = table.get("cflags").or(table.get("configure")) else { continue };
        if arm.is_installed() {
            return Err(
                given.key_error(format!("arm {} is an installation, which is not built", arm.name))
            );
        }
        let cflags =
            replace(&plan.build.cflags, table.read("cflags", |node| node.text(constants))?);
        if overrides.cflags.is_some() && table.get("cflags").is_some() {
            let message = format!("Arm {} keeps its own cflags, despite --cflags.", arm.name);
            plan.warnings.push(Concern::SettingKept.warning(message));
        }
        let own = options(table, constants)?.map(|own| [own, overrides.configure.clone()].concat());
        let configure = own.unwrap_or(plan.build.configure.clone());
        arm.build = Some(Build { cflags, configure, ..plan.build.clone() });
    }
    for option in plan.arms.iter().flat_map(|arm| &plan.build_of(arm).configure) {
        let is_autoconfs =
            ["--with", "--enable", "--disable"].iter().any(|start| option.starts_with(start));
        match plan.build.system {
            BuildSystem::Make if option.starts_with("-D") => {
                return Err(SpecError::new(format!("{option} is an option of Meson; add --meson")));
            }
            BuildSystem::Meson if is_autoconfs => {
                return Err(SpecError::new(format!(
                    "{option} is an option of configure. Meson's look like -Dlz4=enabled."
                )));
            }
            _ => {}
        }
    }
    add_openssl(plan);
    settle_layouts(plan)
}

/// For `tls`, since configure leaves it out by default.
fn add_openssl(plan: &mut Plan) {
    let mut workloads = plan.points.iter().flat_map(|point| &point.workloads);
    let has_tls = workloads.any(|it| it.network.transport == Transport::Tls);
    let is_built = !plan.arms.iter().all(Arm::is_installed);
    let builds = plan.arms.iter_mut().flat_map(|arm| &mut arm.build).chain([&mut plan.build]);
    for build in builds.filter(|_| has_tls && is_built) {
        if !build.configure.iter().any(|option| option.contains("ssl")) {
            let option = if build.system.is_make() { "--with-openssl" } else { "-Dssl=openssl" };
            build.configure.push(option.into());
        }
    }
}

/// Takes back the default where nothing can be linked, or where a link would compile everything again.
fn settle_layouts(plan: &mut Plan) -> Result<()> {
    let has_lto = |arm: &Arm| {
        let Build { cflags, configure, .. } = plan.build_of(arm);
        cflags.contains("-flto") || configure.iter().any(|option| option == "-Db_lto=true")
    };
    let has_nothing_to_link =
        plan.arms.iter().all(|it| it.is_installed() && it.extensions.is_empty());
    match (plan.build.layouts, plan.arms.iter().find(|arm| arm.is_installed())) {
        (Some(1..), Some(arm)) => {
            return Err(SpecError::new(format!(
                "`layouts` links each arm anew, but arm {} is an installation. Give it a source.",
                arm.name
            )));
        }
        (None, _) if has_nothing_to_link || plan.arms.iter().any(has_lto) => {
            plan.points.iter_mut().for_each(|point| point.sampling.layouts = None);
        }
        _ => {}
    }
    Ok(())
}
