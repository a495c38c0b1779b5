//! The command line. The comments here are its help.

mod changes;
mod values;

pub(crate) use changes::Changes;

use clap::{ArgGroup, Args, Parser, Subcommand, ValueEnum};
use pgduel_model::job::{JobId, Selector};
use pgduel_model::{CoreList, bytes};
use pgduel_proto::Party;
use std::{net::SocketAddr, path::PathBuf, time::Duration};
use values::{duration, label, loopback, percentage, range};

/// The name of the spec that `calibrate` has built in.
pub(crate) const CALIBRATION: &str = "calibration";

const SOURCES: &str = "A SOURCE is an installation (a folder with bin/postgres), a source folder, \
                       REPO#REF for a git path or URL, a REF of the checkout that you are in, a tarball's path or URL, or release:18.6.";

/// A/B benchmarks for PostgreSQL patches, with honest intervals
#[derive(Parser)]
#[command(
    version = env!("PGDUEL_VERSION"),
    max_term_width = 100,
    after_help = "Example:\n  pgduel review --base ~/postgres#master --patch v1-*.patch"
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
    /// A file from `enroll`: use that coordinator instead of the one in --dir
    #[arg(long, global = true, env = "PGDUEL_CREDENTIALS", value_name = "FILE")]
    pub credentials: Option<PathBuf>,
    /// The form of the output; the last three are for reports
    #[arg(long, global = true, value_enum, default_value_t = AnyFormat::Text)]
    pub format: AnyFormat,
    /// Give a text or Markdown report every detail
    #[arg(long, global = true)]
    pub full: bool,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(crate) enum AnyFormat {
    Text,
    Json,
    Markdown,
    Csv,
    Html,
}

#[derive(Args)]
pub(crate) struct OutOptions {
    /// Also write the report to a file, in the format that its name gives: .txt, .json, .md, .csv or .html
    #[arg(long, value_name = "FILE")]
    pub out: Vec<PathBuf>,
}

