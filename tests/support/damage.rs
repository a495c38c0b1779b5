//! Random damage to a store, and what must hold after it.

use super::{Sandbox, installation, read, step, texts};
use std::fs;

const JOBS: usize = 20;

/// In the folder `whole`: twenty jobs, a party that is enrolled and one that is revoked.
pub(crate) struct Victim {
    pub sandbox: Sandbox,
    export: String,
}

#[derive(Debug, PartialEq)]
pub(crate) enum Fate {
    ReadWhole,
    Refused,
}

impl Victim {
    pub(crate) fn new() -> Self {
        let sandbox = Sandbox::new();
        sandbox
            .run(
                &step("SELECT 1", "metric = 'result'"),
                &format!("--base {} --pairs 6", installation()),
            )
            .exits(0);
        let one = sandbox.pgduel("export").exits(0).stdout;
        let uid = one.split("\"uid\":\"").nth(1).unwrap()[..64].to_owned();
        let copies = |numbers: std::ops::Range<usize>| {
            numbers.map(|it| one.replace(&uid, &format!("{it:064}"))).collect::<String>()
        };
        sandbox
            .write("first.jsonl", copies(0..JOBS / 2))
            .write("second.jsonl", copies(JOBS / 2..JOBS));
        for words in [
            "enroll user kept --url localhost:1 --out kept.key",
            "enroll user gone --url localhost:1 --out gone.key",
            "import first.jsonl",
            "import second.jsonl",
            "revoke user gone",
        ] {
            sandbox.pgduel(&format!("{words} --dir whole")).exits(0);
        }
        let export = sandbox.pgduel("export --dir whole").exits(0).stdout;
        Self { sandbox, export }
    }

    /// Damages a copy in `state`. Returns what it did.
    pub(crate) fn damage(&self, random: &mut fastrand::Rng) -> String {
        self.sandbox.shell("rm -rf state; cp -a whole state");
        let listing =
            self.sandbox.shell("find state/store -type f -size +0 ! -name reserve | sort");
        // Most of the files are copies, and most of the risk is sled's.
        let part =
            *random.choice(&["/sled/db", "/sled/db", "/sled/", "/jobs/", "/store/"]).unwrap();
        let files: Vec<_> = listing
            .lines()
            .filter(|name| name.contains(part) && (part != "/store/" || !name.contains("/jobs/")))
            .collect();
        let name = *random.choice(&files).unwrap();
        let (path, mut bytes) =
            (self.sandbox.path(name), fs::read(self.sandbox.path(name)).unwrap());
        let used = bytes.iter().rposition(|byte| *byte != 0).map_or(1, |last| last + 1);
        let at = random.usize(..used);
        match random.u8(..5) {
            0 => return fs::remove_file(path).map(|()| format!("{name} removed")).unwrap(),
            1 => bytes.truncate(at),
            _ => bytes
                .iter_mut()
                .skip(at)
                .take(random.usize(1..16))
                .for_each(|byte| *byte ^= random.u8(1..)),
        }
        fs::write(path, bytes).map(|()| format!("{name} at {at}")).unwrap()
    }

    /// It is read whole or refused, and a repair brings everything back.
    pub(crate) fn check(&self, what: &str) -> Fate {
        let sandbox = &self.sandbox;
        let state =
            || sandbox.shell("cd state/store; find . -type f ! -name lock | sort | xargs cksum");
        let (before, export) = (state(), sandbox.pgduel("export"));
        let fate = if export.code == Some(0) { Fate::ReadWhole } else { Fate::Refused };
        if fate == Fate::ReadWhole {
            assert!(export.stdout == self.export, "{what}: it read short");
        } else {
            assert!(
                ["damaged", "no file", "has format"].iter().any(|it| export.stderr.contains(it)),
                "{what}: {}",
                export.stderr
            );
            if export.stderr.contains("cannot open the store") {
                assert_eq!(state(), before, "{what}");
            }
            if export.stderr.contains("has format") {
                return fate;
            }
            sandbox.pgduel("verify").exits(1).prints("damaged: ");
        }
        let repair = sandbox.json("verify --repair");
        assert_eq!(
            (&repair["jobs"], &repair["lost"]),
            (&JOBS.into(), &serde_json::json!([])),
            "{what}: {repair}"
        );
        assert!(sandbox.pgduel("export").stdout == self.export, "{what}: the repair changed a job");
        sandbox.pgduel("verify").exits(0);
        sandbox.pgduel("revoke user gone").exits(2);
        sandbox.pgduel("revoke user kept").exits(0);
        sandbox.write(
            "new.jsonl",
            read(sandbox.path("first.jsonl")).replace("\"uid\":\"0", "\"uid\":\"f"),
        );
        assert_eq!(
            texts(&sandbox.json("import new.jsonl"), "job")[0],
            (JOBS + 1).to_string(),
            "{what}"
        );
        fate
    }
}
