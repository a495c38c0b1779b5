//! `shell`. A value that the shell could take for code reaches it in a variable, which is never parsed.

use super::node::{Names, Node};
use super::{Result, workload::Reader};
use crate::plan::Shell;
use regex::regex;
use std::collections::BTreeMap;

impl Reader<'_> {
    pub(super) fn shell(&mut self, node: Node, names: &Names, times: Option<u64>) -> Result<Shell> {
        let (source, mut environment) = (node.string()?, BTreeMap::new());
        let (mut script, mut copied) = (String::new(), 0);
        for found in regex!(r"\$\{\s*(\w+)\s*\}").captures_iter(source) {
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

/// What a place in a script is within.
#[derive(Clone, Copy, PartialEq)]
enum Within {
    SingleQuotes,
    DoubleQuotes,
    Parentheses,
    Substitution,
    /// `${...}`
    Braces,
    Comment,
    /// Its patterns end with a `)` that closes nothing.
    Case,
}

/// After these, as after `;`, a command starts.
const LEADING_WORDS: [&str; 9] = ["if", "then", "elif", "else", "while", "until", "do", "!", "{"];

/// What must stand around a variable after this text, for it to be one word. `None` where that is not sure.
fn quotes_needed(before: &str) -> Option<[&'static str; 2]> {
    use Within::*;
    // The variable is the next word, or the rest of this one.
    let script = before.replace("${$}", "$") + "x";
    let (mut open, mut rest) = (Vec::new(), &script[..]);
    let (mut starts_word, mut starts_command) = (true, true);
    let is_break = |c: char| c.is_ascii_whitespace() || ";&|()<>".contains(c);
    while let Some(c) = rest.chars().next() {
        let (mut length, mut is_operator) = (c.len_utf8(), false);
        match (open.last(), c) {
            (Some(SingleQuotes), '\'') | (Some(DoubleQuotes), '"') | (Some(Braces), '}') => {
                _ = open.pop()
            }
            (Some(Comment), '\n') => is_operator = open.pop().is_some(),
            (Some(SingleQuotes | Comment), _) => {}
            (_, '\\') if rest.len() == 2 => return None,
            (_, '\\') if rest.starts_with("\\\n") => {
                rest = &rest[2..];
                continue;
            }
            (_, '\\') => length += rest[1..].chars().next()?.len_utf8(),
            _ if c == '`' || rest.starts_with("$((") => return None,
            _ if rest.starts_with("$(") => {
                open.push(Substitution);
                (length, is_operator) = (2, true);
            }
            _ if rest.starts_with("${") => open.push(Braces),
            (Some(DoubleQuotes), _) => {}
            (Some(Braces), '\'')
                if open.iter().rfind(|it| **it != Braces) == Some(&DoubleQuotes) => {}
            (_, '\'') => open.push(SingleQuotes),
            (_, '"') => open.push(DoubleQuotes),
            (Some(Braces), _) => {}
            _ if rest.starts_with("<<") => return None,
            (_, ' ' | '\t') => {
                (rest, starts_word) = (&rest[1..], true);
                continue;
            }
            (_, '#') if starts_word => open.push(Comment),
            (Some(Substitution), ')') => _ = open.pop(),
            (Some(Parentheses), ')') => is_operator = open.pop().is_some(),
            (_, '(') => {
                open.push(Parentheses);
                is_operator = true;
            }
            (_, ';' | '&' | '|' | ')' | '\n') => is_operator = true,
            (inner, _) if starts_word && starts_command => {
                let (word, after) = rest.split_at(rest.find(is_break).unwrap_or(rest.len()));
                let is_pattern = after.trim_start().starts_with([')', '|']);
                if word == "case" && !is_pattern {
                    open.push(Case);
                } else if word == "esac" && inner == Some(&Case) {
                    open.pop();
                } else if LEADING_WORDS.contains(&word) {
                    (length, is_operator) = (word.len(), true);
                }
            }
            (Some(Case), _) if starts_word && rest.starts_with("in esac") => {
                (length, is_operator) = (2, true);
            }
            _ => {}
        }
        (rest, starts_word, starts_command) = (&rest[length..], is_operator, is_operator);
    }
    Some(match open.last() {
        Some(DoubleQuotes) => ["", ""],
        Some(SingleQuotes) => ["'\"", "\"'"],
        _ => ["\"", "\""],
    })
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    #[test]
    fn value_is_one_word_wherever_it_stands() {
        const VALUE: &str = "a  b *";
        for script in [
            r#"printf '[%s]' "$(case a in a) printf %s @;; esac)""#,
            r#"printf '[%s]' "$(case a in b) ;; (c|case) ;; *) printf %s "@";; esac)""#,
            r#"printf '[%s]' "$(if true; then case a in a) printf %s '@';; esac; fi)""#,
            r#"printf '[%s]' "$(case a in a) case b in b) true; esac;; esac)@""#,
            r#"printf '[%s]' "$(case a in esac)@""#,
            "printf '[%s]' \"$(\ncase a in # it's (odd\n a) printf %s @\nesac\n)\"",
            r#"printf '[%s]' "$(case @ in 'a  b *') printf %s @; esac)""#,
            r#"printf '[%s]' "$(: case a in a)@""#,
            r#"printf '[%s]' "$(: $(true) case a)@""#,
            r#"printf '[%s]' "$( (true); printf %s @)""#,
            r#"printf '[%s]' "${$}(printf %s @)""#,
            r#"printf '[%s]' "${$}{unset:-"@"}""#,
            r#": "${$}{unset:-it's}"; printf '[%s]' ${$}{unset:-@}"#,
            "true &&# it's\nprintf '[%s]' @",
        ] {
            let mut filled = String::new();
            for (at, c) in script.char_indices() {
                match (c, super::quotes_needed(&script[..at])) {
                    ('@', Some([open, close])) => filled += &format!("{open}${{v}}{close}"),
                    _ => filled.push(c),
                }
            }
            let mut shell = Command::new("/bin/sh");
            let output = shell.args(["-c", &filled.replace("${$}", "$")]).env("v", VALUE).output();
            assert_eq!(
                String::from_utf8_lossy(&output.unwrap().stdout),
                format!("[{VALUE}]"),
                "{filled}"
            );
        }
    }
}
