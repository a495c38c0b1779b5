//! Every public Rust item that has been released. This list may only grow.

#![allow(deprecated, unused_imports, reason = "that these names exist is the test")]

mod agent {
    use pgduel_agent::{
        Agent, Cache, Cancel, Collection, Commit, Config, Freed, Patched, Pinner, Preflight,
        SourceError, Tally, check_account, check_tools, expand_home, history, read_text,
    };
}

mod coordinator {
    use pgduel_coordinator::{
        Coordinator, Holder, OpenError, Role,
        export::{Reader, Writer},
        report::{Calibration, Format, Gate, LogLine, Report, Table, log},
    };
}

mod model {
    use pgduel_model::{
        Digest, Hasher, Params, Template, Value,
        bytes::{parse, show},
        describe_params, did_you_mean,
        event::{
            Binary, Choice, Conditions, Entry, Event, Filed, Fixture, Fixtures, Host, Outcome,
            Progress, Reading, Resume, Round, Seconds, Warning, fingerprints, timestamp,
            unix_seconds,
        },
        job::{
            Attempt, Job, JobId, LOCAL_AGENT, Labels, Lease, Origin, Selector, State, Task,
            parse_label,
        },
        limits::{
            BUNDLE_BYTES, BUNDLE_DEPTH, BUNDLE_FILES, HOSTS, IMPORT_BYTES, PATCH_BYTES, PLAN_BYTES,
            SPEC_BYTES, UNPACKED_BYTES, UNPACKED_FILES, UPLOAD_BYTES, check_name, clip, mib,
        },
        order::{layout, of_round},
        plan::{
            Arm, Better, Build, Client, Expect, Gate, Measure, Method, Metric, Needs, Pace, Pairs,
            Patch, Pgbench, PgbenchScript, Plan, Point, Sampling, Setting, Settings, Share,
            Skipped, Source, Stage, Step, Workload,
        },
        profile::{Profile, Stacks},
        results::{Dossier, PointResults, TaskResults},
        spec::{Anchor, Inputs, Overrides, Patches, SpecError, description, plan, quick},
        sql::{SqlError, statements},
        stats::{
            CONFIDENCE, Comparison, Estimate, GateOutcome, GateTest, Judgement, Next, Samples,
            Series, Verdict, escalated, exponent, gate_outcomes, median, next_round,
            pair_deviation, percent,
        },
    };
}

mod proto {
    use pgduel_proto::{
        Connection, Credentials, Files, JobsClient, Party, SERVER_NAME, check_version, explain,
        from_json, in_batches, is_passing, parse, to_json, wire,
    };
}

/// Constructors and fields that took a log, or text in place of a type, when they were released.
#[test]
fn released_calls_still_compile_and_work() {
    use pgduel_agent::{Agent, Cache, Collection, Config, Pinner};
    use pgduel_model::event::Warning;
    use pgduel_model::spec::{Anchor, Inputs};
    use std::sync::Mutex;

    static LINES: Mutex<String> = Mutex::new(String::new());
    let log: fn(&str) = |line| LINES.lock().unwrap().push_str(line);
    let sandbox = crate::support::Sandbox::new();
    let dir = sandbox.path("state");
    let cache = Cache::open(&dir).unwrap();
    Pinner::new(&cache, &dir, false, log).source(Some(("/elsewhere", Anchor::Spec))).unwrap();
    assert!(LINES.lock().unwrap().contains("/elsewhere is no source here"));

    let collection =
        Collection { dir: dir.clone(), run_as: None, keep_bytes: 0, all: false, dry_run: true };
    assert_eq!(collection.run(log).unwrap()[0].cache, "fixtures");
    let (name, labels) = ("a".into(), Default::default());
    Agent::new(Config {
        dir,
        name,
        labels,
        run_as: None,
        fixture_cache_bytes: 0,
        once: true,
        idle_exit: None,
        log,
    })
    .unwrap();
    assert_eq!(
        Warning::new("code", "text"),
        Warning { code: "code".into(), message: "text".into() }
    );
}
