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

/// Runs a shell in the folder `out`, on a server that has had some SQL.
fn dump(sandbox: &Sandbox, sql: &str, shell: &str) {
    sandbox.shell("mkdir -pm 777 out");
    let shell = format!("set -e; cd {}; {shell}; chmod -R a+rX *", sandbox.path("out").display());
    total(sandbox, &format!("sql = '''{sql} '''\n[[setup]]\nshell = '''{shell} '''"), "SELECT 1")
        .exits(0);
}

/// Passes if the query gives true after the stage.
#[track_caller]
fn holds(sandbox: &Sandbox, stage: &str, condition: &str) -> serde_json::Value {
    let report = total(sandbox, stage, &format!("SELECT 1 + ({condition})::int")).exits(0).json();
    assert_eq!(medians_of(&report, "m"), [2.0], "{stage}: {condition}");
    report
}

#[test]
fn dump_in_any_format_gives_the_same_data() {
    let sandbox = Sandbox::new();
    dump(
        &sandbox,
        &format!(
            "{SHOP}; CREATE VIEW names AS SELECT id, name FROM items GROUP BY id; SELECT lo_create(7)"
        ),
        "pg_dump -f shop.sql; pg_dump -Fc -f shop.dump; pg_dump -Ft -f shop.tar; pg_dump -Fd -f shop; tar czf folder.tgz ./shop; \
         pg_dump --inserts -f inserts.sql; pg_dump -c -f clean.sql; pg_dump -cC -f create.sql; \
         pg_dump --use-set-session-authorization -f session.sql; \
         createdb \"my shop\"; psql -qf shop.sql \"my shop\"; psql -c \"DROP TABLE items CASCADE\"; \
         pg_dump -C -f other.sql \"my shop\"; pg_dumpall -c --use-set-session-authorization -f all.sql; \
         psql -c \"CREATE TABLE t()\"; pg_dumpall -f two.sql",
    );
    sandbox.shell(
        "cd out; gzip -k shop.sql; zstd -q shop.sql; lz4 -q shop.sql shop.sql.lz4; xz -k shop.dump",
    );
    let plain = read(sandbox.path("out/shop.sql"));
    sandbox.write("out/windows.sql", format!("\u{feff}{}", plain.trim_end().replace('\n', "\r\n")));
    let is_whole = "SELECT sum(length(name)) = 18 AND relowner::regrole::text = '\"Shop owner\"' AND NOT rolsuper \
         FROM names, pg_class, pg_roles r WHERE relname = 'items' AND r.oid = relowner GROUP BY relowner, rolsuper";
    let plain_files = "shop.sql shop.sql.gz shop.sql.zst shop.sql.lz4 windows.sql inserts.sql clean.sql create.sql session.sql";
    for name in
        format!("{plain_files} other.sql all.sql shop.dump shop.dump.xz shop.tar shop folder.tgz")
            .split(' ')
    {
        let report = holds(&sandbox, &format!("file = 'out/{name}'"), is_whole);
        assert!(!report.to_string().contains("lines"), "{name} has put its rows into the report");
    }
    holds(&sandbox, "file = 'out/shop.sql'\n[[setup]]\nfile = 'out/clean.sql'", is_whole);
    total(&sandbox, "file = 'out/two.sql'", "SELECT 1")
        .exits(1)
        .says("the databases my shop, postgres all have tables");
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

    for end in ["3\t\\N", "ALTER TABLE ONLY"] {
        sandbox.write("cut.sql", plain.split(end).next().unwrap());
        total(&sandbox, "file = 'cut.sql'", "SELECT 1").exits(1).says("the dump is cut short");
    }
}

