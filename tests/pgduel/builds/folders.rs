//! A patch in any folder reaches every installed file that a clean build would carry it to.

use super::Builder;
use crate::support::*;
use serde_json::Value;

/// A file in each top folder that is compiled. A change in any other is built from scratch, or not at all.
const FILES: [(&str, &str); 10] = [
    ("backend", "src/backend/access/transam/xlogreader.c"),
    ("bin", "src/bin/pg_dump/dumputils.c"),
    ("common", "src/common/string.c"),
    ("fe_utils", "src/fe_utils/string_utils.c"),
    ("interfaces", "src/interfaces/libpq/pqexpbuffer.c"),
    ("pl", "src/pl/plpgsql/src/pl_funcs.c"),
    ("port", "src/port/path.c"),
    ("test", "src/test/regress/pg_regress.c"),
    ("timezone", "src/timezone/localtime.c"),
    ("contrib", "contrib/dblink/dblink.c"),
];

/// Writes a patch for each folder that plants a text in its file, and returns their names.
pub(super) fn make_patches(sandbox: &Sandbox) -> String {
    let make = |(folder, file): (&str, &str)| {
        let line = format!(
            "static const char planted[] __attribute__((used)) = \"planted-in-{folder}.\";"
        );
        sandbox.shell(&format!("{{ cat a/{file}; echo '{line}'; }} | diff -u -L a/{file} -L b/{file} a/{file} - >{folder}.patch || true"));
        format!("{folder}.patch")
    };
    FILES.map(make).join(" ")
}

impl Builder {
    /// An arm for each folder, built from the baseline's tree.
    pub(super) fn patches_each_folder(&self) -> Value {
        let arms =
            FILES.map(|(folder, _)| format!("{{ name = '{folder}', patches = '{folder}.patch' }}"));
        let spec =
            format!("arm = [{{ name = 'base' }}, {}]\n{}", arms.join(", "), step("SELECT 1", ""));
        self.0.write("folders.toml", spec);
        self.run("folders.toml", "--method alternate").exits(0).json()
    }

    /// `clean` has all the patches, and was built from scratch.
    pub(super) fn changed_what_a_clean_build_changes(&self, report: &Value, clean: &str) {
        let builds = self.builds(report);
        let listing = |installation: &str, command: &str| {
            self.0.shell(&format!("cd {installation}; {command} | sort"))
        };
        for ((folder, _), (how, installation)) in FILES.iter().zip(&builds[1..]) {
            let planted = format!("grep -rlF planted-in-{folder}. .");
            let expected = listing(clean, &planted);
            let changed =
                format!("find . -type f ! -exec cmp -s {{}} {}/{{}} ';' -print", builds[0].1);
            assert!(how == "incrementally" && !expected.is_empty(), "{folder}: {how}");
            assert_eq!(
                [listing(installation, &planted), listing(installation, &changed)],
                [&*expected; 2],
                "{folder}"
            );
        }
    }
}
