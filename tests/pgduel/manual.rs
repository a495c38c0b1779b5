//! The README's and the docs' examples and links.

use crate::support::*;
use clap::Parser;
use std::path::{Path, PathBuf};

#[allow(dead_code, reason = "it only parses here")]
#[path = "../../src/cli/mod.rs"]
mod cli;

/// A build at -O2 takes minutes, and `builds` has that path.
const WITHOUT_BUILDS: &str = r#"
    case "$*" in run*--patch*) shift; set -- check "$@" ;; esac
    exec "$PGDUEL" "$@"
"#;

/// Prints each call's words in place of running it. The other programs do nothing.
const RECORD_CALLS: &str = r#"
    pgduel() { printf '%s\37' pgduel "$@" >&3; printf '\36' >&3; }
    sudo() { shift 2; "$@"; }
    command_not_found_handle() { :; }
    cd() { :; }
    sort() { echo node1; }
    PATH=/nonexistent; exec 3>&1 >/dev/null
"#;

fn pages() -> Vec<PathBuf> {
    let docs = std::fs::read_dir(project("docs")).unwrap().map(|entry| entry.unwrap().path());
    let all = docs.chain([project("README.md").into()]);
    all.filter(|path| path.extension().is_some_and(|extension| extension == "md")).collect()
}

fn blocks(page: impl AsRef<Path>, language: &str) -> Vec<String> {
    let (text, opening) = (read(page), format!("{language}\n"));
    let fenced = text.split("```").skip(1).step_by(2);
    fenced.filter_map(|block| block.strip_prefix(&opening)).map(str::to_owned).collect()
}

#[test]
fn getting_started_works_as_written() {
    let (sandbox, page) = (Sandbox::new(), project("docs/getting-started.md"));
    sandbox.write("sorting.toml", blocks(&page, "toml").concat());
    sandbox.small_source("postgres", "").write("v1-0001-four.patch", SMALL_PATCH);
    sandbox.shell("cd postgres; git init -qb master; git add .; git commit -qm start");
    sandbox.script("bin/pgduel", WITHOUT_BUILDS);
    sandbox
        .script("page", &format!("set -e; PATH=$PWD/bin:$PATH\n{}", blocks(&page, "sh").concat()));
    let mut script = sandbox.in_place_of_pgduel(sandbox.path("page"));
    Running::start(script.env("HOME", sandbox.path("")))
        .finish()
        .exits(0)
        .prints("95% interval")
        .prints("changes src/backend/x.c");
    assert!(read(sandbox.path("report.html")).contains("large"));
}

#[test]
fn spec_of_the_reference_runs() {
    let spec = blocks(project("docs/spec.md"), "toml").concat();
    let report = Sandbox::new().run(&spec, "--pairs 1 --method alternate").exits(0).json();
    assert_eq!(texts(&report["comparisons"], "arm"), ["large"; 2]);
}

#[test]
fn every_example_of_a_command_parses() {
    let (sandbox, mut count) = (Sandbox::new(), 0);
    for page in pages() {
        sandbox.write("page", format!("{RECORD_CALLS}{}\ntrue", blocks(&page, "sh").concat()));
        for call in sandbox.shell("bash page").split_terminator('\x1e') {
            if let Err(error) = cli::Cli::try_parse_from(call.split_terminator('\x1f')) {
                panic!("{}: {call:?}: {error}", page.display());
            }
            count += 1;
        }
    }
    assert!(count > 20, "only {count} examples were found");
}

#[test]
fn every_link_leads_somewhere() {
    let anchor = |line: &str| {
        let title = line.strip_prefix('#')?.trim_start_matches('#').trim().to_lowercase();
        Some(
            title
                .replace(|c: char| !c.is_alphanumeric() && !" -".contains(c), "")
                .replace(' ', "-"),
        )
    };
    for page in pages() {
        for link in read(&page).split("](").skip(1).filter_map(|rest| rest.split(')').next()) {
            let (file, section) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            let has_section = || read(&target).lines().filter_map(anchor).any(|it| it == section);
            assert!(
                target.exists() && (section.is_empty() || has_section()),
                "{}: {link}",
                page.display()
            );
        }
    }
}