#[derive(Args, Clone, Default)]
pub(crate) struct GateOptions {
    /// Exit with 3 if some measure is worse by more than this many percent, and with 4 if that is left open
    #[arg(long, value_name = "PCT", value_parser = percentage)]
    pub fail_if_worse: Option<f64>,
}

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Find the workloads of the library that run a patch, time them, and print the losses and gains
    #[command(after_help = SOURCES)]
    Review(ReviewOptions),
    /// Run a benchmark on this machine and print its report
    #[command(after_help = SOURCES)]
    Run {
        #[command(flatten)]
        job: JobOptions,
        #[command(flatten)]
        host: HostOptions,
        #[command(flatten)]
        out: OutOptions,
    },
    /// Read a spec, fetch its sources, apply its patches, and print the plan and its needs; build nothing
    #[command(after_help = SOURCES)]
    Check {
        #[command(flatten)]
        job: JobOptions,
        #[command(flatten)]
        limit: MemoryLimit,
    },
    /// Measure this host's noise under each method, and check that it gets known answers right
    #[command(after_help = SOURCES)]
    Calibrate {
        /// The workload [default: scans of a table]
        #[arg(default_value = CALIBRATION, hide_default_value = true)]
        spec: String,
        #[command(flatten)]
        changes: Changes,
        #[command(flatten)]
        host: HostOptions,
    },
    /// Find the commit where a measure changed, in either direction
    Bisect(BisectOptions),
    /// Measure each commit of a branch against an anchor, and name the commits that changed a measure
    Track(TrackOptions),
    /// Print what `track` has found
    History {
        /// The benchmark's name [default: all]
        name: Option<String>,
    },
    /// List the built-in benchmarks
    List {
        /// List the workloads of the library instead
        #[arg(long)]
        library: bool,
    },
    /// Print the spec of a built-in benchmark or of a job, to copy and edit
    Show {
        /// One that `list` names, a workload as TOPIC/NAME, or a job's number
        name: String,
    },
    /// List jobs, newest first
    Jobs {
        /// How many to list
        #[arg(long, default_value_t = 100, value_name = "N")]
        limit: usize,
    },
    /// Print a job's report, also while it runs; several jobs of one experiment are joined
    Report {
        /// The number that `run` or `submit` printed, and `jobs` lists
        #[arg(value_name = "JOB", required = true)]
        jobs: Vec<JobId>,
        /// Compare the other arms with this one
        #[arg(long, value_name = "ARM")]
        baseline: Option<String>,
        #[command(flatten)]
        gate: GateOptions,
        #[command(flatten)]
        out: OutOptions,
    },
    /// Print what a job's hosts did, and why any of it failed
    Logs {
        /// The number that `run` or `submit` printed, and `jobs` lists
        job: JobId,
    },
    /// Show a job's progress until it ends, then print its report
    Watch {
        /// The number that `run` or `submit` printed, and `jobs` lists
        job: JobId,
        #[command(flatten)]
        out: OutOptions,
    },
    /// Stop a job; its finished pairs are kept
    Cancel {
        /// The number that `run` or `submit` printed, and `jobs` lists
        job: JobId,
    },
    /// Go on with a cancelled or failed job from its finished pairs
    Resume {
        /// The number that `run` or `submit` printed, and `jobs` lists
        job: JobId,
        /// For a submitted job: show its progress, then print its report
        #[arg(long)]
        wait: bool,
        #[command(flatten)]
        host: HostOptions,
        #[command(flatten)]
        out: OutOptions,
    },
    /// Serve a fleet: queue jobs, hand them to agents and store their results
    Coordinator {
        /// The address and port to listen on, such as 0.0.0.0:7878
        #[arg(long, value_name = "ADDR")]
        listen: String,
        /// Also serve read-only web pages at this loopback address, such as 127.0.0.1:7879, and print a link with their token
        #[arg(long, value_name = "ADDR", value_parser = loopback)]
        http: Option<SocketAddr>,
        /// Serve the web pages without a token, to every user and job of this machine
        #[arg(long, requires = "http")]
        http_open: bool,
        /// How long a task waits for an agent that has gone silent, before another may take it
        #[arg(long, default_value = "2m", value_name = "TIME", value_parser = duration)]
        lease: Duration,
    },
    /// Write the credentials of a new agent or user; run it where the coordinator's --dir is
    Enroll {
        #[command(flatten)]
        party: PartyName,
        /// Where that party reaches the coordinator, such as https://bench.example.org:7878
        #[arg(long)]
        url: String,
        /// The file to write
        #[arg(long, value_name = "FILE")]
        out: PathBuf,
    },
    /// Make an agent's or a user's credentials useless; run it where the coordinator's --dir is
    Revoke(PartyName),
    /// Take tasks from a coordinator and run them on this host
    Agent(AgentOptions),
    /// Queue a benchmark on a fleet, and print the job's id
    #[command(after_help = SOURCES)]
    Submit {
        #[command(flatten)]
        job: JobOptions,
        /// One more host that has these labels, or `any` [default: every connected agent]
        #[arg(long, value_name = "K=V[,K=V]")]
        on: Vec<Selector>,
        /// Divide the points over the connected agents that match any --on, so that each point runs once
        #[arg(long)]
        spread: bool,
        /// Show the job's progress, then print its report
        #[arg(long)]
        wait: bool,
        #[command(flatten)]
        out: OutOptions,
    },
    /// List the fleet's agents
    Agents,
    /// Print jobs with their specs, patches and samples, as JSON Lines
    Export {
        /// The jobs to export [default: all]
        #[arg(value_name = "JOB")]
        jobs: Vec<JobId>,
    },
    /// Add an export's jobs to the store
    Import {
        /// A file from `export`, or - for standard input
        file: PathBuf,
    },
    /// Check the store, and exit with 1 if it is damaged
    Verify {
        /// Rebuild it from what is whole, keep the damaged files, and say what is lost
        #[arg(long)]
        repair: bool,
    },
    /// Write the whole store to one file, also while it is in use
    Backup {
        /// The file to write; it holds the fleet's keys
        file: PathBuf,
    },
    /// Make a store from a backup, in a --dir that has none
    Restore {
        /// A file from `backup`
        file: PathBuf,
    },
    /// Remove old jobs that have ended, with the files that only they need
    Prune {
        /// Those submitted before this day (UTC), such as 2026-01-31
        #[arg(long, value_name = "DATE", value_parser = pgduel_model::event::parse_date)]
        before: u64,
        /// Only say how many would be removed
        #[arg(long, short = 'n')]
        dry_run: bool,
    },
    /// Show this host's caches, and free the fixtures; jobs and their results stay
    Gc(GcOptions),
    /// Print a script that completes pgduel's commands in a shell
    Completions {
        /// The shell whose language to print
        shell: clap_complete::Shell,
    },
    /// Write the man pages
    ManPages {
        /// Where to, such as /usr/local/share/man/man1
        folder: PathBuf,
    },
}

