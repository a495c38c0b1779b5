//! Reads a hunk of a context diff as a unified one.

use super::parse::{FileDiff, HUNK_START, Reader, number};
use regex::bytes::regex;

/// A lone number stands for one line, or for none after that line.
struct Span {
    first: usize,
    lines: Option<usize>,
}

impl Span {
    fn holds(&self, count: usize) -> bool {
        self.lines.map_or(count <= 1, |lines| lines == count)
    }
}

#[derive(Clone)]
struct Line {
    mark: u8,
    /// With its newline, and any remark that the file has none.
    text: Vec<u8>,
}

fn context_of(side: &[Line]) -> Vec<Line> {
    side.iter().filter(|line| line.mark == b' ').cloned().collect()
}

impl Reader<'_> {
    pub(super) fn context_hunk(&mut self, diff: &mut FileDiff) -> Result<(), String> {
        self.take(HUNK_START).ok_or_else(|| self.damaged())?;
        let old_span = self.span("*** ")?;
        let mut old = self.side(b"-!", usize::MAX);
        let new_span = self.span("--- ")?;
        // A side without changes of its own is left out.
        let kept = context_of(&old);
        let has_new = old.is_empty()
            || old.iter().any(|line| line.mark == b'!')
            || !new_span.holds(kept.len())
            || kept.is_empty() && self.starts(0, "+");
        let new = if has_new { self.side(b"+!", new_span.lines.unwrap_or(1)) } else { kept };
        if old.is_empty() {
            old = context_of(&new);
        }
        let is_whole =
            old_span.holds(old.len()) && new_span.holds(new.len()) && !(has_new && new.is_empty());
        if !is_whole || context_of(&old).len() != context_of(&new).len() {
            return Err(self.damaged());
        }
        diff.hunks.extend(
            format!("@@ -{},{} +{},{} @@\n", old_span.first, old.len(), new_span.first, new.len())
                .bytes(),
        );
        let (mut old, mut new) = (old.into_iter().peekable(), new.into_iter().peekable());
        loop {
            let is_change = |line: &Line| line.mark != b' ';
            let (mark, line) = match old.next_if(is_change) {
                Some(removed) => (b'-', removed),
                None => match new.next_if(is_change) {
                    Some(added) => (b'+', added),
                    None => match old.next().zip(new.next()) {
                        Some((kept, _)) => (b' ', kept),
                        None => return self.end_of_hunk(&["+ ", "! "]),
                    },
                },
            };
            diff.count(mark);
            diff.hunks.extend([mark].iter().chain(&line.text));
        }
    }

    fn span(&mut self, prefix: &str) -> Result<Span, String> {
        let form = regex!(r"^(?:\*\*\*|---) ([0-9]{1,9})(?:,([0-9]{1,9}))? (?:\*\*\*\*|----)");
        let line = self.line().filter(|_| self.starts(0, prefix));
        let numbers = line.and_then(|line| form.captures(line)).ok_or_else(|| self.damaged())?;
        let (first, last) = (number(&numbers, 1).unwrap_or_default(), number(&numbers, 2));
        self.at += 1;
        Ok(Span { first, lines: last.map(|last| (last + 1).saturating_sub(first.max(1))) })
    }

    fn side(&mut self, marks: &[u8], most: usize) -> Vec<Line> {
        let mut side = Vec::new();
        while let Some(line) = self.line().filter(|_| side.len() < most) {
            // Editors drop the spaces at the end of a line, and so the whole of an empty one's mark.
            let mark = line.first().copied().unwrap_or(b' ');
            if !(mark == b' ' || marks.contains(&mark))
                || !matches!(line.get(1), None | Some(b' ' | b'\t'))
            {
                break;
            }
            let mut text = [line.get(2..).unwrap_or_default(), b"\n"].concat();
            self.at += 1;
            if self.take("\\").is_some() {
                text.extend(b"\\ No newline at end of file\n");
            }
            side.push(Line { mark, text });
        }
        side
    }
}