#[test]
fn dump_keeps_its_databases_locale_encoding_and_settings() {
    let sandbox = Sandbox::new();
    dump(
        &sandbox,
        "CREATE DATABASE shop TEMPLATE template0 LOCALE_PROVIDER icu ICU_LOCALE 'en-US';
         ALTER DATABASE shop SET search_path = app; ALTER DATABASE shop SET timezone = 'Asia/Tokyo';
         ALTER DATABASE shop SET work_mem = '9MB'; CREATE DATABASE old TEMPLATE template0 ENCODING 'LATIN1'",
        "psql shop -c \"CREATE SCHEMA app; CREATE TABLE app.t AS SELECT chr(201) || 'vora' AS name; CREATE TABLE public.t(name text)\"; \
         pg_dump -Fc -f shop.dump shop; pg_dump -Fd -f shop shop; pg_dump -C -f create.sql shop; pg_dump -f bare.sql shop; \
         psql old -c \"CREATE TABLE t AS SELECT chr(201) AS name\"; pg_dump -f old.sql old",
    );
    let as_at_home = "SELECT count(*) = 1 AND current_setting('timezone') = 'Asia/Tokyo' FROM t WHERE name ILIKE 'évora%'";
    for name in ["shop.dump", "shop", "create.sql"] {
        let stages = format!("file = 'out/{name}'\n[[setup]]\nsql = 'CREATE INDEX ON t (name)'");
        let report = holds(
            &sandbox,
            &stages,
            &format!("({as_at_home}) AND to_regclass('app.t_name_idx') IS NOT NULL"),
        );
        assert_eq!(report["points"][0]["cluster"]["base"]["locale"], "icu:en-US");
        assert!(!warns(&report, "locale-assumed"), "{name}");
    }
    holds(&sandbox, "file = 'out/old.sql'", "SELECT octet_length(name) = 1 AND name = 'É' FROM t");

    let folds = "SELECT count(*) = 1 FROM app.t WHERE name ILIKE 'évora%'";
    let report = holds(&sandbox, "file = 'out/bare.sql'", &format!("NOT ({folds})"));
    assert!(
        warns(&report, "locale-assumed") && report["points"][0]["cluster"]["base"]["locale"] == "C"
    );
    holds(&sandbox, "file = 'out/bare.sql'\n[fixture]\nlocale = 'icu:en-US'", folds);

    let foreign =
        read(sandbox.path("out/create.sql")).replace("LOCALE = 'C'", "LOCALE = 'xx_YY.UTF-8'");
    sandbox.write("foreign.sql", foreign);
    total(&sandbox, "file = 'foreign.sql'", "SELECT 1")
        .exits(1)
        .says("xx_YY.UTF-8")
        .says("--locale");
    holds(&sandbox, "file = 'foreign.sql'\n[fixture]\nlocale = 'C'", &format!("NOT ({folds})"));

    let spec = format!(
        "[[setup]]\nfile = 'out/shop.dump'\n{}",
        step("SELECT pg_size_bytes(current_setting('work_mem'))", "metric = 'result'")
    );
    let report = sandbox.run(&spec, "--vary work_mem=1MB,2MB --pairs 1").exits(0).json();
    assert_eq!(medians_of(&report, "m"), [1_048_576.0, 2_097_152.0]);
}

#[test]
fn partial_edited_and_read_only_dumps_load_and_lose_to_the_jobs_settings() {
    let sandbox = Sandbox::new();
    dump(
        &sandbox,
        "CREATE DATABASE shop; CREATE ROLE clerk",
        "psql shop -c \"CREATE TABLE t AS SELECT generate_series(1, 9000) n; CREATE MATERIALIZED VIEW m AS SELECT current_setting('work_mem') s; \
           ALTER DATABASE shop SET default_statistics_target = 50; ALTER DATABASE shop SET work_mem = 99; \
           ALTER DATABASE shop SET default_transaction_read_only = on\"; \
         pg_dumpall -g -f roles.sql; pg_dump -Fc -f shop.dump shop; pg_dump -C -f create.sql shop; \
         pg_dump -n public -f public.sql shop; pg_dump -Fc -n public -f public.dump shop; pg_dump shop | grep -v ^-- >bare.sql",
    );
    for name in ["public.sql", "public.dump", "bare.sql"] {
        holds(&sandbox, &format!("file = 'out/{name}'"), "SELECT count(*) = 9000 FROM t");
    }
    let settings = "[settings]\ndefault_statistics_target = 7\nwork_mem = '3MB'";
    let has_both = "SELECT cardinality(histogram_bounds) = 8 AND s = '3MB' FROM m, pg_stats WHERE tablename = 't'";
    for name in ["shop.dump", "create.sql"] {
        let stages = format!("file = 'out/roles.sql'\n[[setup]]\nfile = 'out/{name}'\n{settings}");
        holds(&sandbox, &stages, has_both);
    }
}

