//! Real builds of PostgreSQL, at -O0. They take minutes, so one test walks through all that needs them.

mod branches;
mod causes;
mod folders;
mod layouts;
mod reach;
mod sharing;

use crate::support::*;
use serde_json::{Value, json};

/// Patches that touch only a header that `*_srv.o` files use and their client siblings do not, only a catalog's data,
/// only what `repeat()` gives, and one that cannot compile.
const MAKE_PATCHES: &str = r#"
    mkdir -p a b; tar xf "$TARBALL" -C a --strip-components=1
    edit() { mkdir -p "b/$(dirname "$2")"; sed "$3" "a/$2" >"b/$2"; diff -u "a/$2" "b/$2" >"$1.patch" || true; }
    edit header src/include/storage/fd.h 's/^typedef int File;/& static const int marker __attribute__((used)) = 1;/'
    edit data src/include/catalog/pg_proc.dat "s/proname => 'pi'/proname => 'tau'/"
    edit repeat src/backend/utils/adt/oracle_compat.c 's/count = PG_GETARG_INT32(1);/count = 2 * PG_GETARG_INT32(1);/'
    edit broken src/backend/catalog/aclchk.c 's/^#include "postgres.h"/&\nint broken = undeclared_name;/'
    edit configure configure '1s/$/ /'
    edit files src/backend/access/tablesample/Makefile 's/^include .*common.mk/OBJS += added.o\noverride CFLAGS += -fno-ident\n&/'
    add() { echo "$2" | diff -u -L /dev/null -L "b/$1" /dev/null - >>files.patch || true; }
    add src/backend/access/tablesample/added.c '#include "access/added.h"'
    add src/include/access/added.h 'const int added = 1;'
    add src/test/modules/added/Makefile 'all: ; false'
"#;

const PROVEN: &str = "shared: each arm ran the setup, and made the same";

struct Builder(Sandbox);

impl Builder {
    fn run(&self, spec: &str, options: &str) -> Finished {
        self.0.pgduel(&format!(
            "run {spec} --base {} --cflags -O0 --pairs 1 --no-reach --format json {options}",
            tarball()
        ))
    }

    /// How each arm of a job was built, and where to.
    fn builds(&self, report: &Value) -> Vec<(String, String)> {
        let log = self.0.json(&format!("logs {}", report["job"].as_str().unwrap()));
        let builds = texts(&log, "line").into_iter().filter(|line| line.starts_with("arm "));
        let parts = |line: &str| {
            let how = ["from scratch", "incrementally", "cached"]
                .into_iter()
                .find(|how| line.contains(how))
                .unwrap();
            (how.to_owned(), built_at(line).unwrap())
        };
        builds.map(parts).collect()
    }

    /// The baseline is built, with contrib.
    fn forecasts(&self) {
        let check = |base: &str, patch: &str| {
            self.0.json(&format!("check tau.toml --base {base} --cflags -O0 --patch {patch}"))
        };
        let builds = |plan: &Value| json!(texts(&plan["arms"], "build"));
        assert_eq!(builds(&check(&tarball(), "data.patch")), json!(["cached", "cached"]));
        assert_eq!(builds(&check(&tarball(), "files.patch")), json!(["cached", "incremental"]));
        let anew = check(&tarball(), "configure.patch");
        assert_eq!(builds(&anew), json!(["cached", "full"]));
        assert!(texts(&anew["arms"], "build_reason")[1].starts_with("configure differs"), "{anew}");
        assert!(!notes(&anew, "built-base"));

        self.0.shell("cp -a a later; cp b/configure later");
        let later = check("later", "repeat.patch");
        assert_eq!(builds(&later), json!(["full", "incremental"]));
        assert!(
            texts(&later["notes"], "message")[0].ends_with(&format!("--base {}", tarball())),
            "{later}"
        );
    }

    fn links_its_own_libpq(&self, report: &Value) {
        for (_, installation) in self.builds(report) {
            for program in ["bin/psql", "lib/dblink.so"] {
                let libpq = self.0.shell(&format!("ldd {installation}/{program} | grep libpq"));
                assert!(libpq.contains(&format!("=> {installation}/")), "{libpq}");
            }
        }
    }
}

