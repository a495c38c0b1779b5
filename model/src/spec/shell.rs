//! `shell`. A value that the shell could take for code reaches it in a variable, which is never parsed.

use super::node::{Names, Node};
use super::{SpecError, workload::Reader};
use crate::plan::Shell;
use regex::Regex;
use std::{collections::BTreeMap, sync::LazyLock};

static NAME: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\$\{\s*(\w+)\s*\}").expect("the pattern is valid"));

impl Reader<'_> {
    pub(super) fn shell(
        &mut self,
        node: Node,
        names: &Names,
        times: Option<u64>,
    ) -> Result<Shell, SpecError> {
        let (source, mut environment) = (node.string()?, BTreeMap::new());
        let (mut script, mut copied) = (String::new(), 0);
        for found in NAME.captures_iter(source) {
            let (whole, name) = (found.get_match(), &found[1]);
            let Some(value) =
                names.values.get(name).map(ToString::to_string).filter(|it| !is_plain(it))
            else {
                continue;
            };
            let quotes = quotes_needed(&source[..whole.start()]).filter(|_| !value.contains('\0'));
            let [open, close] = quotes.ok_or_else(|| {
                let message = format!("the value of `{name}` cannot be kept from being code here, after `<<`, `$((`, a backquote or a backslash. Assign it to a variable at the start.");
                node.error(message).of_values()
            })?;
            let variable = format!("PGDUEL_{name}");
            script +=
                &format!("{}{open}${{$}}{{{variable}}}{close}", &source[copied..whole.start()]);
            copied = whole.end();
            environment.insert(variable, value);
        }
        script += &source[copied..];
        let (script, first) = self.template_from(node, &script, names, times).map_err(|error| {
            error.with_hint("Write the shell's own variables without braces, as in $PGDATA.")
        })?;
        if first.trim().is_empty() || first.contains('\0') {
            return Err(node
                .error("`shell` must hold a command, and no NUL character")
                .of_values());
        }
        Ok(Shell { script, environment })
    }
}

fn is_plain(value: &str) -> bool {
    !value.is_empty() && value.chars().all(|c| c.is_ascii_alphanumeric() || "_.,:+@/-".contains(c))
}

/// What must stand around a variable after this text, for it to be one word. `None` where that is not sure.
fn quotes_needed(before: &str) -> Option<[&'static str; 2]> {
    let (mut open, mut previous) = (Vec::new(), ' ');
    let mut characters = before.char_indices();
    while let Some((at, c)) = characters.next() {
        match (open.last(), c) {
            (Some('\''), '\'') | (Some('"'), '"') | (Some('('), ')') | (Some('#'), '\n') => {
                _ = open.pop()
            }
            (Some('\'' | '#'), _) => {}
            (_, '\\') => _ = characters.next()?,
            _ if c == '`' || before[at..].starts_with("$((") => return None,
            (_, '(') if previous == '$' => open.push(c),
            (Some('"'), _) => {}
            _ if before[at..].starts_with("<<") => return None,
            (_, '\'' | '"' | '(') => open.push(c),
            (_, '#') if previous.is_whitespace() || previous == ';' => open.push(c),
            _ => {}
        }
        previous = c;
    }
    Some(match open.last() {
        Some('"') => ["", ""],
        Some('\'') => ["'\"", "\"'"],
        _ => ["\"", "\""],
    })
}
