//! Extensions, built by PGXS.

use crate::support::*;
use serde_json::json;

/// `answer()` is the sum of a number in its C and one in its SQL, once it has been preloaded.
pub(crate) fn write(sandbox: &Sandbox, folder: &str, [in_c, in_sql]: [u32; 2]) {
    let code = format!(
        "#include \"postgres.h\"\n#include \"fmgr.h\"\n#include \"miscadmin.h\"\nPG_MODULE_MAGIC;\nstatic int number;\n\
         void _PG_init(void);\nvoid _PG_init(void) {{ if (process_shared_preload_libraries_in_progress) number = {in_c}; }}\n\
         PG_FUNCTION_INFO_V1(in_c);\nDatum in_c(PG_FUNCTION_ARGS) {{ PG_RETURN_INT32(number); }}\n\
         PG_FUNCTION_INFO_V1(place);\nDatum place(PG_FUNCTION_ARGS) {{ PG_RETURN_INT32(1 + (size_t) in_c % 4096); }}\n"
    );
    let script = format!(
        "CREATE FUNCTION in_c() RETURNS int AS 'MODULE_PATHNAME' LANGUAGE c;\n\
         CREATE FUNCTION answer() RETURNS int AS 'SELECT in_c() + {in_sql}' LANGUAGE sql;"
    );
    let makefile = "MODULES = x\nEXTENSION = x\nDATA = x--1.0.sql\nPG_CONFIG = pg_config\nPGXS := $(shell $(PG_CONFIG) --pgxs)\ninclude $(PGXS)\n";
    let control = "default_version = '1.0'\nmodule_pathname = '$libdir/x'\n";
    for (name, text) in [
        ("x.c", &*code),
        ("x--1.0.sql", &script),
        ("Makefile", makefile),
        ("x.control", control),
        ("x.o", "stale"),
    ] {
        sandbox.write(&format!("{folder}/{name}"), text);
    }
}

pub(crate) fn spec() -> String {
    let setup = "settings.shared_preload_libraries = 'x'\n[[setup]]\nsql = 'CREATE EXTENSION x'\n";
    setup.to_owned() + &step("SELECT answer()", "metric = 'result'")
}

#[test]
fn extension_is_built_for_any_installation_and_never_written_into_it() {
    let sandbox = Sandbox::new();
    write(&sandbox, "ext", [10, 1]);
    sandbox.shell(
        "cd ext; git init -q; git add Makefile x.c* *.sql; git commit -qm First; git tag v1.0",
    );
    write(&sandbox, "ext", [20, 1]);
    let run = |installation: &str| {
        let options =
            format!("--base {installation} --extension old=ext#v1.0 --extension new=ext --pairs 1");
        sandbox.run(&spec(), &options).exits(0).json()
    };
    for installation in installations() {
        let report = run(&installation);
        assert_eq!(medians_of(&report, "m"), [11.0, 21.0], "{installation}");
        assert_eq!(
            report["hosts"][0]["arms"][1]["extensions"][0]["versions"],
            json!({ "x": "1.0" })
        );
        let never_run = json!([{ "file": "x.c", "name": "_PG_init", "calls": 0 }]);
        assert_eq!(report["reach"][0]["functions"], never_run, "{}", report["notes"]);
        assert_eq!(report["points"][0]["sharing"], "not shared: old and new differ in extensions");
        sandbox.shell(&format!(
            "! test -e $({installation}/bin/pg_config --sharedir)/extension/x.control"
        ));
    }
    sandbox.pgduel("report 1 --full").prints("x 1.0, from ext#v1.0, commit");

    write(&sandbox, "ext", [20, 2]);
    let edited = run(&installations()[0]);
    assert_eq!(medians_of(&edited, "m"), [11.0, 22.0]);
    assert_eq!([0, 1].map(|arm| &edited["points"][0]["fixtures"][arm]["cached"]), [true, false]);

    sandbox.write("ext/x.c", "int broken = undeclared_name;");
    sandbox
        .run(&spec(), &format!("--base {} --extension new=ext", installation()))
        .exits(1)
        .says("undeclared_name");
    sandbox.run(&spec(), "--base ext").exits(2).says("use --extension");
}

#[test]
fn module_of_one_object_lies_elsewhere_in_each_pair() {
    let sandbox = Sandbox::new();
    write(&sandbox, "old", [10, 1]);
    write(&sandbox, "new", [20, 1]);
    let sql = "CREATE FUNCTION place() RETURNS int AS '$libdir/x' LANGUAGE c; SELECT place()";
    let places = |build: &str, installation: &str| {
        let spec = format!("{build}\n{}[sampling]\nseed = 1", step(sql, "metric = 'result'"));
        let options =
            format!("--base {installation} --extension a=old --extension b=new --pairs 3");
        let row = sandbox.run(&spec, &options).exits(0).json()["comparisons"][0].take();
        let mut all = [numbers(&row["baseline_samples"]), numbers(&row["arm_samples"])].concat();
        all.sort_by(f64::total_cmp);
        all.dedup();
        (all.len(), row["layouts"].as_u64())
    };
    for installation in installations() {
        assert_eq!(places("", &installation), (6, Some(3)), "{installation}");
    }
    assert_eq!(places("build.layouts = 0", &installation()), (1, None));
}

#[test]
fn installations_own_script_never_stands_in_for_the_arms_updates() {
    let sandbox = Sandbox::new();
    let makefile = "EXTENSION = intagg\nDATA = $(wildcard *.sql)\nPGXS := $(shell $(PG_CONFIG) --pgxs)\ninclude $(PGXS)\n";
    sandbox
        .write("ext/Makefile", makefile)
        .write("ext/intagg.control", "default_version = '1.1'\n")
        .write("ext/intagg--1.0.sql", "CREATE TABLE answer(n int);")
        .write("ext/intagg--1.0--1.1.sql", "INSERT INTO answer VALUES (7);");
    let spec = step("CREATE EXTENSION intagg; TABLE answer", "metric = 'result'");
    let options = format!("--base {} --extension new=ext --pairs 1", installation());
    assert_eq!(medians_of(&sandbox.run(&spec, &options).exits(0).json(), "m"), [7.0]);
}

#[test]
fn extensions_reach_is_counted_and_a_broken_counter_costs_no_timing() {
    let sandbox = Sandbox::new();
    write(&sandbox, "old", [10, 1]);
    write(&sandbox, "new", [10, 1]);
    sandbox.shell(
        "sed -i.old 's/INT32(number)/INT32(number + 0)/' new/x.c; rm new/x.c.old; mkdir bin",
    );
    let spec = spec().replace("SELECT answer()", "SELECT sum(in_c()) FROM generate_series(1, 42)");
    sandbox.write("spec.toml", spec).script("bin/gcov", "exit 1");
    let words = format!(
        "run spec.toml --base {} --extension a=old --extension b=new --pairs 1",
        installation()
    );
    assert_eq!(sandbox.json(&words)["reach"][0]["functions"][0]["calls"], 42);

    if std::env::consts::OS == "linux" {
        let path = format!("{}:{}", sandbox.path("bin").display(), std::env::var("PATH").unwrap());
        let mut command = sandbox.command(&format!("{words} --format json"));
        let report = Running::start(command.env("PATH", path)).finish().exits(0).json();
        assert!(notes(&report, "no-reach"), "{report}");
        assert_eq!((medians_of(&report, "m"), &report["reach"]), (vec![420.0; 2], &json!([])));
    }
}