#[test]
fn patched_arms_are_built_incrementally_cached_and_equal_to_a_clean_build() {
    let builder = Builder(Sandbox::new());
    let sandbox = &builder.0;
    sandbox.shell(&format!("TARBALL='{}'\n{MAKE_PATCHES}", tarball()));
    let example = |name| project(&format!("examples/patches/{name}.patch"));
    let how =
        |report: &Value| builder.builds(report).into_iter().map(|(how, _)| how).collect::<Vec<_>>();

    let grant = builder
        .run("grant-revoke", &format!("--set tables=50 --patch {}", example("one-scan-grant")))
        .exits(0)
        .json();
    assert_eq!(how(&grant), ["from scratch", "incrementally"]);
    assert_eq!(grant["points"][0]["fixtures"][0]["arms"], json!(["base", "patched"]));
    assert!(texts(&grant["warnings"], "code").contains(&"unoptimised"));
    assert_eq!(texts(&grant["points"], "sharing"), [PROVEN; 2]);
    let binaries = texts(&grant["hosts"][0]["arms"], "binary_sha256");
    assert_ne!(binaries[0], binaries[1]);

    let timed = format!(
        "--set tables=50 --patch {} --instrument {}",
        example("direct-heap-scan"),
        example("scan-timer")
    );
    let vacuum = builder.run("vacuum-scan", &timed).exits(0).json();
    assert_eq!(texts(&vacuum["comparisons"], "measure"), ["VACUUM", "scan"]);
    assert_eq!(texts(&vacuum["points"], "sharing"), [PROVEN]);

    // The baseline's fixture serves again, but not for other code.
    for (option, cached) in [("--patch", true), ("--instrument", false)] {
        let options =
            format!("--set tables=50 --set catalog=clean {option} {}", example("scan-timer"));
        let report = builder.run("grant-revoke", &options).exits(0).json();
        assert_eq!(report["points"][0]["fixtures"][0]["cached"], cached);
        assert!(how(&report).iter().all(|how| how == "cached"));
    }

    builder
        .run("grant-revoke", "--patch broken.patch")
        .exits(1)
        .says("arm patched: make failed. The whole log is /")
        .says("undeclared_name");

    // It needs contrib, and sees the catalog that each arm's own initdb made.
    sandbox.write(
        "tau.toml",
        step(
            "CREATE EXTENSION dblink; SELECT count(*) + 1 FROM pg_proc WHERE proname = 'tau'",
            "metric = 'result'",
        ),
    );
    let data = builder.run("tau.toml", "--patch data.patch").exits(0).json();
    assert_eq!(how(&data), ["incrementally"; 2]);
    let has_contrib =
        |report| std::path::Path::new(&builder.builds(report)[0].1).join("bin/oid2name").exists();
    assert_eq!([&grant, &data].map(has_contrib), [false, true]);
    assert_eq!(
        (&data["comparisons"][0]["baseline_samples"], &data["comparisons"][0]["arm_samples"]),
        (&json!([1.0]), &json!([2.0]))
    );

    let series = builder
        .run("tau.toml", &format!("--each-patch --patch data.patch {}", example("scan-timer")));
    let increments = series.exits(0).json()["increments"].take();
    assert_eq!(texts(&increments, "baseline"), ["base", "patched-1"]);
    assert_fields_kept("increment", [&increments[0]]);
    assert_eq!([&increments[0]["change"], &increments[1]["change"]], [1.0, 0.0]);

    // A folder stands in for the tarball, since its content is the same.
    sandbox.write(
        "job.jsonl",
        sandbox.pgduel(&format!("export {}", data["job"].as_str().unwrap())).stdout,
    );
    assert_eq!(
        texts(&sandbox.json("check job.jsonl --base a")["arms"], "source_digest"),
        texts(&data["hosts"][0]["arms"], "source_digest")
    );

    let (clean, planting) = (Builder(Sandbox::new()), folders::make_patches(sandbox));
    sandbox.shell(&format!("cp *.patch tau.toml {}", clean.0.path("").display()));
    let with_all = |builder: &Builder| {
        let report = builder.run(
            "tau.toml",
            &format!("--instrument header.patch data.patch files.patch {planting}"),
        );
        builder.builds(&report.exits(0).json()).remove(0)
    };
    let linux = std::env::consts::OS == "linux";
    std::thread::scope(|scope| {
        // Meanwhile, since the steps below leave a core idle.
        let clean_build = linux.then(|| scope.spawn(|| with_all(&clean)));

        builder.forecasts();
        builder.counts_reach();
        builder.reviews();
        builder.shares_by_evidence();
        builder.bisects();
        builder.takes_branches_variants_and_extensions();
        if nix::unistd::Uid::effective().is_root() {
            builder.profiles(&example("one-scan-grant"));
        }

        let Some(clean_build) = clean_build else { return };
        builder.links_its_own_libpq(&data);
        builder.gives_each_pair_its_own_layouts();
        let of_folders = builder.patches_each_folder();
        let [(incrementally, first), (from_scratch, second)] =
            [with_all(&builder), clean_build.join().unwrap()];
        assert_eq!([incrementally, from_scratch], ["incrementally", "from scratch"]);
        builder.changed_what_a_clean_build_changes(&of_folders, &second);
        // PGXS's Makefile.global names the folder that was built in.
        assert_eq!(
            sandbox.shell(&format!("diff -rq -x Makefile.global {first} {second} || true")),
            ""
        );
    });
}

#[test]
fn meson_builds_a_second_arm_incrementally_with_the_callers_variables() {
    let builder = Builder(Sandbox::new());
    builder.0.shell(&format!("TARBALL='{}'\n{MAKE_PATCHES}", tarball()));
    builder.builds_with_meson();
}

#[test]
fn meson_gets_a_tree_without_a_tarballs_ready_made_files_and_the_usual_optimisation() {
    let sandbox = Sandbox::new();
    let meson = "project('pg', 'c')\nerror('has gram.c: @0@, flags: @1@'.format(\
        import('fs').exists('src/backend/parser/gram.c'), ' '.join(get_option('c_args'))))";
    let options =
        ["icu", "readline", "zlib"].map(|it| format!("option('{it}', type: 'feature')\n"));
    sandbox
        .small_source("pg", "echo 'maintainer-clean: ; rm src/backend/parser/gram.c' >GNUmakefile")
        .write("pg/src/backend/parser/gram.c", "")
        .write("pg/meson_options.txt", options.concat() + "option('rpath', type: 'boolean')")
        .write("pg/meson.build", meson);
    let run = sandbox.run(&step("SELECT", ""), "--base pg --meson --cflags=-g --pairs 1");
    run.exits(1).says("has gram.c: false, flags: -O2 -g");
}
