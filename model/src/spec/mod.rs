//! Reads a spec and the command line's overrides into a [`Plan`].

mod arms;
mod as_run;
mod build;
mod data;
mod draft;
mod error;
mod extras;
mod initdb;
mod load;
mod measure;
mod needs;
mod node;
mod params;
mod pgbench;
mod pgbench_args;
mod quick;
mod repeat;
mod resize;
mod sampling;
mod servers;
mod settings;
mod shell;
mod steps;
mod suite;
#[cfg(test)]
mod tests;
mod typed_arms;
mod workload;

use error::Result;
pub use error::SpecError;
pub use initdb::chooses_locale;
pub use quick::Quick;
pub use repeat::Repeat;
pub use resize::{resized, with_spec};

use crate::plan::{
    Arm, DataFile, Extension, Patch, Plan, Point, Script, Share, Skipped, Source, Workload,
};
use crate::{Concern, Params, event::Warning, limits};
use draft::{ArmDraft, Located};
use node::Node;

const KEYS: [&str; 13] = [
    "name",
    "description",
    "params",
    "settings",
    "build",
    "arm",
    "server",
    "network",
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
    /// Each an arm's name, and what it adds to the baseline.
    pub variants: Vec<(String, Vec<String>)>,
    /// A setting, and a list of its values.
    pub vary: Option<(String, String)>,
    /// Each an arm's name, and its extension's source.
    pub extensions: Vec<(String, String)>,
    /// After the spec's.
    pub configure: Vec<String>,
    pub meson: bool,
    pub locale: Option<String>,
    pub skips_upkeep: bool,
    pub answers_may_differ: bool,
    /// For every measured step of SQL.
    pub repeat: Option<Repeat>,
    pub time: Option<std::time::Duration>,
    /// Between the clients and the servers.
    pub delay: Option<std::time::Duration>,
    /// The spec stands for `--sql` or `--queries`.
    pub is_quick: bool,
}

/// What a relative path starts from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Anchor {
    Spec,
    CommandLine,
}

/// What a list of patch files comes to.
#[derive(Clone, Debug, Default)]
pub struct Patches {
    pub applied: Vec<Patch>,
    pub skipped: Vec<Skipped>,
    pub warnings: Vec<Warning>,
}

impl Patches {
    pub fn extend(&mut self, more: Self) {
        self.applied.extend(more.applied);
        self.skipped.extend(more.skipped);
        self.warnings.extend(more.warnings);
    }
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

    /// A setup's file for psql or pg_restore. Unless `always`, `None` for one of plain SQL.
    fn script(&mut self, path: &str, always: bool) -> Result<Option<Script>, String> {
        if always { Err(format!("{path} is not at hand")) } else { Ok(None) }
    }

    fn data_files(&mut self, pattern: &str) -> Result<Vec<DataFile>, String> {
        Err(format!("{pattern} is not at hand"))
    }

    fn extension(&mut self, source: &str, _: Anchor) -> Result<Extension, String> {
        Err(format!("{source} is not at hand"))
    }

    /// Whether a source was given by its Meson build folder.
    fn has_met_meson(&self) -> bool {
        false
    }
}

/// Makes a plan. `label` names the spec in errors, and is the default for its `name`.
pub fn plan(
    label: &str,
    text: &str,
    overrides: &Overrides,
    inputs: &mut dyn Inputs,
) -> Result<Plan> {
    let text = text.replace("\r\n", "\n");
    read(label, &text, overrides, inputs).map_err(|error| error.located(label, &text))
}

/// A spec's `description`, if it has one.
pub fn description(text: &str) -> Option<String> {
    Some(text.parse::<toml::Table>().ok()?.get("description")?.as_str()?.to_owned())
}