#[derive(Args)]
#[command(mut_arg("time", |time| time.help("The most time to spend on all but the builds [default: 20m]")))]
pub(crate) struct ReviewOptions {
    /// Time the whole library, whatever it runs; the arms then need no patch
    #[arg(long)]
    pub all: bool,
    /// Print the reach and the chosen workloads, and time nothing
    #[arg(long, short = 'n', conflicts_with = "fail_if_worse")]
    pub dry_run: bool,
    /// With --credentials: one more host that has these labels, or `any` [default: every connected agent]
    #[arg(long, value_name = "K=V[,K=V]", requires = "credentials")]
    pub on: Vec<Selector>,
    #[command(flatten)]
    pub changes: Changes,
    #[command(flatten)]
    pub gate: GateOptions,
    #[command(flatten)]
    pub host: HostOptions,
    #[command(flatten)]
    pub out: OutOptions,
}

#[derive(Args)]
pub(crate) struct BisectOptions {
    /// A built-in benchmark's name, or the path of a spec
    pub spec: String,
    /// A git repository of PostgreSQL, which is only read
    #[arg(long, value_name = "DIR")]
    pub repo: PathBuf,
    /// A commit before the change
    #[arg(long, value_name = "REF")]
    pub old: String,
    /// A commit after the change
    #[arg(long, value_name = "REF")]
    pub new: String,
    /// The measure to follow [default: the one that differs most between the ends]
    #[arg(long, value_name = "NAME")]
    pub measure: Option<String>,
    /// With --credentials: the labels of the host to use [default: any]
    #[arg(long, value_name = "K=V[,K=V]", requires = "credentials")]
    pub on: Option<Selector>,
    #[command(flatten)]
    pub changes: Changes,
    #[command(flatten)]
    pub host: HostOptions,
}

#[derive(Args)]
pub(crate) struct TrackOptions {
    /// A built-in benchmark's name, or the path of a spec
    pub spec: String,
    /// A git repository of PostgreSQL, which is only read
    #[arg(long, value_name = "DIR")]
    pub repo: PathBuf,
    /// The commits, along first parents; A is measured too
    #[arg(long, value_name = "A..B", value_parser = range)]
    pub range: (String, String),
    /// Measure only every Nth commit, and the ends; a step is still narrowed to one
    #[arg(long, value_name = "N", default_value = "1")]
    pub every: std::num::NonZeroU64,
    /// The commit that each is compared with [default: A]
    #[arg(long, value_name = "REF")]
    pub anchor: Option<String>,
    /// With --credentials: one more host that has these labels, or `any` [default: every connected agent]
    #[arg(long, value_name = "K=V[,K=V]", requires = "credentials")]
    pub on: Vec<Selector>,
    /// Exit with 3 for a confirmed loss that no earlier run has reported; with PCT, only for a larger one
    #[arg(long, value_name = "PCT", value_parser = percentage, num_args = 0..=1, default_missing_value = "0")]
    pub fail_if_worse: Option<f64>,
    #[command(flatten)]
    pub changes: Changes,
    #[command(flatten)]
    pub host: HostOptions,
}

#[derive(Args)]
pub(crate) struct PartyName {
    /// An agent takes tasks; a user submits jobs and reads results
    #[arg(value_name = "agent|user")]
    pub role: Party,
    /// Letters, digits and - _ . +; reports show an agent under it
    pub name: String,
}

