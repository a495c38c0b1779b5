//! `[fixture] initdb`.

use super::SpecError;
use super::node::{Names, Node, Table};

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

pub(super) fn read(fixture: &Table, constants: &Names) -> Result<Vec<String>, SpecError> {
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
