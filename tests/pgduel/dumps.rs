//! Dumps, psql scripts and data files.

use crate::support::*;

const SHOP: &str = r#"
    CREATE ROLE "Shop owner"; CREATE ROLE clerk;
    CREATE TABLE items(id int PRIMARY KEY, name text);
    INSERT INTO items VALUES (1, 'it''s ${$}{x}'), (2, E'two\nlines'), (3, NULL);
    ALTER TABLE items OWNER TO "Shop owner"; GRANT SELECT ON items TO clerk;
    CREATE POLICY own ON items TO clerk USING (true)"#;

fn total(sandbox: &Sandbox, stage: &str, sql: &str) -> Finished {
    let spec = format!("[[setup]]\n{stage}\n{}", step(sql, "metric = 'result'"));
    sandbox.run(&spec, &format!("--base {} --pairs 1", installation()))
}

#[test]
fn dump_in_any_format_gives_the_same_data() {
    let sandbox = Sandbox::new();
    sandbox.shell("mkdir -m 777 out");
    let out = sandbox.path("out");
    let dump = format!(
        "cd {}; pg_dump -f shop.sql && pg_dump -Fc -f shop.dump && pg_dump -Ft -f shop.tar && pg_dump -Fd -f shop && pg_dumpall -f all.sql && \
         pg_dump -c -f clean.sql && createdb other && pg_dump -C -f other.sql other && chmod -R a+rX shop",
        out.display()
    );
    total(&sandbox, &format!("sql = '''{SHOP}'''\n[[setup]]\nshell = '{dump}'"), "SELECT 1")
        .exits(0);
    sandbox.shell(
        "cd out; gzip -k shop.sql; zstd -q shop.sql; lz4 -q shop.sql shop.sql.lz4; xz -k shop.dump",
    );
    sandbox.write(
        "out/windows.sql",
        format!("\u{feff}{}", read(out.join("shop.sql")).trim_end().replace('\n', "\r\n")),
    );
    for name in [
        "shop.sql",
        "shop.sql.gz",
        "shop.sql.zst",
        "shop.sql.lz4",
        "windows.sql",
        "all.sql",
        "shop.dump",
        "shop.dump.xz",
        "shop.tar",
        "shop",
    ] {
        let report =
            total(&sandbox, &format!("file = 'out/{name}'"), "SELECT sum(length(name)) FROM items")
                .exits(0)
                .json();
        assert_eq!(medians_of(&report, "m"), [18.0], "{name}");
        assert!(!warns(&report, "dump-unfinished"), "{name}");
    }

    total(&sandbox, "file = 'out/clean.sql'", "SELECT 1").exits(1).says("without --clean");
    let elsewhere = total(&sandbox, "file = 'out/other.sql'", "SELECT count(*) FROM items");
    assert!(warns(&elsewhere.exits(1).json(), "dump-elsewhere"));
    sandbox
        .pgduel("check --setup-file SELECT --sql SELECT")
        .exits(2)
        .says("For SQL, write --setup");

    sandbox.write("queries/count.sql", "SELECT count(*) FROM items");
    let mut arms = installations();
    arms.retain(|path| !path.ends_with("/9.6") && !path.ends_with("/10"));
    let arms: String =
        arms.iter().zip(15..).map(|(path, name)| format!(" --arm {name}={path}")).collect();
    for options in [
        format!("{arms} --setup-file out/shop.dump"),
        "--setup-file out/shop.sql --vary work_mem=4MB,64MB".into(),
    ] {
        let run = || sandbox.json(&format!("run {options} --queries queries/ --pairs 1"));
        assert_eq!(run()["measurements"][0]["measure"], "query: count");
        assert_eq!(run()["points"][0]["fixtures"][0]["cached"], true);
    }

    sandbox.write("cut.sql", read(out.join("shop.sql")).split("3\t\\N").next().unwrap());
    assert!(warns(
        &total(&sandbox, "file = 'cut.sql'", "SELECT 1").exits(0).json(),
        "dump-unfinished"
    ));
}

#[test]
fn error_in_a_script_gives_its_file_and_line() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "load.sql",
        "\\set n 1\nCREATE TABLE t(a text);\nCOPY t FROM stdin;\nit's\n\\.\nSELECT :n / 0;\n",
    );
    total(&sandbox, "file = 'load.sql'", "SELECT 1")
        .exits(1)
        .says("load.sql:6: ERROR:  division by zero");
}

#[test]
fn data_files_reach_an_agent_and_count_in_the_fixtures_key() {
    let fleet = Fleet::new();
    let _agent = fleet.agent("a", "");
    let spec = format!(
        "arm = [{{ name = 'a', source = '{}' }}]\n\
         [[setup]]\nfiles = ['data/a.csv']\nsql = \"CREATE TABLE t(n int); COPY t FROM 'a.csv'\"\n\
         [[setup]]\nfiles = ['data/*.csv']\nprogram = ['psql', '-c', '\\copy t FROM b.csv']\n{}",
        installation(),
        step("SELECT sum(n) FROM t", "metric = 'result'")
    );
    for (content, sum, is_cached) in [("2\n", 3.0, false), ("2\n", 3.0, true), ("5\n", 6.0, false)]
    {
        fleet.sandbox.write("data/a.csv", "1\n").write("data/b.csv", content);
        let report = fleet.done(&fleet.submit(&spec, "--pairs 1"));
        assert_eq!(
            (medians_of(&report, "m"), &report["points"][0]["fixtures"][0]["cached"]),
            (vec![sum], &is_cached.into())
        );
    }
}

#[test]
fn measured_step_copies_its_own_rows() {
    let sandbox = Sandbox::new();
    let rows: String = (1..=50_000).map(|n| format!("{n}\tit's;\r\n")).collect();
    sandbox.write("rows.sql", format!("COPY t FROM stdin;\r\n{rows}\\."));
    let stages = "sql = 'CREATE TABLE t(n int, a text)'\n[[step]]\nmeasure = 'copy'\nfile = 'rows.sql'\nrepeat = 2";
    let report =
        total(&sandbox, stages, "SELECT count(*) FROM t WHERE a = $$it's;$$").exits(0).json();
    assert_eq!(medians_of(&report, "m"), [100_000.0]);
}
