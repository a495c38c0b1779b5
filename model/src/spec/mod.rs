//! Reads a spec and the command line's overrides into a [`Plan`].

mod arms;
mod error;
mod extras;
mod initdb;
mod measure;
mod needs;
mod node;
mod params;
mod pgbench;
mod pgbench_args;
mod quick;
mod resize;
mod sampling;
mod settings;
mod shell;
mod steps;
mod suite;
#[cfg(test)]
mod tests;
mod workload;

pub use error::SpecError;
pub use quick::{Quick, quick};
pub use resize::resized;

use crate::Concern;
use crate::plan::{Arm, Build, Patch, Plan, Point, Share, Skipped, Source, Workload};
use crate::{Params, event::Warning, limits};
use arms::{ArmDraft, Located};
use node::{Names, Node, Table};

const KEYS: [&str; 11] = [
    "name",
    "description",
    "params",
    "settings",
    "build",
    "arm",
    "fixture",
    "setup",
    "step",
    "sampling",
    "needs",
];

/// The command line's changes to a spec.
#[derive(Clone, Debug, Default)]
pub struct Overrides {
    pub arms: Vec<(String, String)>,
    pub base: Option<String>,
    pub patches: Vec<String>,
    pub instrument: Vec<String>,
    pub params: Vec<(String, String)>,
    pub settings: Vec<(String, String)>,
    pub cflags: Option<String>,
    pub pairs: Option<usize>,
    pub method: Option<String>,
    pub control: bool,
    /// For every measured step.
    pub counters: Vec<String>,
}

/// What a relative path starts from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Anchor {
    Spec,
    CommandLine,
}

/// What a list of patch files comes to.
#[derive(Debug, Default)]
pub struct Patches {
    pub applied: Vec<Patch>,
    pub skipped: Vec<Skipped>,
    pub warnings: Vec<Warning>,
}

/// Finds the things that a spec names. Errors are messages for the user.
pub trait Inputs {
    /// With `None`, the newest installed PostgreSQL.
    fn source(&mut self, source: Option<(&str, Anchor)>) -> Result<Source, String>;
    /// An error comes with the index of the path that is at fault.
    fn patches(&mut self, paths: &[(&str, Anchor)]) -> Result<Patches, (usize, String)>;
    fn sql_file(&mut self, path: &str) -> Result<String, String>;

    /// The paths and texts of the files that a folder, a pattern or a plain path stands for, in order.
    fn sql_files(&mut self, pattern: &str) -> Result<Vec<(String, String)>, String> {
        Ok(vec![(pattern.to_owned(), self.sql_file(pattern)?)])
    }
}

/// Makes a plan. `label` names the spec in errors, and is the default for its `name`.
pub fn plan(
    label: &str,
    text: &str,
    overrides: &Overrides,
    inputs: &mut dyn Inputs,
) -> Result<Plan, SpecError> {
    let text = text.replace("\r\n", "\n");
    read(label, &text, overrides, inputs).map_err(|error| error.located(label, &text))
}

/// A spec's `description`, if it has one.
pub fn description(text: &str) -> Option<String> {
    Some(text.parse::<toml::Table>().ok()?.get("description")?.as_str()?.to_owned())
}