#[test]
fn script_reads_what_the_setup_has_made_and_draws_the_same_numbers() {
    let sandbox = Sandbox::new();
    let script = "CREATE TABLE t(n int);\n\\! echo 1 >own.csv\n\\copy t FROM own.csv\n\\copy t FROM earlier.csv\n\\cd /\n\\copy t FROM kept.csv\n";
    sandbox
        .write("load.sql", script)
        .write("own.csv", "1000")
        .write("earlier.csv", "1000")
        .write("kept.csv", "100");
    let stages = "shell = 'echo 10 >earlier.csv'\n[[setup]]\nfile = 'load.sql'";
    holds(&sandbox, stages, "SELECT sum(n) = 111 FROM t");

    sandbox
        .write("own.sql", "-- PostgreSQL database schema\nCREATE TABLE t AS SELECT '${1 + 1}' n");
    holds(&sandbox, "file = 'own.sql'", "SELECT n = '2' FROM t");

    sandbox.write("random.sql", "CREATE TABLE t AS SELECT random()");
    let drawn =
        || medians_of(&total(&sandbox, "script = 'random.sql'", "TABLE t").exits(0).json(), "m");
    assert_eq!(drawn(), drawn());
}

#[test]
fn dump_whose_code_reads_the_clock_is_restored_anew() {
    let sandbox = Sandbox::new();
    dump(
        &sandbox,
        "CREATE TABLE t(n int, at timestamptz DEFAULT now())",
        "pg_dump -f table.sql; psql -c \"CREATE VIEW v AS SELECT now() AS at; CREATE MATERIALIZED VIEW m AS TABLE v\"; pg_dump -Fc -f view.dump",
    );
    for (stages, is_cached) in [
        ("file = 'out/table.sql'\n[[setup]]\nsql = 'CREATE INDEX ON t (n)'", true),
        ("file = 'out/table.sql'\n[[setup]]\nsql = 'INSERT INTO t VALUES (1)'", false),
        ("file = 'out/view.dump'", false),
    ] {
        let reports = [(); 2].map(|()| holds(&sandbox, stages, "true"));
        assert_eq!(reports[1]["points"][0]["fixtures"][0]["cached"], is_cached, "{stages}");
    }
}

#[test]
fn script_sees_the_files_beside_it_and_may_leave_no_transaction_open() {
    let sandbox = Sandbox::new();
    sandbox
        .write("db/load.sql", "\\echo it's\r\n\\ir parts/schema.sql\r\n\\copy t FROM 'data/my rows.csv' CSV\r\n\\o made.sql\r\n\\qecho INSERT INTO t VALUES (100)\r\n\\o\r\n\\i made.sql")
        .write("db/made.sql", "stale")
        .write("db/parts/schema.sql", "\u{feff}CREATE TABLE t(n int);\n\\ir ../../first.sql")
        .write("first.sql", "INSERT INTO t VALUES (10)")
        .write("db/data/my rows.csv", "\u{feff}1\r\n2");
    holds(&sandbox, "file = 'db/load.sql'", "SELECT sum(n) = 113 FROM t");
    let indented = "CREATE TABLE t(n text);\n  COPY t FROM stdin;\nO'Neil\n\\.\n\\ir first.sql";
    sandbox.write("indented.sql", indented);
    holds(&sandbox, "script = 'indented.sql'", "SELECT count(*) = 2 FROM t");
    for open in ["BEGIN;", "\\set AUTOCOMMIT off\n"] {
        sandbox.write("open.sql", format!("CREATE TABLE t();\n{open} INSERT INTO t SELECT;\n"));
        total(&sandbox, "script = 'open.sql'", "SELECT 1")
            .exits(1)
            .says("leaves a transaction open");
        sandbox.write("open.sql", read(sandbox.path("open.sql")) + "COMMIT");
        holds(&sandbox, "script = 'open.sql'", "SELECT count(*) = 1 FROM t");
    }
    sandbox.write("own.sql", "CREATE DATABASE music;\n\\c music\nCREATE TABLE album();");
    holds(&sandbox, "file = 'own.sql'", "SELECT count(*) = 0 FROM album");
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
         [[setup]]\nfiles = ['data/*.csv']\nsql = \"COPY t FROM 'b.csv'\"\n{}",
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
