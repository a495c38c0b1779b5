//! Has the compiler's own tool read an object's notes and counters.

use super::toolchain::Recipe;
use crate::{account::Account, command};
use anyhow::Result;
use serde::Deserialize;
use std::path::Path;

#[derive(Clone)]
pub(super) enum Gcov {
    Gnu(String),
    Llvm(String),
}

/// What an object has of one file. The names are those of gcc's JSON.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
pub(super) struct Listing {
    pub file: String,
    pub functions: Vec<Function>,
    pub lines: Vec<Line>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub(super) struct Function {
    pub name: String,
    pub start_line: u32,
    pub execution_count: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
pub(super) struct Line {
    pub line_number: u32,
    pub count: i64,
}

#[derive(Deserialize)]
struct Object {
    files: Vec<Listing>,
}

impl Gcov {
    pub(super) fn for_compiler(recipe: &Recipe, account: &Account) -> Result<Self> {
        if recipe.compiler_version.contains("clang") {
            let ask = format!("{} -print-prog-name=llvm-cov", recipe.compiler);
            return command::output(account.command("/bin/sh").args(["-c", &ask])).map(Self::Llvm);
        }
        // As gcc-13 has gcov-13.
        let named = recipe.compiler.split(' ').find_map(|word| word.rsplit_once("gcc"));
        Ok(Self::Gnu(named.map_or("gcov".into(), |(start, end)| format!("{start}gcov{end}"))))
    }

    /// All counts are zero where no counters lie beside the notes.
    pub(super) fn read(&self, account: &Account, notes: &Path) -> Result<Vec<Listing>> {
        let run = |program, options: &[&str]| {
            command::output(account.command(program).args(options).arg(notes))
        };
        Ok(match self {
            Self::Gnu(program) => {
                serde_json::from_str::<Object>(&run(program, &["--json-format", "--stdout"])?)?
                    .files
            }
            // It writes this format only to a file.
            Self::Llvm(program) => {
                let script = r#"cd "${2%/*}" && "$1" gcov -i "$2" >/dev/null && cat "$2.gcov""#;
                read_intermediate(&run(&"/bin/sh".to_owned(), &["-c", script, "sh", program])?)
            }
        })
    }
}

fn read_intermediate(text: &str) -> Vec<Listing> {
    let mut all = Vec::<Listing>::new();
    for (kind, rest) in text.lines().filter_map(|line| line.split_once(':')) {
        let fields = Vec::from_iter(rest.splitn(3, ','));
        let numbers = || Some((fields[0].parse().ok()?, fields.get(1)?.parse::<u64>().ok()?));
        match (kind, all.last_mut().zip(numbers())) {
            ("file", _) => all.push(Listing { file: rest.to_owned(), ..Listing::default() }),
            ("function", Some((file, (start_line, execution_count)))) => {
                let name = fields[fields.len() - 1].to_owned();
                file.functions.push(Function { name, start_line, execution_count });
            }
            ("lcount", Some((file, (line_number, count)))) => {
                file.lines.push(Line { line_number, count: count as i64 });
            }
            _ => {}
        }
    }
    all
}