fn read(
    label: &str,
    text: &str,
    overrides: &Overrides,
    inputs: &mut dyn Inputs,
) -> Result<Plan, SpecError> {
    let document = node::parse(text)?;
    let root = Node::root(&document).table(&KEYS)?;
    let grid = params::Grid::read(&root, overrides, text)?;
    let constants = grid.constants();
    let drafts = arms::read(&root, overrides, &constants)?;
    let build_table = root.table("build", &["cflags", "configure", "instrument", "layouts"])?;
    let build = read_build(&build_table, overrides, &constants)?;
    let mut warnings = Vec::new();

    let mut points = Vec::new();
    let mut reader = workload::Reader::new(&root, &grid, overrides, inputs);
    for params in grid.points() {
        points.push(point(
            &root,
            params,
            &drafts,
            overrides,
            &mut reader,
            build.layouts,
            &mut warnings,
        )?);
    }

    let mut instrument = Located::list(build_table.get("instrument"), &constants)?;
    instrument.extend(overrides.instrument.iter().map(|path| Located::typed(path)));
    let shares = [("auto", Share::Auto), ("always", Share::Always), ("never", Share::Never)];
    let fixture = root.table("fixture", &["share", "cache", "initdb"])?;
    root.read("description", Node::string)?;
    let mut plan = Plan {
        name: root
            .read("name", |node| node.title(&constants))?
            .unwrap_or_else(|| default_name(label)),
        spec: crate::without_secrets(text),
        build,
        share: fixture
            .read("share", |node| node.choice(&shares, &constants))?
            .unwrap_or(Share::Auto),
        fresh_fixtures: fixture.read("cache", Node::flag)? == Some(false),
        initdb: initdb::read(&fixture, &constants)?,
        profiles: false,
        loads_buffers: false,
        requires: Default::default(),
        pgduel_version: None,
        seed: sampling::seed(&root, &constants)?,
        points,
        // Last, since it may download: a typo anywhere else is reported at once.
        arms: arms::pin(&drafts, &instrument, inputs, &mut warnings)?,
        warnings,
    };
    plan.requires = plan.features_used();
    let installed = |arm: &Arm| matches!(arm.source, Source::Installation { .. });
    if let Some(arm) = plan.arms.iter().find(|arm| installed(arm) && plan.build.layouts.is_some()) {
        return Err(SpecError::new(format!(
            "`layouts` links each arm anew, but arm {} is an installation. Give it a source.",
            arm.name
        )));
    }
    if overrides.cflags.is_some() && plan.arms.iter().any(installed) {
        let message = "--cflags has no effect on an installation.";
        plan.warnings.push(Concern::CflagsUnused.warning(message));
    }
    plan.to_json().parse().map_err(SpecError::new)
}

fn point(
    root: &Table,
    params: Params,
    drafts: &[ArmDraft],
    overrides: &Overrides,
    reader: &mut workload::Reader,
    layouts: Option<usize>,
    warnings: &mut Vec<Warning>,
) -> Result<Point, SpecError> {
    let common = arms::without_vars(&params, drafts);
    let mut workloads = Vec::new();
    for draft in drafts {
        let names = draft.names(&params, drafts)?;
        workloads.push(Workload {
            settings: settings::read(root, draft, overrides, &names, warnings)?,
            steps: reader.steps(&common, &names)?,
        });
    }
    let setup = reader.setup(&common)?;
    let point = Point {
        setup,
        workloads,
        sampling: sampling::read(root, overrides, &common, layouts)?,
        needs: needs::read(root, reader.grid, &common)?,
        increments: Vec::new(),
        params,
    };
    if point.measures().next().is_none() {
        let at = crate::describe_params(&point.params);
        let at = if at.is_empty() { at } else { format!(" at {at}") };
        return Err(SpecError::new(format!(
            "nothing is measured{at}: add a [[step]] with `measure = \"NAME\"`"
        )));
    }
    steps::check_timeout(root, &point).map(|()| point)
}

fn read_build(build: &Table, overrides: &Overrides, constants: &Names) -> Result<Build, SpecError> {
    let mut configure = Vec::new();
    for node in build.get("configure").map(Node::items).unwrap_or_default() {
        let argument = node.text(constants)?;
        let (option, _) = argument.split_once('=').unwrap_or((&argument, ""));
        let moves_files =
            option.starts_with("--") && (option.ends_with("prefix") || option.ends_with("dir"));
        if option == "CFLAGS" {
            return Err(node.error("give compiler flags as `cflags`"));
        } else if moves_files || option.ends_with("-depend") || option.ends_with("-rpath") {
            return Err(node.error(format!("pgduel sets {option} itself")));
        }
        configure.push(argument);
    }
    let cflags = build.read("cflags", |node| node.text(constants))?;
    Ok(Build {
        cflags: overrides.cflags.clone().or(cflags).unwrap_or_else(|| "-O2".into()),
        layouts: build
            .read("layouts", |node| Ok(node.integer(limits::LAYOUTS, constants)? as usize))?,
        configure,
    })
}

fn default_name(label: &str) -> String {
    let stem = std::path::Path::new(label).file_stem().and_then(|stem| stem.to_str());
    limits::clip(stem.unwrap_or(label), limits::NAME_BYTES)
}
