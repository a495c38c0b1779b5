//! Reach and `review`, on a tree that has been built already.

use super::Builder;
use crate::support::*;
use serde_json::{Value, json};

/// The first has the server, a header, a module and a client; a deleted line; and code that never runs.
const PATCHES: &str = r#"
    edit() { sed "$3" "a/$2" | diff -u -L "a/$2" -L "b/$2" "a/$2" - >>"$1.patch" || true; }
    float=src/backend/utils/adt/float.c; cube='s/^\tresult = cbrt(arg1);/'
    edit reach $float "$cube"'\tresult = cbrt(arg1 + 0);\n\tif (arg1 < 0)\n\t\tresult = -cbrt(-arg1);/; $a int unused(void);\nint\nunused(void)\n{\n\treturn 1;\n}'
    edit reach src/include/utils/uuid.h 's/(pg_uuid_t \*) DatumGetPointer(X)/(pg_uuid_t *) X/'
    edit reach src/pl/plpgsql/src/pl_exec.c '/^\texec_set_found(estate, (estate->eval_processed != 0));/d'
    edit reach src/bin/psql/common.c 's/^\tbool\t\ttiming = pset.timing;/\tbool timing = !!pset.timing;/'
    edit slow $float "$cube"'\tfor (int i = 0; i < 100; i++)\n\t\tresult = cbrt(arg1);/; $a int unused(void);\nint\nunused(void)\n{\n\treturn 1;\n}'
"#;

const SPEC: &str = r#"
[params]
rows = [3000, 1000]

[[setup]]
sql = "CREATE TABLE t AS SELECT n::float8, md5(n::text)::uuid AS id FROM generate_series(1, ${rows}) n"

[[step]]
sql = "SELECT sum(cbrt(n)) FROM t"

[[step]]
measure = "repeated"
sql = "SELECT sum(cbrt(n)) FROM t"
repeat = 3

[[step]]
measure = "folded"
sql = "SELECT sum(cbrt(8)) FROM generate_series(1, 300000)"

[[step]]
measure = "elsewhere"
sql = "SELECT count(*) FROM t"

[[step]]
measure = "header"
sql = "SELECT count(uuid_out(id)) FROM t"

[[step]]
measure = "deleted"
sql = "DO 'BEGIN FOR n IN 1..7 LOOP PERFORM n; END LOOP; END'"

[[step]]
measure = "client"
program = ["psql", "-c", "SELECT sum(cbrt(n)) FROM t", "-f", "/dev/null", "-c", "SELECT 1"]

[[step]]
measure = "worker"
sql = "SET debug_parallel_query = on; SELECT sum(cbrt(n)) FROM t"
"#;

/// The calls of each function that ran.
fn calls(report: &Value, measure: &str) -> Value {
    let own = report["reach"].as_array().unwrap().iter().find(|it| it["measure"] == measure);
    let functions = own.unwrap_or_else(|| panic!("{report}"))["functions"].as_array().unwrap();
    let called = functions.iter().filter(|it| it["calls"] != 0);
    called.map(|it| (it["name"].as_str().unwrap(), it["calls"].clone())).collect()
}

impl Builder {
    pub(super) fn counts_reach(&self) {
        let sandbox = &self.0;
        // It brings contrib, and so the tree that is there.
        sandbox
            .write("reach.toml", format!("{SPEC}[[step]]\nsql = \"LOAD 'plpgsql'\""))
            .shell(PATCHES);
        let run = |option: &str| {
            let options = "--cflags -O0 --patch reach.patch --pairs 1 --method alternate";
            sandbox.json(&format!("run reach.toml --base {} {options} {option}", tarball()))
        };
        let report = run("");
        for (measure, expected) in [
            ("repeated", json!({ "dcbrt": 1000 })),
            ("folded", json!({ "dcbrt": 1 })),
            ("elsewhere", json!({})),
            ("header", json!({ "DatumGetUUIDP": 1000 })),
            ("deleted", json!({ "exec_stmt_perform": 7 })),
            ("client", json!({ "dcbrt": 1000, "ExecQueryAndProcessResults": 2, "SendQuery": 2 })),
            ("worker", json!({ "dcbrt": 1000 })),
        ] {
            assert_eq!(calls(&report, measure), expected, "{measure}");
        }
        let first = &report["reach"][0];
        assert_eq!((&first["params"], &first["lines_run"]), (&json!({ "rows": 1000 }), &json!(2)));
        assert!(texts(&first["functions"], "name").contains(&"unused"));
        assert_eq!(report["reach"].as_array().unwrap().len(), 7);
        let text = sandbox.pgduel(&format!("report {}", report["job"].as_str().unwrap())).stdout;
        let headline = text.split("\n\n").nth(1).unwrap().replace('\n', " ");
        assert!(
            headline.starts_with(
                "The patch never ran in elsewhere at rows=1k. The patch ran only once in folded"
            ),
            "{text}"
        );

        let without = run("--no-reach --set rows=1");
        assert_eq!(without["reach"], json!([]));
        let [counted, plain] =
            [&report, &without].map(|it| texts(&it["hosts"][0]["arms"], "binary_sha256"));
        assert_eq!(counted, plain);
    }

    pub(super) fn reviews(&self) {
        let options =
            "--cflags -O0 --patch slow.patch --pairs 8 --method alternate --fail-if-worse 50";
        let review = self.0.pgduel(&format!("review --base {} {options} --format json", tarball()));
        let report = review.exits(3).json();
        assert_eq!(comparison(&report, "calls/dcbrt")["verdict"], "worse");
        assert_eq!(
            report["unreached"],
            json!([{ "file": "src/backend/utils/adt/float.c", "name": "unused" }])
        );
        assert!(calls(&report, "calls/dcbrt")["dcbrt"].as_u64() > Some(100));
        let jobs = Vec::from_iter(
            report["jobs"].as_array().unwrap().iter().map(|it| it.as_str().unwrap()),
        );
        assert_eq!(jobs.len(), 3);
        assert_eq!(self.0.json(&format!("report {}", jobs.join(" "))), report);
    }
}
