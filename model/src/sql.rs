//! Splits a script into statements where psql would.

use regex::Regex;
use std::sync::LazyLock;

const END_OF_DATA: &str = "\\.";

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum SqlError {
    #[error("`{0}` is a psql command; only SQL is supported")]
    Backslash(String),
    #[error("the SQL ends inside {0}")]
    Unterminated(&'static str),
    #[error("the SQL holds a NUL character")]
    Nul,
    #[error("{0}")]
    Template(String),
}

/// The statements of a stage's or a step's scripts, for one value of `i`.
pub fn statements(scripts: &[crate::Template], counter: u64) -> Result<Vec<String>, SqlError> {
    let mut statements = Vec::new();
    for script in scripts {
        let text = script.render(counter).map_err(|error| SqlError::Template(error.to_string()))?;
        statements.extend(split(&text)?.into_iter().map(str::to_owned));
    }
    Ok(statements)
}

/// The settings that scripts or a program's arguments change by `SET` or `set_config`, as far as their text shows.
pub(crate) fn names_set<'a>(texts: impl IntoIterator<Item = &'a crate::Template>) -> Vec<String> {
    static SET: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"(?im)(?:^|;)\s*set\s+(?:(?:session|local)\s+)?"?([\w.]+)|\bset_config\s*\(\s*'([\w.]+)'"#)
            .expect("the pattern is valid")
    });
    // Their SET is a clause, which may stand on a line of its own.
    static OTHERS: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?i)--.*|(\b(?:update|alter|create)\b[^;]*?)\bset\b")
            .expect("the pattern is valid")
    });
    let all = texts.into_iter().filter_map(|text| text.render(1).ok());
    let all: Vec<_> = all.map(|text| OTHERS.replace_all(&text, "$1").into_owned()).collect();
    let found = all.iter().flat_map(|text| SET.captures_iter(text));
    found.filter_map(|it| Some(it.get(1).or(it.get(2))?.as_str().to_lowercase())).collect()
}

pub(crate) fn fills_pg_class(scripts: &[crate::Template]) -> bool {
    static INSERT: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(
            r#"(?i)\b(insert\s+into|copy)\s+("?pg_catalog"?\s*\.\s*)?"?pg_class\b"?(\s+to\b)?"#,
        )
        .expect("the pattern is valid")
    });
    let fills = |text: String| INSERT.captures_iter(&text).any(|found| found.get(3).is_none());
    scripts.iter().cloned().map(String::from).any(fills)
}

/// A statement from its first word on, without the comments before that.
pub fn code(mut statement: &str) -> &str {
    while !statement.is_empty()
        && let Ok((length, false)) = token(statement)
    {
        statement = &statement[length..];
    }
    statement
}

/// A statement's tokens, without space and comments.
pub fn tokens(mut statement: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let rest = Some(code(statement)).filter(|rest| !rest.is_empty())?;
        let first;
        (first, statement) = rest.split_at(token(rest).ok()?.0);
        Some(first)
    })
}

/// Whether a statement's first token is one of these.
pub fn starts_with(statement: &str, words: &[&str]) -> bool {
    tokens(statement).next().is_some_and(|first| is_among(first, words))
}

fn is_among(token: &str, words: &[&str]) -> bool {
    words.iter().any(|word| token.eq_ignore_ascii_case(word))
}

/// Whether it is a query, whose text shows nothing that a later one could depend on.
pub fn only_reads(statement: &str) -> bool {
    let all: Vec<_> = tokens(statement).collect();
    let changes = |pair: &[&str]| {
        is_among(pair[1], &["into", "set_config", "setseed", "setval"])
            || ["(", ")"].contains(&pair[0]) && is_among(pair[1], &["update", "delete"])
    };
    starts_with(statement, &["select", "with", "table", "values", "("])
        && !all.windows(2).any(changes)
}

/// What EXPLAIN may take of a statement, as far as its start shows: all of it, or the query of a COPY.
pub fn planned_part(statement: &str) -> Option<&str> {
    static PLANNED: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?is)^(\(|(select|with|table|values|insert|update|delete|merge|execute|declare|refresh)\b|create\s+(\w+\s+){0,2}?(table|materialized)\s[^(]*\bas\b)")
            .expect("the pattern is valid")
    });
    if PLANNED.is_match(code(statement)) { Some(statement) } else { query_of_copy(statement) }
}

fn after_copy(statement: &str) -> Option<&str> {
    let (word, rest) = code(statement).split_at_checked(4)?;
    word.eq_ignore_ascii_case("copy").then_some(rest)
}

fn query_of_copy(statement: &str) -> Option<&str> {
    let rest = code(after_copy(statement)?).strip_prefix('(')?;
    let (mut nesting, mut at) = (Nesting::default(), 0);
    while at < rest.len() {
        let text = &rest[at..at + token(&rest[at..]).ok()?.0];
        if text == ")" && nesting.is_top() {
            return Some(&rest[..at]);
        }
        nesting.see(text);
        at += text.len();
    }
    None
}

