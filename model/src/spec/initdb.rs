//! `[fixture] initdb` and `locale`.

use super::node::{Names, Node, Table};
use super::{Overrides, Result, SpecError};

/// These place the cluster and say who may connect, or make initdb do something else.
const RESERVED: [&str; 13] = [
    "--pgdata",
    "--waldir",
    "--xlogdir",
    "--username",
    "--auth",
    "--auth-local",
    "--auth-host",
    "--pwprompt",
    "--pwfile",
    "--show",
    "--sync-only",
    "--help",
    "--version",
];
const RESERVED_LETTERS: [char; 9] = ['D', 'X', 'U', 'A', 'W', 's', 'S', 'V', '?'];

pub(super) fn read(fixture: &Table, constants: &Names) -> Result<Vec<String>> {
    let option = |node: Node| {
        let word = node.text(constants)?;
        let name = word.split('=').next().unwrap_or_default();
        let is_reserved = RESERVED.contains(&name)
            || word.strip_prefix('-').is_some_and(|rest| rest.starts_with(RESERVED_LETTERS));
        if is_reserved {
            Err(node.error(format!("pgduel needs initdb without {name}")))
        } else if name.starts_with('-') && name.contains(' ') {
            Err(node.error("give each option of initdb, and each value, as an item of its own"))
        } else {
            Ok(word)
        }
    };
    fixture.get("initdb").map(Node::items).unwrap_or_default().into_iter().map(option).collect()
}

/// Whether options of initdb name a locale or an encoding, which then beat a dump's.
pub fn chooses_locale(options: &[String]) -> bool {
    let starts = ["--locale", "--no-locale", "--lc-c", "--icu-", "--builtin-", "--encoding", "-E"];
    options.iter().any(|option| starts.iter().any(|start| option.starts_with(start)))
}

pub(super) fn locale(
    fixture: &Table,
    overrides: &Overrides,
    constants: &Names,
) -> Result<Option<String>> {
    let own = fixture.read("locale", |node| node.text(constants))?;
    let Some(locale) = overrides.locale.clone().or(own) else { return Ok(None) };
    let (provider, name) = locale.split_once(':').unwrap_or(("libc", &locale));
    let is_known = ["libc", "icu", "builtin"].contains(&provider);
    if !is_known || name.is_empty() || name.contains(char::is_control) {
        Err(SpecError::new(format!(
            "`{locale}` is no locale. Write one such as en_US.UTF-8, icu:en-US or builtin:C.UTF-8."
        )))
    } else if chooses_locale(&read(fixture, constants)?) {
        Err(SpecError::new("the locale is given twice, since `initdb` names one or an encoding"))
    } else {
        Ok(Some(locale))
    }
}