#[derive(Args)]
pub(crate) struct AgentOptions {
    /// A label for `submit --on`, besides name, os and arch
    #[arg(long, value_name = "K=V", value_parser = label)]
    pub label: Vec<(String, String)>,
    /// Take one task, then exit
    #[arg(long)]
    pub once: bool,
    /// Exit when no task has come for this long, such as 2m [default: wait forever]
    #[arg(long, value_name = "TIME", value_parser = duration)]
    pub idle_exit: Option<Duration>,
    #[command(flatten)]
    pub host: HostOptions,
}

#[derive(Args)]
pub(crate) struct HostOptions {
    /// As root: the user that builds and servers run as [default: pgduel if it exists, else nobody]
    #[arg(long, value_name = "USER")]
    pub run_as: Option<String>,
    /// The most that cached fixtures may take; 0 caches none
    #[arg(long, env = "PGDUEL_CACHE_SIZE", default_value = "20GB", value_name = "SIZE", value_parser = bytes::parse)]
    pub cache_size: u64,
    #[command(flatten)]
    pub limit: MemoryLimit,
    /// The cores for servers while they are timed, such as 2-7 [default: about two thirds of all]
    #[arg(long, env = "PGDUEL_SERVER_CORES", value_name = "LIST")]
    pub server_cores: Option<CoreList>,
    /// The cores for pgbench and other clients [default: those that the servers leave]
    #[arg(long, env = "PGDUEL_CLIENT_CORES", value_name = "LIST")]
    pub client_cores: Option<CoreList>,
}

#[derive(Args)]
pub(crate) struct MemoryLimit {
    /// The memory that a job may count on, such as 8GB [default: all that is free]
    #[arg(long, env = "PGDUEL_MEMORY", value_name = "SIZE", value_parser = bytes::parse)]
    pub memory: Option<u64>,
}

#[derive(Args)]
pub(crate) struct GcOptions {
    /// Keep this much of the most recently used fixtures, such as 5GB
    #[arg(long, default_value = "0", value_name = "SIZE", value_parser = bytes::parse)]
    pub keep: u64,
    /// Free the builds too, and the copies of sources, dumps and other inputs
    #[arg(long)]
    pub all: bool,
    /// Only show what would be freed
    #[arg(long, short = 'n')]
    pub dry_run: bool,
    /// As root: the user whose caches these are [default: pgduel if it exists, else nobody]
    #[arg(long, value_name = "USER")]
    pub run_as: Option<String>,
}

#[derive(Args, Clone, Default)]
#[command(group = ArgGroup::new("quick").args(["sql", "queries"]).multiple(true))]
pub(crate) struct JobOptions {
    /// A built-in benchmark's name, or with a `/` or a `.` in it, the path of a spec or of a job's export
    #[arg(required_unless_present = "quick", conflicts_with_all = ["quick", "setup", "setup_file"])]
    pub spec: Option<String>,
    /// In place of a spec: SQL to time, each a measure
    #[arg(long, value_name = "SQL", allow_hyphen_values = true)]
    pub sql: Vec<String>,
    /// In place of a spec: a suite to time, as a folder of .sql files, a pattern or the files
    #[arg(long, value_name = "PATH", num_args = 1..)]
    pub queries: Vec<String>,
    /// With --sql or --queries: SQL that makes the data
    #[arg(long, value_name = "SQL", allow_hyphen_values = true, requires = "quick")]
    pub setup: Vec<String>,
    /// With --sql or --queries: a dump in any format, or a psql script. It runs first
    #[arg(long, value_name = "FILE", requires = "quick")]
    pub setup_file: Vec<String>,
    #[command(flatten)]
    pub changes: Changes,
    /// Add an arm for each patch of a series, with the patches before it, and show what each adds
    #[arg(long)]
    pub each_patch: bool,
    /// Take more samples under perf or sample, never counted, and show which functions changed
    #[arg(long)]
    pub profile: bool,
    #[command(flatten)]
    pub gate: GateOptions,
}