/// Where a COPY names the client as its other end, and whether it sends rows there.
pub fn copy_with_client(statement: &str) -> Option<(std::ops::Range<usize>, bool)> {
    let mut at = statement.len() - after_copy(statement)?.len();
    let (mut nesting, mut sends) = (Nesting::default(), None);
    while at < statement.len() {
        let (length, counts) = token(&statement[at..]).ok()?;
        let word = statement[at..at + length].to_ascii_lowercase();
        nesting.see(&word);
        match (sends, &*word) {
            _ if !counts || !nesting.is_top() => {}
            (None, "to" | "from") => sends = Some(word == "to"),
            (None, _) => {}
            (Some(sends), "stdin" | "stdout") => return Some((at..at + length, sends)),
            (Some(_), _) => return None,
        }
        at += length;
    }
    None
}

/// A `COPY FROM STDIN` that brings its rows, as in psql: the command, and the rows.
pub fn inline_data(statement: &str) -> Option<(&str, &str)> {
    let mut at = copy_with_client(statement).filter(|(_, sends)| !sends)?.0.end;
    while !statement[at..].starts_with(';') {
        at += Some(&statement[at..])
            .filter(|rest| !rest.is_empty())
            .and_then(|rest| token(rest).ok())?
            .0;
    }
    let (_, rows) = statement[at..].split_once('\n')?;
    Some((&statement[..at], rows.strip_suffix(END_OF_DATA)?))
}

/// From the semicolon of a `COPY FROM STDIN` to the end of its rows.
fn length_of_data(statement: &str, rest: &str) -> Option<usize> {
    copy_with_client(statement).filter(|(_, sends)| !sends)?;
    let mut ends = rest.match_indices("\n\\.").map(|(at, mark)| at + mark.len());
    ends.find(|end| rest[*end..].is_empty() || rest[*end..].starts_with('\n'))
}

/// Whether a setup's file holds what only psql understands.
pub fn needs_psql(script: &str) -> bool {
    let takes_rows =
        |statement: &&str| copy_with_client(statement).is_some_and(|(_, sends)| !sends);
    split(script).map_or_else(
        |error| matches!(error, SqlError::Backslash(_)),
        |all| all.iter().any(takes_rows),
    )
}

/// The statements of a script, without their semicolons. A `COPY FROM STDIN` keeps its rows. As in psql, only the `--` comments before a
/// statement are dropped, for others may be hints.
pub(crate) fn split(script: &str) -> Result<Vec<&str>, SqlError> {
    if script.contains('\0') {
        return Err(SqlError::Nul);
    }
    let mut statements = Vec::new();
    let mut nesting = Nesting::default();
    let (mut start, mut has_code) = (None, false);
    let mut at = 0;
    while at < script.len() {
        let (length, counts) = token(&script[at..])?;
        let text = &script[at..at + length];
        if text == ";" && nesting.is_top() {
            let rows = start.and_then(|start| length_of_data(&script[start..at], &script[at..]));
            // The line's end stands in for the semicolon.
            at += rows.unwrap_or(0);
            statements
                .extend(start.filter(|_| has_code).map(|start| script[start..at].trim_ascii_end()));
            (nesting, start, has_code) = (Nesting::default(), None, false);
        } else if counts || text.starts_with("/*") {
            nesting.see(text);
            start.get_or_insert(at);
            has_code |= counts;
        }
        at += length;
    }
    statements.extend(start.filter(|_| has_code).map(|start| script[start..].trim_ascii_end()));
    Ok(statements)
}

/// Tracks the parentheses and `BEGIN ATOMIC` bodies within which a semicolon ends nothing.
#[derive(Default)]
struct Nesting {
    parentheses: usize,
    blocks: usize,
    first_words: Vec<String>,
}

impl Nesting {
    fn is_top(&self) -> bool {
        self.parentheses == 0 && self.blocks == 0
    }

    fn see(&mut self, token: &str) {
        match token {
            "(" => self.parentheses += 1,
            ")" => self.parentheses = self.parentheses.saturating_sub(1),
            _ if token.starts_with(starts_word) => self.see_word(token.to_ascii_lowercase()),
            _ => {}
        }
    }

    fn see_word(&mut self, word: String) {
        if self.parentheses == 0 && self.creates_routine() {
            match &*word {
                "begin" => self.blocks += 1,
                "case" if self.blocks > 0 => self.blocks += 1,
                "end" => self.blocks = self.blocks.saturating_sub(1),
                _ => {}
            }
        }
        if self.first_words.len() < 4 {
            self.first_words.push(word);
        }
    }

    fn creates_routine(&self) -> bool {
        let word = |index: usize| self.first_words.get(index).map_or("", String::as_str);
        let kind = if (word(1), word(2)) == ("or", "replace") { word(3) } else { word(1) };
        word(0) == "create" && matches!(kind, "function" | "procedure")
    }
}

fn starts_word(c: char) -> bool {
    c.is_ascii_alphabetic() || c == '_' || !c.is_ascii()
}

fn continues_tag(c: char) -> bool {
    starts_word(c) || c.is_ascii_digit()
}

