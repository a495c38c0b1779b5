//! Asks each installation whether it has the job's counters, and would start with its settings.

use crate::fault::Place;
use crate::{account::Account, command, installation};
use anyhow::{Result, bail};
use pgduel_model::did_you_mean;
use pgduel_model::plan::{Arm, Counter, Metric, Plan, Source};
use pgduel_source::Cache;
use std::{collections::HashSet, fs, path::Path, process::Command};

/// Of one arm. The points of a sweep differ only in numbers.
const MAX_TRIED: usize = 8;

pub fn check_installations(plan: &Plan) -> Result<()> {
    let account = Account::choose(None)?;
    for (index, arm) in plan.arms.iter().enumerate() {
        let Source::Installation { path } = &arm.source else { continue };
        // A server that cannot be run here is for the job itself to report.
        let Ok(version) = installation::version(Path::new(path), &account) else { continue };
        check_counters(plan, index, &version)?;
        check_settings(plan, index, || account.command(Path::new(path).join("bin/postgres")))?;
    }
    Ok(())
}

pub(crate) fn check_counters(plan: &Plan, arm: usize, version: &str) -> Result<()> {
    for measure in plan.steps().flat_map(|step| &step.extras) {
        let first = match measure.metric {
            Metric::Counter(Counter::WalRecords) => 14,
            Metric::Counter(Counter::Writes) => 16,
            _ => continue,
        };
        if installation::major(version) < first {
            let (counter, name) = (&measure.name, &plan.arms[arm].name);
            let text = format!(
                "the counter `{counter}` needs PostgreSQL {first}, but arm {name} is {version}"
            );
            bail!(Place::saying(arm, text));
        }
    }
    Ok(())
}

fn check_settings(plan: &Plan, arm: usize, postgres: impl Fn() -> Command) -> Result<()> {
    let folder = pgduel_proto::scratch::folder(Path::new("/tmp"), 0o755)?;
    fs::write(folder.path().join("postgresql.conf"), "")?;
    let mut tried = HashSet::new();
    let workloads = plan.points.iter().map(|point| &point.workloads[arm]);
    for settings in
        workloads.flat_map(|it| (0..it.servers.len()).map(|server| it.settings_of(server)))
    {
        let required = settings.iter().filter(|(_, it)| !it.optional);
        let options: Vec<_> =
            required.map(|(name, setting)| format!("--{name}={}", setting.value)).collect();
        if options.is_empty() || tried.len() == MAX_TRIED || !tried.insert(options.clone()) {
            continue;
        }
        let output =
            postgres().args(["-C", "port", "-D"]).arg(folder.path()).args(&options).output()?;
        let errors = String::from_utf8_lossy(&output.stderr);
        if let Some((_, rest)) = errors.split_once("FATAL:  ")
            && rest.contains("parameter")
        {
            let refusal = rest.lines().next().unwrap_or_default();
            bail!("arm {}: {refusal}{}", plan.arms[arm].name, hint(refusal, postgres()));
        }
    }
    Ok(())
}

fn hint(refusal: &str, mut postgres: Command) -> String {
    match refusal.strip_prefix("unrecognized configuration parameter ") {
        Some(name) => {
            let all = command::output(postgres.arg("--describe-config")).unwrap_or_default();
            let names = all.lines().filter_map(|line| line.split('\t').next());
            let hint = did_you_mean(name.trim_matches('"'), names);
            Some(hint).filter(|hint| hint.contains("did you mean")).unwrap_or_default()
        }
        None if refusal.contains(',') => {
            ". For an arm with each value, use --vary NAME=V1,V2.".into()
        }
        None => String::new(),
    }
}

/// What is wrong with an arm is for its build to report.
pub(super) fn major_version(arm: &Arm, cache: &Cache, account: &Account) -> Option<u32> {
    match &arm.source {
        Source::Installation { path } => {
            Some(installation::major(&installation::version(Path::new(path), account).ok()?))
        }
        Source::Archive { .. } => installation::major_of_source(&cache.prepare(arm).ok()??),
    }
}

/// Of the arms whose version this host can tell.
pub fn oldest_version(plan: &Plan, cache: &Cache) -> Result<Option<u32>> {
    let account = Account::choose(None)?;
    Ok(plan.arms.iter().filter_map(|arm| major_version(arm, cache, &account)).min())
}
