//! The command line. The comments here are its help.

use clap::{Args, Parser, Subcommand, ValueEnum};
use pgduel_model::job::JobId;
use std::path::PathBuf;

const SOURCES: &str = "A SOURCE is an installation (a folder with bin/postgres), a source folder, \
                       REPO#REF for a git path or URL, a tarball's path or URL, or release:18.6.";

/// A/B benchmarks for PostgreSQL patches, with honest intervals
#[derive(Parser)]
#[command(
    version,
    max_term_width = 100,
    after_help = "Example:\n  pgduel run grant-revoke --base ~/postgres#master --patch v1-*.patch"
)]
pub(crate) struct Cli {
    #[command(subcommand)]
    pub command: Command,
    #[command(flatten)]
    pub common: Common,
}

#[derive(Args)]
#[command(next_help_heading = "Options of every command")]
pub(crate) struct Common {
    /// The store and the caches [default: ~/.local/share/pgduel; for root, /var/lib/pgduel]
    #[arg(long, global = true, env = "PGDUEL_DIR")]
    pub dir: Option<PathBuf>,
    /// The form of the output
    #[arg(long, global = true, value_enum, default_value_t = Format::Text)]
    pub format: Format,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(crate) enum Format {
    Text,
    Json,
}

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Run a benchmark on this machine and print its report
    #[command(after_help = SOURCES)]
    Run {
        #[command(flatten)]
        job: JobOptions,
        #[command(flatten)]
        account: RunAs,
    },
    /// Read a spec, fetch its sources, apply its patches and print the plan; build nothing
    #[command(after_help = SOURCES)]
    Check(JobOptions),
    /// List the built-in benchmarks
    List,
    /// Print a built-in benchmark's spec, to copy and edit
    Show { name: String },
    /// List jobs, newest first
    Jobs {
        /// How many to list
        #[arg(long, default_value_t = 100, value_name = "N")]
        limit: usize,
    },
    /// Print a job's report, also while it runs
    Report { job: JobId },
    /// Print what a job's hosts did, and why any of it failed
    Logs { job: JobId },
    /// Go on with a cancelled or failed job from its finished points
    Resume {
        job: JobId,
        #[command(flatten)]
        account: RunAs,
    },
}

#[derive(Args)]
pub(crate) struct RunAs {
    /// As root: the user that builds and servers run as [default: pgduel if it exists, else nobody]
    #[arg(long, value_name = "USER")]
    pub run_as: Option<String>,
}

#[derive(Args)]
#[command(args_override_self = true)]
pub(crate) struct JobOptions {
    /// A built-in benchmark's name, or with a `/` or a `.` in it, the path of a spec
    pub spec: String,
    /// The first arm's source; with --arm, or if the spec has no arm, a new first arm named `base`
    #[arg(long, value_name = "SOURCE")]
    pub base: Option<String>,
    /// Add the arm `patched`: the baseline plus these, in order. FILE#2 is a text's second diff
    #[arg(long, value_name = "FILE", num_args = 1..)]
    pub patch: Vec<String>,
    /// Arms in order, in place of the spec's; the first is the baseline
    #[arg(long, value_name = "NAME=SOURCE", value_parser = assignment)]
    pub arm: Vec<(String, String)>,
    /// Patches for every arm, applied after the arm's own
    #[arg(long, value_name = "FILE", num_args = 1..)]
    pub instrument: Vec<String>,
    /// A param's values, such as tables=20k,1M
    #[arg(long, value_name = "NAME=V[,V]", value_parser = assignment)]
    pub set: Vec<(String, String)>,
    /// A server setting, in place of the spec's
    #[arg(long, value_name = "NAME=V", value_parser = assignment)]
    pub setting: Vec<(String, String)>,
    /// Compiler flags, in place of the spec's [default: -O2]
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    pub cflags: Vec<String>,
    /// Take exactly N pairs a point, instead of stopping once the verdicts are clear
    #[arg(long, value_name = "N")]
    pub pairs: Option<usize>,
    /// How to take a pair: auto or alternate
    #[arg(long)]
    pub method: Option<String>,
}

fn assignment(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=')
        .map(|(name, value)| (name.to_owned(), value.to_owned()))
        .ok_or("it has no `=`")
}
