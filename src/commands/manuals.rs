//! `completions` and `man-pages`, both made from the help.

use crate::cli::Cli;
use crate::output::{Exit, print_from};
use anyhow::{Context, Result};
use clap::CommandFactory;
use std::path::Path;

pub(super) fn completions(shell: clap_complete::Shell) -> Result<Exit> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "pgduel", &mut script);
    print_from(&script[..])
}

pub(super) fn man_pages(folder: &Path) -> Result<Exit> {
    std::fs::create_dir_all(folder)
        .and_then(|()| clap_mangen::generate_to(Cli::command(), folder))
        .with_context(|| format!("cannot write in {}", folder.display()))?;
    Ok(Exit::Done)
}
