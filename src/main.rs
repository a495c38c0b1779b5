//! The `pgduel` command: argument parsing and wiring.

mod access;
mod builtins;
mod cli;
mod client;
mod commands;
mod library;
mod output;
mod planning;
mod progress;
mod repeating;
mod reporting;

use clap::Parser;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::stat::{Mode, umask};

/// The most that macOS grants. It starts with 256, which would slow backends and starve a coordinator.
const OPEN_FILES: nix::libc::rlim_t = 10_240;

fn main() {
    // Only pgduel itself calls this, so it is kept out of the help and the completions.
    if let [_, command, mark] = &Vec::from_iter(std::env::args_os())[..]
        && command == pgduel_agent::END_MARKED
    {
        let ended = pgduel_agent::end_marked(&mark.to_string_lossy());
        std::process::exit(ended.map_or_else(output::report_error, |()| output::Exit::Done) as i32);
    }
    let cli = cli::Cli::parse();
    output::start_log(matches!(cli.command, cli::Command::Agent(_)));
    // The account that builds must be able to read the sources. What is private says so itself.
    umask(Mode::S_IWGRP | Mode::S_IWOTH);
    if let Ok((soft, hard)) = getrlimit(Resource::RLIMIT_NOFILE) {
        setrlimit(Resource::RLIMIT_NOFILE, soft.max(OPEN_FILES.min(hard)), hard).ok();
    }
    let runtime = tokio::runtime::Runtime::new()
        .unwrap_or_else(|error| std::process::exit(output::report_error(error.into()) as i32));
    let outcome = runtime.block_on(commands::dispatch(cli));
    // Exits without dropping the runtime, which would wait for an interrupted download.
    std::process::exit(outcome.unwrap_or_else(output::report_error) as i32)
}
