//! Finds the unified diffs in a text. Whatever looks like a diff but cannot be read is refused,
//! because a patch that is applied in part gives a wrong number.

use super::Error;
use regex::bytes::Regex;
use std::sync::LazyLock;

static HUNK_HEADER: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^@@ -([0-9]{1,9})(?:,([0-9]{1,9}))? \+([0-9]{1,9})(?:,([0-9]{1,9}))? @@")
        .expect("the pattern is valid")
});

#[derive(Debug, Default)]
pub(super) struct FileDiff {
    /// `None` for a new file.
    pub old: Option<String>,
    /// `None` for a deleted file.
    pub new: Option<String>,
    /// A rename or a copy, whose names have no `a/` and `b/`.
    pub is_move: bool,
    pub is_copy: bool,
    pub removes_lines: bool,
    pub hunks: Vec<u8>,
}

/// The file diffs of the whole text, or of one of the parts that prose separates.
pub(super) fn parse(text: Vec<u8>, part: Option<usize>) -> Result<Vec<FileDiff>, Error> {
    let text = crate::files::without_bom(text);
    let mut lines: Vec<_> =
        text.strip_suffix(b"\n").unwrap_or(&text).split(|byte| *byte == b'\n').collect();
    // A header's CR shows that the whole text was converted; otherwise a CR is a file's content.
    if lines.iter().any(|line| {
        line.ends_with(b"\r") && (line.starts_with(b"+++ ") || line.starts_with(b"diff "))
    }) {
        lines.iter_mut().for_each(|line| *line = line.strip_suffix(b"\r").unwrap_or(line));
    }
    let mut parts = Reader { lines, at: 0 }.parts().map_err(Error::Unreadable)?;
    let refuse = |cause: &str| Err(Error::Unreadable(cause.to_owned()));
    match part {
        _ if text.trim_ascii().is_empty() => refuse("is empty"),
        _ if parts.is_empty() && text.trim_ascii().starts_with(b"<") => {
            refuse("is an HTML page, not a patch. Download it again.")
        }
        _ if parts.is_empty() => refuse("holds no unified diff"),
        None => Ok(parts.into_iter().flatten().collect()),
        Some(number) if (1..=parts.len()).contains(&number) => Ok(parts.swap_remove(number - 1)),
        Some(_) => {
            refuse(&format!("does not exist: that file's diffs are numbered 1 to {}", parts.len()))
        }
    }
}

struct Reader<'a> {
    lines: Vec<&'a [u8]>,
    at: usize,
}

impl<'a> Reader<'a> {
    fn starts(&self, ahead: usize, prefix: &str) -> bool {
        self.lines.get(self.at + ahead).is_some_and(|line| line.starts_with(prefix.as_bytes()))
    }

    /// The rest of the current line, if it has this prefix.
    fn take(&mut self, prefix: &str) -> Option<String> {
        let rest = self.lines.get(self.at)?.strip_prefix(prefix.as_bytes())?;
        self.at += 1;
        Some(String::from_utf8_lossy(rest).into_owned())
    }

    fn damaged(&self) -> String {
        match self.lines.get(self.at) {
            Some(_) => format!(
                "is damaged at line {}. A mail program may have wrapped it; use the attachment.",
                self.at + 1
            ),
            None => "is cut short. Download it again.".into(),
        }
    }

    fn parts(mut self) -> Result<Vec<Vec<FileDiff>>, String> {
        let mut parts = vec![Vec::new()];
        while let Some(line) = self.lines.get(self.at) {
            let starts_any = |prefixes: &[&str]| {
                prefixes.iter().any(|prefix| line.starts_with(prefix.as_bytes()))
            };
            if self.starts(0, "diff --git ") || self.starts(0, "--- ") && self.starts(1, "+++ ") {
                let diff = self.file_diff()?;
                parts.last_mut().expect("there is always a part").push(diff);
                continue;
            } else if self.starts(0, "***************") && self.starts(1, "*** ") {
                return Err("is a context diff; only unified diffs are supported".into());
            } else if starts_any(&["GIT binary patch", "Binary files "]) {
                return Err("changes a binary file, which is not supported".into());
            } else if starts_any(&["@@ -", "@@@ -"]) {
                return Err(self.damaged());
            } else if !line.trim_ascii().is_empty()
                && !starts_any(&["diff ", "Index: ", "=====", "Only in "])
            {
                parts.push(Vec::new());
            }
            self.at += 1;
        }
        parts.retain(|part| !part.is_empty());
        Ok(parts)
    }

