//! Reads the diff of one file: its headers, and its hunks.

use regex::bytes::{Captures, regex};

pub(super) const NO_BINARY_DATA: &str =
    "changes a binary file, but does not hold its content. Make it with `git diff --binary`.";

/// Of a context diff.
pub(super) const HUNK_START: &str = "***************";

#[derive(Debug, Default)]
pub(super) struct FileDiff {
    /// `None` for a new file.
    pub old: Option<String>,
    /// `None` for a deleted file.
    pub new: Option<String>,
    /// A rename or a copy, whose names have no `a/` and `b/`.
    pub is_move: bool,
    pub is_copy: bool,
    pub changes_mode: bool,
    pub added: usize,
    pub removed: usize,
    /// In unified form.
    pub hunks: Vec<u8>,
    /// In place of hunks.
    pub binary: Option<Vec<u8>>,
    /// `OLD..NEW`, as git gives them.
    pub hashes: String,
}

impl FileDiff {
    pub(super) fn name(&self) -> &str {
        let name = self.new.as_deref().or(self.old.as_deref()).unwrap_or_default();
        name.strip_prefix("a/").or(name.strip_prefix("b/")).unwrap_or(name)
    }

    pub(super) fn is_mode_only(&self) -> bool {
        self.changes_mode && !self.is_move && self.hunks.is_empty() && self.binary.is_none()
    }

    /// Whether its one hunk has no line on the old side, as a new file's has.
    pub(super) fn starts_from_nothing(&self) -> bool {
        self.hunks.starts_with(b"@@ -0,0 ")
            && self.lines().filter(|it| it.starts_with(b"@@")).count() == 1
    }

    /// Whether a place where it can be undone says anything: a blank line, a brace or a removal fits anywhere.
    pub(super) fn is_recognisable(&self, fuzz: u8) -> bool {
        let adds_words =
            |line: &[u8]| line.starts_with(b"+") && line.iter().any(u8::is_ascii_alphanumeric);
        self.lines().any(|line| adds_words(line) || fuzz == 0 && line.starts_with(b" "))
    }

    fn lines(&self) -> impl Iterator<Item = &[u8]> {
        self.hunks.split(|byte| *byte == b'\n')
    }

    pub(super) fn count(&mut self, mark: u8) {
        self.added += usize::from(mark == b'+');
        self.removed += usize::from(mark == b'-');
    }
}

pub(super) struct Reader<'a> {
    pub lines: Vec<&'a [u8]>,
    pub at: usize,
}

