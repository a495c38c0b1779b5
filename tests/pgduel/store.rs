//! Stored data keeps opening, and moves between stores whole.

use crate::{fleet::quick_spec, support::*};
use serde_json::{Value, json};

/// Every field that an old report had must still have its value. New fields may appear.
fn assert_contains(found: &Value, expected: &Value) {
    match (found, expected) {
        (Value::Object(_), Value::Object(fields)) => {
            fields.iter().for_each(|(key, value)| assert_contains(&found[key], value))
        }
        (Value::Array(found), Value::Array(items)) if found.len() == items.len() => {
            found.iter().zip(items).for_each(|(a, b)| assert_contains(a, b))
        }
        // A logarithm's last digit depends on the platform.
        (Value::Number(a), Value::Number(b)) => {
            assert!((a.as_f64().unwrap() - b.as_f64().unwrap()).abs() < 1e-12, "{a} {b}")
        }
        _ => assert_eq!(found, expected),
    }
}

/// Never regenerate these: they stand for the stores, exports and backups that users have.
#[test]
fn stored_data_of_every_format_still_opens() {
    for (format, command) in [(1, "import export.jsonl"), (2, "restore backup.tar")] {
        let sandbox = Sandbox::new();
        let data = project(&format!("tests/data/format-{format}"));
        sandbox.shell(&format!("cp '{data}'/* .; mkdir old; tar xzof store.tar.gz -C old"));
        sandbox.pgduel(&format!("{command} --dir new")).exits(0);
        for (job, mut expected) in (1..)
            .zip(serde_json::from_str::<Vec<Value>>(&read(sandbox.path("reports.json"))).unwrap())
        {
            // A later release may word or add warnings as it likes.
            expected.as_object_mut().unwrap().remove("warnings");
            for dir in ["old", "new"] {
                assert_contains(&sandbox.json(&format!("report {job} --dir {dir}")), &expected);
            }
        }
        sandbox.pgduel("revoke agent a --dir old").exits(0);
        sandbox.pgduel("verify --dir old").exits(0);
    }
}

#[test]
fn newer_store_is_refused_and_a_held_lock_explained() {
    let fleet = Fleet::new();
    let pid = fleet.coordinator().pid();
    fleet
        .sandbox
        .pgduel("coordinator --dir hub --listen 127.0.0.1:0")
        .exits(1)
        .says(&format!("locked by another coordinator (process {pid})"));
    fleet
        .sandbox
        .write("future/store/format", "3\n")
        .pgduel("jobs --dir future")
        .exits(1)
        .says("it has format 3")
        .says("Upgrade pgduel");
    assert!(!fleet.sandbox.path("future/store/sled").exists());
}

#[test]
fn import_gives_the_same_reports_and_twice_changes_nothing() {
    let sandbox = Sandbox::new();
    let first = sandbox
        .run(&two_arms(&step("SELECT random()", "metric = 'result'")), "--pairs 6")
        .exits(0)
        .json();
    sandbox
        .small_source("pg", "exit 1")
        .write("four.patch", [b"caf\xe9\n", SMALL_PATCH.as_bytes()].concat());
    let second = sandbox.run(&step("SELECT 1", ""), "--base pg --patch four.patch").exits(1).json();
    let export = sandbox.pgduel("export").exits(0).stdout;
    sandbox.write("all.jsonl", format!("\u{feff}{}", export.trim_end().replace('\n', "\r\n")));
    sandbox.run(&quick_spec(), "--dir used --pairs 1").exits(0);

    for (dir, ids) in [("empty", ["1", "2"]), ("used", ["2", "3"]), ("state", ["1", "2"])] {
        assert_eq!(texts(&sandbox.json(&format!("import all.jsonl --dir {dir}")), "job"), ids);
        let once = sandbox.pgduel(&format!("export --dir {dir}")).stdout;
        assert_eq!(sandbox.json(&format!("import all.jsonl --dir {dir}"))[1]["changed"], false);
        assert_eq!(sandbox.pgduel(&format!("export --dir {dir}")).stdout, once);
        for (id, mut expected) in ids.into_iter().zip([first.clone(), second.clone()]) {
            expected["job"] = id.into();
            assert_eq!(sandbox.json(&format!("report {id} --dir {dir}")), expected);
        }
    }

    let all_but_last_line = &export[..export.trim_end().rfind('\n').unwrap()];
    for (text, cause) in [
        (all_but_last_line.to_owned(), "cut short"),
        (export.replacen("\"format\":1", "\"format\":2", 1), "it has format 2"),
        (export.replacen("random()", "random( )", 1), "does not match its hash"),
        (export.replacen("\"task\":0", "\"task\":9", 1), "do not fit together"),
        (first.to_string(), "not the start of an export"),
        (String::new(), "it is empty"),
    ] {
        sandbox
            .write("bad.jsonl", text)
            .pgduel("import bad.jsonl --dir untouched")
            .exits(2)
            .says(cause);
    }
    assert_eq!(sandbox.json("jobs --dir untouched"), json!([]));
}
