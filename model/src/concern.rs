//! Every kind of warning, of note, and of reason to withhold a verdict. `docs/warnings.md` is generated from this.

use crate::limits;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Warning {
    pub code: String,
    /// What is wrong, and what to do about it.
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Gravity {
    /// It casts doubt on a verdict, so there is none.
    Withheld,
    /// It lies outside pgduel, and leaves the verdict standing.
    Warning,
    /// There is nothing to do.
    Note,
}

macro_rules! concerns {
    ($($gravity:ident { $($name:ident $code:literal $meaning:literal $remedy:literal)* })*) => {
        /// A report holds the code, so that it can also show those of another release.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Concern { $($($name,)*)* }

        impl Concern {
            pub const ALL: &[Self] = &[$($(Self::$name,)*)*];

            pub fn code(self) -> &'static str {
                match self { $($(Self::$name => $code,)*)* }
            }

            pub fn gravity(self) -> Gravity {
                match self { $($(Self::$name => Gravity::$gravity,)*)* }
            }

            /// For the manual.
            pub fn meaning(self) -> &'static str {
                match self { $($(Self::$name => $meaning,)*)* }
            }

            /// Empty where there is nothing to do, or where that depends on the finding.
            pub fn remedy(self) -> &'static str {
                match self { $($(Self::$name => $remedy,)*)* }
            }
        }
    };
}

