//! Released names that have moved or been replaced.
#![allow(deprecated)]

use crate::{Agent, Collection, Freed, Options, Preflight};
use anyhow::Result;
use pgduel_source::forward_log;
use std::path::{Path, PathBuf};
use std::time::Duration;

#[deprecated = "use the crate pgduel-source"]
pub use pgduel_source::{
    Cache, Commit, Patched, Pinner, SourceError, expand_home, history, read_text,
};

#[deprecated = "it is now `TaskCounts`"]
pub type Tally = crate::TaskCounts;

#[deprecated = "use `Options`, and the crate `log`"]
pub struct Config {
    pub dir: PathBuf,
    pub name: String,
    pub labels: pgduel_model::job::Labels,
    pub run_as: Option<String>,
    pub fixture_cache_bytes: u64,
    pub once: bool,
    pub idle_exit: Option<Duration>,
    pub log: fn(&str),
}

impl Agent {
    #[deprecated = "use `open`"]
    pub fn new(config: Config) -> Result<Self> {
        let Config { dir, name, labels, run_as, fixture_cache_bytes, once, idle_exit, log } =
            config;
        forward_log(log);
        let version = env!("CARGO_PKG_VERSION");
        Self::open(Options {
            dir,
            name,
            labels,
            run_as,
            fixture_cache_bytes,
            memory_bytes: None,
            cores: None,
            once,
            idle_exit,
            version,
        })
    }
}

impl Preflight {
    #[deprecated = "use `within`"]
    pub fn here(plan: &pgduel_model::plan::Plan, dir: &Path) -> Result<Self> {
        Self::within(plan, dir, None)
    }
}

impl Collection {
    #[deprecated = "use `collect`, and the crate `log`"]
    pub fn run(&self, log: fn(&str)) -> Result<Vec<Freed>> {
        forward_log(log);
        self.collect()
    }
}
