//! Every kind of warning, with its code and its remedy.

use crate::{event::Warning, limits};

macro_rules! concerns {
    ($($name:ident $code:literal $remedy:literal)*) => {
        /// A report holds the code, so that it can also show a later pgduel's warnings.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[non_exhaustive]
        pub enum Concern { $($name),* }

        impl Concern {
            pub fn code(self) -> &'static str {
                match self { $(Self::$name => $code),* }
            }

            /// Empty where there is nothing to do, or where that depends on the finding.
            fn remedy(self) -> &'static str {
                match self { $(Self::$name => $remedy),* }
            }
        }
    };
}

concerns! {
    // The spec and its patches
    CflagsUnused "cflags-unused" "Give a source to build instead."
    SettingKept "setting-kept" "Edit the spec to change it."
    InstallationRepeated "installation-repeated" "Compare the versions and builds in the two reports."
    NothingCompared "nothing-compared" "To compare them, use --vary NAME=V1,V2."
    ToolsMissing "tools-missing" ""
    StraySkipped "patch-skipped" ""
    OlderPatchSkipped "patch-skipped" "Rename one to apply it too."
    PatchScattered "patch-scattered" "Check that all of them belong to the series."
    SeriesIncomplete "patch-incomplete" "Check that the others are not needed."
    PatchLacksFiles "patch-incomplete" "If they matter, make it with `diff -N`."
    PatchThread "patch-thread" "Check the list of what was applied and skipped."
    PatchAfterSignature "patch-after-signature" "If it is a timer, give it to --instrument, and the others to --patch by their numbers."
    PatchFuzz "patch-fuzz" "Check that it landed where it should, or rebase it."
    // Builds
    Asserts "asserts" "Build it without --enable-cassert."
    Unoptimised "unoptimised" "Use --cflags=-O2."
    BuildsDiffer "builds-differ" "Build both from source to rule that out."
    AlreadyMeasured "already-measured" ""
    SameBinary "same-binary" "Check that the changed code is compiled with these configure options."
    Layout "layout" "To rule that out, give each arm a source, and `layouts = 12` under [build]."
    SourcesDiffer "sources-differ" "Give all hosts one source to build."
    // Fixtures and settings
    ForcedSharing "forced-sharing" "That hides any effect on what setup writes; `share = \"auto\"` would not."
    FixturesDiffer "fixtures-differ" "If the arms should do the same work, set `share = \"always\"` under [fixture]."
    HostFixturesDiffer "host-fixtures-differ" "Look for timing in the setup, such as autovacuum or asynchronous commit."
    RandomDiffers "random-differs" "Derive the data from hashint4() or md5() instead."
    AnalyzeDiffers "analyze-differs" "Move ANALYZE to a step, or set `share = \"always\"` under [fixture]."
    LocaleAssumed "locale-assumed" "If your database has another, give it with --locale."
    SetupSlow "setup-slow" "If it hangs, cancel the job. `timeout` in a [[setup]] sets a limit."
    SetupSetting "setup-setting" "For those, use [settings] or --setting. If it is meant for the setup alone, end that with RESET."
    SettingSkipped "setting-skipped" ""
    AutovacuumOn "autovacuum-on" "Unless it is the subject, leave it off."
    Placeholders "placeholders" "Only work that reads nothing but pg_class is as it would be with tables."
    // Samples
    PairsKept "pairs-kept" ""
    LinkWritten "link-written" ""
    DiskReads "disk-reads" "Free some memory, or use --method pacer."
    MethodDoubtful "method-doubtful" "Leave the method to auto."
    MethodRefused "method-refused" ""
    ContentionUntested "contention-untested" "If the patch is about locks or scaling, repeat it on a host with more cores."
    MeasureAbsent "measure-absent" ""
    QueryFailed "query-failed" "The summary leaves them out."
    ShellError "shell-error" "A pipeline exits as its last command does, and psql needs -v ON_ERROR_STOP=1."
    FewTransactions "few-transactions" "Give pgbench more `seconds` or `transactions`."
    Suspended "suspended" ""
    WalCreated "wal-created" ""
    PgbenchScale "pgbench-scale" "Run `pgbench -i` in the setup, or `\\set scale` in the script."
    MemoryIncludesBuffers "memory-includes-buffers" "Keep shared_buffers small, or measure on Linux."
    NoProfile "no-profile" ""
    ProfileThin "profile-thin" "Give the step a `repeat`."
    ProfileUnnamed "profile-unnamed" "Install the server's debug symbols, or build it from source."
    // The host
    Throttled "throttled" "Start it from a terminal, or give its launchd job the ProcessType Interactive."
    MemoryTight "memory-tight" "Timings may include reads from disk; a smaller size would not."
    ShmSmall "shm-small" "Enlarge it, as with Docker's --shm-size."
    LockTableTight "lock-table-tight" "Raise max_locks_per_transaction."
    FewOpenFiles "few-open-files" "Raise `ulimit -n` to 1024."
    UnknownEntries "unknown-entries" "Upgrade this pgduel to see them."
    OtherLoad "other-load" "Stop them, or give pgduel cores of its own with taskset."
    StealTime "steal-time" "Use dedicated cores or a physical machine."
    StealInCpuTime "steal-in-cpu-time" "Use a kernel with CONFIG_PARAVIRT_TIME_ACCOUNTING."
    Swapping "swapping" "Free some memory, lower shared_buffers, or turn swap off."
    CpuGovernor "cpu-governor" "Run `cpupower frequency-set -g performance`."
    Turbo "turbo" "Under /sys/devices/system/cpu, write 1 to intel_pstate/no_turbo or 0 to cpufreq/boost."
    Battery "battery" "Plug it in."
    // Statistics
    ControlDiffers "control-differs" "Run `pgduel calibrate`, quieten the host, and try again."
    NoRatio "no-ratio" ""
    FewPairs "few-pairs" "Take more with --pairs."
    ManyRows "many-rows" "Run those again before you rely on them."
    RareSamples "rare-samples" "If the host is quiet, the arm itself is slow now and then."
    CpuInTicks "cpu-in-ticks" "Raise `repeat` until a sample takes a second of CPU time."
    ValuesInSteps "rounded-values" "Print more digits, or time more work."
    ValuesMayBeRounded "rounded-values" "Say which with `unit`, such as \"rows\" or \"ms\"."
    PairsCorrelated "pairs-correlated" "Look for something that changes slowly, such as other load or heat."
    ClocksDiffer "clocks-differ" "--method alternate gives all one clock."
    CrossCheckDisagrees "cross-check-disagrees" "The table gives the result by alternate; more pairs would narrow it."
    CrossCheckWithdrawn "cross-check-withdrawn" ""
    CrossCheckDoubts "cross-check-doubts" "Confirm the result with --method alternate."
    PacerDoubts "pacer-doubts" "Confirm the result with --method alternate and more pairs."
    GateUndecided "gate-undecided" "Take more pairs, or use a quieter host."
    // Bisection
    BisectSpread "bisect-spread" "Bisect before and after it for the rest."
    BisectMayBeSpread "bisect-may-be-spread" "Bisect before and after it for the rest."
    BisectUnconfirmed "bisect-unconfirmed" ""
    BisectUnsure "bisect-unsure" ""
    BisectSkipped "bisect-skipped" ""
}

impl Concern {
    /// `finding` says in full sentences what is wrong this time.
    pub fn warning(self, finding: impl AsRef<str>) -> Warning {
        let message = format!("{} {}", limits::clip(finding.as_ref(), 4000), self.remedy());
        Warning { code: self.code().to_owned(), message: message.trim_end().to_owned() }
    }
}
