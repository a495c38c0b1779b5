//! The tools and flags that a build depends on.

use crate::{account::Account, command, host};
use anyhow::{Result, bail};
use pgduel_model::plan::{Build, Plan, Source};
use serde::Serialize;

/// Raise this when the same inputs start to give another build, so that caches are not reused.
const REVISION: u32 = 2;
/// Lets the linker shuffle single functions.
const FOR_LAYOUTS: &str = "-ffunction-sections";

/// Everything but the source that decides what a build gives.
#[derive(Serialize)]
pub(crate) struct Recipe {
    revision: u32,
    pub cflags: String,
    pub configure: Vec<String>,
    /// A built tree serves any number of them.
    #[serde(skip)]
    pub layouts: Option<usize>,
    #[serde(skip)]
    pub has_contrib: bool,
    pub compiler: String,
    pub compiler_version: String,
    pub pkg_config_path: Option<String>,
}

impl Recipe {
    pub(super) fn new(build: &Build, has_contrib: bool, account: &Account) -> Result<Self> {
        let compiler = compiler(build);
        let mut words = compiler.split_whitespace();
        let banner = command::output(
            account.command(words.next().unwrap_or_default()).args(words).arg("--version"),
        )?;
        Ok(Self {
            revision: REVISION,
            cflags: match build.layouts.is_some() && !build.cflags.contains(FOR_LAYOUTS) {
                true => format!("{} {FOR_LAYOUTS}", build.cflags),
                false => build.cflags.clone(),
            },
            configure: build.configure.clone(),
            layouts: build.layouts,
            has_contrib,
            compiler_version: banner.lines().next().unwrap_or_default().to_owned(),
            pkg_config_path: host::pkg_config_path(),
            compiler,
        })
    }
}

/// `CC=` among the configure options, else the environment's, else as configure would choose.
fn compiler(build: &Build) -> String {
    let configured = build
        .configure
        .iter()
        .rev()
        .find_map(|option| option.strip_prefix("CC="))
        .map(str::to_owned);
    let chosen = configured
        .or_else(|| std::env::var("CC").ok())
        .filter(|compiler| !compiler.trim().is_empty());
    chosen.unwrap_or_else(|| if host::has_program("gcc") { "gcc" } else { "cc" }.into())
}

pub fn can_link_layouts() -> bool {
    host::shuffling_linker(1).is_ok()
}

/// Names every program that this host lacks for the plan's builds.
pub fn check_tools(plan: &Plan) -> Result<()> {
    if plan.arms.iter().all(|arm| matches!(arm.source, Source::Installation { .. })) {
        return Ok(());
    }
    let compiler = compiler(&plan.build);
    let compiler = compiler.split_whitespace().next().unwrap_or_default();
    let has_patches = plan.patch_digests().next().is_some();
    let needed = [compiler, "make", "bison", "flex", "perl"]
        .into_iter()
        .chain(has_patches.then_some("patch"));
    let describe = |tool: &str| {
        if tool == compiler { format!("a C compiler ({tool})") } else { tool.to_owned() }
    };
    let missing: Vec<_> = needed.filter(|tool| !host::has_program(tool)).map(describe).collect();
    if !missing.is_empty() {
        bail!(
            "building PostgreSQL needs programs that are not on PATH: {}. {}",
            missing.join(", "),
            host::INSTALL_TOOLS_HINT
        );
    }
    plan.build.layouts.map_or(Ok(()), |_| host::shuffling_linker(1).map(drop))
}
