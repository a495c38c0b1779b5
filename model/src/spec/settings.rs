//! Server settings: `[settings]`, then `--setting`, then the arm's own.

use super::node::{Names, Node, Table};
use super::{Overrides, Result, SpecError, draft::ArmDraft};
use crate::plan::{Point, Setting, Settings, Transport};
use crate::{Concern, event::Warning};
use regex::bytes::{Captures, regex};

/// These keep the server private, and let pgduel find it and its log.
const RESERVED: [&str; 12] = [
    "config_file",
    "data_directory",
    "external_pid_file",
    "hba_file",
    "ident_file",
    "listen_addresses",
    "log_destination",
    "logging_collector",
    "port",
    "restart_after_crash",
    "unix_socket_directories",
    "unix_socket_permissions",
];

const TLS_SETTINGS: [&str; 3] = ["ssl", "ssl_cert_file", "ssl_key_file"];

/// A `--setting` whose value differs between the points.
pub(super) fn swept<'a>(plan: &crate::plan::Plan, overrides: &'a Overrides) -> Option<&'a str> {
    overrides.settings.iter().map(|(name, _)| name.as_str()).find(|name| {
        let name = name.to_lowercase();
        let values =
            Vec::from_iter(plan.points.iter().map(|it| it.workloads[0].settings.get(&name)));
        values.iter().any(|value| *value != values[0])
    })
}

/// Refuses a `--setting` that would be in force in no arm.
pub(super) fn check_reach(arms: &[ArmDraft], overrides: &Overrides) -> Result<()> {
    let has_own = |arm: &ArmDraft, name: &str| {
        let own =
            arm.settings.iter().map(|node| node.key).chain(arm.varied.iter().map(|it| &*it.0));
        own.into_iter().any(|own| own.eq_ignore_ascii_case(name))
    };
    match overrides.settings.iter().find(|(name, _)| arms.iter().all(|arm| has_own(arm, name))) {
        Some((name, _)) => Err(SpecError::new(format!(
            "--setting {name} would have no effect, since every arm has its own value"
        ))),
        None => Ok(()),
    }
}

pub(super) fn read(
    root: &Table,
    arm: &ArmDraft,
    overrides: &Overrides,
    names: &Names,
    warnings: &mut Vec<Warning>,
) -> Result<Settings> {
    let mut settings = Settings::new();
    for node in root.entries("settings")? {
        add(&mut settings, node.key, node, names)?;
    }
    let mut own = Settings::new();
    for node in &arm.settings {
        add(&mut own, node.key, *node, names)?;
    }
    if let Some((name, value)) = &arm.varied {
        let name =
            checked(name, value).map_err(|cause| SpecError::new(format!("--vary: {cause}")))?;
        own.insert(name, Setting { value: unquoted(value), optional: false });
    }
    // No setting of the server's own is a list of numbers or switches.
    let several = regex::regex!(
        r"(?i)^(-?[\d.]+\s*[a-z]{0,3}|on|off|true|false)(,\s*(-?[\d.]+\s*[a-z]{0,3}|on|off|true|false))+$"
    );
    for (name, value) in &overrides.settings {
        if several.is_match(value) && !name.contains('.') {
            return Err(SpecError::new(format!(
                "--setting takes one value. For an arm with each, write --vary {name}={value}"
            )));
        }
        let with_param = |value: String, (param, given)| {
            value.replace(&format!("${{{param}}}"), &format!("{given}"))
        };
        let value = unquoted(&names.values.iter().fold(value.clone(), with_param));
        let name =
            checked(name, &value).map_err(|cause| SpecError::new(format!("--setting: {cause}")))?;
        let message = format!("Arm {} keeps its own {name}, despite --setting.", arm.name);
        let warning = Concern::SettingKept.warning(message);
        if own.contains_key(&name) && !warnings.contains(&warning) {
            warnings.push(warning);
        }
        settings.insert(name, Setting { value, optional: false });
    }
    settings.extend(own);
    Ok(settings)
}

/// A `[[server]]`'s own. One that is typed, or that tells arms apart, must be in force on every server.
pub(super) fn of_server(
    server: &Table,
    arm: &ArmDraft,
    overrides: &Overrides,
    names: &Names,
) -> Result<Settings> {
    let (mut settings, mut of_arm) = (Settings::new(), Settings::new());
    arm.settings.iter().try_for_each(|node| add(&mut of_arm, node.key, *node, names))?;
    let typed = overrides.settings.iter().chain(&arm.varied).map(|(name, _)| name.to_lowercase());
    let taken: Vec<_> = typed.chain(of_arm.into_keys()).collect();
    for node in server.entries("settings")? {
        add(&mut settings, node.key, node, names)?;
        if let Some(name) = taken.iter().find(|name| settings.contains_key(*name)) {
            return Err(node.key_error(format!(
                "this would undo the {name} that arm {} is given. Set it in one place only.",
                arm.name
            )));
        }
    }
    Ok(settings)
}

