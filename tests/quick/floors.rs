//! The agent's imports point one way. `docs/architecture.md` says what each floor is for.

use crate::support::*;
use regex::Regex;
use std::collections::BTreeSet;

/// From the lowest. A module may name only those before it.
const MODULES: &str = "cancel command fault files host account lifeline process mark outbox journal machine workspace \
     installation postgres task build fixture_cache preflight context fixture measure runner gc link";

#[test]
fn no_module_of_the_agent_imports_one_above_it() {
    let (modules, root) = (Vec::from_iter(MODULES.split_whitespace()), project("agent/src"));
    let floor = |name: &str| modules.iter().position(|module| *module == name);
    let paths = Regex::new(r"\bcrate::(\{[^;]*|\w+)").unwrap();
    let (inner, word) =
        (Regex::new(r"::(\{[^}]*\}|\w+)").unwrap(), Regex::new(r"\b[a-z_]+\b").unwrap());
    let mut seen = BTreeSet::new();
    for file in
        Sandbox::new().shell(&format!("cd '{root}'; find * -name '*.rs' ! -name lib.rs")).lines()
    {
        let own = file.split(['/', '.']).next().unwrap();
        let own_floor = floor(own).unwrap_or_else(|| panic!("give {own} a floor"));
        for path in paths.captures_iter(&read(format!("{root}/{file}"))) {
            for name in word.find_iter(&inner.replace_all(&path[1], "")) {
                let other = floor(name.as_str()).unwrap_or_else(|| panic!("{file}: {}", &path[0]));
                assert!(other <= own_floor, "{file} imports {}", name.as_str());
                seen.insert((own_floor, other));
            }
        }
    }
    assert!(seen.contains(&(floor("runner").unwrap(), floor("measure").unwrap())));
}
