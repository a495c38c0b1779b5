//! A C file as its lines of code, and the extents of its functions. Macros are not expanded.

use regex::{Captures, Regex};
use std::ops::RangeInclusive;
use std::sync::LazyLock;

const LITERAL: &str = r#""(?:\\(?s:.)|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'"#;
static LITERAL_OR_COMMENT: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(&format!(r"{LITERAL}|(/\*(?s:.*?)\*/|//.*)")).expect("the pattern is valid")
});
static TOKEN: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(&format!(r"{LITERAL}|\w+|\S")).expect("the pattern is valid"));

pub(super) struct Line {
    pub number: u32,
    /// Without comments, and with single spaces.
    pub code: String,
    /// It belongs to something that an earlier line has begun.
    pub continues: bool,
}

#[derive(Default)]
pub(super) struct Outline {
    pub lines: Vec<Line>,
    functions: Vec<RangeInclusive<u32>>,
}

impl Outline {
    pub(super) fn of(text: &str) -> Self {
        let text = LITERAL_OR_COMMENT.replace_all(text, |found: &Captures| match found.get(1) {
            Some(comment) => format!(" {}", "\n".repeat(comment.as_str().matches('\n').count())),
            None => found[0].to_owned(),
        });
        let (mut outline, mut nesting, mut is_in_macro) =
            (Self::default(), Nesting::default(), false);
        for (number, line) in (1..).zip(text.lines()) {
            let code = Vec::from_iter(line.split_whitespace()).join(" ");
            let continues = is_in_macro || nesting.start.is_some();
            let is_directive = is_in_macro || code.starts_with('#');
            is_in_macro = is_directive && code.ends_with('\\');
            // The branches of an #if may each open a brace, so the margin is trusted over the count.
            if line.starts_with('}') && !is_directive {
                nesting.depth = nesting.depth.min(1);
            }
            for token in TOKEN.find_iter(line).filter(|_| !is_directive) {
                outline.functions.extend(nesting.see(token.as_str(), number));
            }
            outline.lines.extend((!code.is_empty()).then_some(Line { number, code, continues }));
        }
        outline
    }

    pub(super) fn function_at(&self, line: u32) -> Option<RangeInclusive<u32>> {
        let place = self.functions.partition_point(|it| *it.end() < line);
        self.functions.get(place).filter(|it| it.contains(&line)).cloned()
    }
}

#[derive(Default)]
struct Nesting<'a> {
    depth: usize,
    /// The line on which the declaration or definition at hand has begun.
    start: Option<u32>,
    is_function: bool,
    /// The last two tokens.
    earlier: [&'a str; 2],
}

impl<'a> Nesting<'a> {
    /// Gives the lines of a function that this token ends.
    fn see(&mut self, token: &'a str, line: u32) -> Option<RangeInclusive<u32>> {
        let [before_last, last] = self.earlier;
        self.earlier = [last, token];
        let start = *self.start.get_or_insert(line);
        match (token, self.depth) {
            ("{", 0) if ["extern", "namespace"].contains(&before_last) => self.start = None,
            ("{", 0) => (self.depth, self.is_function) = (1, last == ")"),
            ("{", _) => self.depth += 1,
            (";" | "}", 0) => self.start = None,
            ("}", 1) if self.is_function => {
                (self.depth, self.start) = (0, None);
                return Some(start..=line);
            }
            ("}", _) => self.depth -= 1,
            _ => {}
        }
        None
    }
}
