//! `bisect` and `--profile`, on a tree that has been built already.

use super::Builder;
use crate::support::*;
use serde_json::json;

/// The last commit plants a slowdown. It and the one before both raise `pi()`.
const HISTORY: &str = r#"
    export GIT_DIR=$PWD/history.git; file=src/backend/utils/adt/float.c; cd a; cp $file ../float.c
    git init -q --bare; git --work-tree . add -f .; git --work-tree . commit -qm start; git tag start
    commit() { sed "s/PG_RETURN_FLOAT8(M_PI);/$2/" ../float.c >$file; git --work-tree . commit -qm $1 $file; git tag $1; }
    commit harmless 'return Float8GetDatum(M_PI);'
    commit broken 'no C at all'
    commit mended 'PG_RETURN_FLOAT8(M_PI + 1);'
    commit slow 'pg_usleep(300000); PG_RETURN_FLOAT8(M_PI + 3);'
    cp ../float.c $file
"#;

const SPEC: &str = "build.layouts = 0\n\
                    step = [{ measure = 'time', sql = 'SELECT pi()', expect.same = false },\n\
                    { measure = 'value', sql = 'SELECT pi()', metric = 'result', better = 'higher' }]";

impl Builder {
    pub(super) fn bisects(&self) {
        let sandbox = &self.0;
        sandbox.write("pi.toml", SPEC).shell(HISTORY);
        let hash = |tag| sandbox.shell(&format!("git -C history.git rev-parse {tag}"));
        let bisect = |rest: &str| {
            let options = "--cflags -O0 --pairs 6 --method alternate --format json";
            sandbox.pgduel(&format!("bisect pi.toml --repo history.git {options} {rest}"))
        };
        let slowdown = bisect("--old start --new slow").exits(0).says("make failed").json();
        assert_eq!(
            [&slowdown["measure"], &slowdown["first_changed"], &slowdown["skipped"]],
            [&json!("time"), &json!(hash("slow")), &json!([hash("broken")])]
        );
        let gain = bisect("--old start --new slow --measure value").exits(0).json();
        assert_eq!(gain["first_changed"], hash("slow"));
        assert_fields_kept("bisect", [&gain]);
        let codes = texts(&gain["warnings"], "code");
        assert!(
            codes.starts_with(&["bisect-spread", "bisect-skipped"])
                && codes.contains(&"unoptimised")
        );

        bisect("--old slow --new start").exits(2).says("not among the first parents");
        bisect("--old start --new slow --measure vlaue").exits(2).says("did you mean `value`");
        sandbox.write("pi.toml", step("SELECT 1", "metric = 'result'"));
        bisect("--old start --new slow").exits(1).says("the ends do not clearly differ");
    }

    /// Only root is sure to be allowed to profile.
    pub(super) fn profiles(&self, one_scan: &str) {
        let options =
            "--set tables=1000 --set cycles=80 --set catalog=bloated --profile --out profile.html";
        let report =
            self.run("grant-revoke", &format!("{options} --patch {one_scan}")).exits(0).json();
        let functions = report["profiles"][1]["functions"]
            .as_array()
            .unwrap_or_else(|| panic!("{}", report["warnings"]));
        assert_fields_kept("profile", [&report["profiles"][1]]);
        let shrank = |function: &serde_json::Value| {
            let shares = numbers(&function["with_callees"]);
            // Chance decides which of the scan's functions are listed.
            let name = function["name"].as_str().unwrap();
            let is_scan =
                ["heap", "getRelationsInNamespace", "page_collect"].map(|it| name.starts_with(it));
            is_scan.contains(&true) && shares[1] < 0.75 * shares[0]
        };
        assert!(functions.iter().any(shrank), "{functions:?}");
        assert!(functions.iter().all(|it| numbers(&it["with_callees_seconds"]).len() == 2));
        assert!(read(self.0.path("profile.html")).contains("<title>heap_getnext: "));
    }
}
