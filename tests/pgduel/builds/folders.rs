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

/// An arm for each list. A changed library makes everything link anew, and so would hide the other folders.
const ARMS: [&[&str]; 5] = [
    &["backend", "bin", "pl", "test", "contrib"],
    &["timezone"],
    &["common", "port"],
    &["fe_utils"],
    &["interfaces"],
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
    /// Each arm is built from the baseline's tree.
    pub(super) fn patches_each_folder(&self) -> Value {
        let arms = ARMS.map(|folders| {
            let patches: Vec<_> = folders.iter().map(|folder| format!("{folder}.patch")).collect();
            format!("{{ name = '{}', patches = {patches:?} }}", folders[0])
        });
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
        for (folders, (how, installation)) in ARMS.iter().zip(&builds[1..]) {
            let planted = |folder: &str| {
                format!("grep --exclude-dir objects -rlE 'planted-in-({folder})[.]' .")
            };
            for folder in *folders {
                let expected = listing(clean, &planted(folder));
                assert!(how == "incrementally" && !expected.is_empty(), "{folder}: {how}");
                assert_eq!(listing(installation, &planted(folder)), expected, "{folder}");
            }
            let changed = format!(
                "find . -type f ! -path './objects/*' ! -exec cmp -s {{}} {}/{{}} ';' -print",
                builds[0].1
            );
            assert_eq!(
                listing(installation, &changed),
                listing(clean, &planted(&folders.join("|")))
            );
        }
    }
}
