//! The `pgduel` command: argument parsing and wiring.

mod access;
mod builtins;
mod cli;
mod client;
mod commands;
mod output;
mod planning;
mod progress;
mod repeating;
mod reporting;

use clap::Parser;
use nix::sys::stat::{Mode, umask};

fn main() {
    let cli = cli::Cli::parse();
    // The account that builds must be able to read the sources. What is private says so itself.
    umask(Mode::S_IWGRP | Mode::S_IWOTH);
    let run = || {
        tokio::runtime::Runtime::new()
            .map(|runtime| (runtime.block_on(commands::dispatch(cli)), runtime))
    };
    // Exits without dropping the runtime, which would wait for an interrupted download.
    match run() {
        Ok((outcome, _runtime)) => {
            std::process::exit(outcome.unwrap_or_else(output::report_error) as i32)
        }
        Err(error) => std::process::exit(output::report_error(error.into()) as i32),
    }
}