concerns! {
    Withheld {
        AnswersDiffer "answers-differ" "The arms gave different answers to the same statement."
            "If they are meant to, give --answers-may-differ, or the step `expect = { same = false }`."
        ShellError "shell-error" "A shell printed an error, but exited with 0."
            "Mend that, or send an error that is expected to /dev/null."
        QueryFailed "query-failed" "A suite's mean would leave out a query that failed in some arms only, or timed out." ""
        RandomDiffers "random-differs" "The arms' versions drew different random numbers, and so have different data."
            "Derive the data from hashint4() or md5() instead."
        AnalyzeDiffers "analyze-differs" "The plans differ by the luck of ANALYZE's sample, and the arms could not be given equal statistics."
            "Raise default_statistics_target, or set `share = \"always\"` under [fixture]."
        ControlDiffers "control-differs" "Two copies of the baseline seem to differ."
            "Run `pgduel calibrate`, quieten the host, and try again."
        RareSamples "rare-samples" "A few extreme samples make the totals contradict the typical pair."
            "If the host is quiet, the arm itself is slow now and then. Give the step a `repeat`, so that every sample has its share."
        CrossCheckDoubts "cross-check-doubts" "Sampling has not gone on for long enough to tell whether turns bias the result."
            "Let the job finish, give it more time, or use --method alternate."
        PacerDoubts "pacer-doubts" "The results with and without the pacer still disagree at the last pair."
            "Use --method alternate."
        MethodDoubtful "method-doubtful" "The method that you asked for may leave out some of the work." "Leave the method to auto."
        DiskReads "disk-reads" "The arms' data did not stay in memory, however often a round was taken again."
            "Free some memory, or use --method pacer."
        WalCreated "wal-created" "Servers created WAL segments while they were timed, however many were made in advance."
            "Make the step longer, or let it write less."
        CoresShared "cores-shared" "Other programs kept the cores busy on which whole arms took turns, and no others were free."
            "Stop them, or give pgduel cores of its own with taskset."
        NotCold "not-cold" "The data was still in memory after a cold start." "Put --dir on a disk."
        CpuInTicks "cpu-in-ticks" "The `cpu` counter of a short step rests on the clock ticks of backends that have exited."
            "Raise `repeat` until a sample takes a second of CPU time."
        FewTransactions "few-transactions" "A sample has too few transactions for that percentile, and could not be made long enough."
            "Give pgbench more `seconds` or `transactions`."
    }
    Warning {
        // The job's inputs
        ToolsMissing "tools-missing" "This machine lacks a program that the build needs." ""
        PatchSkipped "patch-skipped" "A diff came with the series, but was not applied." ""
        PatchScattered "patch-scattered" "The patches came from several places in one archive or folder."
            "Check that all of them belong to the series."
        SeriesIncomplete "patch-incomplete" "The series lacks a member." "Check that the others are not needed."
        PatchThread "patch-thread" "A mailbox held patches in several mails." "Check the list of what was applied and skipped."
        PatchAfterSignature "patch-after-signature" "A diff followed a patch's signature, and was applied too."
            "If it is a timer, give it to --instrument, and the others to --patch by their numbers."
        PatchFuzz "patch-fuzz" "A hunk applied only with fuzz." "Check that it landed where it should, or rebase it."
        Asserts "asserts" "A server was built with assertions, which change its costs." "Build it without --enable-cassert."
        Unoptimised "unoptimised" "A server was built without optimisation." "Use --cflags=-O2."
        BuildsDiffer "builds-differ" "The arms have different compilers or flags." "Build both from source to rule that out."
        SourcesDiffer "sources-differ" "The hosts did not run the same source." "Give all hosts one source to build."
        ForcedSharing "forced-sharing" "The spec makes arms share a fixture that they would not share otherwise."
            "That hides any effect on what setup writes; `share = \"auto\"` would not."
        FixturesDiffer "fixtures-differ" "The arms' catalogs differ in size."
            "If the arms should do the same work, set `share = \"always\"` under [fixture]."
        HostFixturesDiffer "host-fixtures-differ" "The hosts' catalogs differ in size."
            "Look for timing in the setup, such as autovacuum or asynchronous commit."
        LocaleAssumed "locale-assumed" "A dump names no locale, so it was restored under C."
            "If your database has another, give it with --locale."
        SetupSetting "setup-setting" "A `SET` in a spec's setup does not reach the steps."
            "For those, use [settings] or --setting. If it is meant for the setup alone, end that with RESET."
        AutovacuumOn "autovacuum-on" "Autovacuum may have run in some samples." "Unless it is the subject, leave it off."
        ValuesMayBeRounded "may-be-rounded" "Equal values without a unit were taken for exact counts."
            "Say which with `unit`, such as \"rows\" or \"ms\"."
        // The host
        MemoryIncludesBuffers "memory-includes-buffers" "On macOS, peak memory includes shared buffers."
            "Keep shared_buffers small, or measure on Linux."
        NoProfile "no-profile" "The profiler could not run. The timings still hold." ""
        ProfileUnnamed "profile-unnamed" "Much of a profile has no symbols."
            "Install the server's debug symbols, or build it from source."
        Throttled "throttled" "macOS treats pgduel as background work."
            "Start it from a terminal, or give its launchd job the ProcessType Interactive."
        MemoryTight "memory-tight" "The data may not fit in memory." "Timings may include reads from disk; a smaller size would not."
        ShmSmall "shm-small" "`/dev/shm` may be too small for the statistics." "Enlarge it, as with Docker's --shm-size."
        LockTableTight "lock-table-tight" "A transaction may take more locks than fit." "Raise max_locks_per_transaction."
        FewOpenFiles "few-open-files" "Backends must reopen files more often than usual." "Raise `ulimit -n` to 1024."
        UnknownEntries "unknown-entries" "An agent sent results that this pgduel cannot read." "Upgrade this pgduel to see them."
        OtherLoad "other-load" "Other programs were busy, which widens intervals."
            "Stop them, or give pgduel cores of its own with taskset."
        StealTime "steal-time" "The hypervisor took CPU time." "Use dedicated cores or a physical machine."
        Swapping "swapping" "The system swapped." "Free some memory, lower shared_buffers, or turn swap off."
        CpuGovernor "cpu-governor" "The CPU changes its frequency with the load." "Run `cpupower frequency-set -g performance`."
        Turbo "turbo" "The CPU's speed depends on its heat."
            "Under /sys/devices/system/cpu, write 1 to intel_pstate/no_turbo or 0 to cpufreq/boost."
        Battery "battery" "The machine ran on its battery." "Plug it in."
        // Bisection
        BisectSpread "bisect-spread" "The commit explains only a part of the change, or may." "Bisect before and after it for the rest."
        BisectSkipped "bisect-skipped" "Some commits could not be tried." "Look at those by hand."
    }
    Note {
        SameBinary "same-binary" "An arm's source builds to the baseline's very server, so nothing has changed." ""
        Layout "layout" "The arms were not relinked, so a small change is a fact about those two binaries." ""
        AlreadyMeasured "already-measured" "A job of `track` has no samples, since its binaries were measured before." ""
        InstallationRepeated "installation-repeated" "An export was repeated on an installation, whose version the report gives." ""
        NothingCompared "nothing-compared" "A setting's values became points of one arm, where `--vary` would make arms." ""
        SettingKept "setting-kept" "One arm's own setting won over `--setting` or `--cflags`." ""
        SettingSkipped "setting-skipped" "A server lacks an optional setting." ""
        SetupSlow "setup-slow" "The setup ran far past its estimate." ""
        Placeholders "placeholders" "pg_class holds [rows that are not tables](scale.md#placeholders)." ""
        PairsKept "pairs-kept" "Some pairs come from before an interruption." ""
        LinkWritten "link-written" "A sample wrote to a file that the arms had in common, so its round was taken again." ""
        Suspended "suspended" "pgduel was suspended, so a round was taken again." ""
        MethodRefused "method-refused" "The method that you asked for is invalid here, so another was used." ""
        ContentionUntested "contention-untested" "There were more clients than cores, so the result says nothing of that many cores." ""
        NoReach "no-reach" "The changed code could not be [counted](review.md#reach). The timings still hold." ""
        WorkloadFailed "workload-failed" "A workload of the library could not run, and so is no part of the review." ""
        BuiltBase "built-base" "The patch also applies to a base that is already built." ""
        MeasureAbsent "measure-absent" "No arm gave a value for an optional measure." ""
        FewPairs "few-pairs" "There are too few pairs for an interval." ""
        NoRatio "no-ratio" "Some values are zero or negative, so the row shows a difference." ""
        ValuesInSteps "rounded-values" "The values are rounded, and the interval has been widened for that." ""
        TotalsDiffer "totals-differ" "The typical pair is within the margin but the totals are not quite, so the row is `unclear`." ""
        ClocksDiffer "clocks-differ" "Two sizes were timed by different clocks, so they have no exponent." ""
        CrossCheckDisagrees "cross-check-disagrees" "Short turns gave a biased result, so the table shows that of `alternate`." ""
        CrossCheckWithdrawn "cross-check-withdrawn" "In a job of an earlier release, the cross-check disagreed at first, but fresh pairs did not." ""
        BisectUnconfirmed "bisect-unconfirmed" "The last comparison did not show the change, so no commit is named." ""
        BisectUnsure "bisect-unsure" "Some step of the search was a close call." ""
    }
}

