//! Each sample says which code it has run.

use super::Builder;
use crate::support::*;
use serde_json::Value;
use std::collections::BTreeSet;

/// The order of a file's functions as a number. Padding alone does not change it.
const ORDER: &str = r#"nm -n $file | grep " T " | cut -d " " -f 3 | cksum | cut -d " " -f 1"#;

/// It gives the order of the backend's file that has this in its name.
fn mapped(measure: &str, name: &str) -> String {
    let program = format!(r#"file=$(grep -m 1 -o "/.*{name}" /proc/$PPID/maps); {ORDER}"#);
    format!(
        "[[step]]\nmeasure = '{measure}'\nmetric = 'result'\nsql = '''DO $$BEGIN END$$; \
         CREATE TABLE {measure}(n bigint); COPY {measure} FROM PROGRAM '{program}'; TABLE {measure}'''\n"
    )
}

/// Of all arms.
fn orders(report: &Value, measure: &str) -> BTreeSet<u64> {
    let rows = report["comparisons"].as_array().unwrap().iter();
    rows.filter(|row| row["measure"] == measure)
        .flat_map(|row| [numbers(&row["baseline_samples"]), numbers(&row["arm_samples"])].concat())
        .map(|order| order as u64)
        .collect()
}

impl Builder {
    /// The sandbox has the folders' patches.
    pub(super) fn gives_each_pair_its_own_layouts(&self) {
        let client = format!(
            r#"[[step]]
shell = '''file=$(ldd $(command -v psql) | grep -o "/.*libpq[^ ]*"); psql -c "CREATE TABLE client AS SELECT $({ORDER})"'''
[[step]]
measure = 'libpq'
metric = 'result'
sql = 'TABLE client'
[[step]]
server = 'stop'
[[step]]
server = 'start'
"#
        );
        let steps = client + &mapped("server", "bin/postgres") + &mapped("module", "plpgsql.so");
        let run = |layouts: usize, options: &str| {
            self.0.write("layouts.toml", format!("build.layouts = {layouts}\n{steps}"));
            self.run("layouts.toml", &format!("--method alternate {options}")).exits(0).json()
        };
        let counts =
            |report: &Value| ["server", "module", "libpq"].map(|it| orders(report, it).len());

        let changed = run(3, "--patch pl.patch interfaces.patch");
        assert_eq!(changed["comparisons"][0]["layouts"], 3);
        // plpgsql has so few objects that two of its orders may agree.
        assert!(matches!(counts(&changed), [6, 3..=6, 6]), "{:?}", counts(&changed));

        let same = run(2, "--control");
        assert_eq!(counts(&same), [4, 1, 1]);
        assert!(orders(&changed, "server").is_disjoint(&orders(&same, "server")));

        let as_built = run(0, "--control");
        assert_eq!((counts(&as_built), as_built["comparisons"][0].get("layouts")), ([1; 3], None));
        assert_eq!(self.0.shell("find . -name 'layout-0?'"), "");
    }
}
