//! The files that a psql script names.

use regex::bytes::Regex;
use std::{ops::Range, sync::LazyLock};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Usage {
    /// `\i`, from the folder where psql runs.
    Script,
    /// `\ir`, from the folder of the script that names it.
    RelativeScript,
    /// `\copy ... FROM`
    Rows,
    /// The script writes it, and may read it back.
    Output,
}

#[derive(Debug, PartialEq)]
pub struct Reference {
    pub usage: Usage,
    pub path: String,
    /// For a script, with its command.
    span: Range<usize>,
}

static FORMS: LazyLock<[(Usage, Regex); 5]> = LazyLock::new(|| {
    let table = r#"^\s*\\copy\s+(?:"[^"]*"|[^\s("])+\s*(?:\([^)]*\))?\s*"#;
    [
        (Usage::Script, r"^\s*(?<span>\\i(?:nclude)?\s+PATH)".to_owned()),
        (Usage::RelativeScript, r"^\s*(?<span>\\(?:ir|include_relative)\s+PATH)".into()),
        (Usage::Rows, format!(r"{table}\bfrom\b\s*(?<span>PATH)")),
        (Usage::Output, r"^\s*\\copy\b.*\bto\s+(?<span>PATH)".into()),
        (Usage::Output, r"\\(?:o|out|g|w|write)\s+(?<span>PATH)".into()),
    ]
    .map(|(usage, form)| {
        let form = form.replace("PATH", r"(?:'(?<quoted>(?:[^']|'')*)'|(?<bare>[^\s;']+))");
        (usage, Regex::new(&format!("(?i-u){form}")).expect("the pattern is valid"))
    })
});

impl Reference {
    pub fn within(line: &[u8]) -> Option<Self> {
        let mut forms = FORMS.iter().filter(|_| line.contains(&b'\\'));
        let (usage, found) =
            forms.find_map(|(usage, form)| Some((*usage, form.captures(line)?)))?;
        let path = str::from_utf8(found.name("quoted").or(found.name("bare"))?.as_bytes()).ok()?;
        let is_keyword = found.name("bare").is_some()
            && ["stdin", "pstdin", "program"].iter().any(|word| path.eq_ignore_ascii_case(word));
        let span = found.name("span")?.range();
        (!is_keyword).then(|| Self { usage, path: path.replace("''", "'"), span })
    }

    /// Makes its line name another file.
    pub fn redirect(&self, line: &mut Vec<u8>, path: &str) {
        let path = path.replace('\'', "''");
        let words = match self.usage {
            Usage::Rows => format!(" '{path}' "),
            _ => format!("\\i '{}' ", path.replace('\\', r"\\")),
        };
        line.splice(self.span.clone(), words.into_bytes());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn files_are_found_however_they_are_written() {
        for (line, expected) in [
            (r"\i a.sql;", Some((Usage::Script, "a.sql"))),
            (r"  \ir '../it''s a.sql'", Some((Usage::RelativeScript, "../it's a.sql"))),
            (r#"\COPY s."a b"(x, y) FROM'd/t.csv' CSV"#, Some((Usage::Rows, "d/t.csv"))),
            (r"\copy t from t.csv;", Some((Usage::Rows, "t.csv"))),
            (r"\copy (SELECT * FROM t) TO out.csv", Some((Usage::Output, "out.csv"))),
            (r"SELECT 1 \g made.sql", Some((Usage::Output, "made.sql"))),
            (r"\copy t FROM PROGRAM 'cat t.csv'", None),
            (r"\if :a", None),
        ] {
            let found = Reference::within(line.as_bytes());
            assert_eq!(found.as_ref().map(|it| (it.usage, &*it.path)), expected, "{line}");
        }
    }
}