fn read(label: &str, text: &str, overrides: &Overrides, inputs: &mut dyn Inputs) -> Result<Plan> {
    let document = node::parse(text)?;
    let root = Node::root(&document).table(&KEYS)?;
    let grid = params::Grid::read(&root, overrides, text)?;
    let constants = grid.constants();
    let drafts = arms::read(&root, overrides, &constants)?;
    let build_table =
        root.table("build", &["cflags", "configure", "instrument", "layouts", "system"])?;
    let build = build::read(&build_table, overrides, &constants)?;
    let mut warnings = Vec::new();

    let mut points = Vec::new();
    let mut reader = workload::Reader::new(&root, &grid, overrides, inputs);
    for params in grid.points() {
        points.push(point(&mut reader, params, &drafts, build.layouts, &mut warnings)?);
    }

    let mut instrument = Located::list(build_table.get("instrument"), &constants)?;
    instrument.extend(overrides.instrument.iter().map(|path| Located::typed(path)));
    let shares = [("auto", Share::Auto), ("always", Share::Always), ("never", Share::Never)];
    let fixture = root.table("fixture", &["share", "cache", "initdb", "locale", "analyze"])?;
    root.read("description", Node::string)?;
    let mut plan = Plan {
        name: root
            .read("name", |node| node.title(&constants))?
            .unwrap_or_else(|| default_name(label)),
        spec: crate::Secrets::default().hide_in_spec(text),
        spec_as_run: None,
        build,
        share: fixture
            .read("share", |node| node.choice(&shares, &constants))?
            .unwrap_or(Share::Auto),
        fresh_fixtures: fixture.read("cache", Node::flag)? == Some(false),
        initdb: initdb::read(&fixture, &constants)?,
        locale: initdb::locale(&fixture, overrides, &constants)?,
        skips_upkeep: fixture.read("analyze", Node::flag)? == Some(false) || overrides.skips_upkeep,
        answers_may_differ: overrides.answers_may_differ,
        profiles: false,
        is_quick: overrides.is_quick,
        tracking: None,
        counts_reach: false,
        review: None,
        varied: overrides.vary.as_ref().map(|(name, _)| name.to_lowercase()),
        pgduel_version: None,
        seed: sampling::seed(&root, &constants)?,
        points,
        // As late as can be, since it may download.
        arms: arms::pin(&drafts, &instrument, inputs, &mut warnings)?,
        warnings,
    };
    if inputs.has_met_meson() && build_table.get("system").is_none() {
        plan.build.system = crate::plan::BuildSystem::Meson;
    }
    build::complete(&mut plan, &drafts, overrides, &constants)?;
    plan.count_rows();
    if plan.arms.len() == 1
        && let Some(name) = settings::swept(&plan, overrides)
    {
        let message = format!(
            "The values of {name} are points of one arm, so they get no verdict. --vary {name}=V1,V2 would make arms."
        );
        plan.warnings.push(Concern::NothingCompared.warning(message));
    }
    if overrides.repeat.is_some() && plan.steps().all(|it| it.has_client() || it.measure.is_none())
    {
        return Err(SpecError::new("--repeat is for measured SQL, and this job has none"));
    }
    let typed = [
        ("--cflags", overrides.cflags.is_some()),
        ("--configure", !overrides.configure.is_empty()),
        ("--meson", overrides.meson),
    ];
    if let Some((option, _)) =
        typed.iter().find(|(_, is_given)| *is_given && plan.arms.iter().all(Arm::is_installed))
    {
        return Err(SpecError::new(format!(
            "{option} is for a build, but every arm is an installation. Give a source with --base."
        )));
    }
    let is_built = |arm: &Arm| !arm.is_installed() || !arm.extensions.is_empty();
    plan.counts_reach = plan.arms[1..].iter().any(is_built);
    let as_run = as_run::spec(text, &plan, &drafts, overrides);
    plan.spec_as_run = as_run.map(|text| crate::Secrets::default().hide_in_spec(&text));
    plan.to_json().parse().map_err(SpecError::new)
}

fn point(
    reader: &mut workload::Reader,
    params: Params,
    drafts: &[ArmDraft],
    layouts: Option<usize>,
    warnings: &mut Vec<Warning>,
) -> Result<Point> {
    let (root, overrides) = (reader.root, reader.overrides);
    let common = draft::without_vars(&params, drafts);
    let mut workloads = Vec::new();
    for draft in drafts {
        let names = draft.names(&params, drafts)?;
        reader.read_servers(draft, &common, &names)?;
        workloads.push(Workload {
            servers: reader.servers.clone(),
            network: reader.network(&names)?,
            settings: settings::read(root, draft, overrides, &names, warnings)?,
            steps: reader.steps(&common, &names)?,
        });
        reader.count(workloads.last())?;
    }
    settings::check_reach(drafts, overrides)?;
    let setup = reader.setup(&common)?;
    reader.count(&setup)?;
    let mut point = Point {
        setup,
        workloads,
        sampling: sampling::read(root, overrides, &common, layouts)?,
        needs: needs::read(root, reader.grid, &common)?,
        increments: Vec::new(),
        between: arms::between(drafts),
        params,
    };
    if point.measures().next().is_none() {
        let at = crate::describe_params(&point.params);
        let at = if at.is_empty() { at } else { format!(" at {at}") };
        return Err(SpecError::new(format!(
            "nothing is measured{at}: add a [[step]] with `measure = \"NAME\"`"
        )));
    }
    settings::imply(&mut point)?;
    steps::check_settings(root, &point)?;
    steps::check_timeout(root, &point).map(|()| point)
}

fn default_name(label: &str) -> String {
    let stem = std::path::Path::new(label).file_stem().and_then(|stem| stem.to_str());
    limits::clip(stem.unwrap_or(label), limits::NAME_BYTES)
}