/// The length of the first token, and whether it is more than space or a comment.
fn token(text: &str) -> Result<(usize, bool), SqlError> {
    let until = |stop: &dyn Fn(char) -> bool| text.find(stop).unwrap_or(text.len());
    Ok(match text.as_bytes() {
        [b'-', b'-', ..] => (until(&|c| c == '\n' || c == '\r'), false),
        [b'/', b'*', ..] => (block_comment(text.as_bytes())?, false),
        [b'e' | b'E', b'\'', ..] => (1 + quoted(&text.as_bytes()[1..], true)?, true),
        [b'\'' | b'"', ..] => (quoted(text.as_bytes(), false)?, true),
        [b'$', ..] => (dollar_quoted(text)?, true),
        [b'\\', ..] => return Err(SqlError::Backslash(text[..until(&char::is_whitespace)].into())),
        _ if text.starts_with(starts_word) => (until(&|c| !continues_tag(c) && c != '$'), true),
        _ => (1, !text.starts_with(char::is_whitespace)),
    })
}

fn block_comment(text: &[u8]) -> Result<usize, SqlError> {
    let (mut at, mut depth) = (2, 1);
    while depth > 0 {
        match text.get(at..at + 2).ok_or(SqlError::Unterminated("a comment"))? {
            b"/*" => (at, depth) = (at + 2, depth + 1),
            b"*/" => (at, depth) = (at + 2, depth - 1),
            _ => at += 1,
        }
    }
    Ok(at)
}

fn quoted(text: &[u8], backslash_escapes: bool) -> Result<usize, SqlError> {
    let quote = text[0];
    let mut at = 1;
    loop {
        match *text.get(at).ok_or(SqlError::Unterminated("quotes"))? {
            b'\\' if backslash_escapes => at += 2,
            byte if byte == quote && text.get(at + 1) == Some(&quote) => at += 2,
            byte if byte == quote => return Ok(at + 1),
            _ => at += 1,
        }
    }
}

fn dollar_quoted(text: &str) -> Result<usize, SqlError> {
    let name = text[1..].find(|c| !continues_tag(c)).unwrap_or(text.len() - 1);
    if !text[1 + name..].starts_with('$') || text[1..].starts_with(|c: char| c.is_ascii_digit()) {
        return Ok(1);
    }
    let (tag, body) = text.split_at(name + 2);
    let length = body.find(tag).ok_or(SqlError::Unterminated("dollar quotes"))?;
    Ok(length + 2 * tag.len())
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::{prelude::*, test_runner::RngSeed};

    const WHOLE: [&str; 11] = [
        "/*+ SeqScan(t) */ SELECT 1 /* tag; */",
        "SELECT ';', 'it''s;', \"a;b\"",
        r"SELECT E'\';', '\'",
        "DO $$BEGIN PERFORM 1; END$$",
        "SELECT $a$ $$; $b$ $a$, $1, a$b$",
        "SELECT /* ; /* nested; */ ; */ 1",
        "SELECT -- ; '\n 1",
        "CREATE RULE r AS ON INSERT TO t DO (SELECT 1; SELECT 2)",
        "CREATE OR REPLACE FUNCTION f() RETURNS int BEGIN ATOMIC SELECT CASE WHEN true THEN 1 END; END",
        "BEGIN",
        "SELECT 'é' AS größe",
    ];

    #[test]
    fn copy_keeps_its_rows_whatever_they_hold() {
        let statements = split(
            "COPY t FROM stdin (DELIMITER ';'); \n1;it's\n\\N;--\n\\.\nCOPY t FROM stdin;\n\\.",
        )
        .unwrap();
        let parts: Vec<_> = statements.into_iter().map(|it| inline_data(it).unwrap()).collect();
        assert_eq!(
            parts,
            [("COPY t FROM stdin (DELIMITER ';')", "1;it's\n\\N;--\n"), ("COPY t FROM stdin", "")]
        );
    }

    #[test]
    fn only_the_query_of_a_copy_is_planned() {
        let all = [
            "TABLE t",
            "copy /* c */ (SELECT f(')')) TO STDOUT (HEADER)",
            "COPY t (a) TO STDOUT",
            "COPY (TABLE t",
        ];
        assert_eq!(all.map(planned_part), [Some("TABLE t"), Some("SELECT f(')')"), None, None]);
    }

    #[test]
    fn what_cannot_be_sent_is_named() {
        assert_eq!(split("\\timing on"), Err(SqlError::Backslash("\\timing".into())));
        assert_eq!(split("SELECT 'a"), Err(SqlError::Unterminated("quotes")));
        assert_eq!(split("DO $x$ a $$"), Err(SqlError::Unterminated("dollar quotes")));
        assert_eq!(split("/* /* */"), Err(SqlError::Unterminated("a comment")));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn joined_statements_come_apart_again(
            statements in prop::collection::vec(prop::sample::select(&WHOLE[..]), 0..6),
            separator in prop::sample::select(vec![";", " ;\r\n", ";; -- note;\n", "; /* ; */;"]),
        ) {
            let script = statements.join(separator);
            prop_assert_eq!(split(&script).unwrap(), statements);
        }
    }
}
