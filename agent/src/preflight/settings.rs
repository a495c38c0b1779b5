//! Asks each installation whether it would start with the job's settings.

use crate::account::Account;
use anyhow::{Result, bail};
use pgduel_model::did_you_mean;
use pgduel_model::plan::{Plan, Source};
use std::fs::{self, Permissions};
use std::{collections::HashSet, os::unix::fs::PermissionsExt, path::Path};

/// Of one arm. The points of a sweep differ only in numbers.
const MAX_TRIED: usize = 8;

pub fn check_settings(plan: &Plan) -> Result<()> {
    let account = Account::choose(None)?;
    let folder =
        tempfile::Builder::new().permissions(Permissions::from_mode(0o755)).tempdir_in("/tmp")?;
    fs::write(folder.path().join("postgresql.conf"), "")?;
    for (index, arm) in plan.arms.iter().enumerate() {
        let Source::Installation { path } = &arm.source else { continue };
        let postgres = || account.command(Path::new(path).join("bin/postgres"));
        let mut tried = HashSet::new();
        for point in &plan.points {
            let required =
                point.workloads[index].settings.iter().filter(|(_, setting)| !setting.optional);
            let options: Vec<_> =
                required.map(|(name, setting)| format!("--{name}={}", setting.value)).collect();
            if options.is_empty() || tried.len() == MAX_TRIED || !tried.insert(options.clone()) {
                continue;
            }
            // A server that cannot be run here is for the job itself to report.
            let Ok(output) =
                postgres().args(["-C", "port", "-D"]).arg(folder.path()).args(&options).output()
            else {
                break;
            };
            let errors = String::from_utf8_lossy(&output.stderr);
            let Some((_, refusal)) =
                errors.split_once("FATAL:  ").filter(|(_, it)| it.contains("parameter"))
            else {
                continue;
            };
            let refusal = refusal.lines().next().unwrap_or_default();
            let hint = match refusal.strip_prefix("unrecognized configuration parameter ") {
                Some(name) => {
                    let all = crate::command::output(postgres().arg("--describe-config"))
                        .unwrap_or_default();
                    let hint = did_you_mean(
                        name.trim_matches('"'),
                        all.lines().filter_map(|line| line.split('\t').next()),
                    );
                    Some(hint).filter(|hint| hint.contains("did you mean")).unwrap_or_default()
                }
                None if refusal.contains(',') => {
                    ". For an arm with each value, use --vary NAME=V1,V2.".into()
                }
                None => String::new(),
            };
            bail!("arm {}: {refusal}{hint}", arm.name);
        }
    }
    Ok(())
}
