//! Puts the commit into `--version`.

use std::{env, path::Path, process::Command};

const SOURCES: [&str; 11] = [
    "src",
    "model",
    "proto",
    "report",
    "source",
    "coordinator",
    "agent",
    "benchmarks",
    "library",
    "Cargo.toml",
    "Cargo.lock",
];

fn git(arguments: &[&str]) -> Option<String> {
    // A copy that is unpacked inside another repository must not take that one's commit.
    Path::new(".git").exists().then_some(())?;
    let output = Command::new("git").args(arguments).output().ok()?;
    output.status.success().then(|| String::from_utf8_lossy(&output.stdout).trim().to_owned())
}

fn main() {
    let of_git = ["HEAD", "logs/HEAD"].map(|name| git(&["rev-parse", "--git-path", name]));
    for path in of_git.iter().flatten().map(String::as_str).chain(SOURCES) {
        if Path::new(path).exists() {
            println!("cargo:rerun-if-changed={path}");
        }
    }
    println!("cargo:rerun-if-env-changed=PGDUEL_COMMIT");
    let commit = env::var("PGDUEL_COMMIT")
        .ok()
        .or_else(|| git(&["describe", "--always", "--dirty", "--abbrev=12", "--exclude=*"]))
        .unwrap_or_else(|| "unknown commit".into());
    println!("cargo:rustc-env=PGDUEL_VERSION={} ({commit})", env!("CARGO_PKG_VERSION"));
}