impl Concern {
    /// `finding` says in full sentences what is wrong this time.
    pub fn warning(self, finding: impl AsRef<str>) -> Warning {
        let message = format!("{} {}", limits::clip(finding.as_ref(), 4000), self.remedy());
        Warning { code: self.code().to_owned(), message: message.trim_end().to_owned() }
    }
}

impl Concern {
    /// Where the usual one names a key of the spec.
    fn remedy_without_a_spec(self) -> Option<&'static str> {
        Some(match self {
            Self::AnswersDiffer => "If they are meant to, give --answers-may-differ.",
            Self::AnalyzeDiffers => "Raise default_statistics_target with --setting.",
            Self::RareSamples => {
                "If the host is quiet, the arm itself is slow now and then. A higher --repeat gives every sample its share."
            }
            Self::CpuInTicks => "Raise --repeat until a sample takes a second of CPU time.",
            Self::FixturesDiffer => "",
            _ => return None,
        })
    }
}

impl Warning {
    /// For a job that has no spec to change.
    pub fn advise_options(&mut self) {
        let concern = Concern::ALL.iter().find(|it| it.code() == self.code);
        let advice = concern
            .and_then(|it| self.message.strip_suffix(it.remedy()).zip(it.remedy_without_a_spec()));
        if let Some((finding, remedy)) = advice {
            self.message = format!("{finding}{remedy}").trim_end().to_owned();
        }
    }

    pub fn is_note(&self) -> bool {
        Concern::ALL.iter().any(|it| it.code() == self.code && it.gravity() == Gravity::Note)
    }
}

impl std::fmt::Display for Warning {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{}: {}", if self.is_note() { "note" } else { "warning" }, self.message)
    }
}
