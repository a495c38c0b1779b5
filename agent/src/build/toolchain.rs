//! The tools and flags that a build depends on.

use crate::{account::Account, command, host};
use anyhow::{Result, ensure};
use pgduel_model::plan::{Build, BuildSystem, Plan, Source};
use serde::Serialize;
use std::collections::BTreeMap;

/// Raise this when the same inputs start to give another build, so that caches are not reused.
const REVISION: u32 = 3;

/// These reach a build from pgduel's own environment, as do CC and PKG_CONFIG_PATH.
const VARIABLES: [&str; 3] = ["CPPFLAGS", "LDFLAGS", "SDKROOT"];

/// Everything but the source that decides what a build gives.
#[derive(Serialize)]
pub(crate) struct Recipe {
    revision: u32,
    pub cflags: String,
    pub configure: Vec<String>,
    #[serde(skip)]
    pub has_contrib: bool,
    pub compiler: String,
    pub compiler_version: String,
    pub pkg_config_path: Option<String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub variables: BTreeMap<&'static str, String>,
    #[serde(skip_serializing_if = "BuildSystem::is_make")]
    pub system: BuildSystem,
}

impl Recipe {
    pub(super) fn new(build: &Build, has_contrib: bool, account: &Account) -> Result<Self> {
        let compiler = compiler(build);
        let mut words = compiler.split_whitespace();
        let banner = command::output(
            account.command(words.next().unwrap_or_default()).args(words).arg("--version"),
        )?;
        let if_set = |name| Some((name, std::env::var(name).ok().filter(|it| !it.is_empty())?));
        Ok(Self {
            revision: REVISION,
            cflags: build.cflags.clone(),
            configure: build.configure.clone(),
            // Meson always builds it.
            has_contrib: has_contrib || !build.system.is_make(),
            system: build.system,
            variables: VARIABLES.into_iter().filter_map(if_set).collect(),
            compiler_version: banner.lines().next().unwrap_or_default().to_owned(),
            pkg_config_path: host::pkg_config_path(),
            compiler,
        })
    }

    pub(super) fn environment(&self) -> impl Iterator<Item = (&str, &str)> {
        let path = self.pkg_config_path.as_deref().map(|path| ("PKG_CONFIG_PATH", path));
        self.variables.iter().map(|(name, value)| (*name, value.as_str())).chain(path)
    }

    /// For the report.
    pub(super) fn options(&self) -> String {
        let system = (!self.system.is_make()).then(|| "meson".to_owned());
        let variables = self.variables.iter().map(|(name, value)| format!("{name}={value}"));
        let words = system.into_iter().chain(self.configure.clone()).chain(variables);
        Vec::from_iter(words).join(" ")
    }
}

/// `CC=` among the configure options, else the environment's, else as configure would choose.
fn compiler(build: &Build) -> String {
    let configured = build.configure.iter().rev().find_map(|option| option.strip_prefix("CC="));
    let chosen = configured.map(str::to_owned).or_else(|| std::env::var("CC").ok());
    let chosen = chosen.filter(|compiler| !compiler.trim().is_empty());
    chosen.unwrap_or_else(|| if host::has_program("gcc") { "gcc" } else { "cc" }.into())
}

/// Names every program that this host lacks for the plan's builds.
pub fn check_tools(plan: &Plan) -> Result<()> {
    let mut needed = indexmap::IndexSet::new();
    for arm in &plan.arms {
        let (build, is_built) = (plan.build_of(arm), matches!(arm.source, Source::Archive { .. }));
        let compiler = compiler(build).split_whitespace().next().unwrap_or_default().to_owned();
        let tools = [
            (is_built && build.system.is_make() || !arm.extensions.is_empty(), &["make"][..]),
            (is_built && !build.system.is_make(), &["meson", "ninja"]),
            (is_built, &["bison", "flex", "perl"]),
            (!arm.patches.is_empty(), &["patch"]),
        ];
        needed.extend(
            (is_built || !arm.extensions.is_empty())
                .then(|| (format!("a C compiler ({compiler})"), compiler)),
        );
        let tools =
            tools.into_iter().filter(|(is_needed, _)| *is_needed).flat_map(|(_, tools)| tools);
        needed.extend(tools.map(|tool| (tool.to_string(), tool.to_string())));
    }
    needed.retain(|(_, tool)| !host::has_program(tool));
    let missing: Vec<_> = needed.into_iter().map(|(name, _)| name).collect();
    ensure!(
        missing.is_empty(),
        "building PostgreSQL needs programs that are not on PATH: {}. {}{}",
        missing.join(", "),
        host::INSTALL_TOOLS_HINT,
        if missing.iter().any(|it| ["meson", "ninja"].contains(&&**it)) { " meson" } else { "" }
    );
    Ok(())
}
