//! The manual's list of codes is generated from the code, and each code has a test.

use crate::support::*;
use pgduel_model::{Concern, Gravity};

const SECTIONS: [(Gravity, &str, &str); 3] = [
    (
        Gravity::Withheld,
        "Withheld verdicts",
        "A row keeps its samples and its interval, but has no verdict, and no gate can trip or clear on it. The code is in the row's `withheld`.",
    ),
    (
        Gravity::Warning,
        "Warnings",
        "These lie outside pgduel, and leave the verdicts standing. Their codes are in `warnings`.",
    ),
    (Gravity::Note, "Notes", "These need no action. Their codes are in `notes`."),
];

fn of(gravity: Gravity) -> impl Iterator<Item = Concern> {
    Concern::ALL.iter().copied().filter(move |it| it.gravity() == gravity)
}

#[test]
fn manual_lists_every_code() {
    let mut page = "# Withheld verdicts, warnings and notes\n\n\
        <!-- Generated from model/src/concern.rs by `PGDUEL_TEST_UPDATE=1 cargo test concerns`. -->\n".to_owned();
    for (gravity, title, meaning) in SECTIONS {
        page += &format!("\n## {title}\n\n{meaning}\n\n| code | what it means |\n| --- | --- |\n");
        for it in of(gravity) {
            page += &format!(
                "| `{}` | {} |\n",
                it.code(),
                format!("{} {}", it.meaning(), it.remedy()).trim_end()
            );
        }
    }
    let path = project("docs/warnings.md");
    if std::env::var_os("PGDUEL_TEST_UPDATE").is_some() {
        std::fs::write(&path, &page).unwrap();
    }
    assert!(
        read(path) == page,
        "docs/warnings.md is out of date; its third line says how to update it"
    );
    assert!(of(Gravity::Warning).count() <= 35);
}

#[test]
fn every_code_is_named_by_a_test() {
    // The product's own code goes by the names of `Concern`.
    let folders = "tests/pgduel tests/quick src */src";
    let all = Sandbox::new().shell(&format!(
        "cd '{}'; find {folders} -name '*.rs' ! -name concern.rs -exec cat {{}} +",
        project("")
    ));
    let untested: Vec<_> = Concern::ALL
        .iter()
        .map(|it| it.code())
        .filter(|code| !all.contains(&format!("\"{code}\"")))
        .collect();
    assert_eq!(untested, [""; 0]);
}

#[test]
fn check_names_missing_tools_and_a_setting_that_one_arm_keeps() {
    let sandbox = Sandbox::new();
    let arms =
        "arm = [{ name = 'a', source = './pg' }, { name = 'b', settings.work_mem = '1MB' }]\n";
    sandbox.small_source("pg", "").write("spec.toml", arms.to_owned() + &step("SELECT", ""));
    let mut check = sandbox.command("check spec.toml --setting work_mem=2MB --format json");
    let plan = Running::start(check.env("PATH", sandbox.path("pg"))).finish().exits(0).json();
    assert!(warns(&plan, "tools-missing") && notes(&plan, "setting-kept"), "{plan}");
}
