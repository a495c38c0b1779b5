//! Finds a password by the words before it, in SQL, a connection string or a shell, however these are nested.

use regex::Regex;
use std::{ops::Range, sync::LazyLock};

/// How the name of a secret ends.
const NAME: &str =
    "pass(?:word|wd|phrase(?:_command)?)|pwd|secret|(?:secret|access|api)[_-]?key|_token";

static IS_NAME: LazyLock<Regex> = LazyLock::new(|| pattern(&format!("(?:{NAME})$")));

/// All that comes before a value. Only with the group `bare` can that do without quotes.
static LEAD: LazyLock<Regex> = LazyLock::new(|| {
    let gap = r"(?:\s|/\*(?su:.)*?\*/|\s--\s(?u:.)*\n)*";
    let assignment = r"(?<bare>(?::=|=>|=)[ \t]*(?:'\s*\|\|)?)";
    pattern(&format!(
        r#"(?:{NAME})\b(?:\\?"|'\s*,|'\s*:)?{gap}(?:{assignment}|to\b|:)?{gap}|(?<other>authorization:\s*\w+ +|curl\s(?u:.)*?(?:-u *|--user[ =])["']?[\w.@-]+:|[\w.*-]:(?:\d{{4,5}}|\*):[\w*-]+:[\w*-]+:)"#
    ))
});

/// A quote as it is written within up to two other strings, or a dollar quote.
static OPENING: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#"^(?:[en]|u&)?('\\''|'"'"'|\\*"|\\'|''''|''|'|\$\w*\$)"#));

/// Of a value without quotes: a space, or the end of the string that it stands in.
static BARE_END: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#"[;,)]*(?:\s|$)|\\?['"`]+(?:[\s,;:)\]}|]|$)"#));

/// Where a message has cut a statement short.
static CUT: LazyLock<Regex> = LazyLock::new(|| pattern(r"\.\.\.(?:`|\n|$)"));

/// psql quotes only the part of a line that is near an error, perhaps from within `PASSWORD '...'`.
static EXCERPT: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"LINE \d+: \.\.\.(?:(?:assword|ssword|sword|word|ord|rd|d)? ?'((?u:[^'\s][^'\n]*))|((?u:[^'\s]+))')",
    )
});

fn pattern(text: &str) -> Regex {
    Regex::new(&format!("(?i-u){text}")).expect("the pattern is valid")
}

/// Whether a param or a setting of this name holds a secret.
pub(super) fn is_name(name: &str) -> bool {
    IS_NAME.is_match(name)
}

/// In order, and without their quotes.
pub(super) fn find(text: &str) -> Vec<Range<usize>> {
    let excerpts =
        text.contains("LINE ").then(|| EXCERPT.captures_iter(text)).into_iter().flatten();
    let mut found: Vec<_> =
        excerpts.filter_map(|it| Some(it.get(1).or(it.get(2))?.range())).collect();
    let mut from = 0;
    while let Some(lead) = LEAD.captures_at(text, from) {
        let (start, rest) = (lead.get_match().end(), &text[lead.get_match().end()..]);
        let may_be_bare = lead.name("bare").or(lead.name("other")).is_some();
        let value = match OPENING.captures(rest) {
            Some(opening) if lead.name("other").is_none() => {
                let is_apart = !text[..start].ends_with(|c: char| c.is_ascii_alphabetic());
                quoted(rest, opening.get_match().end(), &opening[1], is_apart)
            }
            _ if may_be_bare => 0..bare_length(rest),
            _ => 0..0,
        };
        from = start + value.end;
        found.extend((!value.is_empty()).then_some(start + value.start..from));
    }
    found.sort_by_key(|range| range.start);
    found.dedup_by(|later, earlier| {
        let overlaps = later.start < earlier.end;
        earlier.end = if overlaps { earlier.end.max(later.end) } else { earlier.end };
        overlaps
    });
    found
}

/// In doubt it takes too much. `is_apart` is false if the quote touches the name, and so may end a string.
fn quoted(text: &str, start: usize, quote: &str, is_apart: bool) -> Range<usize> {
    let is_followed_by_break =
        text[start..].chars().next().is_none_or(|c| c.is_whitespace() || ",;:)]}`".contains(c));
    if is_followed_by_break && (!is_apart || quote.starts_with("''")) {
        return 0..0;
    }
    let (is_dollar, mut end) = (quote.starts_with('$'), start);
    while let Some(c) = text[end..].chars().next() {
        let rest = &text[end..];
        end += match rest.strip_prefix(quote) {
            Some(after) if after.starts_with(quote) && !is_dollar => 2 * quote.len(),
            Some(_) => break,
            None if rest.starts_with("...") && CUT.find(rest).is_some_and(|it| it.start() == 0) => {
                break;
            }
            None if c == '\\' && !is_dollar => {
                1 + rest[1..].chars().next().map_or(0, char::len_utf8)
            }
            None => c.len_utf8(),
        };
    }
    start..end
}

fn bare_length(text: &str) -> usize {
    let mut ends = BARE_END.find_iter(text).map(|end| end.start());
    ends.find(|end| !(text[..*end].ends_with('\\') && text[*end..].starts_with(' ')))
        .unwrap_or(text.len())
}
