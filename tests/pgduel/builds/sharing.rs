//! Patched arms share a fixture only if they make the same of the setup.

use super::Builder;
use crate::support::*;
use serde_json::json;

impl Builder {
    /// `repeat.patch` makes `repeat()` give twice as much.
    pub(super) fn shares_by_evidence(&self) {
        let run = |setup: &str| {
            let read = step("SELECT max(length(a)) FROM t", "metric = 'result'");
            self.0.write(
                "rows.toml",
                format!("params.n = [5, 50]\n[[setup]]\nsql = '''{setup} '''\n{read}"),
            );
            let report =
                self.run("rows.toml", "--patch repeat.patch --method alternate").exits(0).json();
            let log = self.0.pgduel(&format!("logs {}", report["job"].as_str().unwrap())).stdout;
            let fixtures = report["points"][1]["fixtures"].as_array().unwrap().len();
            (
                fixtures,
                report["comparisons"][1]["arm_samples"].clone(),
                log.lines()
                    .filter(|line| line.contains("trying") && line.contains("setup 1"))
                    .count(),
            )
        };
        let table = |columns: &str| {
            format!("CREATE TABLE t AS SELECT {columns} FROM generate_series(1, ${{n}})")
        };
        let clock = "CREATE TABLE u AS SELECT clock_timestamp()";
        // Only the smaller size is tried: by each arm, and by the baseline again if they differ.
        assert_eq!(run(&format!("{}; {clock}", table("repeat('x', 10) a"))), (2, json!([20.0]), 3));
        assert_eq!(run(&format!("{}; {clock}", table("'x'::text a"))), (1, json!([1.0]), 3));
        // Chance could hide the patch's effect here.
        assert_eq!(run(&table("'x'::text a, gen_random_uuid()")).0, 2);
        // What no table's rows show.
        for object in [
            "CREATE INDEX ON t (repeat(a, 2))",
            "CREATE SEQUENCE s; SELECT setval('s', length(repeat('x', 5)))",
            "SELECT lo_from_bytea(0, repeat('x', 5)::bytea)",
            "DO $$BEGIN EXECUTE format('CREATE VIEW v AS SELECT %L', repeat('x', 5)); END$$",
        ] {
            assert_eq!(run(&format!("{}; {object}", table("'x'::text a"))).0, 2, "{object}");
        }
        for tries in [2, 0] {
            let setup =
                table("'x'::text a, random() r") + "; CREATE INDEX ON t (r); VACUUM ANALYZE t";
            assert_eq!(run(&setup), (1, json!([1.0]), tries));
        }
    }
}
