//! The lines and functions in which two versions of a C file differ, apart from comments and spacing.

mod outline;

use crate::Patched;
use anyhow::Result;
use outline::Outline;
use similar::{Algorithm, DiffTag};
use std::collections::BTreeSet;
use std::ops::{Range, RangeInclusive};

#[derive(Debug, Default, PartialEq)]
pub struct CodeChange {
    /// New and rewritten ones, in the new version.
    pub added: Lines,
    /// Those with no function's line in their place, in the old version.
    pub deleted: Lines,
    /// A type, a macro or a table is no longer what it was.
    pub alters_declarations: bool,
}

/// Numbered from 1.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Lines {
    pub numbers: BTreeSet<u32>,
    /// Of each function that has one of them.
    pub functions: Vec<RangeInclusive<u32>>,
}

impl CodeChange {
    pub fn between([old, new]: [&Patched; 2], path: &str) -> Result<Self> {
        let [old, new] = [old.read(path)?, new.read(path)?].map(Option::unwrap_or_default);
        Ok(Self::of([&String::from_utf8_lossy(&old), &String::from_utf8_lossy(&new)]))
    }

    fn of(texts: [&str; 2]) -> Self {
        let [old, new] = texts.map(Outline::of);
        let [before, after] =
            [&old, &new].map(|it| Vec::from_iter(it.lines.iter().map(|line| &line.code)));
        let mut change = Self::default();
        for operation in similar::capture_diff_slices(Algorithm::Patience, &before, &after) {
            let (tag, gone, come) = operation.as_tag_tuple();
            if tag == DiffTag::Equal {
                continue;
            }
            change.added.add(&new, come.clone());
            if new.lines[come.clone()].iter().all(|line| new.function_at(line.number).is_none()) {
                change.deleted.add(&old, gone.clone());
            }
            let declares = |outline: &Outline, line: &outline::Line| {
                outline.function_at(line.number).is_none() && !line.code.starts_with("#include")
            };
            // A wholly new declaration matters only through the code that uses it, but a macro may be asked for already.
            let extends = new.lines[come.clone()].first().filter(|line| line.continues);
            let directs = new.lines[come]
                .iter()
                .filter(|it| it.code.starts_with('#') && !old.lines.is_empty());
            change.alters_declarations |= old.lines[gone].iter().any(|it| declares(&old, it))
                || extends.into_iter().chain(directs).any(|line| declares(&new, line));
        }
        change
    }
}

impl Lines {
    fn add(&mut self, outline: &Outline, places: Range<usize>) {
        for line in &outline.lines[places] {
            self.numbers.insert(line.number);
            let function = outline.function_at(line.number);
            self.functions.extend(function.filter(|it| self.functions.last() != Some(it)));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const OLD: &str = "#define LIMIT 10\ntypedef struct\n{\n\tint a;\n} Pair;\n\nstatic int\nfirst(int a)\n{\n\
                       \tchar *text = \"} /* {\";\n\treturn a; /* one */\n}\n\nint\nsecond(void)\n{\n\tfirst('}');\n\treturn 2;\n}\n";

    fn after(from: &str, to: &str) -> CodeChange {
        assert!(OLD.contains(from));
        CodeChange::of([OLD, &OLD.replace(from, to)])
    }

    #[test]
    fn comments_spacing_and_line_ends_are_no_change() {
        for (from, to) in
            [("/* one */", "// two\n\t/* and\n three */"), ("\t", "  "), ("\n", "\r\n")]
        {
            assert_eq!(after(from, to), CodeChange::default(), "{to}");
        }
    }

    #[test]
    fn changed_line_is_in_the_new_version_and_a_deleted_one_in_the_old() {
        let lines =
            |number, function| Lines { numbers: [number].into(), functions: vec![function] };
        let rewritten = CodeChange { added: lines(12, 7..=13), ..CodeChange::default() };
        assert_eq!(after("return a;", "\nreturn a + 1;"), rewritten);
        let deleted = CodeChange { deleted: lines(17, 14..=19), ..CodeChange::default() };
        assert_eq!(after("first('}');", ""), deleted);
    }

    #[test]
    fn only_a_declaration_that_was_there_can_be_altered() {
        for (from, to, expected) in [
            ("LIMIT 10", "LIMIT 20", true),
            ("typedef", "#define CHECKING\ntypedef", true),
            ("\tint a;", "\tint a;\n\tint b;", true),
            ("static int\n", "#include \"more.h\"\nvoid third(void);\nstatic int\n", false),
            ("\"} /* {\"", "\"} /* other\"", false),
        ] {
            assert_eq!(after(from, to).alters_declarations, expected, "{to}");
        }
    }
}