    fn file_diff(&mut self) -> Result<FileDiff, String> {
        let mut diff = FileDiff::default();
        let needs_hunks =
            self.take("diff --git ").is_none_or(|names| self.git_header(&names, &mut diff));
        if self.starts(0, "GIT binary patch") || self.starts(0, "Binary files ") {
            return Ok(diff);
        } else if let Some(old) = self.take("--- ") {
            let new = self.take("+++ ").ok_or_else(|| self.damaged())?;
            if !diff.is_move {
                (diff.old, diff.new) = (file_name(&old), file_name(&new));
            }
            self.hunk(&mut diff)?;
            while self.starts(0, "@@ ") {
                self.hunk(&mut diff)?;
            }
        } else if needs_hunks {
            return Err(self.damaged());
        }
        if diff.old.is_none() && diff.new.is_none() { Err(self.damaged()) } else { Ok(diff) }
    }

    /// Returns whether hunks must follow.
    fn git_header(&mut self, names: &str, diff: &mut FileDiff) -> bool {
        const EMPTY_FILE: &str = "e69de29";
        // Both names are the same here, or else later lines give them.
        let name = names.get(names.len() / 2 + 1..).and_then(file_name);
        (diff.old, diff.new) = (name.clone(), name);
        let (mut is_complete, mut content_changes) = (false, false);
        loop {
            if let Some(name) = self
                .take("rename from ")
                .or_else(|| self.take("copy from ").inspect(|_| diff.is_copy = true))
            {
                (diff.old, diff.is_move) = (file_name(&name), true);
            } else if let Some(name) = self.take("rename to ").or_else(|| self.take("copy to ")) {
                (diff.new, is_complete) = (file_name(&name), true);
            } else if self.take("new file mode ").is_some() {
                diff.old = None;
            } else if self.take("deleted file mode ").is_some() {
                diff.new = None;
            } else if self.take("new mode ").is_some() {
                is_complete = true;
            } else if let Some(hashes) = self.take("index ") {
                content_changes =
                    !(hashes.contains(EMPTY_FILE) && (diff.old.is_none() || diff.new.is_none()));
                is_complete = true;
            } else if ["old mode ", "similarity index ", "dissimilarity index "]
                .iter()
                .all(|prefix| self.take(prefix).is_none())
            {
                return content_changes || !is_complete;
            }
        }
    }

    fn hunk(&mut self, diff: &mut FileDiff) -> Result<(), String> {
        let header = self
            .lines
            .get(self.at)
            .and_then(|line| HUNK_HEADER.captures(line))
            .ok_or_else(|| self.damaged())?;
        let count = |group| {
            header.get(group).map_or(1, |digits| {
                digits.as_bytes().iter().fold(0, |n, digit| n * 10 + u32::from(digit - b'0'))
            })
        };
        let mut left = (count(2), count(4));
        diff.hunks.extend(header[0].iter().chain(b"\n"));
        self.at += 1;
        while left != (0, 0) || self.starts(0, "\\") {
            let line = *self.lines.get(self.at).ok_or_else(|| self.damaged())?;
            // Editors and mail programs drop the space before an empty or tab-indented line of context.
            let lost_space = matches!(line.first(), None | Some(b'\t'));
            let (old, new) = match line.first() {
                Some(b'-') => (1, 0),
                Some(b'+') => (0, 1),
                Some(b'\\') => (0, 0),
                first if lost_space || first == Some(&b' ') => (1, 1),
                _ => return Err(self.damaged()),
            };
            left = left
                .0
                .checked_sub(old)
                .zip(left.1.checked_sub(new))
                .ok_or_else(|| self.damaged())?;
            diff.removes_lines |= old > new;
            diff.hunks.extend(lost_space.then_some(&b' ').into_iter().chain(line).chain(b"\n"));
            self.at += 1;
        }
        let goes_on = self.starts(0, "+") || self.starts(0, "-") && !self.starts(0, "--");
        if goes_on {
            Err(format!("has a hunk that is longer than its header says, at line {}", self.at + 1))
        } else {
            Ok(())
        }
    }
}

/// `None` for the side on which the file does not exist.
fn file_name(field: &str) -> Option<String> {
    let (name, time) = field.split_once('\t').unwrap_or((field, ""));
    let is_absent =
        name == "/dev/null" || time.starts_with("1970-01-01") || time.starts_with("1969-12-31");
    (!is_absent).then(|| name.trim_end().trim_matches('"').to_owned())
}
