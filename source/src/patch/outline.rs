//! Finds the diffs in a text, among its prose. Whatever looks like a diff but cannot be read is
//! refused, because a patch that is applied in part gives a wrong number.
//!
//! Errors continue "patch NAME ...".

use super::parse::{FileDiff, HUNK_START, Reader, number};
use regex::bytes::{Regex, regex};

fn diffstat() -> &'static Regex {
    regex!(
        r"(?m)^ ([0-9]{1,9}) files? changed(?:, ([0-9]{1,9}) insertions?\(\+\))?(?:, ([0-9]{1,9}) deletions?\(-\))?"
    )
}

#[derive(Debug, Default)]
pub(crate) struct Outline {
    pub parts: Vec<Part>,
    /// What `diff -r` found on one side only, and so left out.
    pub lone_files: Vec<String>,
}

/// File diffs that no prose separates.
#[derive(Debug, Default)]
pub(crate) struct Part {
    pub(super) diffs: Vec<FileDiff>,
    pub follows_signature: bool,
}

impl Part {
    pub(crate) fn files(&self) -> Vec<&str> {
        self.diffs.iter().map(FileDiff::name).collect()
    }

    pub(crate) fn changed_modes(&self) -> impl Iterator<Item = &str> {
        self.diffs.iter().filter(|diff| diff.changes_mode).map(FileDiff::name)
    }
}

pub(crate) fn why_no_diff(text: &[u8]) -> &'static str {
    match crate::input::decoded(text).trim_ascii() {
        [] => "is empty",
        [b'<', ..] => "is an HTML page, not a patch",
        text if diffstat().is_match(text) => "is cut short: it has a diffstat, but no diff",
        text if text.contains(&b'\r') && !text.contains(&b'\n') => "ends its lines with CR alone",
        _ => "holds no diff",
    }
}

/// For a mail without a diff. git's signature shows that nothing was cut off.
pub(crate) fn ends_as_empty_commit(text: &[u8]) -> bool {
    let signature = regex!(r"(?m)^-- \r?\n[0-9]+\.[0-9]+\.[0-9].*\s*\z");
    signature.is_match(text) && !diffstat().is_match(text)
}

impl Outline {
    pub(crate) fn of(text: &[u8]) -> Result<Self, String> {
        let text = crate::input::decoded(text);
        // A diff that a page shows has its `<` and `&` escaped.
        let html = regex!(r"(?i-u)\A\s*<(!doctype|!--|\?xml|html|head|body|pre|title|meta|h1)");
        if html.is_match(&text) {
            return Ok(Self::default());
        }
        let mut lines: Vec<_> =
            text.strip_suffix(b"\n").unwrap_or(&text).split(|byte| *byte == b'\n').collect();
        // A header's CR shows that the whole text was converted; otherwise a CR is a file's content.
        let is_header = |line: &[u8]| {
            ["+++ ", "diff ", HUNK_START].iter().any(|start| line.starts_with(start.as_bytes()))
        };
        if lines.iter().any(|line| line.ends_with(b"\r") && is_header(line)) {
            lines.iter_mut().for_each(|line| *line = line.strip_suffix(b"\r").unwrap_or(line));
        }
        Self::read(Reader { lines, at: 0 })
    }

    fn read(mut reader: Reader) -> Result<Self, String> {
        let mut outline = Self::default();
        let (mut is_in_prose, mut is_signed) = (true, false);
        // git leaves no file out, so there "Only in" begins a line of prose.
        let is_by_git = reader.lines.iter().any(|line| line.starts_with(b"diff --git "));
        // The files, insertions and deletions that a diffstat promises, less those seen since.
        let mut owed: Option<[usize; 3]> = None;
        while let Some(line) = reader.line() {
            if reader.is_at_diff() {
                let diff = reader.file_diff()?;
                if std::mem::take(&mut is_in_prose) {
                    outline.parts.push(Part { diffs: Vec::new(), follows_signature: is_signed });
                }
                let seen = [1, diff.added, diff.removed];
                owed = owed.map(|owed| {
                    std::array::from_fn(|index| owed[index].saturating_sub(seen[index]))
                });
                outline.parts.last_mut().expect("a part was started").diffs.push(diff);
                continue;
            }
            let starts_any = |prefixes: &[&str]| {
                prefixes.iter().any(|prefix| line.starts_with(prefix.as_bytes()))
            };
            if starts_any(&["Binary files "]) && line.ends_with(b" differ") {
                return Err(super::parse::NO_BINARY_DATA.into());
            } else if starts_any(&["@@ -", "@@@ -", "GIT binary patch", "diff --cc "])
                || starts_any(&[HUNK_START])
                    && reader.starts(1, "*** ")
                    && reader.lines[reader.at + 1].ends_with(b" ****")
            {
                return Err(reader.damaged());
            } else if !is_in_prose
                && reader.at + 1 == reader.lines.len()
                && starts_any(&["diff ", "--- ", "*** ", "@@", "Index: "])
            {
                reader.at += 1;
                return Err(reader.damaged());
            } else if let Some(rest) =
                line.strip_prefix(b"Only in ").filter(|rest| rest.contains(&b':') && !is_by_git)
            {
                outline.lone_files.push(String::from_utf8_lossy(rest).replacen(": ", "/", 1));
            } else if let Some(numbers) = diffstat().captures(line) {
                owed = Some([1, 2, 3].map(|group| number(&numbers, group).unwrap_or(0)));
                (is_signed, is_in_prose) = (false, true);
            } else if line.trim_ascii_end() == b"--" {
                // A text that reaches its signature is whole, though someone may have edited it.
                (owed, is_signed, is_in_prose) = (None, !outline.parts.is_empty(), true);
            } else if !line.trim_ascii().is_empty()
                && !starts_any(&["diff ", "Index: ", "=====", "RCS file: ", "retrieving revision "])
            {
                is_signed &= !starts_any(&["Subject: "]);
                is_in_prose = true;
            }
            reader.at += 1;
        }
        if !outline.parts.is_empty() && owed.is_some_and(|owed| owed != [0; 3]) {
            return Err("is cut short: it ends before all that its diffstat lists. Download it again; or if you edited it, delete the diffstat.".into());
        }
        Ok(outline)
    }
}
