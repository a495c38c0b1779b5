//! The options that change a spec.

use super::values::{assignment, delay, duration};
use clap::Args;
use pgduel_model::spec::Repeat;
use std::time::Duration;

#[derive(Args, Clone, Default, PartialEq)]
#[command(args_override_self = true)]
pub(crate) struct Changes {
    /// The first arm's source; with --arm, or if the spec has no arm, a new first arm named `base`
    #[arg(long, value_name = "SOURCE")]
    pub base: Option<String>,
    /// Add the arm `patched`: the baseline plus these, in order. Each is a diff, a mail, an archive, a folder, a URL, commits as [REPO#]A..B, or - for standard input; FILE#2 is its second diff
    #[arg(long, value_name = "FILE", num_args = 1..)]
    pub patch: Vec<String>,
    /// Add an arm: the baseline plus these files, folders or ranges of commits
    #[arg(long, value_name = "NAME=PATCH[,PATCH]", value_parser = assignment)]
    pub variant: Vec<(String, String)>,
    /// Take the base and the patch from cfbot's branch for this commitfest entry; several are an arm each, on the newest of their bases
    #[arg(long, value_name = "N")]
    pub commitfest: Vec<u32>,
    /// An arm for each value of a setting, in place of the base arm; the first is the baseline
    #[arg(long, value_name = "NAME=V1,V2", value_parser = assignment)]
    pub vary: Vec<(String, String)>,
    /// An arm with this extension, built by PGXS, in place of the base arm; the first is the baseline
    #[arg(long, value_name = "NAME=SOURCE", value_parser = assignment)]
    pub extension: Vec<(String, String)>,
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
    /// The locale of the steps' database, such as en_US.UTF-8 or icu:en-US [default: the dump's, else C]
    #[arg(long, value_name = "NAME")]
    pub locale: Option<String>,
    /// Add this round trip between the clients and the servers, such as 2ms
    #[arg(long, value_name = "DURATION", value_parser = delay)]
    pub delay: Option<Duration>,
    /// Leave the setup's tables exactly as they are, without ANALYZE or VACUUM
    #[arg(long)]
    pub no_analyze: bool,
    /// Do not count which of a patch's functions and lines each measure runs
    #[arg(long)]
    pub no_reach: bool,
    /// Give verdicts also where the arms answer a statement differently
    #[arg(long)]
    pub answers_may_differ: bool,
    /// Also count this in each measured step: wal-bytes, wal-records, buffers, reads, writes, temp-bytes, cpu, instructions or cycles
    #[arg(long, value_name = "NAME")]
    pub counter: Vec<String>,
    /// Compiler flags, in place of the spec's [default: -O2]
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    pub cflags: Vec<String>,
    /// One more option for configure, or for Meson
    #[arg(long, value_name = "OPTION", allow_hyphen_values = true)]
    pub configure: Vec<String>,
    /// Build with Meson, not with configure and make
    #[arg(long)]
    pub meson: bool,
    /// Take exactly N pairs a point, instead of as many as clear verdicts and narrow intervals need
    #[arg(long, value_name = "N")]
    pub pairs: Option<usize>,
    /// The most time to spend on sampling, over all points, such as 2m
    #[arg(long, value_name = "DURATION", value_parser = duration, conflicts_with = "pairs")]
    pub time: Option<Duration>,
    /// Run each measured statement N times in a sample, or with `auto` warm it and repeat it as often as precision needs
    #[arg(long, value_name = "N")]
    pub repeat: Option<Repeat>,
    /// How to take a pair [default: auto, which a trial decides for each measure]
    #[arg(long, value_parser = ["auto", "alternate", "interleave", "lockstep", "pacer", "timeshare"])]
    pub method: Option<String>,
    /// Add a second copy of the baseline, to see whether the run can be trusted
    #[arg(long)]
    pub control: bool,
}

impl Changes {
    pub(crate) fn makes_arms(&self) -> bool {
        let lists = [&self.arm, &self.variant, &self.vary, &self.extension];
        self.base.is_some()
            || self.control
            || !self.commitfest.is_empty()
            || !self.patch.is_empty()
            || lists.iter().any(|it| !it.is_empty())
    }
}