impl<'a> Reader<'a> {
    pub(super) fn line(&self) -> Option<&'a [u8]> {
        self.lines.get(self.at).copied()
    }

    pub(super) fn starts(&self, ahead: usize, prefix: &str) -> bool {
        self.lines.get(self.at + ahead).is_some_and(|line| line.starts_with(prefix.as_bytes()))
    }

    /// The rest of the current line, if it has this prefix.
    pub(super) fn take(&mut self, prefix: &str) -> Option<String> {
        let rest = self.lines.get(self.at)?.strip_prefix(prefix.as_bytes())?;
        self.at += 1;
        Some(String::from_utf8_lossy(rest).into_owned())
    }

    pub(super) fn damaged(&self) -> String {
        match self.lines.get(self.at) {
            Some(_) => format!(
                "is damaged at line {}. A mail program may have wrapped it; use the attachment.",
                self.at + 1
            ),
            None => "is cut short. Download it again.".into(),
        }
    }

    fn is_at_context_header(&self) -> bool {
        self.starts(0, "*** ")
            && self.starts(1, "--- ")
            && (self.starts(2, HUNK_START) || self.at + 2 == self.lines.len())
    }

    pub(super) fn is_at_diff(&self) -> bool {
        self.starts(0, "diff --git ")
            || self.starts(0, "--- ") && self.starts(1, "+++ ")
            || self.is_at_context_header()
    }

    pub(super) fn file_diff(&mut self) -> Result<FileDiff, String> {
        let mut diff = FileDiff::default();
        let needs_hunks = match self.take("diff --git ") {
            Some(names) => self.git_header(&names, &mut diff)?,
            None => true,
        };
        let is_context = self.is_at_context_header();
        let (old_mark, new_mark, hunk_mark) =
            if is_context { ("*** ", "--- ", HUNK_START) } else { ("--- ", "+++ ", "@@ ") };
        if self.starts(0, "Binary files ") {
            return Err(NO_BINARY_DATA.into());
        } else if self.take("GIT binary patch").is_some() {
            diff.binary = Some(self.binary_blocks()?);
        } else if let Some(old) = self.take(old_mark) {
            let new = self.take(new_mark).ok_or_else(|| self.damaged())?;
            if !diff.is_move {
                (diff.old, diff.new) = (file_name(&old), file_name(&new));
            }
            while diff.hunks.is_empty() || self.starts(0, hunk_mark) {
                if is_context { self.context_hunk(&mut diff)? } else { self.hunk(&mut diff)? }
            }
        } else if needs_hunks {
            return Err(self.damaged());
        }
        if diff.old.is_none() && diff.new.is_none() { Err(self.damaged()) } else { Ok(diff) }
    }

    /// Returns whether hunks must follow.
    fn git_header(&mut self, names: &str, diff: &mut FileDiff) -> Result<bool, String> {
        const EMPTY_FILE: &str = "e69de29";
        // Both names are the same here, or else later lines give them.
        let name = names.get(names.len() / 2 + 1..).and_then(file_name);
        (diff.old, diff.new) = (name.clone(), name);
        let (mut is_complete, mut content_changes) = (false, false);
        loop {
            // The modes of a link and a submodule.
            if self
                .line()
                .is_some_and(|line| line.ends_with(b" 120000") || line.ends_with(b" 160000"))
            {
                return Err("changes a symbolic link or a submodule, which is not supported".into());
            } else if let Some(name) = self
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
                (is_complete, diff.changes_mode) = (true, true);
            } else if let Some(hashes) = self.take("index ") {
                content_changes =
                    !(hashes.contains(EMPTY_FILE) && (diff.old.is_none() || diff.new.is_none()));
                diff.hashes = hashes.split(' ').next().unwrap_or_default().to_owned();
                is_complete = true;
            } else if ["old mode ", "similarity index ", "dissimilarity index "]
                .iter()
                .all(|prefix| self.take(prefix).is_none())
            {
                return Ok(content_changes || !is_complete);
            }
        }
    }

    fn hunk(&mut self, diff: &mut FileDiff) -> Result<(), String> {
        let form =
            regex!(r"^@@ -([0-9]{1,9})(?:,([0-9]{1,9}))? \+([0-9]{1,9})(?:,([0-9]{1,9}))? @@");
        let header =
            self.line().and_then(|line| form.captures(line)).ok_or_else(|| self.damaged())?;
        let mut left = (number(&header, 2).unwrap_or(1), number(&header, 4).unwrap_or(1));
        diff.hunks.extend(header[0].iter().chain(b"\n"));
        self.at += 1;
        while left != (0, 0) || self.starts(0, "\\") {
            let line = self.line().ok_or_else(|| self.damaged())?;
            // Editors and mail programs drop the space before an empty or tab-indented line of context.
            let lost_space = matches!(line.first(), None | Some(b'\t'));
            let (old, new) = match line.first() {
                Some(b'-') => (1, 0),
                Some(b'+') => (0, 1),
                Some(b'\\') => (0, 0),
                first if lost_space || first == Some(&b' ') => (1, 1),
                _ => return Err(self.damaged()),
            };
            let rest = left.0.checked_sub(old).zip(left.1.checked_sub(new));
            left = rest.ok_or_else(|| self.damaged())?;
            diff.count(line.first().copied().unwrap_or(b' '));
            diff.hunks.extend(lost_space.then_some(&b' ').into_iter().chain(line).chain(b"\n"));
            self.at += 1;
        }
        self.end_of_hunk(&["+", "-"])
    }

    /// Refuses a line with one of these marks of a change, right after the hunk or after more context.
    pub(super) fn end_of_hunk(&self, marks: &[&str]) -> Result<(), String> {
        let next = (0..).find(|ahead| !self.starts(*ahead, " ")).unwrap_or_default();
        if marks.iter().any(|mark| self.starts(next, mark)) && !self.starts(next, "--") {
            return Err(format!(
                "has a hunk that is longer than its header says, at line {}",
                self.at + 1
            ));
        }
        Ok(())
    }
}

pub(super) fn number(numbers: &Captures, group: usize) -> Option<usize> {
    str::from_utf8(numbers.get(group)?.as_bytes()).ok()?.parse().ok()
}

/// `None` for the side on which the file does not exist, which `diff -N` dates to 1970 in some zone.
fn file_name(field: &str) -> Option<String> {
    let (name, time) = field.split_once('\t').unwrap_or((field, ""));
    let is_epoch = |(start, end)| time.starts_with(start) && time.trim_end().ends_with(end);
    let is_absent = name.trim_end() == "/dev/null"
        || [("1970-01-01", ""), ("1969-12-31", ""), ("Thu Jan  1", "1970"), ("Wed Dec 31", "1969")]
            .into_iter()
            .any(is_epoch);
    (!is_absent).then(|| unquoted(name.trim_end()))
}

/// git and diff quote an unusual name as C would.
fn unquoted(name: &str) -> String {
    let Some(inner) = name.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) else {
        return name.to_owned();
    };
    let escape = regex!(r"\\([0-3][0-7]{2}|.)");
    let plain = escape.replace_all(inner.as_bytes(), |found: &Captures| match &found[1] {
        b"t" => vec![b'\t'],
        b"n" => vec![b'\n'],
        digits @ [b'0'..=b'3', _, _] => {
            vec![digits.iter().fold(0, |byte, digit| byte * 8 + (digit - b'0'))]
        }
        other => other.to_vec(),
    });
    String::from_utf8_lossy(&plain).into_owned()
}
