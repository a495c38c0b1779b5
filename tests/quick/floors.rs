//! Imports point one way, between the modules of every folder. `docs/architecture.md` gives the agent's floors.

use crate::support::*;
use regex::Regex;
use std::collections::{BTreeMap, BTreeSet};

/// From the lowest. A module of the agent may name only those before it.
const FLOORS: &str = "cancel command fault files host account lifeline process mark outbox journal machine workspace \
     installation postgres task build fixture_cache preflight context fixture arm step turns pass trial sampling runner gc link";

/// A crate's folder, and then the names of the modules within each other.
type Module = Vec<String>;

/// `a::{b, c::{d}}` gives `a::b` and `a::c::d`.
fn expand(tree: &str) -> Vec<String> {
    let innermost = Regex::new(r"([\w:]*)\{([^{}]*)\}").unwrap();
    let mut tree = tree.replace(char::is_whitespace, "");
    while let Some(found) = innermost.captures(&tree) {
        let items =
            found[2].split(',').filter(|it| !it.is_empty()).map(|it| format!("{}{it}", &found[1]));
        tree = tree.replacen(&found[0], &Vec::from_iter(items).join(","), 1);
    }
    tree.split(',').map(String::from).collect()
}

/// The paths that each module names, outside its tests.
fn paths() -> BTreeMap<Module, Vec<String>> {
    let named = Regex::new(r"\buse ([^;]*);|\b((?:crate|super)(?:::\w+)+)").unwrap();
    let left_out = Regex::new(r"//.*|#\[cfg\(test\)\]\nmod tests \{[\s\S]*").unwrap();
    let list = format!("cd '{}'; find ./src */src -name '*.rs' ! -path '*tests*'", project(""));
    let of_file = |file: &str| {
        let parts = file
            .trim_end_matches(".rs")
            .split('/')
            .filter(|it| !["src", "mod", "lib", "main"].contains(it));
        let text = left_out.replace_all(&read(project(file)), "").into_owned();
        let paths = named
            .captures_iter(&text)
            .flat_map(|it| expand(it.get(1).or(it.get(2)).unwrap().as_str()));
        (parts.map(String::from).collect(), paths.collect())
    };
    Sandbox::new().shell(&list).lines().map(of_file).collect()
}

/// The module that has what a path names, also where its parent hands that on.
fn resolve(all: &BTreeMap<Module, Vec<String>>, from: &Module, path: &str) -> Module {
    let mut at = from.clone();
    for name in path.split("::") {
        let child =
            |name: &str| Some([&at[..], &[name.into()]].concat()).filter(|it| all.contains_key(it));
        let handed_on = || {
            let sources = all[&at].iter().filter(|it| it.ends_with(&format!("::{name}")));
            sources.filter_map(|it| child(it.split("::").next()?)).next()
        };
        at = match name {
            "crate" => at[..1].to_vec(),
            "super" => at[..at.len() - 1].to_vec(),
            _ => match child(name) {
                Some(child) => child,
                None => return handed_on().unwrap_or(at),
            },
        };
    }
    at
}

/// Between modules of one parent, each with all that is within it.
fn imports() -> BTreeSet<[Module; 2]> {
    let all = paths();
    let between = |from: &Module, path: &String| {
        let to = resolve(&all, from, path);
        let fork = from.iter().zip(&to).position(|(a, b)| a != b)?;
        Some([from[..=fork].to_vec(), to[..=fork].to_vec()])
    };
    all.iter()
        .flat_map(|(from, paths)| paths.iter().filter_map(|path| between(from, path)))
        .collect()
}

/// Those that are left once all which begin or end a chain are gone.
fn in_cycles(mut imports: BTreeSet<[Module; 2]>) -> BTreeSet<[Module; 2]> {
    let all = imports.clone();
    imports.retain(|[from, to]| {
        all.iter().any(|it| it[1] == *from) && all.iter().any(|it| it[0] == *to)
    });
    if imports == all { imports } else { in_cycles(imports) }
}

#[test]
fn no_modules_import_each_other() {
    let mut all = imports();
    let cycles = Vec::from_iter(
        in_cycles(all.clone()).iter().map(|it| it.each_ref().map(|it| it.join("::"))),
    );
    assert!(cycles.is_empty(), "{cycles:#?}");
    // The schedule imports the series through their parent.
    all.insert(["series", "schedule"].map(|it| ["model", "stats", it].map(String::from).into()));
    assert!(!in_cycles(all).is_empty());
}

#[test]
fn no_module_of_the_agent_imports_one_above_it() {
    let floor =
        |it: &Module| FLOORS.split_whitespace().position(|name| name == it[1]).expect(&it[1]);
    let mut all = imports();
    all.retain(|[from, _]| from[0] == "agent" && from.len() == 2);
    assert!(all.len() > 100);
    all.retain(|[from, to]| floor(to) > floor(from));
    assert!(all.is_empty(), "{all:?}");
}
