//! Arms that do not fit in memory side by side.

use crate::support::*;
use serde_json::json;

/// A table of 100 MB, beside which the servers are small.
pub(crate) const LARGE: &str = "[settings]\nshared_buffers = '16MB'\nmax_parallel_workers_per_gather = 0\n\
    [[setup]]\nsql = 'CREATE TABLE t WITH (fillfactor = 10) AS SELECT 1 n FROM generate_series(1, 280000)'\n";

#[test]
fn write_to_a_linked_file_reaches_neither_a_counted_sample_nor_the_fixture() {
    let sandbox = Sandbox::new();
    let counter = sandbox.counter();
    // The trial takes two samples and the rehearsal two, so the seventh is in the second pair.
    let sometimes = format!(
        "[[step]]\nsql = '''CREATE TEMP TABLE sample(n int); COPY sample FROM PROGRAM '{counter}';\n\
         UPDATE t SET n = 2 WHERE ctid = '(0,1)' AND (TABLE sample) = 7; CHECKPOINT'''\n"
    );
    let links = "CREATE TEMP TABLE IF NOT EXISTS links(n int); TRUNCATE links;\
        DO $$BEGIN EXECUTE format('COPY links FROM PROGRAM %L', 'stat -c %h ' || pg_relation_filepath('t') || ' || stat -f %l ' || pg_relation_filepath('t')); END$$";
    let sum = step("SELECT sum(n) FROM t", "metric = 'result'\nrepeat = 2");
    let count =
        format!("[[step]]\nsql = '''{links} '''\n{}", step("TABLE links", "metric = 'result'"))
            .replace("measure = 'm'", "measure = 'links'\nrepeat = 2");
    let spec = two_arms(&format!("{LARGE}{sometimes}{sum}{count}[sampling]\nslice = '1s'\n"));

    let report = sandbox.run(&spec, "--pairs 3 --method interleave --memory 200MB").exits(0).json();
    let samples = |row: usize| numbers(&report["measurements"][row]["samples"]);
    assert_eq!([samples(0), samples(1)], [[280_000.0; 3]; 2]);
    assert_eq!([samples(2), samples(3)], [[2.0, 1.0, 1.0]; 2]);
    assert!(notes(&report, "link-written"));

    let with_room = sandbox.run(&spec, "--pairs 1 --method interleave").exits(0).json();
    assert_eq!(with_room["points"][0]["fixtures"][0]["cached"], true);
    let medians = [0, 2].map(|row| &with_room["measurements"][row]["median"]);
    assert_eq!(medians, [&json!(280_000.0), &json!(1.0)]);
}

#[test]
fn refusal_names_the_largest_size_that_fits() {
    let sandbox = Sandbox::new();
    let sized = "params.n = [1, 5000]\nneeds.memory = '${n}MB'\nsettings.shared_buffers = '${max(1, n / 2)}MB'\n";
    let spec = format!("{sized}{}", step("SELECT 1", ""));
    let run = |options: &str| {
        sandbox.run(&spec, &format!("--base {} --memory 1GB --pairs 1 {options}", installation()))
    };
    // Of 1,024 MB, 29 are the newest server's own, and the buffers' descriptors take 2% of them again.
    run("").exits(1).says("largest size that fits is about n=650.");
    run("--setting shared_buffers=500MB").exits(1).says("about n=480.");
    run("--set n=650").exits(0);
    run("--set n=660").exits(1);
}
