//! Patches that only move code, and what layouts cost.

use crate::parts::{BLOATED, count, example};
use crate::{Lab, describe, number, rows, support::tarball, verdict};
use serde_json::Value;
use std::time::Instant;

/// Early on the link line, in the middle, and in a module. Each gets an arm.
const FILES: [&str; 6] = [
    "src/backend/access/brin/brin.c",
    "src/backend/access/heap/heapam.c",
    "src/backend/catalog/aclchk.c",
    "src/backend/executor/execExpr.c",
    "src/backend/utils/adt/acl.c",
    "src/pl/plpgsql/src/pl_comp.c",
];

const SETUP: &str = "CREATE TABLE t AS SELECT n, n * 7919 % 1000 AS k, n * 0.37 AS x, md5(n::text) AS s \
     FROM generate_series(1, 100000) n; ANALYZE t";

/// Each takes some tens of milliseconds, in another part of the server.
const QUERIES: [(&str, &str); 10] = [
    ("filter", "SELECT count(*) FROM t, generate_series(1, 4) WHERE n % 7 = k % 5"),
    ("hash", "SELECT count(*) FROM (SELECT s FROM t GROUP BY s) it"),
    ("sort", "SELECT s FROM t ORDER BY s OFFSET 100000"),
    ("join", "SELECT count(*) FROM t a JOIN t b USING (n)"),
    ("numeric", "SELECT sum(x * x / 3) FROM t"),
    ("md5", "SELECT max(md5(s)) FROM t"),
    ("regex", "SELECT count(*) FROM t WHERE s ~ 'a.*b[0-9]c'"),
    ("json", "SELECT max(length(to_jsonb(t)::text)) FROM t WHERE n < 20000"),
    ("window", "SELECT max(r) FROM (SELECT rank() OVER (PARTITION BY k ORDER BY n) r FROM t) it"),
    ("loop", "DO $$DECLARE s int = 0; BEGIN FOR n IN 1..600000 LOOP s = s # n; END LOOP; END$$"),
];

pub(crate) fn unused_code(lab: &Lab) {
    false_alarms(lab);
    cost(lab);
}

fn false_alarms(lab: &Lab) {
    let mut spec = "[[arm]]\nname = 'base'\n".to_owned();
    lab.sandbox.shell(&format!(
        "mkdir -p a; tar xf '{}' -C a --strip-components=1 --wildcards {}",
        tarball(),
        FILES.map(|file| format!("'*/{file}'")).join(" ")
    ));
    for (arm, file) in FILES.iter().enumerate() {
        let body = "*p += 3; ".repeat(5 + 7 * arm);
        let function =
            format!("void unused(volatile int *p); void unused(volatile int *p) {{ {body}}}");
        lab.sandbox.shell(&format!(
            "{{ cat a/{file}; echo '{function}'; }} | diff -u -L a/{file} -L b/{file} a/{file} - >unused-{arm}.patch || true"
        ));
        spec += &format!("[[arm]]\nname = 'unused-{arm}'\npatches = ['unused-{arm}.patch']\n");
    }
    spec += &format!(
        "[settings]\nmax_parallel_workers_per_gather = 0\nwork_mem = '64MB'\n[[setup]]\nsql = \"{SETUP}\"\n"
    );
    for (name, sql) in QUERIES {
        spec += &format!("[[step]]\nmeasure = '{name}'\nsql = \"{sql}\"\n");
    }
    let report = lab.run_text(&spec, "--pairs 12");
    let excludes_zero = |row: &Value| number(row, "low") > 0.0 || number(row, "high") < 0.0;
    for row in rows(&report).iter().filter(|row| excludes_zero(row)) {
        println!("  {} {}: {}", row["arm"], row["measure"], describe(row));
    }
    let alarms = count(&report, excludes_zero);
    let figure = format!("{alarms} of {} intervals exclude zero", rows(&report).len());
    verdict(figure, alarms <= 5, "at most 5 of 60");
}

/// With as many pairs each way. The first job builds, and makes the fixture.
fn cost(lab: &Lab) {
    let spec = lab.sandbox.pgduel("show grant-revoke").stdout;
    let seconds = |build: &str, pairs: usize| {
        let options = format!("{BLOATED} --patch {} --pairs {pairs}", example("one-scan-grant"));
        let start = Instant::now();
        lab.run_text(&format!("{spec}\n{build}"), &options);
        start.elapsed().as_secs_f64()
    };
    let none = "[build]\nlayouts = 0";
    seconds(none, 1);
    let [without, with] = [none, ""].map(|build| seconds(build, 8));
    let figure =
        format!("a warm job takes {with:.0} s against {without:.0} s, {:.2} times", with / without);
    verdict(figure, with < 1.2 * without, "under 1.2");
}