/// Gives every arm what its steps cannot do without, unless the job has a value of its own.
pub(super) fn imply(point: &mut Point) -> Result<()> {
    const USUAL_CONNECTIONS: u64 = 100;
    let connections = point.workloads.iter().map(|it| it.connections()).max().unwrap_or(0);
    let replicates = point.servers().are_several()
        && serde_json::to_string(&(&point.setup, &point.workloads[0].steps))
            .is_ok_and(|text| text.to_lowercase().contains("publication"));
    let implied = [
        ("wal_level", replicates.then(|| "logical".to_owned())),
        (
            "max_connections",
            (connections + 10 > USUAL_CONNECTIONS && has_sessions(point))
                .then(|| (connections + USUAL_CONNECTIONS).to_string()),
        ),
    ];
    for workload in &mut point.workloads {
        for (name, value) in implied.iter().filter_map(|(name, it)| Some((name, it.clone()?))) {
            workload.settings.entry((*name).into()).or_insert(Setting { value, optional: false });
        }
        let all = workload.servers.iter().flat_map(|it| &it.settings).chain(&workload.settings);
        let own = all.map(|(name, _)| name).find(|name| TLS_SETTINGS.contains(&&***name));
        if let Some(name) = own.filter(|_| workload.network.transport == Transport::Tls) {
            return Err(SpecError::new(format!("with `tls`, pgduel sets `{name}` itself")));
        }
        for (index, server) in workload.servers.iter().enumerate() {
            let is_off =
                |it: &Setting| ["off", "false", "no", "0"].contains(&&*it.value.to_lowercase());
            if server.standby_of.is_some()
                && workload.settings_of(index).get("hot_standby").is_some_and(is_off)
            {
                let name = &server.name;
                return Err(SpecError::new(format!(
                    "{name} needs `hot_standby`, so that pgduel can ask how far it has come"
                )));
            }
        }
    }
    Ok(())
}

fn has_sessions(point: &Point) -> bool {
    let steps = &point.workloads[0].steps;
    steps.iter().any(|step| matches!(step.action, crate::plan::Action::Sessions { .. }))
}

fn add(settings: &mut Settings, name: &str, node: Node, names: &Names) -> Result<()> {
    let (value, optional) = if !node.is_table() {
        (node, false)
    } else if let Some(value) = node.child("value") {
        (value, node.table(&["value", "optional"])?.read("optional", Node::flag)?.unwrap_or(false))
    } else if name.contains('.') || node.child("optional").is_some() {
        node.table(&["value", "optional"])?;
        return Err(node.error(format!("the setting `{name}` needs a `value`")));
    } else {
        // TOML reads `auto_explain.log_analyze = true` as a table.
        let mut parts = node.entries()?.into_iter();
        return parts
            .try_for_each(|part| add(settings, &format!("{name}.{}", part.key), part, names));
    };
    let value = unquoted(&value.scalar(names)?.to_string());
    let name = checked(name, &value).map_err(|cause| node.key_error(cause))?;
    if settings.insert(name.clone(), Setting { value, optional }).is_some() {
        return Err(node.key_error(format!("`{name}` is set twice")));
    }
    Ok(())
}

/// A value that is wholly in single quotes, read as postgresql.conf would read it.
fn unquoted(value: &str) -> String {
    let quoted = regex!(r"^\s*'((?:[^'\\\n]|\\.|'')*)'\s*$").captures(value.as_bytes());
    let Some(quoted) = quoted else { return value.to_owned() };
    let escapes = regex!(r"''|\\([0-7]{1,3}|.)");
    let plain = escapes.replace_all(&quoted[1], |escape: &Captures| match &escape[0][1..] {
        b"b" => vec![8],
        b"f" => vec![12],
        b"n" => vec![b'\n'],
        b"r" => vec![b'\r'],
        b"t" => vec![b'\t'],
        digits @ [b'0'..=b'7', ..] => {
            vec![digits.iter().fold(0, |byte: u8, digit| byte << 3 | (digit - b'0'))]
        }
        other => other.to_vec(),
    });
    String::from_utf8_lossy(&plain).into_owned()
}

/// The name as PostgreSQL compares it.
fn checked(name: &str, value: &str) -> Result<String, String> {
    let name = name.to_ascii_lowercase();
    if name.is_empty() || name.contains(|c: char| !c.is_ascii_alphanumeric() && !"_.".contains(c)) {
        Err(format!("`{name}` is not the name of a setting"))
    } else if RESERVED.contains(&&*name) {
        Err(format!("pgduel sets `{name}` itself"))
    } else if value.contains('\0') {
        Err(format!("the value of `{name}` holds a NUL character"))
    } else {
        Ok(name)
    }
}
