//! The one tokenizer for SQL. It splits a script where psql would, and tells what a statement's words show.

const END_OF_DATA: &str = "\\.";

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum SqlError {
    #[error("`{0}` is a psql command; only SQL is supported")]
    Backslash(String),
    /// With the text that has begun it.
    #[error("the SQL ends inside {0}")]
    Unterminated(&'static str, String),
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

/// The tokens of any text that holds SQL, in lower case. What is quoted counts too, without its quotes,
/// since a function's body or a shell's argument may be SQL.
pub fn words(text: &str) -> Vec<String> {
    let (mut words, mut texts) = (Vec::new(), vec![text]);
    while let Some(text) = texts.pop().map(code) {
        let Some(first) = text.chars().next() else { continue };
        let (own, rest) = text.split_at(token(text).map_or(first.len_utf8(), |(length, _)| length));
        texts.push(rest);
        match own.find(['\'', '"', '$']).filter(|_| own.len() > 1 && !own.ends_with(continues_tag))
        {
            Some(0) if first == '$' => {
                let tag = own[1..].find('$').map_or(1, |at| at + 2);
                texts.push(&own[tag..own.len() - tag]);
            }
            Some(at) if !own.ends_with('$') => texts.push(&own[at + 1..own.len() - 1]),
            _ => words.push(own.to_lowercase()),
        }
    }
    words
}

/// What has begun the quote or the comment within which a text ends, if it ends in one.
pub fn left_open(mut text: &str) -> String {
    while !text.is_empty() {
        text = match token(text) {
            Ok((length, _)) if length == text.len() && text.starts_with("--") => {
                return "-- ".into();
            }
            Ok((length, _)) => &text[length..],
            Err(SqlError::Unterminated(_, opening)) => return opening,
            Err(_) => &text[1..],
        };
    }
    String::new()
}

/// The settings that scripts or a program's arguments change by `SET` or `set_config`, as far as their text shows.
pub(crate) fn names_set<'a>(texts: impl IntoIterator<Item = &'a crate::Template>) -> Vec<String> {
    texts
        .into_iter()
        .filter_map(|text| text.render(1).ok())
        .flat_map(|text| names_set_in(&text))
        .collect()
}

pub fn names_set_in(text: &str) -> Vec<String> {
    let (words, mut names, mut is_clause) = (words(text), Vec::new(), false);
    let words: Vec<_> = words.iter().map(String::as_str).collect();
    for at in 0..words.len() {
        is_clause =
            words[at] != ";" && (is_clause || ["update", "alter", "create"].contains(&words[at]));
        let name = match &words[at..] {
            ["set", ..] if is_clause || words[..at].ends_with(&["\\"]) => continue,
            ["set", "session" | "local", name @ ..]
            | ["set", name @ ..]
            | ["set_config", "(", name @ ..] => name,
            _ => continue,
        };
        let dots = name.iter().skip(1).step_by(2).take_while(|it| **it == ".").count();
        names.extend(
            name.get(..=2 * dots).filter(|it| it[0].starts_with(starts_word)).map(<[_]>::concat),
        );
    }
    names
}

/// As SQL literals.
pub fn modules_loaded(text: &str) -> Vec<String> {
    let all: Vec<_> = [";"].into_iter().chain(tokens(text)).collect();
    let is_load =
        |it: &&[&str]| it[0] == ";" && is_among(it[1], &["load"]) && it[2].ends_with(['\'', '$']);
    all.windows(3).filter(is_load).map(|it| it[2].to_owned()).collect()
}

pub(crate) fn fills_pg_class(statement: &str) -> bool {
    let words: Vec<_> =
        words(statement).into_iter().filter(|it| it != "pg_catalog" && it != ".").collect();
    let fills = |at: usize| {
        ["into", "copy"].contains(&&*words[at - 1]) && words.get(at + 1).is_none_or(|it| it != "to")
    };
    (1..words.len()).any(|at| words[at] == "pg_class" && fills(at))
}

/// Whether it creates an object of one of these kinds, whatever words qualify that.
pub fn creates(statement: &str, kinds: &[&str]) -> bool {
    starts_with(statement, &["create"])
        && tokens(statement).skip(1).take(3).any(|it| is_among(it, kinds))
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
pub fn tokens(statement: &str) -> impl Iterator<Item = &str> {
    tokens_from(statement, 0).map(|(_, token)| token)
}

/// The same from some byte on, each with the byte at which it starts.
fn tokens_from(text: &str, mut end: usize) -> impl Iterator<Item = (usize, &str)> {
    std::iter::from_fn(move || {
        let rest = Some(code(&text[end..])).filter(|rest| !rest.is_empty())?;
        let start = text.len() - rest.len();
        end = start + token(rest).ok()?.0;
        Some((start, &text[start..end]))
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
    const PLANNED: &str =
        "( select with table values insert update delete merge execute declare refresh";
    let mut head = tokens(statement).take_while(|it| *it != "(");
    let is_planned = starts_with(statement, &Vec::from_iter(PLANNED.split(' ')))
        || creates(statement, &["table", "materialized"]) && head.any(|it| is_among(it, &["as"]));
    if is_planned { Some(statement) } else { query_of_copy(statement) }
}

fn after_copy(statement: &str) -> Option<&str> {
    let (word, rest) = code(statement).split_at_checked(4)?;
    word.eq_ignore_ascii_case("copy").then_some(rest)
}

fn query_of_copy(statement: &str) -> Option<&str> {
    let rest = code(after_copy(statement)?).strip_prefix('(')?;
    let mut nesting = Nesting::default();
    for (at, text) in tokens_from(rest, 0) {
        if text == ")" && nesting.is_top() {
            return Some(&rest[..at]);
        }
        nesting.see(text);
    }
    None
}

/// Where a COPY names the client as its other end, and whether it sends rows there.
pub fn copy_with_client(statement: &str) -> Option<(std::ops::Range<usize>, bool)> {
    let start = statement.len() - after_copy(statement)?.len();
    let (mut nesting, mut sends) = (Nesting::default(), None);
    for (at, word) in tokens_from(statement, start) {
        let word = word.to_ascii_lowercase();
        nesting.see(&word);
        match (sends, &*word) {
            _ if !nesting.is_top() => {}
            (None, "to" | "from") => sends = Some(word == "to"),
            (None, _) => {}
            (Some(sends), "stdin" | "stdout") => return Some((at..at + word.len(), sends)),
            (Some(_), _) => return None,
        }
    }
    None
}

/// A `COPY FROM STDIN` that brings its rows, as in psql: the command, and the rows.
pub fn inline_data(statement: &str) -> Option<(&str, &str)> {
    let end = copy_with_client(statement).filter(|(_, sends)| !sends)?.0.end;
    let (at, _) = tokens_from(statement, end).find(|(_, token)| *token == ";")?;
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
pub fn split(script: &str) -> Result<Vec<&str>, SqlError> {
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
        match text
            .get(at..at + 2)
            .ok_or_else(|| SqlError::Unterminated("a comment", "/* ".repeat(depth)))?
        {
            b"/*" => (at, depth) = (at + 2, depth + 1),
            b"*/" => (at, depth) = (at + 2, depth - 1),
            _ => at += 1,
        }
    }
    Ok(at)
}

fn quoted(text: &[u8], backslash_escapes: bool) -> Result<usize, SqlError> {
    let quote = text[0];
    let opening = || format!("{}{} ", if backslash_escapes { "E" } else { "" }, char::from(quote));
    let mut at = 1;
    loop {
        match *text.get(at).ok_or_else(|| SqlError::Unterminated("quotes", opening()))? {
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
    let length =
        body.find(tag).ok_or_else(|| SqlError::Unterminated("dollar quotes", format!("{tag} ")))?;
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
    fn settings_are_found_wherever_sql_can_stand() {
        for (text, expected) in [
            (
                "SET a = 1; set LOCAL \"b.c\" TO 2; -- SET no\nSELECT set_config('d.e', '', false)",
                "a b.c d.e",
            ),
            ("UPDATE t\nSET no = 1; ALTER ROLE r SET no = 1; DO $x$BEGIN SET a = 1; END$x$", "a"),
            ("\\set no random(1, 9)\nSET a = :no", "a"),
            ("set -e; echo it's; psql -c \"SET a = 1\"", "a"),
        ] {
            assert_eq!(names_set_in(text).join(" "), expected, "{text}");
        }
    }

    #[test]
    fn what_cannot_be_sent_is_named() {
        assert_eq!(split("\\timing on"), Err(SqlError::Backslash("\\timing".into())));
        assert_eq!(split("SELECT 'a"), Err(SqlError::Unterminated("quotes", "' ".into())));
        assert_eq!(
            split("DO $x$ a $$"),
            Err(SqlError::Unterminated("dollar quotes", "$x$ ".into()))
        );
        assert_eq!(split("/* /* */"), Err(SqlError::Unterminated("a comment", "/* ".into())));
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
