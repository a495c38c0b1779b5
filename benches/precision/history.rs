//! `track` on a real repository, and reading a long series.

use crate::{Lab, number, support, verdict};
use pgduel_model::Digest;
use serde_json::{Value, json};
use std::time::Instant;

const LOSS: usize = 14;
const GAIN: usize = 29;
const SQL: &str = "SELECT count(md5(repeat(n::text, 100))) FROM generate_series(10001, 110000) n";
const OTHER_FILES: [&str; 6] = ["bool", "char", "enum", "mac", "name", "uuid"];

/// md5() hashes its text once more in so many calls of a thousand.
fn waste(in_a_thousand: usize) -> String {
    format!(
        "sed -i 's/^#define WASTE .*/#define WASTE {in_a_thousand}/' src/backend/utils/adt/cryptohashfuncs.c"
    )
}

/// The others change only words, or add a function that nothing calls, which moves the code after it.
pub(crate) fn planted_changes(lab: &Lab) {
    lab.sandbox.shell(&format!(
        r"mkdir pg; tar xf {} -C pg --strip-components 1; cd pg; git init -qb master
          sed -i -e '1i #define WASTE 40' -e '0,/get the hash result/s||&*/ static unsigned calls; if (calls++ % 1000 < WASTE) pg_md5_hash(VARDATA_ANY(in_text), len, hexsum, \&errstr); /*|' src/backend/utils/adt/cryptohashfuncs.c
          git add -f .; git commit -qm Start",
        support::tarball()
    ));
    for commit in 1..40 {
        let file = OTHER_FILES[commit / 2 % OTHER_FILES.len()];
        let (subject, edit) = match commit {
            LOSS => ("Lose", waste(70)),
            GAIN => ("Gain", waste(10)),
            _ if commit % 4 == 0 => ("Reword", format!("echo {commit} >>README.md")),
            _ => (
                "Add",
                format!(
                    "echo 'int unused{commit}(int n); int unused{commit}(int n) {{ return n / {commit}; }}' >>src/backend/utils/adt/{file}.c"
                ),
            ),
        };
        lab.sandbox.shell(&format!("cd pg; {edit}; git commit -qam {subject}"));
    }
    lab.sandbox.write(
        "md5.toml",
        format!("name = 'md5-{}'\n{}", std::process::id(), support::step(SQL, "")),
    );
    let start = Instant::now();
    let mut track = lab.sandbox.command(&format!(
        "track md5.toml --repo pg --range master~39..master --format json --dir {}",
        lab.dir
    ));
    let output = track.stderr(std::process::Stdio::inherit()).output().unwrap();
    let history: Value = serde_json::from_slice(&output.stdout).unwrap();
    let minutes = start.elapsed().as_secs_f64() / 60.0;
    let steps = history["series"][0]["steps"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|step| step["confirmed"] == true);
    let mut named = Vec::new();
    for step in steps {
        let [change, low, high] = ["change", "low", "high"].map(|key| 100.0 * number(step, key));
        println!("  {}: {change:+.1}% ({low:+.1} to {high:+.1})", step["subject"]);
        named.extend(step["subject"].as_str());
    }
    verdict(
        format!("{named:?} in {minutes:.0} minutes"),
        named == ["Lose", "Gain"] && minutes <= 45.0,
        "both and no other, in 45 minutes",
    );
}

/// One real job is imported 10,000 times, each time as the scan of another commit.
pub(crate) fn long_series(lab: &Lab) {
    const COMMITS: usize = 10_000;
    let sandbox = &lab.sandbox;
    sandbox
        .run(&support::two_arms(&support::step("SELECT 1", "")), "--pairs 6 --method alternate")
        .exits(0);
    let export = sandbox.pgduel("export 1").stdout;
    let lines: Vec<Value> =
        export.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let mut plan: Value = serde_json::from_str(lines[1]["file"]["text"].as_str().unwrap()).unwrap();
    let revision = |position: usize| json!({ "hash": Digest::of_value(&position), "subject": "A commit", "date": 0, "position": position });
    let mut all = format!("{}\n", json!({ "pgduel-export": { "format": 1, "jobs": COMMITS } }));
    for position in 1..=COMMITS {
        plan["tracking"] = json!({ "spec_key": Digest::of("spec"), "purpose": "scan", "commits": [revision(0), revision(position)] });
        let (text, mut lines) = (plan.to_string(), lines[1..].to_vec());
        lines[0] = json!({ "file": { "sha256": Digest::of(&text), "text": text } });
        let record = &mut lines[1]["job"]["record"];
        (record["id"], record["uid"], record["plan"]) =
            (json!(position), json!(Digest::of_value(&position)), json!(Digest::of(&text)));
        for line in &mut lines {
            line.pointer_mut("/entry/entry/event/built/1/fingerprint")
                .into_iter()
                .for_each(|it| *it = json!(Digest::of_value(&position)));
            all += &format!("{line}\n");
        }
    }
    sandbox.write("all.jsonl", all).pgduel("import all.jsonl --dir long").exits(0);
    let [first, later] = [(); 2].map(|()| {
        let start = Instant::now();
        sandbox.pgduel("history --dir long").exits(0).prints("10000 commits");
        start.elapsed().as_secs_f64()
    });
    // The first command after a long one checks the whole store.
    verdict(format!("{first:.2} s, and then {later:.2} s"), first < 1.0, "under a second");
}
