//! What a committer types in a checkout.

use super::Builder;
use crate::{extensions, support::*};

impl Builder {
    /// The folder `a` has the source.
    pub(super) fn takes_branches_variants_and_extensions(&self) {
        let sandbox = &self.0;
        sandbox.write("length.toml", step("SELECT length(repeat('x', 5))", "metric = 'result'")).shell(
            "cp -a a checkout; cd checkout; git init -q -b master; git add -f .; git commit -qm Start; git checkout -qb twice
             git apply ../repeat.patch; git commit -qam 'Repeat twice as often'; git format-patch -q -1 -o ../v1; git checkout -qb cf/5432 master
             git merge -q --no-ff -m '[CF 5432] Twice' twice; git checkout -q twice",
        );
        let run = |options: &str| {
            let mut command = sandbox.command(&format!(
                "run ../length.toml {options} --cflags -O0 --pairs 1 --no-reach --format json"
            ));
            command.current_dir(sandbox.path("checkout")).env("PGDUEL_CFBOT", ".");
            Running::start(&mut command).finish().exits(0).json()
        };
        let report = run("--base master --patch master..twice --variant v1=../v1/");
        assert_eq!(medians_of(&report, "m"), [5.0, 10.0, 10.0]);
        assert_eq!(report["between"][0]["change"], 0.0);
        let export = sandbox
            .pgduel(&format!("export {}", report["job"].as_str().unwrap()))
            .prints(" Repeat twice as often");
        export.prints("count = 2 * PG_GETARG_INT32(1)");
        assert_eq!(medians_of(&run("--commitfest 5432"), "m"), [5.0, 10.0]);

        extensions::write(sandbox, "ext", [10, 1]);
        sandbox.write("extension.toml", extensions::spec());
        assert_eq!(
            medians_of(&self.run("extension.toml", "--extension new=ext").exits(0).json(), "m"),
            [11.0]
        );
    }

    /// The sandbox has `repeat.patch`.
    pub(super) fn builds_with_meson(&self) {
        let sandbox = &self.0;
        let sql = "CREATE EXTENSION dblink; SELECT length(repeat('x', 5)) FROM pg_config WHERE setting LIKE '%-DMARK%' LIMIT 1";
        sandbox.write("meson.toml", step(sql, "metric = 'result'"));
        let options = format!(
            "--base {} --meson --cflags -O0 --patch repeat.patch --pairs 1 --format json",
            tarball()
        );
        let report = Running::start(
            sandbox.command(&format!("run meson.toml {options}")).env("CPPFLAGS", "-DMARK"),
        )
        .finish()
        .exits(0)
        .json();
        assert_eq!(medians_of(&report, "m"), [5.0, 10.0]);
        assert_eq!(
            self.builds(&report).into_iter().map(|(how, _)| how).collect::<Vec<_>>(),
            ["from scratch", "incrementally"]
        );
        assert_eq!(report["comparisons"][0]["layouts"], 1);
        assert_eq!(report["reach"][0]["functions"][0]["calls"], 1, "{}", report["notes"]);
        let log = sandbox.pgduel(&format!("logs {}", report["job"].as_str().unwrap()));
        log.prints("patched: each pair links postgres anew");
        if std::env::consts::OS == "linux" {
            self.links_its_own_libpq(&report);
        }
    }
}
