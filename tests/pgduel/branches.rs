//! Refs, ranges and cfbot's branches, as far as `check` shows them. `builds.rs` runs them.

use crate::support::*;
use serde_json::Value;

/// In the sandbox itself, with master one commit ahead of where `fast` began.
fn checkout() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.small_source(".", "").write(".gitignore", "state\nlocks\n*.txt\npipe\n").shell(
        "git init -q -b master; git add .; git commit -qm Start; git checkout -qb fast
         sed -i.txt s/4/four/ src/backend/x.c; git commit -qam 'Spell out 4'; git commit -q --allow-empty -m Nothing
         echo new >src/backend/y.c; git add .; git commit -qm 'Add y'
         git checkout -q master; echo later >README; git add .; git commit -qm Later",
    );
    sandbox
}

fn subjects(arm: &Value) -> Vec<&str> {
    texts(&arm["patches"], "name").into_iter().map(|name| name.split_once(' ').unwrap().1).collect()
}

#[test]
fn range_is_a_series_with_its_subjects_whatever_gits_configuration() {
    let sandbox = checkout();
    sandbox.shell(
        "git config diff.noprefix true; git config color.ui always; git config diff.context 0",
    );
    let arms =
        &sandbox.json("check grant-revoke --base master --patch master..fast --each-patch")["arms"];
    assert_eq!(texts(arms, "name"), ["base", "patched-1", "patched"]);
    assert_eq!(subjects(&arms[2]), ["Spell out 4", "Add y"]);
    assert_eq!(texts(&arms[2]["skipped"], "reason"), ["it changes nothing"]);

    sandbox.shell("git checkout -q fast; git merge -q --no-edit master");
    let merged = &sandbox.json("check grant-revoke --base master --patch .#master..")["arms"][1];
    assert!(texts(&merged["patches"], "name")[0].contains("because it has merges"));
    assert_eq!(merged["source_digest"], arms[2]["source_digest"]);
}

#[test]
fn patches_come_through_a_pipe() {
    let sandbox = checkout();
    sandbox.script("pipe", "git format-patch --always --stdout master..fast | $PGDUEL check grant-revoke --base master --patch - --format json");
    let piped = Running::start(&mut sandbox.in_place_of_pgduel("./pipe")).finish().exits(0).json();
    let ranged = sandbox.json("check grant-revoke --base master --patch master..fast");
    sandbox.shell("git format-patch --always -q -o state/series master..fast");
    let files = sandbox.json("check grant-revoke --base master --patch state/series");
    for checked in [piped, files] {
        assert_eq!(checked["arms"][1]["source_digest"], ranged["arms"][1]["source_digest"]);
        assert_eq!(texts(&checked["arms"][1]["skipped"], "reason"), ["it changes nothing"]);
        assert!(!warns(&checked, "series-incomplete"));
    }
}

fn check_entries(sandbox: &Sandbox, options: &str) -> Finished {
    let mut command = sandbox.command(&format!("check grant-revoke {options} --format json"));
    let cfbot = format!("file://{}", sandbox.path("").display());
    Running::start(command.env("PGDUEL_CFBOT", cfbot)).finish()
}

fn merge_as_cfbot(sandbox: &Sandbox, entry: u32, base: &str, branch: &str) {
    sandbox.shell(&format!(
        "git checkout -qB cf/{entry} {base}; git merge -q --no-ff -m '[CF {entry}] v1' {branch}"
    ));
}

#[test]
fn commitfest_entry_is_its_series_on_the_commit_that_cfbot_used() {
    let sandbox = checkout();
    let check = |entry: u32| check_entries(&sandbox, &format!("--commitfest {entry}"));
    merge_as_cfbot(&sandbox, 5432, "master~1", "fast");
    assert_eq!(subjects(&check(5432).exits(0).json()["arms"][1]), ["Spell out 4", "Add y"]);
    sandbox.shell("git branch cf/543; git checkout -qb v2 master; git cherry-pick fast >/dev/null");
    merge_as_cfbot(&sandbox, 5432, "master", "v2");
    let forced = check(5432).exits(0).json();
    assert_eq!(texts(&forced["arms"], "name"), ["base", "patched"]);
    assert_eq!(subjects(&forced["arms"][1]), ["Add y"]);
    assert_eq!(
        forced["arms"][0]["source_digest"],
        sandbox.json("check grant-revoke --base master")["arms"][0]["source_digest"]
    );
    check(7).exits(2).says("cannot find `cf/7`");
    sandbox.shell("git branch cf/8 master");
    check(8).exits(2).says("cf/8 holds no patch").says("(Later)");
    check(543).exits(2).says("cf/543 holds no patch");
}

#[test]
fn commitfest_entries_are_an_arm_each_on_the_newest_of_their_bases() {
    let sandbox = checkout();
    sandbox.shell(
        "git checkout -qb other master; echo z >src/backend/z.c; git add .; git commit -qm 'Add z'",
    );
    merge_as_cfbot(&sandbox, 1, "master~1", "fast");
    merge_as_cfbot(&sandbox, 2, "master", "other");
    let by_hand =
        "check grant-revoke --base master --variant cf-1=master..fast --variant cf-2=master..other";
    let expected = sandbox.json(by_hand)["arms"].clone();
    let arms = |options| check_entries(&sandbox, options).exits(0).json()["arms"].clone();
    assert_eq!(arms("--commitfest 1 --commitfest 2"), expected);
    assert_eq!(arms("--commitfest 2 --commitfest 1")[0], expected[0]);

    sandbox
        .shell("git checkout -q master; sed -i.txt s/4/IV/ src/backend/x.c; git commit -qam Roman");
    merge_as_cfbot(&sandbox, 2, "master", "other");
    check_entries(&sandbox, "--commitfest 1 --commitfest 2")
        .exits(2)
        .says("cf/2~1")
        .says("arm cf-1");
}

#[test]
fn near_miss_names_the_right_form() {
    let sandbox = checkout();
    let installed = format!("--base {} --sql SELECT", installation());
    for (options, advice) in [
        ("grant-revoke --base master --patch fast".to_owned(), "such as master..fast"),
        ("grant-revoke --base master --patch master...fast".into(), "two dots"),
        ("grant-revoke --base master --patch fast..fast".into(), "holds no commit"),
        ("grant-revoke --base mastre".into(), "cannot find `mastre`"),
        ("grant-revoke --base master --configure=-Dlz4=enabled".into(), "add --meson"),
        ("grant-revoke --base master --meson --configure=--with-lz4".into(), "-Dlz4=enabled"),
        (format!("{installed} --setup shop.sql"), "--setup-file shop.sql"),
        (format!("{installed} --sql q/1.sql"), "--queries q/1.sql"),
        (format!("{installed} --setting work_mem=4MB,64MB"), "--vary work_mem=4MB,64MB"),
        (format!("{installed} --setting wal_level=minimal,replica"), "use --vary"),
        (format!("{installed} --setting wrok_mem=4MB"), "did you mean `work_mem`"),
        (format!("{installed} --vary work_mem=4MB"), "use --setting"),
    ] {
        sandbox.pgduel(&format!("check {options}")).exits(2).says(advice);
    }
}
